"""SelectiveNet's loss."""

from typing import Any

import keras
from keras import ops

from keras_selcurr.config.schema import check_rate
from keras_selcurr.errors import InputError
from keras_selcurr.losses import batch_loss
from keras_selcurr.losses.batch_loss import BatchLoss, Smoothing, weighted_mean
from keras_selcurr.losses.replicas import Tensor


@keras.saving.register_keras_serializable(package="keras_selcurr")
class SelectiveLoss(BatchLoss):
    """`mean(g * CE) / mean(g) + penalty * max(0, coverage - mean(g)) ** 2`.

    `y_pred` is `[batch, classes + 1]`: the class logits, then g's logit. `y_true` is class
    indices or one-hot rows. The means are over the global batch, whatever the replicas.

    Args:
        coverage: The target coverage c.
        penalty: λ, the weight of falling short of it.
        form: "paper", or "original" for the original code, which does not divide by `mean(g)`.
        smoothing: Label smoothing, as one number or one for each class.
        entropy: β, the weight of the predictions' entropy.

    Example:

    >>> round(float(SelectiveLoss(coverage=0.75)([0], [[0.0, 0.0, 0.0]])), 3)  # ln 2 + 32 / 16
    2.693
    """

    def __init__(
        self,
        coverage: float = 0.8,
        *,
        penalty: float = 32.0,
        form: str = "paper",
        smoothing: Smoothing = 0.0,
        entropy: float = 0.0,
        name: str | None = "selective_loss",
    ) -> None:
        super().__init__(name)
        if form not in ("paper", "original"):
            raise InputError(f"form must be 'paper' or 'original', got {form!r}.")
        self.coverage = check_rate(coverage, "coverage", one_allowed=True)
        self.penalty, self.form, self.entropy = penalty, form, entropy
        self.smoothing = batch_loss.checked_smoothing(smoothing)

    def batch_loss(self, y_true: Tensor, outputs: Tensor, weights: Tensor) -> Tensor:
        logits, selection = outputs[:, :-1], ops.sigmoid(outputs[:, -1])
        wanted = batch_loss.targets(y_true, logits.shape[-1], self.smoothing)
        losses = batch_loss.cross_entropy(wanted, logits)
        if self.form == "paper":
            risk = weighted_mean(losses, selection * weights)
        else:
            risk = weighted_mean(losses * selection, weights)
        # Coverage counts examples, so class weights leave it alone and only a mask changes it.
        counted = ops.cast(weights > 0, "float32")
        shortfall = ops.relu(weighted_mean(self.coverage - selection, counted))
        entropy = batch_loss.entropy_term(logits, weights, self.entropy)
        return risk + self.penalty * ops.square(shortfall) + entropy

    def get_config(self) -> dict[str, Any]:
        names = ("coverage", "penalty", "form", "smoothing", "entropy")
        return super().get_config() | {name: getattr(self, name) for name in names}
