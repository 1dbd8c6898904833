"""SelectiveNet: three heads, and a loss that trades risk against coverage."""

import functools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from keras_selcurr.errors import InputError, check_rate
from keras_selcurr.models.convolutional import l2_penalty
from keras_selcurr.objectives import batch_loss
from keras_selcurr.objectives.base import Labels, Losses, Objective, columns, share_metric
from keras_selcurr.objectives.batch_loss import BatchLoss, Smoothing, weighted_mean
from keras_selcurr.objectives.cross_entropy import ConfidenceAwareLoss
from keras_selcurr.objectives.replicas import Tensor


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
        name: As for any Keras loss.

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


class GuidedSelectiveLoss(SelectiveLoss):
    """Adds `teaching * BCE(g, easy)`. Until the batch is `selecting`, f has plain cross-entropy.

    `y_true` holds the label, `easy` and `selecting`. Held-out examples have UNKNOWN as `easy`.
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


def selective_heads(features: Tensor, classes: int, style: str, l2: float) -> dict[str, Tensor]:
    """`selective` joins f's logits and g's, as a Keras loss sees one output; `auxiliary` is h."""
    if style not in ("paper", "original"):
        raise InputError(f"head must be 'paper' or 'original', got {style!r}.")
    x = layers.Dense(512, kernel_regularizer=l2_penalty(l2), name="selection_hidden")(features)
    if style == "paper":
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.9, name="selection_norm")(x))
    else:
        x = layers.BatchNormalization(name="selection_norm")(layers.ReLU()(x))
        x = layers.Rescaling(0.1)(x)
    joined = [
        layers.Dense(classes, name="prediction")(features),
        layers.Dense(1, name="selection")(x),
    ]
    return {
        "selective": layers.Concatenate(name="selective")(joined),
        "auxiliary": layers.Dense(classes, name="auxiliary")(features),
    }


class Selective(Objective):
    @property
    def plain_share(self) -> float:
        return self.delay

    @property
    def _is_guided(self) -> bool:
        return bool(self.settings.teaching or self.delay)

    def heads(self, features: Tensor, style: str, l2: float) -> dict[str, Tensor]:
        return selective_heads(features, self.classes, style, l2)

    def losses(self, smoothing: np.ndarray, examples: int) -> Losses:
        s = self.settings
        kind: Any = SelectiveLoss
        if self._is_guided:
            kind = functools.partial(GuidedSelectiveLoss, teaching=s.teaching)
        selective = kind(self.coverage, **self.options(smoothing))
        return Losses(
            {"selective": selective, "auxiliary": ConfidenceAwareLoss(smoothing)},
            {"selective": [self.accuracy(), share_metric("coverage", lambda _, z: z[:, -1] >= 0)]},
            {"selective": s.alpha, "auxiliary": 1 - s.alpha},
        )

    def options(self, smoothing: np.ndarray) -> dict[str, Any]:
        """Of the selective loss."""
        s = self.settings
        # `compile` multiplies this loss by α, and β belongs to the whole.
        entropy = s.entropy / s.alpha if s.alpha else 0
        return {"penalty": s.penalty, "form": s.form, "smoothing": smoothing, "entropy": entropy}

    def targets(self, labels: Labels) -> dict[str, np.ndarray]:
        guides = (labels.easy, labels.warm) if self._is_guided else ()
        return {"selective": columns(labels.classes, *guides), "auxiliary": columns(labels.classes)}

    def selection(self, heads: keras.Model) -> Callable[[Tensor], Tensor]:
        g = keras.Model(heads.input, heads.get_layer("selection").output)
        return lambda features: g(features, training=False)[:, 0]
