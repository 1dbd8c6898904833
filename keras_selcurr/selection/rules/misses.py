"""How high a limit on misses raises the thresholds of the answers that can miss a class.

A miss is a true member of the class that is accepted as another. Raising a threshold never adds
one, so one binomial test gives the most misses allowed, and the threshold must refuse the next.
"""

import bisect
import math
from typing import NamedTuple

import numpy as np

from keras_selcurr.errors import NotCertifiedError, listed
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.rules.procedure import FOR_RAISED, FOR_SOME, errors_allowed
from keras_selcurr.selection.rules.rule import Goal

# A floor keeps all inputs, none, or one of these shares, which lie closest where few are refused.
_LEVELS = 64
_KEPT = 1 - (np.arange(1, _LEVELS) / _LEVELS) ** 2


class Raised(NamedTuple):
    """Every threshold `above` this score keeps the limits, and so do the classes' own `floors`.

    The labels chose those thresholds among many, so the risks are tested at a smaller `delta`.
    """

    above: float
    floors: np.ndarray
    delta: float


def raised_by_misses(
    p: Predictions, goal: Goal, samples: list[np.ndarray], is_open: np.ndarray
) -> Raised | None:
    """Return what the limits ask of the thresholds, or None if they ask nothing.

    They must hold on each of the `samples`. Only rows that are open can be accepted.
    """
    if not (goal.max_misses and is_open.any()):
        return None
    curve = Curve.of(p.confidence[is_open], np.zeros(is_open.sum(), bool))
    points = np.unique(curve.reaching(np.ceil(is_open.sum() * _KEPT)))[::-1].tolist()
    refused, above, delta = np.full(len(p.classes), -np.inf), -np.inf, goal.delta * FOR_RAISED
    for name in goal.max_misses:
        options = _options(p, goal, name, samples, is_open)
        best = max(options, key=lambda own: np.sum(is_open & (p.confidence > own[0][p.predicted])))
        refused, above = np.maximum(refused, best[0]), max(above, options[0][0].max())
        delta *= best[1] / (len(points) + 2)
    if above == -np.inf:
        return None
    floors = refused.copy()
    for score in np.unique(refused[refused > -np.inf]):
        level = bisect.bisect(points, score, key=curve.threshold)
        floors[refused == score] = curve.threshold(points[level]) if points[level:] else np.inf
    return Raised(float(above), floors, delta)


def _options(
    p: Predictions, goal: Goal, name: str, samples: list[np.ndarray], is_open: np.ndarray
) -> list[tuple[np.ndarray, float]]:
    """List the ways to keep one limit: by all other answers, or by those that were seen to miss.

    Each has the score that every answer must refuse, and its share among all such ways.
    """
    place, limit, others = p.classes.index(name), goal.max_misses[name], len(p.classes) - 1
    members = p.labels == place
    is_miss = members & is_open & (p.predicted != place)

    def refused(answers: np.ndarray, delta: float) -> np.ndarray:
        scores = []
        for sample in samples:
            allowed = errors_allowed(int(np.sum(sample & members)), limit, delta)
            missed = [np.inf, *np.sort(p.confidence[sample & is_miss])[::-1], -np.inf]
            scores.append(missed[min(allowed + 1, len(missed) - 1)])
        return np.where(answers, np.float64(max(scores)), -np.inf)

    every, seen = np.arange(len(p.classes)), np.unique(p.predicted[is_miss])
    options = [(refused(every != place, goal.miss_delta), 1 if others == 1 else 0.5)]
    if 0 < len(seen) < others:  # the labels chose these among all sets of answers
        share = 1 / ((others - 1) * math.comb(others, len(seen)))
        delta = goal.delta * FOR_SOME / len(goal.max_misses) * share
        options.append((refused(np.isin(every, seen), delta), share / 2))
    return options


def too_few_members(goal: Goal, labels: np.ndarray, classes: list[str]) -> str | None:
    """Say which limits the certifying examples, whose `labels` these are, cannot show."""
    sizes = dict(zip(classes, np.bincount(labels, minlength=len(classes)).tolist(), strict=True))
    short = [
        f"{100 * goal.max_misses[name]:g}% of {name} takes {need:,} examples of that class even "
        f"with no miss, and {sizes[name]:,} can certify"
        for name, need in goal.members_needed.items()
        if sizes[name] < need
    ]
    fix = "Add held-out examples, or allow more misses."
    return f"To miss at most {listed(short, 3)}. {fix}" if short else None


def check_members(p: Predictions, goal: Goal) -> None:
    if goal.max_misses and (short := too_few_members(goal, p.labels[p.roles.certify], p.classes)):
        raise NotCertifiedError(short)
