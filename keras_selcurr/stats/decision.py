"""From held-out predictions and a goal to a selector and its threshold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_selcurr.errors import InputError, listed
from keras_selcurr.stats.certificate import certified_threshold
from keras_selcurr.stats.pacing import ceil_share
from keras_selcurr.stats.predictions import Predictions
from keras_selcurr.stats.ranking import Curve
from keras_selcurr.stats.selectors import best_selector


@dataclass(frozen=True)
class Goal:
    """A coverage to reach or, where `max_risk` is set, a risk to certify."""

    coverage: float | None = None
    max_risk: float | None = None
    delta: float = 0.05


@dataclass(frozen=True)
class Decision:
    """Accept when the selector's score is at least the threshold; None while there is none."""

    selector: str
    threshold: float | None
    target_coverage: float | None = None
    certificate: dict[str, Any] | None = None


def choose_selector(held_out: Predictions, wanted: str) -> str:
    if wanted == "auto":
        tune = held_out.take(held_out.rows["tune"])
        return best_selector(tune.scores, tune.wrong)
    if wanted not in held_out.scores:
        raise InputError(
            f"These predictions have no {wanted} score. Choose from auto, "
            f"{listed(held_out.scores)}."
        )
    return wanted


def decide(held_out: Predictions, selector: str, goal: Goal) -> Decision:
    """Set the threshold on `held_out.confidence`. Only `certify` rows count in a certificate."""
    if goal.max_risk is None:
        assert goal.coverage is not None
        threshold = coverage_threshold(held_out.confidence, goal.coverage)
        return Decision(selector, threshold, goal.coverage)
    certify = held_out.rows.get("certify", np.ones(len(held_out), bool))
    if not certify.any():
        raise InputError(
            "No example is left to certify with: all trained or tuned the model, or are like or in "
            "a group with those that did. Give new examples."
        )
    curve = Curve.of(held_out.confidence[certify], held_out.wrong[certify])
    threshold = certified_threshold(curve, goal.max_risk, goal.delta)
    certificate = {"max_risk": goal.max_risk, "delta": goal.delta, "examples": int(certify.sum())}
    if np.any(held_out.rows.get("grouped", False)):
        return Decision(selector, threshold, None, certificate | {"unit": "group"})
    return Decision(selector, threshold, None, certificate)


def coverage_threshold(confidence: np.ndarray, coverage: float) -> float:
    """The strictest threshold that accepts at least `coverage`. It needs no labels."""
    curve = Curve.of(confidence, np.zeros(len(confidence), bool))
    return curve.threshold(int(curve.reaching(ceil_share(len(confidence), coverage))))
