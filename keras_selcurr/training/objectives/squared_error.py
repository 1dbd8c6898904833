"""The squared error of a standardised number, alone and in SelectiveNet's loss.

A head has two outputs: the answer, and the log-odds that it is within the tolerance. The second is
learnt beside the first, and changes nothing of it.
"""

import numpy as np
from keras import ops

from keras_selcurr.arrays import Tensor
from keras_selcurr.training.objectives.base import Losses, Objective, TargetData, share_metric
from keras_selcurr.training.objectives.batch_loss import BatchLoss, weighted_mean
from keras_selcurr.training.objectives.selective import SelectiveLoss


def squared_errors(y_true: Tensor, outputs: Tensor) -> Tensor:
    return ops.square(outputs[:, 0] - y_true[:, 0])


def is_within(y_true: Tensor, outputs: Tensor) -> Tensor:
    """`y_true` has each example's number, and then its tolerance."""
    return ops.abs(outputs[:, 0] - y_true[:, 0]) <= y_true[:, 1]


def chance_loss(y_true: Tensor, outputs: Tensor, weights: Tensor) -> Tensor:
    right = ops.cast(is_within(y_true, outputs), "float32")
    return weighted_mean(ops.softplus(outputs[:, 1]) - right * outputs[:, 1], weights)


class SquaredLoss(BatchLoss):
    def batch_loss(self, y_true: Tensor, outputs: Tensor, weights: Tensor) -> Tensor:
        mean = weighted_mean(squared_errors(y_true, outputs), weights)
        return mean + chance_loss(y_true, outputs, weights)


class SelectiveSquaredLoss(SelectiveLoss):
    def example_losses(self, y_true: Tensor, logits: Tensor) -> Tensor:
        return squared_errors(y_true, logits)

    def batch_loss(self, y_true: Tensor, outputs: Tensor, weights: Tensor) -> Tensor:
        return super().batch_loss(y_true, outputs, weights) + chance_loss(y_true, outputs, weights)


class SquaredError(Objective):
    max_gradient = 1.0  # at the rates that suit cross-entropy, SGD would otherwise diverge

    def losses(self, smoothing: np.ndarray, examples: int) -> Losses:
        accuracy = share_metric("accuracy", is_within)
        return Losses({"prediction": SquaredLoss()}, {"prediction": [accuracy]})

    def targets(self, labels: TargetData) -> dict[str, np.ndarray]:
        return {"prediction": self.numbers(labels)}

    def numbers(self, labels: TargetData) -> np.ndarray:
        assert self.scale
        both = np.broadcast_arrays(self.scale.standardised(labels.classes), self.scale.tolerance)
        return np.column_stack(both).astype(np.float32)


class SelectiveSquaredError(SquaredError):
    def losses(self, smoothing: np.ndarray, examples: int) -> Losses:
        s = self.settings
        selective = SelectiveSquaredLoss(self.coverage, penalty=s.penalty, form=s.form)
        shares = (
            share_metric("accuracy", is_within),
            share_metric("coverage", lambda _, z: z[:, -1] >= 0),
        )
        return Losses(
            {"selective": selective, "auxiliary": SquaredLoss()},
            {"selective": list(shares)},
            {"selective": s.alpha, "auxiliary": 1 - s.alpha},
        )

    def targets(self, labels: TargetData) -> dict[str, np.ndarray]:
        return dict.fromkeys(("selective", "auxiliary"), self.numbers(labels))
