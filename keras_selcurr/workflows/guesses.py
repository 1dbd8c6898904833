"""What a column of guesses adds, by the model that was fitted without it."""

import contextlib
from dataclasses import replace

import numpy as np

from keras_selcurr.arrays import Arrays
from keras_selcurr.errors import NotCertifiedError
from keras_selcurr.selection.metrics import evaluate
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import FOREIGN
from keras_selcurr.selection.records import Metrics
from keras_selcurr.selection.rules import fit_rule
from keras_selcurr.selection.rules.rule import Goal, Rule
from keras_selcurr.workflows.thresholds import Result


def without_guesses(outputs: Arrays | None, result: Result, goal: Goal) -> Metrics | None:
    """Give the other model the same goal on the same validation split, and measure it on the test.

    It cannot be compared once other data has set the threshold, as it has not seen that data.
    """
    if outputs is None or result.calibration or not (result.validation and result.test):
        return None

    def unaided(p: Predictions, split: str) -> Predictions:
        logits, confidence = outputs[f"{split}_logits"], outputs[f"{split}_confidence"]
        return replace(
            p,
            logits=logits,
            probabilities=p.target.probabilities(logits.astype(float)),
            confidence=np.where(p.foreign, np.float32(FOREIGN), confidence),
            scores={},
            head_accepts=None,
        ).under(result.model.decision)

    rule = Rule()
    with contextlib.suppress(NotCertifiedError):
        rule = fit_rule(unaided(result.validation, "validation"), goal)
    if not len(test := unaided(result.test, "test").unspent().sample()):
        return None
    figures = evaluate(test, rule)
    return figures.updated(per_class={}, per_predicted_class={}, confusions=None)
