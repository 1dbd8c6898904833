"""How doubtful each label is, by models that have not seen its example.

The ridge's scores tell the right class well, but are near 0 for a plausible and an absurd class
alike. The nearest example and the mean of each class tell those apart, so all three are weighed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from keras_selcurr.arrays import softmax
from keras_selcurr.models.solving.ridge import FOLDS, Problem, Ridge, chunks, unit

# The share of wrong labels that `doubt` supposes. It changes the scale, and not the ranking.
SUPPOSED_WRONG = 0.05
_SMALL_SCORE = 0.1  # above it, a score counts by its logarithm
_FITTED_EXAMPLES, _FITTED_VALUES = 3000, 2**18
_BLOCK_VALUES = 2**24


@dataclass(frozen=True)
class LabelScorer:
    """Scores how likely each label is to be wrong, from three kinds of evidence.

    `means` has each class's mean without each fold, as `[folds, classes, features]`.
    """

    problem: Problem
    folds: np.ndarray
    means: np.ndarray
    weights: np.ndarray

    @classmethod
    def fit(cls, problem: Problem, ridge: Ridge, folds: np.ndarray, judged: np.ndarray) -> Self:
        """Fit the weights of the evidence on a sample of the rows `judged`."""
        most = min(_FITTED_EXAMPLES, 1 + _FITTED_VALUES // problem.classes)
        rows = np.random.default_rng(0).permutation(judged)[:most]
        means = _class_means(problem, folds)
        clues = cls(problem, folds, means, np.ones(3))._clues(rows, *ridge.held_out(rows))
        spreads = clues.std(axis=(1, 2)) + 1e-6
        weights = _weights(clues / spreads[:, None, None], problem.labels[rows])
        return cls(problem, folds, means, weights / spreads)

    def __call__(self, rows: np.ndarray, *held_out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the chance that each label is wrong, and the likeliest class."""
        p = softmax(np.tensordot(self.weights, self._clues(rows, *held_out), 1))
        return doubt_of(p, self.problem.labels[rows]), p.argmax(axis=1)

    def _clues(self, rows: np.ndarray, scores: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        """Return the evidence as `[3, rows, classes]`, centred over the classes."""
        closeness, x = np.empty_like(scores), self.problem.directions(rows)
        for fold, means in enumerate(self.means):
            own = self.folds[rows] == fold
            closeness[own] = x[own] @ means.T - np.sum(means**2, axis=1) / 2
        clues = np.stack([np.arcsinh(scores / _SMALL_SCORE), nearest, closeness])
        return clues - clues.mean(axis=2, keepdims=True)


def doubt_of(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the chance that each label is wrong, given probabilities that have not seen it."""
    own = probabilities[np.arange(len(labels)), labels]
    wrong = SUPPOSED_WRONG * (1 - own) / (probabilities.shape[1] - 1)
    return wrong / (wrong + (1 - SUPPOSED_WRONG) * own)


def _class_means(problem: Problem, folds: np.ndarray) -> np.ndarray:
    shape = FOLDS, problem.classes
    sums, sizes = np.zeros((*shape, problem.features.shape[1]), np.float32), np.zeros(shape, int)
    for rows in chunks(np.arange(len(problem))):
        np.add.at(sums, (folds[rows], problem.labels[rows]), problem.directions(rows))
    np.add.at(sizes, (folds, problem.labels), 1)
    others = np.maximum(sizes.sum(axis=0) - sizes, 1).astype(np.float32)
    return (sums.sum(axis=0) - sums) / others[..., None]


def _weights(clues: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Find the likeliest weights, allowing for a fitted share of labels drawn at random."""
    own, chance = (np.arange(len(labels)), labels), 1 / clues.shape[2]

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        p, noise = softmax(np.tensordot(point[:3], clues, 1)), point[3]
        likelihood = (1 - noise) * p[own] + noise * chance
        pulls = clues[:, *own] - np.einsum("cik,ik->ci", clues, p)
        slopes = np.vstack([pulls * (1 - noise) * p[own], chance - p[own]]) / likelihood
        return -np.log(likelihood).mean(), -slopes.mean(axis=1)

    # The scores always count, so that there is a ranking even where nothing predicts the labels.
    bounds = [(0.1, 10), (0, 10), (0, 10), (1e-3, 0.5)]
    return minimize(loss, [1, 1, 0, SUPPOSED_WRONG], jac=True, bounds=bounds, tol=1e-4).x[:3]


def neighbour_distances(
    features: np.ndarray, count: int, advance: Callable[[int], None]
) -> np.ndarray:
    """Return each example's distances to its nearest others, as `[examples, count]`.

    The nearest comes first. Where there are too few others, the distance is infinite.
    """
    x, count = unit(features), min(count, len(features))
    cosines = np.empty((len(x), count), np.float32)
    step = max(1, _BLOCK_VALUES // len(x))
    for start in range(0, len(x), step):
        own = slice(start, start + step)
        block = x[own] @ x.T
        places = np.arange(len(block))
        block[places, start + places] = -np.inf
        for k in range(count):  # for so few, this is quicker than a partition
            best = block.argmax(axis=1)
            cosines[own, k], block[places, best] = block[places, best], -np.inf
        advance(len(block))
    return np.sqrt(np.maximum(2 - 2 * cosines, 0))
