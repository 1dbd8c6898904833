"""A fitted scikit-learn classifier as a predictor. No TensorFlow."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from keras_selcurr.errors import InputError, listed
from keras_selcurr.selection.predictor import HeadOutputs

_MIN_PROBABILITY = np.finfo(np.float64).tiny
_MIN_LEAD = 1e-6  # of the estimator's own answer over the other logits


@dataclass(frozen=True)
class EstimatorHead:
    """A fitted estimator as a predictor's head, which reads the inputs as they come."""

    estimator: Any

    batch_size = None

    @property
    def classes(self) -> list[str]:
        return [str(name) for name in self.estimator.classes_]

    def places(self, labels: np.ndarray) -> np.ndarray:
        """Return each label's column in the outputs."""
        known = {
            label: place for place, label in enumerate(np.asarray(self.estimator.classes_).tolist())
        }
        if unknown := set(labels.tolist()) - known.keys():
            raise InputError(
                f"y has classes that the estimator was not fitted on: {listed(sorted(unknown))}. "
                f"It knows {listed(known)}."
            )
        return np.array([known[label] for label in labels.tolist()])

    def outputs(self, inputs: Any) -> HeadOutputs:
        if hasattr(self.estimator, "predict_proba"):
            probabilities = np.asarray(self.estimator.predict_proba(inputs), np.float64)
            logits = np.log(np.maximum(probabilities, _MIN_PROBABILITY))
        else:
            logits = np.array(self.estimator.decision_function(inputs), np.float64)
            logits = (
                np.column_stack([np.zeros_like(logits), logits]) if logits.ndim == 1 else logits
            )
        if logits.shape[1:] != (len(self.classes),) or not np.isfinite(logits).all():
            raise InputError(
                f"{type(self.estimator).__name__} must give a finite score for each of its "
                f"{len(self.classes)} classes, got shape {logits.shape} with "
                f"{np.sum(~np.isfinite(logits))} not finite."
            )
        # An estimator may have a cut or costs of its own. Its answer stands, with the least lead.
        own = self.places(np.asarray(self.estimator.predict(inputs)).ravel())
        rows = np.flatnonzero(logits.argmax(axis=1) != own)
        logits[rows, own[rows]] = logits[rows].max(axis=1) + _MIN_LEAD
        return HeadOutputs(logits)


def check_estimator_suits(estimator: Any, classes: int) -> None:
    name = type(estimator).__name__
    if not (hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")):
        raise InputError(f"The estimator must have predict_proba or decision_function, got {name}.")
    if get_tags(estimator).input_tags.pairwise:
        raise InputError(
            f"{name} takes a precomputed matrix, whose rows cannot be held out. Give it features."
        )
    inner = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
    shapes = [v for key, v in inner.get_params().items() if key.endswith("decision_function_shape")]
    if "ovo" in shapes and classes > 2 and not hasattr(estimator, "predict_proba"):
        raise InputError(
            f"{name} must score each class, but with decision_function_shape='ovo' it scores pairs "
            "of classes. Use 'ovr'."
        )
