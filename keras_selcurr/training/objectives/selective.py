"""SelectiveNet: three heads, and a loss that trades risk against coverage."""

import functools
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_selcurr.arrays import Tensor
from keras_selcurr.errors import InputError, check_rate
from keras_selcurr.models.bodies.built_in import check_features
from keras_selcurr.models.heads import SelectiveHeads
from keras_selcurr.models.speed.fit_hooks import own_noise
from keras_selcurr.training.curricula import Batches
from keras_selcurr.training.objectives import batch_loss
from keras_selcurr.training.objectives.base import (
    Losses,
    Objective,
    TargetData,
    columns,
    share_metric,
)
from keras_selcurr.training.objectives.batch_loss import BatchLoss, SmoothingValues, weighted_mean
from keras_selcurr.training.objectives.cross_entropy import ConfidenceAwareLoss


@keras.saving.register_keras_serializable(package="keras_selcurr")
class SelectiveLoss(BatchLoss):
    """SelectiveNet's loss, which trades the risk of the accepted examples against coverage.

    It is `mean(g * CE) / mean(g) + penalty * max(0, coverage - mean(g)) ** 2`.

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
        smoothing: SmoothingValues = 0.0,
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
        losses = self.example_losses(y_true, logits)
        if self.form == "paper":
            risk = weighted_mean(losses, selection * weights)
        else:
            risk = weighted_mean(losses * selection, weights)
        # Coverage counts examples, so class weights leave it alone and only a mask changes it.
        counted = ops.cast(weights > 0, "float32")
        shortfall = ops.relu(weighted_mean(self.coverage - selection, counted))
        entropy = batch_loss.entropy_term(logits, weights, self.entropy)
        return risk + self.penalty * ops.square(shortfall) + entropy

    def example_losses(self, y_true: Tensor, logits: Tensor) -> Tensor:
        wanted = batch_loss.smoothed_targets(y_true, logits.shape[-1], self.smoothing)
        return batch_loss.cross_entropy(wanted, logits)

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
        plain = weighted_mean(self.example_losses(labels, logits), weights)
        plain += batch_loss.entropy_term(logits, weights, self.entropy)
        phase = weighted_mean(selecting, weights)
        known = weights * ops.cast(easy >= 0, "float32")
        taught = weighted_mean(ops.softplus(g) - easy * g, known)
        selective = super().batch_loss(labels, outputs, weights)
        return phase * selective + (1 - phase) * plain + self.teaching * taught

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"teaching": self.teaching}


class Selective(Objective):
    @property
    def plain_share(self) -> float:
        return self.delay

    @property
    def _is_guided(self) -> bool:
        return bool(self.settings.teaching or self.delay)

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
        """Return the keyword arguments of the selective loss."""
        s = self.settings
        # `compile` multiplies this loss by α, and β belongs to the whole.
        entropy = s.entropy / s.alpha if s.alpha else 0
        return {"penalty": s.penalty, "form": s.form, "smoothing": smoothing, "entropy": entropy}

    def targets(self, labels: TargetData) -> dict[str, np.ndarray]:
        guides = (labels.easy, labels.warm) if self._is_guided else ()
        return {"selective": columns(labels.classes, *guides), "auxiliary": columns(labels.classes)}


@keras.saving.register_keras_serializable(package="keras_selcurr")
class CurriculumModel(keras.Model):
    """A functional model whose `fit` takes a curriculum's epoch length from it."""

    def __init__(self, inputs: Any, outputs: Any, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(inputs=inputs, outputs=outputs, name=name, **kwargs)

    def fit(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        if isinstance(x, Batches):
            kwargs["shuffle"] = False  # ignored for a curriculum, but warned of
            kwargs["steps_per_epoch"] = kwargs.get("steps_per_epoch") or len(x)
            # Keras cannot apply class weights to a model with several outputs.
            x = x._for_fit(bool(kwargs.get("initial_epoch")), kwargs.pop("class_weight", None))
        with own_noise(self):
            return super().fit(x, *args, **kwargs)


def selective_net(
    body: keras.Model, classes: int, *, head: str = "paper", l2: float = 0.0
) -> keras.Model:
    """Put SelectiveNet's three heads on a body.

    The outputs are logits: `selective`, `[batch, classes + 1]`, holds the prediction head's and
    then the selection head's, and `auxiliary` is `[batch, classes]`.

    Args:
        body: A built model with one output, `[batch, features]`.
        classes: The number of classes.
        head: The selection head of the curriculum "paper", or of the "original" code.
        l2: The L2 penalty on the selection head's hidden layer.

    Example:

    >>> body = keras.Sequential([keras.Input((64,)), keras.layers.Dense(32, "relu")])
    >>> selective_net(body, classes=10).output["selective"].shape
    (None, 11)
    """
    if not getattr(body, "inputs", None):
        raise InputError("The body must be a functional model, or a Sequential with a keras.Input.")
    if classes < 2:
        raise InputError(f"classes must be at least 2, got {classes}.")
    given = body.inputs[0] if len(body.inputs) == 1 else body.input
    inputs = keras.tree.map_structure(
        lambda like: keras.Input(like.shape[1:], dtype=like.dtype, name=like.name), given
    )
    outputs = SelectiveHeads(None, classes).build(check_features(body(inputs), body.name), head, l2)
    return CurriculumModel(inputs, outputs, name="selective_net")
