"""The strictest threshold that accepts at least a given share. It needs no labels."""

import numpy as np

from keras_selcurr.arrays import ceil_share
from keras_selcurr.progress import warn
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.rules.rule import Goal, Rule


def rule(held_out: Predictions, goal: Goal) -> Rule | None:
    if goal.coverage is None:
        return None
    held_out = held_out.sample()
    threshold = coverage_threshold(held_out.confidence, goal.coverage)
    if goal.coverage == 1:
        return Rule(threshold, goal.coverage)
    if threshold < held_out.loosest and held_out.foreign.any():
        warn(
            f"The gate refuses {held_out.foreign.mean():.1%} of these examples as foreign, so the "
            f"coverage stays below {100 * goal.coverage:g}%. A coverage of 1 accepts those too."
        )
    return Rule(max(threshold, held_out.loosest), goal.coverage)


def coverage_threshold(confidence: np.ndarray, coverage: float) -> float:
    curve = Curve.of(confidence, np.zeros(len(confidence), bool))
    return curve.threshold(int(curve.reaching(ceil_share(len(confidence), coverage))))
