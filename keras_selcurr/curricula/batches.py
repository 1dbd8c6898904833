"""Uniform batches, and the behaviour that every curriculum inherits."""

import copy
import math
from collections.abc import Mapping
from typing import Any, Self

import keras
import numpy as np

from keras_selcurr.arrays import by_position, class_indices
from keras_selcurr.errors import InputError
from keras_selcurr.speed.reader import check_reader, first_step_of_fit


class Batches(keras.utils.Sequence):
    """Shuffled batches without a curriculum: each epoch shows every example.

    `batches[step]` is a pure function of the seed and the step, which counts on across epochs.
    Keras is told that the sequence has no end, because it reads such a sequence in order whatever
    `shuffle` says. `len(batches)` is the number of steps in an epoch.

    Args:
        x: The inputs: anything with a length that takes an array of indices, such as a memmap.
            Rows are taken by position, whatever the index of a pandas object.
        y: Class indices or one-hot rows.
        batch_size: The global batch size.
        seed: Decides every draw.
        outputs: The names of the model's outputs, each of which gets the labels. None gives bare
            labels, for a model with one output.
    """

    def __init__(
        self,
        x: Any,
        y: Any,
        *,
        batch_size: int = 128,
        seed: int = 0,
        outputs: tuple[str, ...] | None = None,
    ) -> None:
        super().__init__()
        self.x = by_position(x)
        self.y = np.asarray(y)
        if len(self.x) != len(self.y) or len(self.y) < 2 or batch_size < 1:
            raise InputError(
                "Batches need as many labels as inputs, at least 2, and a batch size above 0; got "
                f"{len(self.x)} inputs, {len(self.y)} labels and batch size {batch_size}."
            )
        self.batch_size, self.seed, self.outputs = batch_size, seed, outputs
        self._first_step, self._follows_fit = 0, True
        self._read_by_keras = False
        self._class_weights: np.ndarray | None = None
        self._shuffled = (-1, np.empty(0, int))

    @property
    def num_batches(self) -> None:
        self._read_by_keras |= check_reader(self)
        return None

    def on_epoch_begin(self) -> None:
        if self._follows_fit and (step := first_step_of_fit()) is not None:
            self._first_step = step

    def __len__(self) -> int:
        return math.ceil(len(self.y) / self.batch_size)

    def __getitem__(self, position: int) -> tuple[Any, ...]:
        x, *rest = self.batch(self._first_step + position)
        if self._read_by_keras and isinstance(x, np.ndarray) and x.dtype.kind in "OSU":
            x = keras.ops.convert_to_tensor(x.tolist())  # Keras takes no NumPy array of texts
        return x, *rest

    def from_step(self, step: int) -> Self:
        """The same batches, beginning at `step` whichever epoch `fit` begins with.

        Args:
            step: The first training step, counted from 0 across epochs.
        """
        later = copy.copy(self)
        later._first_step, later._follows_fit = step, False
        return later

    def _for_fit(self, from_epoch: bool, class_weight: Mapping[int, float] | None) -> Self:
        """A copy that follows `initial_epoch`, and has `class_weight` in its sample weights."""
        own = copy.copy(self)
        own._follows_fit |= from_epoch
        if class_weight:
            each = [class_weight.get(int(label), 1) for label in class_indices(self.y)]
            own._class_weights = np.array(each, np.float32)
        return own

    def batch(self, step: int) -> tuple[Any, ...]:
        indices = self.indices(step)
        labels = self.y[indices]
        y = labels if self.outputs is None else dict.fromkeys(self.outputs, labels)
        weights = self.weights(step, indices)
        if self._class_weights is not None:
            weights = self._class_weights[indices] * (1 if weights is None else weights)
        return (self.x[indices], y) if weights is None else (self.x[indices], y, weights)

    def indices(self, step: int) -> np.ndarray:
        """The examples of this step's batch. An epoch's last batch is filled from its first."""
        epoch, place = divmod(step, len(self))
        shuffled_for, order = self._shuffled
        if shuffled_for != epoch:
            order = self._random(epoch).permutation(len(self.y))
            self._shuffled = (epoch, order)
        return order.take(place * self.batch_size + np.arange(self.batch_size), mode="wrap")

    def weights(self, step: int, indices: np.ndarray) -> np.ndarray | None:
        return None

    def share_in_play(self, step: int) -> float:
        """The share of all examples that can count at this step."""
        return 1.0

    def _random(self, counter: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, counter, 1])

    def _one_each(self, values: Any, name: str) -> np.ndarray:
        values = np.asarray(values, float)
        if values.shape != (len(self.y),) or not np.isfinite(values).all():
            raise InputError(
                f"{name} must be one finite number for each of the {len(self.y)} examples, got "
                f"shape {values.shape} with {np.sum(~np.isfinite(values))} not finite."
            )
        return values
