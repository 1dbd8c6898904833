"""Deep Gamblers."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_selcurr.objectives.abstaining import Abstaining, AbstentionLoss
from keras_selcurr.objectives.base import NOT_TRAINING, Losses
from keras_selcurr.objectives.batch_loss import weighted_mean
from keras_selcurr.objectives.replicas import Tensor

_PUBLISHED, _MARGIN, _RATE = 2.2, 1.5, 0.1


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
    """Its reward is at least the published one, and rises with the loss that the warm-up ends on.

    Always abstaining costs log(reward). Where that is below the classifier's cross-entropy, it
    stops learning. So the reward is 1.5 times exp(cross-entropy), and below the number of classes.
    """

    def __init__(self, classes: int, entropy: float) -> None:
        super().__init__(min(_PUBLISHED, 1 + 0.6 * (classes - 1)), entropy)
        self.most = 1 + 0.9 * (classes - 1)
        self.recent = keras.Variable(
            np.float32(np.log(classes)), trainable=False, aggregation="only_first_replica"
        )

    def log_reward(self, y_true: Tensor, plain: Tensor) -> Tensor:
        warming = ops.logical_and(y_true[:, 1] != NOT_TRAINING, y_true[:, 2] <= 0)
        change = ops.stop_gradient(plain) - self.recent
        self.recent.assign_add(_RATE * weighted_mean(change, ops.cast(warming, "float32")))
        return ops.clip(self.recent + math.log(_MARGIN), math.log(self.reward), math.log(self.most))


class Gamblers(Abstaining):
    def losses(self, smoothing: np.ndarray, examples: int) -> Losses:
        if reward := self.settings.reward:
            return Losses(
                {"prediction": GamblersLoss(reward, self.settings.entropy)}, self.metrics()
            )
        loss = MatchedGamblersLoss(self.classes, self.settings.entropy)
        return Losses({"prediction": loss}, self.metrics(), state=[loss.recent])
