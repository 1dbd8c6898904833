"""A threshold for anyone's predictions, which their owner applies. No TensorFlow."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from keras_selcurr.progress import warn
from keras_selcurr.selection import portable
from keras_selcurr.selection.eligibility import Rows, stored_roles, with_tuning
from keras_selcurr.selection.metrics import Metrics, evaluate
from keras_selcurr.selection.outputs import Outputs
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules import fit_rule
from keras_selcurr.selection.rules.rule import Goal, Rule
from keras_selcurr.selection.selectors import (
    fit_selectors,
    fitted_values,
    needs_labels,
    restore_selectors,
)
from keras_selcurr.selection.selectors.base import Selector

_NOTICEABLE = 0.01


def calibrate_given(predictions: Predictions, goal: Goal, selector: str | None) -> dict[str, Any]:
    """With no selector they are taken as they are. Every row certifies, unless they have masks."""
    tunes = selector is not None and needs_labels(selector)
    roles = (with_tuning if tunes else stored_roles)(predictions.rows, len(predictions))
    predictions, fitted = predictions.with_rows(**roles), {}
    is_computed = not predictions.given & {"confidence", "probabilities"}
    if selector is not None:
        tune = predictions.take(roles["tune"])
        selectors = (
            fit_selectors(Outputs(tune.logits), tune.labels) if tunes else restore_selectors({})
        )
        fitted = fitted_values(selectors)
        # Whoever computes such a score has no gate.
        rows = {key: values for key, values in predictions.rows.items() if key != "foreign"}
        rows |= _plain_scores(predictions, selectors)
        predictions = replace(predictions, rows=rows).by(selector)
        is_computed = predictions.selector != "softmax" or "probabilities" not in predictions.given
    rule, figures = portable_rule(predictions, goal, is_computed)
    return calibration_result(predictions.selector, rule, figures) | fitted


def portable_rule(predictions: Predictions, goal: Goal, is_computed: bool) -> tuple[Rule, Metrics]:
    """It will most likely be applied in float32, to scores that are given or else `is_computed`."""
    exact = predictions.confidence
    rounded = portable.as_float32(exact)
    tied = portable.tied_within_rounding(rounded) if is_computed else rounded
    rule = fit_rule(predictions.ranked_by(tied), goal)
    assert rule.threshold is not None
    if any(cut is not None for cut in rule.class_thresholds.values()):  # each has its own gap
        return rule, evaluate(predictions.ranked_by(rounded), rule)
    accepted = tied >= rule.threshold
    top = tied == tied[accepted].min()
    if top.mean() > _NOTICEABLE and len(np.unique(exact[top])) > _NOTICEABLE * len(exact) + 1:
        warn(
            f"float32 cannot tell apart the scores of the last {top.mean():.0%} of rows accepted, "
            "so they are accepted together. For a finer cut, add a confidence that does not round "
            "to 1, such as the gap between the two largest logits."
        )
    rule = replace(rule, threshold=portable.centred(rule.threshold, rounded, accepted))
    return rule, evaluate(predictions.ranked_by(rounded), rule)


def _plain_scores(predictions: Predictions, selectors: Mapping[str, Selector]) -> Rows:
    outputs = Outputs(predictions.logits.astype(np.float64))
    return {
        f"score_{name}": selector.plain_score(outputs, predictions.probabilities)
        for name, selector in selectors.items()
        if selector.suits(outputs)
    }


def calibration_result(selector: str, rule: Rule, figures: Metrics) -> dict[str, Any]:
    return {
        "threshold": rule.threshold,
        "class_thresholds": rule.class_thresholds,
        "coverage": figures["coverage"],
        "selective_risk": figures["selective_risk"],
        "certificate": rule.certificate,
        "selector": selector,
        "examples": figures["examples"],
    }
