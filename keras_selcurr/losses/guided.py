"""SelectiveNet's loss after a plain first phase, and with g taught which examples are easy."""

from typing import Any

import numpy as np
from keras import ops

from keras_selcurr.losses import batch_loss
from keras_selcurr.losses.batch_loss import weighted_mean
from keras_selcurr.losses.replicas import Tensor
from keras_selcurr.losses.selective import SelectiveLoss

UNKNOWN = -1


def guide(labels: np.ndarray, easy: np.ndarray | int, selecting: bool) -> np.ndarray:
    return np.column_stack(np.broadcast_arrays(labels, easy, selecting)).astype(np.int32)


class GuidedSelectiveLoss(SelectiveLoss):
    """Adds `teaching * BCE(g, easy)`. Until the batch is `selecting`, f has plain cross-entropy.

    `y_true` is `[batch, 3]`, from `guide`. Held-out examples have UNKNOWN as `easy`.
    """

    def __init__(self, coverage: float, *, teaching: float, **options: Any) -> None:
        super().__init__(coverage, **options)
        self.teaching = teaching

    def batch_loss(self, y_true: Tensor, outputs: Tensor, weights: Tensor) -> Tensor:
        labels, logits, g = y_true[:, 0], outputs[:, :-1], outputs[:, -1]
        easy, selecting = ops.cast(y_true[:, 1], "float32"), ops.cast(y_true[:, 2], "float32")
        wanted = batch_loss.targets(labels, logits.shape[-1], self.smoothing)
        plain = weighted_mean(batch_loss.cross_entropy(wanted, logits), weights)
        plain += batch_loss.entropy_term(logits, weights, self.entropy)
        phase = weighted_mean(selecting, weights)
        known = weights * ops.cast(easy >= 0, "float32")
        taught = weighted_mean(ops.softplus(g) - easy * g, known)
        selective = super().batch_loss(labels, outputs, weights)
        return phase * selective + (1 - phase) * plain + self.teaching * taught

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"teaching": self.teaching}
