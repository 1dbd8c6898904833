"""Solve a head on features and labels: its settings, weights and out-of-fold predictions."""

import functools
import math
import time
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit

from keras_selcurr.arrays import group_folds, rank_in_class, softmax
from keras_selcurr.errors import InputError
from keras_selcurr.models.solving import ridge
from keras_selcurr.models.solving.doubt import LabelScorer
from keras_selcurr.models.solving.ridge import FOLDS, Problem, Ridge, chunks, exact, unit
from keras_selcurr.models.solving.rounding import MOST_GAMMA, steadied
from keras_selcurr.models.solving.selection_head import SelectionProblem, sides, signals
from keras_selcurr.progress import Progress, warn
from keras_selcurr.runs.config.resolved import ResolvedObjective
from keras_selcurr.selection.tasks import Task
from keras_selcurr.tag_sets import are_tags

# Raise this when a solution would come out otherwise, so that no stale one is read.
VERSION = 8
# Out-of-fold logits are kept for a sample, as they can be larger than the features.
_MOST_KEPT, _MOST_KEPT_VALUES = 50_000, 2**23
_AUXILIARY_EXAMPLES = 2000
SEARCHED = 2000
# The middle of each list is where the search starts. Widths are in units of 1 / mean(1 − cosine).
_WIDTHS = (0.125, 0.25, 0.5, 1, 2, 4, 8, 16, 32)
_RIDGES = (0.006, 0.025, 0.1, 0.4, 1.6, 6.4, 25)
_START = _WIDTHS.index(1), _RIDGES.index(0.1)
_LEAST_GAIN = 0.005  # a smaller one is as likely to be noise
_LEAST_PER_CLASS = 20
_MOST_FITS = 12
_SCALES, USUAL_SCALE = (1, 100), 10.0
_LEAST_SPREAD = 1e-4  # float32 cosines tell nothing finer apart


@dataclass(frozen=True)
class Solution:
    """The logits are `exp(gamma * (cosines with the centres - 1)) @ coefficients`.

    Out of fold, every example has its `signals` for g, its answer, its label's probability,
    `confidence`, that label's `doubt`, and a `suggested` class. The `kept` examples also have their
    `logits`, and the cosine with each class's `nearest` centre. `from_votes` says whether the
    targets were vote shares. For tags, a solution is only a view of a blend, and has nothing for
    every example.
    """

    centres: np.ndarray
    centre_rows: np.ndarray
    centre_labels: np.ndarray
    gamma: float
    coefficients: np.ndarray
    width: float
    ridge: float
    scale: float
    from_votes: bool
    folds: np.ndarray
    predictable: np.ndarray
    signals: np.ndarray
    answers: np.ndarray
    confidence: np.ndarray
    doubt: np.ndarray
    suggested: np.ndarray
    kept: np.ndarray
    logits: np.ndarray
    nearest: np.ndarray
    seconds: float

    def arrays(self) -> dict[str, Any]:
        """Return all that is cached. The centres are left out, as the problem has them."""
        return {name: value for name, value in vars(self).items() if name != "centres"}

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray], problem: Problem) -> Self:
        values: dict[str, Any] = {k: v if v.ndim else v.item() for k, v in arrays.items()}
        return cls(problem.directions(arrays["centre_rows"]), **values)

    @property
    def signalled(self) -> np.ndarray:
        """The examples that have `signals`: all of them."""
        return np.arange(len(self.signals))

    @property
    def chosen(self) -> dict[str, float]:
        return {"width": self.width, "ridge": self.ridge, "scale": self.scale}

    def scores(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits of new inputs, and their cosines with each class's nearest centre."""
        logits = np.empty((len(features), self.coefficients.shape[1]), np.float32)
        nearest = np.full_like(logits, -1)
        present, starts = np.unique(self.centre_labels, return_index=True)  # they are sorted
        for rows in chunks(np.arange(len(features))):
            cosines = unit(features[rows]) @ self.centres.T
            logits[rows] = np.exp(self.gamma * (cosines - 1)) @ self.coefficients
            nearest[rows[:, None], present] = np.maximum.reduceat(cosines, starts, axis=1)
        return logits, nearest

    def predict(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits of new inputs, and their signals for g."""
        logits, nearest = self.scores(features)
        return logits, _signals(logits, nearest, logits.argmax(axis=1))

    def selection_problem(self, labels: np.ndarray, task: Task) -> SelectionProblem:
        right = ~task.wrong(self.answers, labels)
        return SelectionProblem(self.signals, right, self.predictable, self.folds)


def solve(problem: Problem, settings: ResolvedObjective, seed: int) -> Solution:
    began, random = time.perf_counter(), np.random.default_rng(seed)
    folds, predictable = group_folds(problem.groups, FOLDS, random), is_predictable(problem)
    sample = problem.take(_searched_rows(problem, random))
    unvoted = sample if problem.has_tags else replace(sample, shares=None)
    chosen, from_votes = choose_settings(unvoted, settings), False
    if problem.shares is not None and not problem.has_tags:
        voted = choose_settings(sample, settings)
        if from_votes := voted.loss < (1 - _LEAST_GAIN) * chosen.loss:
            chosen = voted
        else:
            problem = replace(problem, shares=None)
    width, gamma, penalty, _ = chosen
    landmarks = _landmarks(problem.labels, settings.centres(len(problem)), random)
    is_open = not settings.ridge and len(sample) < len(problem)
    fit = _fit(problem, gamma, penalty, landmarks, folds, is_open, bool(settings.ridge))

    most = min(_MOST_KEPT, max(SEARCHED, _MOST_KEPT_VALUES // problem.classes))
    kept = np.sort(random.permutation(np.flatnonzero(predictable | ~predictable.any()))[:most])
    scores, nearest = map(np.concatenate, zip(*map(fit.held_out, chunks(kept)), strict=True))
    if len(kept) == len(problem):
        fit = replace(fit, held_out=lambda rows: (scores[rows], nearest[rows]))
    if predictable.any():
        scale = _fit_scale_on(problem, kept, scores)[0]
    else:
        scale = USUAL_SCALE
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
        fit.penalty,
        scale,
        from_votes,
        folds,
        predictable,
        *_every_example(problem, fit, scale, folds, kept),
        kept,
        scores * scale,
        nearest,
        time.perf_counter() - began,
    )


def linear_approximation(
    features: np.ndarray, rows: np.ndarray, logits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the auxiliary head h, the linear map nearest to the rows' logits: its kernel and bias."""
    from sklearn.linear_model import Ridge as LinearRidge  # slow to import

    every = max(1, len(rows) // _AUXILIARY_EXAMPLES)
    x = features[rows[::every]].astype(float)
    penalty = max(x.var(axis=0).sum(), 1e-12)
    linear = LinearRidge(penalty).fit(x, logits[::every])
    return linear.coef_.T, linear.intercept_


def _landmarks(labels: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Pick landmarks from each class in turn, so that rare classes have some."""
    order = random.permutation(len(labels))
    return order[np.argsort(rank_in_class(labels[order]), kind="stable")[:count]]


def _fit(
    problem: Problem,
    gamma: float,
    penalty: float,
    landmarks: np.ndarray,
    folds: np.ndarray,
    is_open: bool,
    is_given: bool,
) -> Ridge:
    """Solve the ridge, with a larger penalty where float32 is too coarse for this one.

    Very many near copies can break the factorisation, or leave the scores to rounding. Only the
    former changes a penalty that `is_given` by the user. One that `is_open` was chosen on a sample,
    and on landmarks is chosen again.
    """

    def loss(rows: np.ndarray, scores: np.ndarray) -> float:
        return _fit_scale_on(problem, rows, scores)[1]

    def scale(fit: Ridge) -> float:
        rows = np.arange(0, len(problem), 1 + len(problem) // SEARCHED)
        return _fit_scale_on(problem, rows, fit.held_out(rows)[0])[0]

    def solved(penalty: float) -> Ridge:
        if len(landmarks) == len(problem):
            return ridge.exact(problem, gamma, penalty)
        with Progress("Solving the head", len(problem)) as progress:
            judging = progress.advance, loss if is_open else None
            return ridge.on_landmarks(problem, gamma, penalty, landmarks, folds, *judging)

    for _ in range(_MOST_FITS):
        try:
            fit = solved(penalty)
            fit, is_steady = steadied(problem, gamma, fit, scale(fit))
        except np.linalg.LinAlgError:
            penalty *= 4
            continue
        if is_given or is_steady:
            return fit
        penalty = 4 * fit.penalty
    raise InputError(
        "The head cannot be solved, as the features of the examples hardly differ. Check the data, "
        "or train a network with --method plain."
    )


def _every_example(
    problem: Problem, fit: Ridge, scale: float, folds: np.ndarray, kept: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    if problem.has_tags:
        nothing = np.empty(0)
        return nothing, nothing, nothing, nothing, nothing
    parts, judge = [], LabelScorer.fit(problem, fit, folds, kept)
    for rows in chunks(np.arange(len(problem))):
        (scores, nearest), labels = fit.held_out(rows), problem.labels[rows]
        logits, answers = scores * scale, scores.argmax(axis=1)
        given = _signals(logits, nearest, answers)
        confidence = softmax(logits.astype(float))[np.arange(len(rows)), labels]
        parts.append((given, answers, confidence, *judge(rows, scores, nearest)))
    given, answers, confidence, doubt, suggested = map(np.concatenate, zip(*parts, strict=True))
    return given, answers, confidence, doubt, suggested


def _signals(logits: np.ndarray, nearest: np.ndarray, answers: np.ndarray) -> np.ndarray:
    answered = (np.arange(logits.shape[1]) == answers[:, None]).astype(np.float32)
    return signals(logits, list(np.maximum(sides(nearest, answered, np), -1)), np)


def is_predictable(problem: Problem) -> np.ndarray:
    """Return whether each example's class is still there once its group is left out."""
    pairs = np.unique(problem.groups * problem.classes + problem.labels)
    return np.bincount(pairs % problem.classes, minlength=problem.classes)[problem.labels] > 1


def fit_scale(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Find the factor from scores to logits with the lowest cross-entropy, and that entropy.

    The labels are doubted by 1 / (examples + 2), as in Platt scaling, so that a few examples with
    no error among them do not claim certainty. Tags get one logistic regression for all.
    """
    if are_tags(labels):
        return _logistic(scores, labels)
    doubt = 1 / (len(labels) + 2)
    behind = scores - scores.max(axis=1, keepdims=True)
    wanted = (1 - doubt) * behind[np.arange(len(labels)), labels] + doubt * behind.mean(axis=1)

    def loss(log_scale: float) -> float:
        scale = math.exp(log_scale)
        losses = np.log(np.exp(scale * behind).sum(axis=1, dtype=float)) - scale * wanted
        return float(np.average(losses, weights=weights))

    bounds = tuple(map(math.log, _SCALES))
    best = minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": 0.01})
    return math.exp(best.x), float(best.fun)


def _fit_scale_on(problem: Problem, rows: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    return fit_scale(scores, problem.truth[rows], problem.class_weights[problem.labels[rows]])


def _logistic(scores: np.ndarray, tags: np.ndarray) -> tuple[float, float]:
    """Return the slope of the tags' log-odds in their scores, and the loss of an example."""
    doubt = 1 / (tags.size + 2)
    wanted = np.where(tags, 1 - doubt, doubt).astype(np.float32)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logits = float(point[0]) * (scores - 0.5) + float(point[1])
        errors = expit(logits) - wanted
        slopes = [np.sum(errors * (scores - 0.5), dtype=float), np.sum(errors, dtype=float)]
        value = np.sum(np.logaddexp(0, logits) - wanted * logits, dtype=float)
        return value / len(tags), np.array(slopes) / len(tags)

    best = minimize(loss, [USUAL_SCALE, 0], jac=True, bounds=[_SCALES, (None, None)], tol=1e-5)
    return float(best.x[0]), float(best.fun)


class KernelSettings(NamedTuple):
    """A kernel and a ridge, with the cross-entropy of the labels out of fold."""

    width: float
    gamma: float
    ridge: float
    loss: float


def choose_settings(sample: Problem, given: ResolvedObjective) -> KernelSettings:
    """Search for the kernel's width, its gamma and the ridge, by out-of-fold likelihood.

    Those that are not given move along a grid while a neighbour is better.
    """
    x, judged = sample.directions(np.arange(len(sample))), np.flatnonzero(is_predictable(sample))
    spread = max(1 - float(np.sum(x.mean(axis=0, dtype=float) ** 2)), _LEAST_SPREAD)

    def settings(point: tuple[int, int]) -> tuple[float, float, float]:
        chosen = given.width or min(_WIDTHS[point[0]], MOST_GAMMA * spread)
        return chosen, chosen / spread, given.ridge or _RIDGES[point[1]]

    @functools.cache
    def loss(_: float, gamma: float, ridge: float) -> float:
        try:
            scores = exact(sample, gamma, ridge).held_out(judged)[0]
        except np.linalg.LinAlgError:
            return math.inf
        return _fit_scale_on(sample, judged, scores)[1]

    best = _START
    while len(judged):
        steps = [(best[0] + a, best[1] + b) for a, b in ((-1, 0), (1, 0), (0, -1), (0, 1))]
        inside = [(a, b) for a, b in steps if 0 <= a < len(_WIDTHS) and 0 <= b < len(_RIDGES)]
        step = min(inside, key=lambda point: loss(*settings(point)))
        if loss(*settings(step)) >= (1 - _LEAST_GAIN) * loss(*settings(best)):
            break
        best = step
    return KernelSettings(*settings(best), loss(*settings(best)) if len(judged) else math.inf)


def _searched_rows(problem: Problem, random: np.random.Generator) -> np.ndarray:
    """Sample the rows to search on. Of very many classes, it takes some with several rows each."""
    sizes = np.bincount(problem.labels)
    classes = random.permutation(len(sizes))
    room = np.cumsum(np.minimum(sizes[classes], _LEAST_PER_CLASS)) <= SEARCHED
    return random.permutation(np.flatnonzero(np.isin(problem.labels, classes[room])))[:SEARCHED]
