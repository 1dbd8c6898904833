"""A threshold for anyone's predictions file. No TensorFlow."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr.progress import warn
from keras_selcurr.runs.predictions_file import read_predictions
from keras_selcurr.stats import portable, selectors
from keras_selcurr.stats.decision import Decision, Goal, choose_selector, decide
from keras_selcurr.stats.eligibility import stored_roles, with_tuning
from keras_selcurr.stats.metrics import evaluate
from keras_selcurr.stats.predictions import Predictions
from keras_selcurr.workflows.goals import check_selector

GIVEN = "confidence"
_NOTICEABLE = 0.01


def calibrate_file(path: Path, goal: Goal, selector: str | None) -> dict[str, Any]:
    """Without a selector the file is taken as it is. Every row certifies, unless it has masks."""
    selector, predictions = check_selector(selector), read_predictions(path)
    tunes, extra = selector in ("auto", "pnorm"), {}
    roles = (with_tuning if tunes else stored_roles)(predictions.rows, len(predictions))
    predictions = predictions.with_rows(**roles)
    is_computed = not predictions.given & {"confidence", "probabilities"}
    if selector is not None:
        power = None
        if tunes:
            tune = predictions.take(roles["tune"])
            power = extra["pnorm_power"] = selectors.best_power(tune.logits, tune.wrong)
        predictions = predictions.with_rows(**_plain_scores(predictions, power))
        selector = choose_selector(predictions, selector)
        predictions = predictions.ranked_by(predictions.scores[selector])
        is_computed = selector != "softmax" or "probabilities" not in predictions.given
    decision, figures = _portable_cut(predictions, selector or GIVEN, goal, is_computed)
    return calibration_result(decision, figures) | extra


def _portable_cut(
    predictions: Predictions, selector: str, goal: Goal, is_computed: bool
) -> tuple[Decision, dict[str, Any]]:
    """The model's owner applies the threshold, most likely in float32."""
    exact = predictions.confidence
    rounded = portable.as_float32(exact)
    tied = portable.tied_within_rounding(rounded) if is_computed else rounded
    decision = decide(predictions.ranked_by(tied), selector, goal)
    assert decision.threshold is not None
    accepted = tied >= decision.threshold
    top = tied == tied[accepted].min()
    if top.mean() > _NOTICEABLE and len(np.unique(exact[top])) > _NOTICEABLE * len(exact) + 1:
        warn(
            f"float32 cannot tell apart the scores of the last {top.mean():.0%} of rows accepted, "
            "so they are accepted together. For a finer cut, add a confidence that does not round "
            "to 1, such as the gap between the two largest logits."
        )
    threshold = portable.centred(decision.threshold, rounded, accepted)
    figures = evaluate(predictions.ranked_by(rounded), threshold)
    return dataclasses.replace(decision, threshold=threshold), figures


def _plain_scores(predictions: Predictions, power: int | None) -> dict[str, np.ndarray]:
    """Scores in the units that the owner of the model can compute: probabilities, not log-odds."""
    logits = predictions.logits.astype(np.float64)
    second, first = np.sort(predictions.probabilities, axis=1)[:, -2:].T
    return {
        "score_softmax": first,
        "score_margin": first - second,
        "score_entropy": selectors.entropy(logits),
        "score_pnorm": first if power is None else selectors.pnorm(logits, power),
    }


def calibration_result(decision: Decision, figures: dict[str, Any]) -> dict[str, Any]:
    return {
        "threshold": decision.threshold,
        "coverage": figures["coverage"],
        "selective_risk": figures["selective_risk"],
        "certificate": decision.certificate,
        "selector": decision.selector,
        "examples": figures["examples"],
    }
