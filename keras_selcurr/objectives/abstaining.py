"""Objectives with a single head whose last logit means "abstain".

`y_true` is `[batch, 3]`: the label, the example's index, and whether the warm-up is over. Until
then the loss is plain cross-entropy over the classes.
"""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from keras_selcurr.objectives import batch_loss
from keras_selcurr.objectives.base import Labels, Objective, columns, share_metric
from keras_selcurr.objectives.batch_loss import BatchLoss, weighted_mean
from keras_selcurr.objectives.replicas import Tensor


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


class Abstaining(Objective):
    def heads(self, features: Tensor, style: str, l2: float) -> dict[str, Tensor]:
        return {"prediction": layers.Dense(self.classes + 1, name="prediction")(features)}

    def metrics(self) -> dict[str, list[keras.metrics.Metric]]:
        coverage = share_metric("coverage", lambda _, z: ops.softmax(z)[:, -1] <= 0.5)
        return {"prediction": [self.accuracy(), coverage]}

    def targets(self, labels: Labels) -> dict[str, np.ndarray]:
        return {"prediction": columns(labels.classes, labels.indices, labels.warm)}

    def selection(self, heads: keras.Model) -> Callable[[Tensor], Tensor]:
        def against_abstaining(features: Tensor) -> Tensor:
            logits = heads.get_layer("prediction")(features)
            return ops.logsumexp(logits[:, :-1], axis=-1) - logits[:, -1]

        return against_abstaining
