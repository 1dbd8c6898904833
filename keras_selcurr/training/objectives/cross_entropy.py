"""Cross-entropy with confidence-aware label smoothing and the confidence mask."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_selcurr.arrays import Tensor
from keras_selcurr.training.objectives import batch_loss
from keras_selcurr.training.objectives.base import Losses, Objective, share_metric
from keras_selcurr.training.objectives.batch_loss import BatchLoss, SmoothingValues


@keras.saving.register_keras_serializable(package="keras_selcurr")
class ConfidenceAwareLoss(BatchLoss):
    """Cross-entropy from logits against `y * (1 - a) + a / classes`, divided by its sum.

    The mean is over the admitted examples of the global batch: those with a sample weight above
    0, which is how `ConfidenceCurriculum` passes its mask (McCL, HcCL). With none, the loss is 0.

    Args:
        smoothing: `a`. One number is uniform smoothing. For McLS and HcLS, pass
            `alpha + gamma * confidence`, with one confidence for each class.
        entropy: β, the weight of the predictions' entropy.
        name: As for any Keras loss.

    Example:

    >>> loss = ConfidenceAwareLoss(smoothing=[0.11, 0.13])
    >>> round(float(loss([0, 1], [[0.0, 0.0], [9.0, 0.0]], sample_weight=[1, 0])), 3)
    0.693
    """

    def __init__(
        self,
        smoothing: SmoothingValues = 0.0,
        *,
        entropy: float = 0.0,
        name: str | None = "confidence_aware_loss",
    ) -> None:
        super().__init__(name)
        self.smoothing = batch_loss.checked_smoothing(smoothing)
        self.entropy = entropy

    def batch_loss(self, y_true: Tensor, outputs: Tensor, weights: Tensor) -> Tensor:
        wanted = batch_loss.smoothed_targets(y_true, outputs.shape[-1], self.smoothing)
        mean = batch_loss.weighted_mean(batch_loss.cross_entropy(wanted, outputs), weights)
        return mean + batch_loss.entropy_term(outputs, weights, self.entropy)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"smoothing": self.smoothing, "entropy": self.entropy}


class CrossEntropy(Objective):
    def losses(self, smoothing: np.ndarray, examples: int) -> Losses:
        loss = ConfidenceAwareLoss(smoothing, entropy=self.settings.entropy)
        return Losses({"prediction": loss}, {"prediction": [self.accuracy()]})


class TagLoss(BatchLoss):
    """The sum of each tag's binary cross-entropy, from logits."""

    def batch_loss(self, y_true: Tensor, outputs: Tensor, weights: Tensor) -> Tensor:
        each = ops.softplus(outputs) - ops.cast(y_true, "float32") * outputs
        return batch_loss.weighted_mean(ops.sum(each, axis=-1), weights)


class TagEntropy(Objective):
    """Cross-entropy for tags. Its accuracy is the share of examples whose whole set is right."""

    def losses(self, smoothing: np.ndarray, examples: int) -> Losses:
        def right(y: Tensor, logits: Tensor) -> Tensor:
            return ops.all(ops.equal(logits >= 0, y > 0), axis=-1)

        return Losses({"prediction": TagLoss()}, {"prediction": [share_metric("accuracy", right)]})
