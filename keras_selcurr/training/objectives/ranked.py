"""SelectiveNet whose selection head corrects f's own log-odds, and learns the examples' order."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_selcurr.arrays import Tensor
from keras_selcurr.data.score_files import ExampleScores
from keras_selcurr.models.heads import log_odds
from keras_selcurr.training.objectives.base import NOT_TRAINING, Losses, TargetData, columns
from keras_selcurr.training.objectives.batch_loss import (
    rows_of_all_replicas,
    sum_across_replicas,
    weighted_mean,
)
from keras_selcurr.training.objectives.cross_entropy import ConfidenceAwareLoss
from keras_selcurr.training.objectives.selective import GuidedSelectiveLoss, Selective


class RankedLoss(GuidedSelectiveLoss):
    """Adds the correctness ranking loss of Moon et al. (2020), on g.

    An example's record is the share of its past turns at which f was right. Unlike its loss, that
    does not vanish once the training set is fitted. Of each pair in the batch, g should prefer
    the example with the better record, by at least the difference of the records.

    The last column of `y_true` is the example's index.
    """

    def __init__(self, coverage: float, *, examples: int, ranking: float, **options: Any) -> None:
        super().__init__(coverage, **options)
        self.examples, self.ranking = examples, ranking
        # Each example's right answers, its label's summed probability, and its turns.
        self.tally = keras.Variable(
            np.zeros((examples, 3), np.float32), trainable=False, aggregation="only_first_replica"
        )

    def batch_loss(self, y_true: Tensor, outputs: Tensor, weights: Tensor) -> Tensor:
        index, logits = ops.maximum(y_true[:, -1], 0), outputs[:, :-1]
        trains = ops.cast(y_true[:, -1] != NOT_TRAINING, "float32")
        right, _, turns = ops.unstack(ops.take(self.tally, index, axis=0), axis=1)
        record = right / ops.maximum(turns, 1.0)
        known = trains * ops.cast(ops.logical_and(turns > 0, weights > 0), "float32")
        # The head hides its log-odds from the gradient, as only this term may shape them.
        odds = log_odds(logits)[:, 0]
        g = ops.sigmoid(outputs[:, -1] + odds - ops.stop_gradient(odds))
        others = rows_of_all_replicas(ops.stack([record, g, known], axis=-1))
        lead, gap = record[:, None] - others[:, 0], g[:, None] - others[:, 1]
        shortfall = ops.relu(ops.abs(lead) - ops.sign(lead) * gap)
        ranking = weighted_mean(shortfall, known[:, None] * others[:, 2])
        labels = ops.cast(y_true[:, :1], "int32")
        is_right = ops.cast(ops.argmax(logits, axis=-1) == labels[:, 0], "float32")
        own = ops.take_along_axis(ops.softmax(ops.stop_gradient(logits)), labels, axis=1)[:, 0]
        turn = ops.stack([trains * is_right, trains * own, trains], axis=-1)
        self.tally.assign_add(sum_across_replicas(ops.segment_sum(turn, index, self.examples)))
        return super().batch_loss(y_true, outputs, weights) + self.ranking * ranking

    def scores(self) -> ExampleScores:
        """Return how often f was wrong, and the label's mean probability, by Laplace's rule."""
        right, own, turns = ops.convert_to_numpy(self.tally).astype(float).T
        return ExampleScores(1 - (right + 1) / (turns + 2), (own + 1) / (turns + 2))


class DistillingLoss(ConfidenceAwareLoss):
    """Cross-entropy, and the squared error of further outputs against a teacher's features.

    `y_true` is the label and then those features, which held-out examples lack.
    """

    def __init__(self, smoothing: np.ndarray, weight: float) -> None:
        super().__init__(smoothing)
        self.classes, self.weight = len(smoothing), weight

    def batch_loss(self, y_true: Tensor, outputs: Tensor, weights: Tensor) -> Tensor:
        loss = super().batch_loss(y_true[:, 0], outputs[:, : self.classes], weights)
        if y_true.shape[1] == 1:
            return loss
        errors = ops.mean(ops.square(outputs[:, self.classes :] - y_true[:, 1:]), axis=-1)
        return loss + self.weight * weighted_mean(errors, weights)


class Ranked(Selective):
    def losses(self, smoothing: np.ndarray, examples: int) -> Losses:
        s, usual = self.settings, super().losses(smoothing, examples)
        selective = RankedLoss(
            self.coverage,
            examples=examples,
            ranking=s.ranking,
            teaching=s.teaching,
            **self.options(smoothing),
        )
        auxiliary = DistillingLoss(smoothing, s.distillation)
        losses = {"selective": selective, "auxiliary": auxiliary}
        return Losses(
            losses, usual.metrics, usual.loss_weights, [selective.tally], selective.scores
        )

    def targets(self, labels: TargetData) -> dict[str, np.ndarray]:
        taught = [] if labels.features is None else [labels.features]
        return {
            "selective": columns(labels.classes, labels.easy, labels.warm, labels.indices),
            "auxiliary": np.column_stack([labels.classes, *taught]).astype(np.float32),
        }
