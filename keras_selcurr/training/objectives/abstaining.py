"""Objectives with a single head whose last logit means "abstain".

`y_true` is `[batch, 3]`: the label, the example's index, and whether the warm-up is over. Until
then the loss is plain cross-entropy over the classes.
"""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_selcurr.arrays import Tensor
from keras_selcurr.training.objectives import batch_loss
from keras_selcurr.training.objectives.base import (
    NOT_TRAINING,
    Losses,
    Objective,
    TargetData,
    columns,
    share_metric,
)
from keras_selcurr.training.objectives.batch_loss import (
    BatchLoss,
    sum_across_replicas,
    weighted_mean,
)

_PUBLISHED_REWARD = 2.2
_REWARD_MARGIN = 1.5
_AVERAGING_RATE = 0.1


class AbstentionLoss(BatchLoss):
    """A loss for one head whose last logit means "abstain"."""

    def __init__(self, entropy: float = 0.0, name: str | None = None) -> None:
        super().__init__(name)
        self.entropy = entropy

    def batch_loss(self, y_true: Tensor, outputs: Tensor, weights: Tensor) -> Tensor:
        logits, log_p = outputs[:, :-1], ops.log_softmax(outputs)
        hard = batch_loss.smoothed_targets(y_true[:, 0], logits.shape[-1])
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


class Abstaining(Objective):
    @property
    def plain_share(self) -> float:
        return self.settings.warmup

    def metrics(self) -> dict[str, list[keras.metrics.Metric]]:
        coverage = share_metric("coverage", lambda _, z: ops.softmax(z)[:, -1] <= 0.5)
        return {"prediction": [self.accuracy(), coverage]}

    def targets(self, labels: TargetData) -> dict[str, np.ndarray]:
        return {"prediction": columns(labels.classes, labels.indices, labels.warm)}


@keras.saving.register_keras_serializable(package="keras_selcurr")
class GamblersLoss(AbstentionLoss):
    """Deep Gamblers (Liu et al. 2019): `-log(p_y + p_abstain / reward)`."""

    def __init__(self, reward: float, entropy: float = 0.0, name: str | None = None) -> None:
        super().__init__(entropy, name)
        self.reward = reward

    def hedged(
        self, y_true: Tensor, log_true: Tensor, log_abstain: Tensor, plain: Tensor
    ) -> Tensor:
        bets = ops.stack([log_true, log_abstain - self.log_reward(y_true, plain)], axis=-1)
        return -ops.logsumexp(bets, axis=-1)

    def log_reward(self, y_true: Tensor, plain: Tensor) -> Tensor:
        return math.log(self.reward)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"reward": self.reward}


class MatchedGamblersLoss(GamblersLoss):
    """Deep Gamblers with a reward that rises with the loss at the end of the warm-up.

    The reward is at least the published one.

    Always abstaining costs log(reward). Where that is below the classifier's cross-entropy, it
    stops learning. So the reward is 1.5 times exp(cross-entropy), and below the number of classes.
    """

    def __init__(self, classes: int, entropy: float) -> None:
        super().__init__(min(_PUBLISHED_REWARD, 1 + 0.6 * (classes - 1)), entropy)
        self.most = 1 + 0.9 * (classes - 1)
        self.recent = keras.Variable(
            np.float32(np.log(classes)), trainable=False, aggregation="only_first_replica"
        )

    def log_reward(self, y_true: Tensor, plain: Tensor) -> Tensor:
        warming = ops.logical_and(y_true[:, 1] != NOT_TRAINING, y_true[:, 2] <= 0)
        change = ops.stop_gradient(plain) - self.recent
        self.recent.assign_add(
            _AVERAGING_RATE * weighted_mean(change, ops.cast(warming, "float32"))
        )
        return ops.clip(
            self.recent + math.log(_REWARD_MARGIN), math.log(self.reward), math.log(self.most)
        )


class Gamblers(Abstaining):
    def losses(self, smoothing: np.ndarray, examples: int) -> Losses:
        if reward := self.settings.reward:
            return Losses(
                {"prediction": GamblersLoss(reward, self.settings.entropy)}, self.metrics()
            )
        loss = MatchedGamblersLoss(self.classes, self.settings.entropy)
        return Losses({"prediction": loss}, self.metrics(), state=[loss.recent])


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
