"""A fitted scikit-learn classifier as a predictor. No TensorFlow."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from keras_selcurr.errors import InputError, listed
from keras_selcurr.selection.outputs import Outputs

_SMALLEST = np.finfo(np.float64).tiny


@dataclass(frozen=True)
class Estimator:
    estimator: Any

    @property
    def classes(self) -> list[str]:
        return [str(name) for name in self.estimator.classes_]

    def places(self, labels: np.ndarray) -> np.ndarray:
        """Each label's column in the outputs."""
        known = {
            label: place for place, label in enumerate(np.asarray(self.estimator.classes_).tolist())
        }
        if unknown := set(labels.tolist()) - known.keys():
            raise InputError(
                f"y has classes that the estimator was not fitted on: {listed(sorted(unknown))}. "
                f"It knows {listed(known)}."
            )
        return np.array([known[label] for label in labels.tolist()])

    def outputs(self, inputs: Any, stage: str) -> list[Outputs]:
        if hasattr(self.estimator, "predict_proba"):
            probabilities = np.asarray(self.estimator.predict_proba(inputs), np.float64)
            logits = np.log(np.maximum(probabilities, _SMALLEST))
        else:
            logits = np.asarray(self.estimator.decision_function(inputs), np.float64)
            logits = (
                np.column_stack([np.zeros_like(logits), logits]) if logits.ndim == 1 else logits
            )
        if logits.shape[1:] != (len(self.classes),) or not np.isfinite(logits).all():
            raise InputError(
                f"{type(self.estimator).__name__} must give a finite score for each of its "
                f"{len(self.classes)} classes, got shape {logits.shape} with "
                f"{np.sum(~np.isfinite(logits))} not finite."
            )
        return [Outputs(logits)]


def check_estimator_suits(estimator: Any) -> None:
    name = type(estimator).__name__
    if not (hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")):
        raise InputError(f"The estimator must have predict_proba or decision_function, got {name}.")
    if get_tags(estimator).input_tags.pairwise:
        raise InputError(
            f"{name} takes a precomputed matrix, whose rows cannot be held out. Give it features."
        )
