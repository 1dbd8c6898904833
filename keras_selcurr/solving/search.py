"""The kernel's width, the ridge and the scale of the logits, by out-of-fold likelihood."""

import functools
import math

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from keras_selcurr.solving.ridge import Problem, exact

SEARCHED = 2000
# The middle of each list is where the search starts. Widths are in units of 1 / mean(1 − cosine).
_WIDTHS = (0.125, 0.25, 0.5, 1, 2, 4, 8, 16, 32)
_RIDGES = (0.006, 0.025, 0.1, 0.4, 1.6, 6.4, 25)
_START = _WIDTHS.index(1), _RIDGES.index(0.1)
_LEAST_GAIN = 0.005  # a smaller one is as likely to be noise
_LEAST_PER_CLASS = 20
_SCALES, USUAL_SCALE = (1, 100), 10.0
_LEAST_SPREAD = 1e-4  # float32 cosines tell nothing finer apart


def predictable(problem: Problem) -> np.ndarray:
    """Whether an example's class is still there once its group has been left out."""
    pairs = np.unique(problem.groups * problem.classes + problem.labels)
    return np.bincount(pairs % problem.classes, minlength=problem.classes)[problem.labels] > 1


def fit_scale(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The factor from scores to logits with the lowest cross-entropy, and that entropy.

    The labels are doubted by 1 / (examples + 2), as in Platt scaling, so that a few examples with
    no error among them do not claim certainty.
    """
    doubt = 1 / (len(labels) + 2)
    wanted = (1 - doubt) * scores[np.arange(len(labels)), labels] + doubt * scores.mean(axis=1)

    def loss(log_scale: float) -> float:
        scale = math.exp(log_scale)
        return float(np.average(logsumexp(scale * scores, 1) - scale * wanted, weights=weights))

    bounds = tuple(map(math.log, _SCALES))
    best = minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": 0.01})
    return math.exp(best.x), best.fun


def choose_settings(
    problem: Problem, width: float | None, ridge: float | None, random: np.random.Generator
) -> tuple[float, float, float]:
    """The width, its gamma and the ridge. Those not given move while a neighbour is better."""
    sample = problem.take(_searched_rows(problem, random))
    x, judged = sample.directions(np.arange(len(sample))), np.flatnonzero(predictable(sample))
    spread = max(1 - float(np.sum(x.mean(axis=0, dtype=float) ** 2)), _LEAST_SPREAD)
    labels = sample.labels[judged]

    def settings(point: tuple[int, int]) -> tuple[float, float, float]:
        chosen = width or _WIDTHS[point[0]]
        return chosen, chosen / spread, ridge or _RIDGES[point[1]]

    @functools.cache
    def loss(_: float, gamma: float, ridge: float) -> float:
        try:
            scores = exact(sample, gamma, ridge).held_out(judged)[0]
        except np.linalg.LinAlgError:
            return math.inf
        return fit_scale(scores, labels, sample.class_weights[labels])[1]

    best = _START
    while len(judged):
        steps = [(best[0] + a, best[1] + b) for a, b in ((-1, 0), (1, 0), (0, -1), (0, 1))]
        inside = [(a, b) for a, b in steps if 0 <= a < len(_WIDTHS) and 0 <= b < len(_RIDGES)]
        step = min(inside, key=lambda point: loss(*settings(point)))
        if loss(*settings(step)) >= (1 - _LEAST_GAIN) * loss(*settings(best)):
            break
        best = step
    return settings(best)


def _searched_rows(problem: Problem, random: np.random.Generator) -> np.ndarray:
    """Of very many classes it takes some, as a class needs several examples to be predicted."""
    sizes = np.bincount(problem.labels)
    classes = random.permutation(len(sizes))
    room = np.cumsum(np.minimum(sizes[classes], _LEAST_PER_CLASS)) <= SEARCHED
    return random.permutation(np.flatnonzero(np.isin(problem.labels, classes[room])))[:SEARCHED]
