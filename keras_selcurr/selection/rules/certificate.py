"""What the procedures that certify a risk have in common."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from keras_selcurr.errors import InputError
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules.rule import Goal

# The coverages at which thresholds are tried.
GRID = np.arange(1, 201) / 200


def examples_needed(max_risk: float, delta: float) -> int:
    """The fewest accepted examples, all right, that can pass a test at level `delta`."""
    return math.ceil(math.log(delta) / math.log1p(-max_risk))


def certifying(held_out: Predictions, goal: Goal) -> tuple[Predictions, dict[str, Any]]:
    """The examples that may certify, and the promise that they would make."""
    examples = held_out.certifying()
    if not len(examples):
        raise InputError(
            "No example is left to certify with: all trained or tuned the model, or are like or in "
            "a group with those that did. Give new examples."
        )
    promise = {"max_risk": goal.max_risk, "delta": goal.delta, "examples": len(examples)}
    groups = {"unit": "group"} if np.any(held_out.rows.get("grouped", False)) else {}
    classes = {"class_risks": goal.class_risks} if goal.class_risks else {}
    return examples, promise | groups | classes


def acceptable(p: Predictions, goal: Goal) -> Predictions:
    """Without what no threshold will accept: foreign inputs, and answers that are never automated.

    Both are fixed beforehand, so the rest is a fair sample of the inputs that can be accepted.
    """
    never = [place for place, name in enumerate(p.classes) if goal.class_risks.get(name) == 0]
    barred = p.foreign | np.isin(p.predicted, never)
    return p.take(~barred) if barred.any() else p


def last_pass(p_values: np.ndarray, added: np.ndarray) -> int | None:
    """The fallback procedure. A test has all of δ that was `added` since the last failure."""
    level, last = 0.0, None
    for step, (p_value, more) in enumerate(zip(p_values.tolist(), added.tolist(), strict=True)):
        level += more
        if level and p_value <= level:
            last = step
        else:
            level = 0.0
    return last


def refusal(max_risk: float, delta: float, examples: int) -> str:
    return (
        f"No threshold can be certified at {100 * max_risk:g}% risk with {100 * (1 - delta):g}% "
        f"confidence from {examples:,} examples."
    )


def what_would_work(
    max_risk: float, delta: float, examples: int, accepted: Callable[[float, float], float]
) -> str:
    """`accepted` takes a risk and a factor on the examples, and counts those that it certifies."""
    advice = [refusal(max_risk, delta, examples)]
    larger = (float(f"{max_risk * 1.05**step:.2g}") for step in range(1, 600))
    for risk in dict.fromkeys(risk for risk in larger if max_risk < risk < 1):
        if count := accepted(risk, 1):
            advice.append(f"--max-risk {risk:g} would accept {count / examples:.1%}.")
            break
    for factor in 1.1 ** np.arange(1, 120):
        if accepted(max_risk, factor):
            more = math.ceil(examples * factor) - examples
            advice.append(f"At the error rates seen, about {more:,} more examples would do.")
            break
    else:
        advice.append(
            "At the error rates seen, more examples would not do: the model must improve."
        )
    return " ".join(advice)
