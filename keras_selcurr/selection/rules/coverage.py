"""The strictest threshold that accepts at least a given share. It needs no labels."""

import numpy as np

from keras_selcurr.arrays import ceil_share
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.rules.rule import Goal, Rule


def rule(held_out: Predictions, goal: Goal, guide: Predictions | None) -> Rule | None:
    if goal.coverage is None:
        return None
    return Rule(coverage_threshold(held_out.confidence, goal.coverage), goal.coverage)


def coverage_threshold(confidence: np.ndarray, coverage: float) -> float:
    curve = Curve.of(confidence, np.zeros(len(confidence), bool))
    return curve.threshold(int(curve.reaching(ceil_share(len(confidence), coverage))))
