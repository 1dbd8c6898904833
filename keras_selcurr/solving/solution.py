"""From features and labels to all the weights of the heads, and to out-of-fold predictions."""

import time
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from keras_selcurr.arrays import group_folds, rank_in_class
from keras_selcurr.config.resolved import ResolvedObjective
from keras_selcurr.errors import InputError
from keras_selcurr.progress import Progress, warn
from keras_selcurr.solving import ridge, search
from keras_selcurr.solving.doubt import Judge
from keras_selcurr.solving.ridge import FOLDS, Problem, Ridge, chunks, unit
from keras_selcurr.solving.selection_head import signals

# Raise this when a solution would come out otherwise, so that no stale one is read.
VERSION = 3
# Out-of-fold logits are kept for a sample, as they can be larger than the features.
_MOST_KEPT, _MOST_KEPT_VALUES = 50_000, 2**23
_AUXILIARY_EXAMPLES = 2000


@dataclass(frozen=True)
class Solution:
    """The logits are `exp(gamma * (cosines with the centres - 1)) @ coefficients`.

    Out of fold, every example has its `signals` for g, whether it was `right`, its label's
    probability, `confidence`, that label's `doubt`, and a `suggested` class. The
    `kept` examples also have their `logits`.
    """

    centres: np.ndarray
    centre_rows: np.ndarray
    centre_labels: np.ndarray
    gamma: float
    coefficients: np.ndarray
    width: float
    ridge: float
    scale: float
    folds: np.ndarray
    predictable: np.ndarray
    signals: np.ndarray
    right: np.ndarray
    confidence: np.ndarray
    doubt: np.ndarray
    suggested: np.ndarray
    kept: np.ndarray
    logits: np.ndarray
    seconds: float

    def arrays(self) -> dict[str, Any]:
        """All but the centres, which the problem has."""
        return {name: value for name, value in vars(self).items() if name != "centres"}

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray], problem: Problem) -> Self:
        values: dict[str, Any] = {k: v if v.ndim else v.item() for k, v in arrays.items()}
        return cls(problem.directions(arrays["centre_rows"]), **values)

    def answer(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The class of each new input, and its signals."""
        parts = []
        for rows in chunks(np.arange(len(features))):
            cosines = unit(features[rows]) @ self.centres.T
            logits = np.exp(self.gamma * (cosines - 1)) @ self.coefficients
            answered = self.centre_labels == logits.argmax(axis=1)[:, None]
            parts.append((logits.argmax(axis=1), _signals(logits, cosines, answered)))
        return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])


def solve(problem: Problem, settings: ResolvedObjective, seed: int) -> Solution:
    began, random = time.perf_counter(), np.random.default_rng(seed)
    folds, predictable = group_folds(problem.groups, FOLDS, random), search.predictable(problem)
    width, gamma, penalty = search.choose_settings(problem, settings.width, settings.ridge, random)
    landmarks = _landmarks(problem.labels, settings.centres(len(problem)), random)
    fit, penalty = _fit(problem, gamma, penalty, landmarks, folds)

    most = min(_MOST_KEPT, max(search.SEARCHED, _MOST_KEPT_VALUES // problem.classes))
    kept = np.sort(random.permutation(np.flatnonzero(predictable | ~predictable.any()))[:most])
    scores, labels = (
        np.concatenate([fit.held_out(r)[0] for r in chunks(kept)]),
        problem.labels[kept],
    )
    if predictable.any():
        scale = search.fit_scale(scores, labels, problem.class_weights[labels])[0]
    else:
        scale = search.USUAL_SCALE
        warn(
            "No class has two training examples in different groups, so nothing can be chosen out "
            "of fold, and the probabilities are not calibrated."
        )
    return Solution(
        problem.directions(fit.centres),
        fit.centres,
        problem.labels[fit.centres],
        gamma,
        fit.coefficients * scale,
        width,
        penalty,
        scale,
        folds,
        predictable,
        *_every_example(problem, fit, scale, Judge.fit(problem, fit, folds, kept)),
        kept,
        scores * scale,
        time.perf_counter() - began,
    )


def linear_likeness(problem: Problem, solution: Solution) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and bias of the auxiliary head h: the linear map nearest to the logits."""
    from sklearn.linear_model import Ridge as LinearRidge  # slow to import

    every = max(1, len(solution.kept) // _AUXILIARY_EXAMPLES)
    x = problem.features[solution.kept[::every]].astype(float)
    penalty = max(x.var(axis=0).sum(), 1e-12)
    linear = LinearRidge(penalty).fit(x, solution.logits[::every])
    return linear.coef_.T, linear.intercept_


def _landmarks(labels: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """From each class in turn, so that rare classes have some."""
    order = random.permutation(len(labels))
    return order[np.argsort(rank_in_class(labels[order]), kind="stable")[:count]]


def _fit(
    problem: Problem, gamma: float, penalty: float, landmarks: np.ndarray, folds: np.ndarray
) -> tuple[Ridge, float]:
    """With a larger ridge if rounding breaks the factorisation, as very many near copies can."""
    for larger in penalty * 4.0 ** np.arange(6):
        try:
            if len(landmarks) == len(problem):
                return ridge.exact(problem, gamma, larger), float(larger)
            with Progress("Solving the head", len(problem)) as progress:
                fit = ridge.on_landmarks(problem, gamma, larger, landmarks, folds, progress.advance)
            return fit, float(larger)
        except np.linalg.LinAlgError:
            continue
    raise InputError(
        "The head cannot be solved, as the features of the examples hardly differ. Check the data, "
        "or train a network with --method plain."
    )


def _every_example(
    problem: Problem, fit: Ridge, scale: float, judge: Judge
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    parts = []
    for rows in chunks(np.arange(len(problem))):
        (scores, nearest), labels = fit.held_out(rows), problem.labels[rows]
        logits, answers = scores * scale, scores.argmax(axis=1)
        given = _signals(logits, nearest, np.arange(problem.classes) == answers[:, None])
        confidence = softmax(logits.astype(float), axis=1)[np.arange(len(rows)), labels]
        parts.append((given, answers == labels, confidence, *judge(rows, scores, nearest)))
    given, right, confidence, doubt, suggested = map(np.concatenate, zip(*parts, strict=True))
    return given, right, confidence, doubt, suggested


def _signals(logits: np.ndarray, cosines: np.ndarray, answered: np.ndarray) -> np.ndarray:
    near = (cosines.max(axis=1, where=where, initial=-1) for where in (answered, ~answered))
    return signals(logits, next(near), next(near), np)
