"""What an objective is."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from keras_selcurr.config.resolved import ResolvedObjective
from keras_selcurr.objectives.replicas import Tensor
from keras_selcurr.runs.difficulty_file import Scores
from keras_selcurr.selection.outputs import Outputs

# In place of an example's index, and of whether it is easy, for held-out examples.
NOT_TRAINING = UNKNOWN = -1


@dataclass(frozen=True)
class Losses:
    """The arguments of `compile`, and the variables that the losses keep between steps.

    `scores` gives what they have learnt of each training example, if anything.
    """

    loss: dict[str, keras.losses.Loss]
    metrics: dict[str, list[keras.metrics.Metric]]
    loss_weights: dict[str, float] | None = None
    state: list[keras.Variable] = field(default_factory=list)
    scores: Callable[[], Scores] | None = None


@dataclass(frozen=True)
class Labels:
    """All that targets can be made of. `warm` is false during a first, plain phase.

    `features` are a teacher's.
    """

    classes: np.ndarray
    indices: np.ndarray | int = NOT_TRAINING
    easy: np.ndarray | int = UNKNOWN
    warm: bool = True
    features: np.ndarray | None = None


@dataclass(frozen=True)
class Objective:
    """By default it has one head, with a logit for each class.

    `delay` is the curriculum's, and `examples` counts those that a solved head is made of.
    """

    settings: ResolvedObjective
    classes: int
    coverage: float
    delay: float = 0
    examples: int = 0

    @property
    def plain_share(self) -> float:
        """The share of the steps that are not yet `warm`."""
        return self.settings.warmup or 0

    def heads(self, features: Tensor, style: str, l2: float) -> dict[str, Tensor]:
        """The outputs by name. A layer named `prediction` must give the classes' logits first."""
        return {"prediction": layers.Dense(self.classes, name="prediction")(features)}

    def losses(self, smoothing: np.ndarray, examples: int) -> Losses:
        """`smoothing` has a value for each class, and `examples` is the training split's size."""
        raise TypeError(f"The {self.settings.kind} objective has no loss to descend.")

    def targets(self, labels: Labels) -> dict[str, np.ndarray]:
        return {"prediction": columns(labels.classes)}

    def outputs(self, heads: keras.Model) -> Callable[[Tensor], Outputs]:
        """From a batch of features to all that selectors read."""
        select = self.selection(heads)

        def logits(features: Tensor) -> Tensor:
            return heads.get_layer("prediction")(features)[..., : self.classes]

        return lambda features: Outputs(logits(features), features, logits, select, ops)

    def selection(self, heads: keras.Model) -> Callable[[Tensor], Tensor] | None:
        """From features to the score of the selector `head`, if the heads give one."""
        return None

    def accuracy(self) -> keras.metrics.Metric:
        def right(y: Tensor, logits: Tensor) -> Tensor:
            predicted = ops.argmax(logits[:, : self.classes], axis=-1)
            return ops.equal(predicted, ops.cast(y[:, 0], "int32"))

        return share_metric("accuracy", right)


def build_objective(
    settings: ResolvedObjective, classes: int, coverage: float, delay: float = 0, examples: int = 0
) -> Objective:
    return pkgutil.resolve_name(settings.traits.place)(settings, classes, coverage, delay, examples)


def columns(*values: Any) -> np.ndarray:
    """Whole numbers side by side, since a Keras loss sees one target."""
    return np.column_stack(np.broadcast_arrays(*values)).astype(np.int32)


def share_metric(name: str, test: Callable[[Tensor, Tensor], Tensor]) -> keras.metrics.Metric:
    return keras.metrics.MeanMetricWrapper(lambda y, z: ops.cast(test(y, z), "float32"), name=name)
