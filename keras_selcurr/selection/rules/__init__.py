"""Fit the rule that accepts or abstains, for a goal, on ranked held-out predictions."""

from collections.abc import Callable

import numpy as np

from keras_selcurr.arrays import ceil_share
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.rules.certificate import certified_rule
from keras_selcurr.selection.rules.rule import Goal, Rule


def coverage_rule(held_out: Predictions, goal: Goal) -> Rule | None:
    """Return the strictest threshold that accepts the goal's share. It needs no labels.

    Below a coverage of 1, what a gate refuses stays refused.
    """
    if goal.coverage is None:
        return None
    threshold = coverage_threshold(held_out.sample().confidence, goal.coverage)
    return Rule(
        threshold if goal.coverage == 1 else max(threshold, held_out.loosest), goal.coverage
    )


def coverage_threshold(confidence: np.ndarray, coverage: float) -> float:
    curve = Curve.of(confidence, np.zeros(len(confidence), bool))
    return curve.threshold(int(curve.reaching(ceil_share(len(confidence), coverage))))


# Each gives None if the goal does not suit it. The first rule that is given is used.
RULES: list[Callable[[Predictions, Goal], Rule | None]] = [certified_rule, coverage_rule]


def fit_rule(held_out: Predictions, goal: Goal) -> Rule:
    goal = goal.among(held_out.classes)
    return next(rule for fit in RULES if (rule := fit(held_out, goal)))
