"""What the procedures that certify a risk have in common."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from keras_selcurr.errors import InputError
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules.rule import Goal, Rule

# The coverages at which thresholds are tried.
GRID = np.arange(1, 201) / 200


def examples_needed(max_risk: float, delta: float) -> int:
    """The fewest accepted examples, all right, that can pass a test at level `delta`."""
    return math.ceil(math.log(delta) / math.log1p(-max_risk))


def refusal(max_risk: float, delta: float, examples: int) -> str:
    return (
        f"No threshold can be certified at {100 * max_risk:g}% risk with {100 * (1 - delta):g}% "
        f"confidence from {examples:,} examples."
    )


def certified(held_out: Predictions, goal: Goal, search: Callable[[Predictions], float]) -> Rule:
    """The rule whose threshold `search` finds from the examples that may certify."""
    certifying = held_out.certifying()
    if not len(certifying):
        raise InputError(
            "No example is left to certify with: all trained or tuned the model, or are like or in "
            "a group with those that did. Give new examples."
        )
    certificate: dict[str, Any] = {
        "max_risk": goal.max_risk,
        "delta": goal.delta,
        "examples": len(certifying),
    }
    if np.any(held_out.rows.get("grouped", False)):
        certificate["unit"] = "group"
    return Rule(search(certifying), None, certificate)
