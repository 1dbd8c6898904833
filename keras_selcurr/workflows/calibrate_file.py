"""A threshold for anyone's predictions file. No TensorFlow."""

from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr.runs.predictions_file import read_predictions
from keras_selcurr.stats import selectors
from keras_selcurr.stats.decision import Decision, Goal, choose_selector, decide
from keras_selcurr.stats.metrics import evaluate
from keras_selcurr.stats.predictions import Predictions
from keras_selcurr.stats.tuning import divide

GIVEN = "confidence"


def calibrate_file(path: Path, goal: Goal, selector: str | None) -> dict[str, Any]:
    """Without a selector the file is taken as it is, and every row certifies."""
    predictions = read_predictions(path)
    predictions = predictions.with_rows(certify=np.ones(len(predictions), bool))
    extra = {}
    if selector is not None:
        power = None
        if selector in ("auto", "pnorm"):
            predictions = predictions.with_rows(**divide(np.arange(len(predictions)), 0))
            tune = predictions.take(predictions.rows["tune"])
            power = extra["pnorm_power"] = selectors.best_power(tune.logits, tune.wrong)
        predictions = predictions.with_rows(**_plain_scores(predictions, power))
        selector = choose_selector(predictions, selector)
        predictions = predictions.ranked_by(predictions.scores[selector])
    decision = decide(predictions, selector or GIVEN, goal)
    return calibration_result(decision, evaluate(predictions, decision.threshold)) | extra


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
