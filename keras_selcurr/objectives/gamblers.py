"""Deep Gamblers."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_selcurr.objectives.abstaining import Abstaining, AbstentionLoss
from keras_selcurr.objectives.base import Losses
from keras_selcurr.objectives.replicas import Tensor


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


class Gamblers(Abstaining):
    def losses(self, smoothing: np.ndarray, examples: int) -> Losses:
        loss = GamblersLoss(self.settings.reward, self.settings.entropy)
        return Losses({"prediction": loss}, self.metrics())
