"""The base of all objectives."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from keras_selcurr.arrays import Tensor
from keras_selcurr.data.score_files import ExampleScores
from keras_selcurr.runs.config.resolved import NetworkConfig
from keras_selcurr.selection.targets.numbers import Scale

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
    scores: Callable[[], ExampleScores] | None = None


@dataclass(frozen=True)
class TargetData:
    """What a batch's targets can be made of. `warm` is false during a first, plain phase.

    `features` are a teacher's.
    """

    classes: np.ndarray
    indices: np.ndarray | int = NOT_TRAINING
    easy: np.ndarray | int = UNKNOWN
    warm: bool = True
    features: np.ndarray | None = None


@dataclass(frozen=True)
class Objective(ABC):
    """The losses and targets by which a method's heads are trained. `delay` is the curriculum's."""

    settings: Any  # of the type that the objective has in `runs/config/objectives.py`
    classes: int
    coverage: float
    delay: float = 0
    scale: Scale | None = None  # of labels that are numbers

    # The length to which a gradient is cut, where the loss itself does not bound it.
    max_gradient: ClassVar[float | None] = None

    @property
    def plain_share(self) -> float:
        """The share of the steps that are not yet `warm`."""
        return 0

    @abstractmethod
    def losses(self, smoothing: np.ndarray, examples: int) -> Losses:
        """Return the losses, given each class's smoothing and the size of the training split."""

    def targets(self, labels: TargetData) -> dict[str, np.ndarray]:
        return {"prediction": columns(labels.classes)}

    def accuracy(self) -> keras.metrics.Metric:
        def right(y: Tensor, logits: Tensor) -> Tensor:
            predicted = ops.argmax(logits[:, : self.classes], axis=-1)
            return ops.equal(predicted, ops.cast(y[:, 0], "int32"))

        return share_metric("accuracy", right)


def build_objective(config: NetworkConfig, classes: int, scale: Scale | None = None) -> Objective:
    own = config.objective
    kind = pkgutil.resolve_name(config.target.network_losses.get(own.kind, own.loss))
    return kind(own, classes, config.coverage, config.curriculum.delay, scale)


def columns(*values: Any) -> np.ndarray:
    """Put whole numbers side by side, since a Keras loss sees one target."""
    return np.column_stack(np.broadcast_arrays(*values)).astype(np.int32)


def share_metric(name: str, test: Callable[[Tensor, Tensor], Tensor]) -> keras.metrics.Metric:
    return keras.metrics.MeanMetricWrapper(lambda y, z: ops.cast(test(y, z), "float32"), name=name)
