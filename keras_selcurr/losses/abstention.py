"""Losses of a single head whose last logit means "abstain".

`y_true` is `[batch, 3]`, from `annotate`: the label, the example's index, and whether the warm-up
is over. Until then both losses are plain cross-entropy over the classes.
"""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_selcurr.losses import batch_loss
from keras_selcurr.losses.batch_loss import BatchLoss, weighted_mean
from keras_selcurr.losses.replicas import Tensor, sum_across_replicas

NOT_TRAINING = -1


def annotate(labels: np.ndarray, indices: np.ndarray | int, warm: bool) -> np.ndarray:
    return np.column_stack(np.broadcast_arrays(labels, indices, warm)).astype(np.int32)


class AbstentionLoss(BatchLoss):
    def __init__(self, entropy: float = 0.0, name: str | None = None) -> None:
        super().__init__(name)
        self.entropy = entropy

    def batch_loss(self, y_true: Tensor, outputs: Tensor, weights: Tensor) -> Tensor:
        logits, log_p = outputs[:, :-1], ops.log_softmax(outputs)
        hard = batch_loss.targets(y_true[:, 0], logits.shape[-1])
        plain = batch_loss.cross_entropy(hard, logits)
        log_true = ops.sum(hard * log_p[:, :-1], axis=-1)
        losses = ops.where(
            y_true[:, 2] > 0, self.hedged(y_true, log_true, log_p[:, -1], plain), plain
        )
        return weighted_mean(losses, weights) + batch_loss.entropy_term(
            logits, weights, self.entropy
        )

    def hedged(
        self, y_true: Tensor, log_true: Tensor, log_abstain: Tensor, plain: Tensor
    ) -> Tensor:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"entropy": self.entropy}


@keras.saving.register_keras_serializable(package="keras_selcurr")
class GamblersLoss(AbstentionLoss):
    """Deep Gamblers (Liu et al. 2019): `-log(p_y + p_abstain / reward)`."""

    def __init__(self, reward: float, entropy: float = 0.0, name: str | None = None) -> None:
        super().__init__(entropy, name)
        self.reward = reward

    def hedged(
        self, y_true: Tensor, log_true: Tensor, log_abstain: Tensor, plain: Tensor
    ) -> Tensor:
        bets = ops.stack([log_true, log_abstain - float(np.log(self.reward))], axis=-1)
        return -ops.logsumexp(bets, axis=-1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"reward": self.reward}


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
