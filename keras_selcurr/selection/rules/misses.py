"""How high a limit on misses raises the thresholds of the answers that can miss a class.

A miss is a true member of the class that is accepted as another. Raising a threshold never adds
one, so one binomial test gives the most misses allowed, and the threshold must refuse the next.
"""

import bisect
from typing import NamedTuple

import numpy as np

from keras_selcurr.errors import NotCertifiedError, listed
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.rules.procedure import FOR_RAISED, errors_allowed
from keras_selcurr.selection.rules.rule import Goal

# A floor keeps one of these shares of the inputs, or none. They lie closest where few are refused.
_LEVELS = 64
_KEPT = 1 - (np.arange(1, _LEVELS) / _LEVELS) ** 2


class Raised(NamedTuple):
    """Every threshold `above` this score keeps the limits, and so do the classes' own `floors`.

    The labels have chosen those among so many levels that the risks are then tested at `delta`.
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
    refused = np.full(len(p.classes), -np.inf)
    for name, limit in goal.max_misses.items():
        place = p.classes.index(name)
        others = np.arange(len(p.classes)) != place
        for members in (sample & (p.labels == place) for sample in samples):
            allowed = errors_allowed(int(members.sum()), limit, goal.miss_delta)
            missed = np.sort(p.confidence[members & is_open & (p.predicted != place)])[::-1]
            if allowed < len(missed) or allowed < 0:
                first = np.inf if allowed < 0 else missed[allowed]
                refused[others] = np.maximum(refused[others], first)
    if refused.max() == -np.inf or not is_open.any():
        return None
    curve = Curve.of(p.confidence[is_open], np.zeros(is_open.sum(), bool))
    points, floors = curve.reaching(np.ceil(is_open.sum() * _KEPT)).tolist(), refused.copy()
    for score in np.unique(refused[refused > -np.inf]):
        level = bisect.bisect(points, score, key=curve.threshold)
        floors[refused == score] = curve.threshold(points[level]) if points[level:] else np.inf
    # All answers share one floor, but for those of the class that asks for the highest.
    limits = len(goal.max_misses)
    choices = _LEVELS if limits == 1 else limits * _LEVELS * (_LEVELS + 1)
    return Raised(float(refused.max()), floors, goal.delta * FOR_RAISED / choices)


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
