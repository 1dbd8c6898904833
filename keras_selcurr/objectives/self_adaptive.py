"""Self-adaptive training."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_selcurr.objectives.abstaining import Abstaining, AbstentionLoss
from keras_selcurr.objectives.base import NOT_TRAINING, Losses
from keras_selcurr.objectives.replicas import Tensor, sum_across_replicas


@keras.saving.register_keras_serializable(package="keras_selcurr")
class SelfAdaptiveLoss(AbstentionLoss):
    """Self-adaptive training (Huang et al. 2020): `-t log p_y - (1 - t) log p_abstain`.

    Only the true class's entry `t` of each example's target enters the loss, so only that is
    kept, in `targets`. It first moves to `momentum * t + (1 - momentum) * softmax(classes)_y`.
    """

    def __init__(
        self, examples: int, momentum: float = 0.9, entropy: float = 0.0, name: str | None = None
    ) -> None:
        super().__init__(entropy, name)
        self.examples, self.momentum = examples, momentum
        self.targets = keras.Variable(
            np.ones(examples, np.float32), trainable=False, aggregation="only_first_replica"
        )

    def hedged(
        self, y_true: Tensor, log_true: Tensor, log_abstain: Tensor, plain: Tensor
    ) -> Tensor:
        known = y_true[:, 1] != NOT_TRAINING
        index = ops.maximum(y_true[:, 1], 0)
        before = ops.where(known, ops.take(self.targets, index), 1.0)
        change = (1 - self.momentum) * (ops.stop_gradient(ops.exp(-plain)) - before)
        # A curriculum can put an example in a batch twice; it then moves by the mean change.
        moves = ops.cast(ops.logical_and(known, y_true[:, 2] > 0), "float32")
        each = ops.stack([moves * change, moves], axis=-1)
        sums = sum_across_replicas(ops.segment_sum(each, index, self.examples))
        self.targets.assign_add(sums[:, 0] / ops.maximum(sums[:, 1], 1.0))
        target = before + change
        return -target * log_true - (1 - target) * log_abstain

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"examples": self.examples, "momentum": self.momentum}


class SelfAdaptive(Abstaining):
    def losses(self, smoothing: np.ndarray, examples: int) -> Losses:
        loss = SelfAdaptiveLoss(examples, self.settings.momentum, self.settings.entropy)
        return Losses({"prediction": loss}, self.metrics(), state=[loss.targets])
