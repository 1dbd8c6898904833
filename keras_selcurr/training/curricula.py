"""Keras Sequences whose batches follow from the seed and the step alone."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import keras
import numpy as np

from keras_selcurr.arrays import by_position, ceil_share, class_indices, easiest_first
from keras_selcurr.errors import InputError, check_rate
from keras_selcurr.models.speed.fit_hooks import check_reader, first_step_of_fit
from keras_selcurr.runs.config.recipes import growths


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
        """Return the same batches, beginning at `step` whichever epoch `fit` begins with.

        Args:
            step: The first training step, counted from 0 across epochs.
        """
        later = copy.copy(self)
        later._first_step, later._follows_fit = step, False
        return later

    def _for_fit(self, from_epoch: bool, class_weight: Mapping[int, float] | None) -> Self:
        """Return a copy that follows `initial_epoch`, with `class_weight` in its weights."""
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
        """Return the examples of this step's batch.

        An epoch's last batch is filled from its first.
        """
        epoch, place = divmod(step, len(self))
        shuffled_for, order = self._shuffled
        if shuffled_for != epoch:
            order = self._random(epoch).permutation(len(self.y))
            self._shuffled = (epoch, order)
        return order.take(place * self.batch_size + np.arange(self.batch_size), mode="wrap")

    def weights(self, step: int, indices: np.ndarray) -> np.ndarray | None:
        return None

    def share_in_play(self, step: int) -> float:
        """Return the share of all examples that can count at this step."""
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


@dataclass(frozen=True)
class ExponentialPacing:
    """Fixed exponential pacing: `min(1, start * growth ** (step // step_length))` of the data.

    Args:
        start: The share of the examples in play at the first step.
        growth: The factor by which that share grows.
        step_length: The number of steps between two growths.

    Example:
    >>> pacing = ExponentialPacing(start=0.25, growth=2, step_length=10)
    >>> [round(pacing.share(step), 2) for step in (0, 10, 20, 30)]
    [0.25, 0.5, 1.0, 1.0]
    """

    start: float = 0.04
    growth: float = 1.9
    step_length: int = 100

    def __post_init__(self) -> None:
        if not (0 < self.start <= 1 and self.growth > 1 and self.step_length >= 1):
            raise InputError(
                f"Pacing needs 0 < start <= 1, growth > 1 and step_length >= 1, got {self}."
            )

    def share(self, step: int) -> float:
        grown = min(step // self.step_length, growths(self.start, self.growth))
        return min(1.0, self.start * self.growth**grown)


def mask_threshold(first: float, epoch: int, epochs: int) -> float:
    """Return the least confidence that counts in `epoch`; it falls evenly from `first`."""
    return first * (1 - epoch / epochs) if epoch < epochs else -math.inf


class CoverageCurriculum(Batches):
    """Batches that hold ⌈batch_size · coverage⌉ easy examples, and hard ones for the rest.

    Of the p examples that the pacing puts in play, the easy pool is the easiest ⌈p · coverage⌉
    and the hard pool the hardest p − ⌈p · coverage⌉. They grow until they meet. With
    `coverage=1` there is no hard pool, which is the easy-first curriculum.

    Args:
        x: The inputs: anything with a length that takes an array of indices, such as a memmap.
        y: Class indices or one-hot rows.
        difficulty: One number for each example; larger is harder.
        coverage: The target coverage.
        pacing: By default, all the data is in play after 600 steps or 6 epochs, if that is sooner.
        balanced: Rank within each class, so that small pools hold every class in proportion.
        batch_size: The examples in a step, over all devices.
        seed: Decides every draw.
        outputs: The names of the model's outputs, or None for a model with one.

    Example:

    >>> x, y, difficulty = np.zeros((500, 4)), np.zeros(500), np.arange(500)
    >>> batches = CoverageCurriculum(x, y, difficulty, coverage=0.8, batch_size=10)
    >>> int((batches.indices(step=0) < 250).sum())
    8
    """

    def __init__(
        self,
        x: Any,
        y: Any,
        difficulty: Any,
        coverage: float = 0.8,
        *,
        batch_size: int = 128,
        pacing: ExponentialPacing | None = None,
        balanced: bool = False,
        seed: int = 0,
        outputs: tuple[str, ...] | None = ("selective", "auxiliary"),
    ) -> None:
        super().__init__(x, y, batch_size=batch_size, seed=seed, outputs=outputs)
        self.coverage = check_rate(coverage, "coverage", one_allowed=True)
        self.pacing = pacing or ExponentialPacing(step_length=min(100, len(self)))
        difficulty = self._one_each(difficulty, "difficulty")
        self._order = easiest_first(difficulty, class_indices(self.y) if balanced else None, seed)
        self._easy_draws = ceil_share(batch_size, coverage)

    def pools(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the examples of the easy and of the hard pool.

        Args:
            step: The training step, counted from 0 across epochs.

        Example:
        >>> batches = CoverageCurriculum(np.zeros((500, 4)), np.zeros(500), np.arange(500))
        >>> [len(pool) for pool in batches.pools(step=0)]
        [16, 4]
        """
        total = len(self._order)
        in_play = ceil_share(total, self.pacing.share(step))
        easy = ceil_share(in_play, self.coverage)
        # Rounding can empty the hard pool while the batch still has room for it.
        hard = max(in_play - easy, int(self._easy_draws < self.batch_size))
        return self._order[: min(easy, total - hard)], self._order[total - hard :]

    def indices(self, step: int) -> np.ndarray:
        random = self._random(step)
        counts = (self._easy_draws, self.batch_size - self._easy_draws)
        drawn = [
            random.choice(pool, count, replace=count > len(pool))
            for pool, count in zip(self.pools(step), counts, strict=True)
        ]
        # Replicas take consecutive slices; unshuffled, the last would get every hard example.
        return random.permutation(np.concatenate(drawn))

    def share_in_play(self, step: int) -> float:
        return self.pacing.share(step)


class ConfidenceCurriculum(Batches):
    """Uniform batches in which an example has weight 1 while its confidence is at least μ, else 0.

    The first μ admits the surest share `admitted`, with any ties. It falls evenly after each
    epoch, and every example counts from epoch `mask_epochs` on (the first epoch is 0). Train with
    `ConfidenceAwareLoss` or `SelectiveLoss`, which average over the admitted examples.

    Args:
        x: The inputs: anything with a length that takes an array of indices, such as a memmap.
        y: Class indices or one-hot rows.
        confidence: One number from 0 to 1 for each example; larger is easier.
        admitted: r, the share admitted at first.
        mask_epochs: e, the number of epochs with a mask.
        batch_size: The examples in a step, over all devices.
        seed: Decides every draw.
        outputs: The names of the model's outputs, or None for a model with one.

    Example:
    >>> x, y, confidence = np.zeros((100, 4)), np.zeros(100), np.linspace(0, 1, 100)
    >>> batches = ConfidenceCurriculum(x, y, confidence, admitted=0.7, batch_size=100)
    >>> inputs, labels, weights = batches[0]
    >>> int(weights.sum())
    70
    """

    def __init__(
        self,
        x: Any,
        y: Any,
        confidence: Any,
        *,
        admitted: float = 0.8,
        mask_epochs: int = 5,
        batch_size: int = 128,
        seed: int = 0,
        outputs: tuple[str, ...] | None = None,
    ) -> None:
        super().__init__(x, y, batch_size=batch_size, seed=seed, outputs=outputs)
        self.confidence = self._one_each(confidence, "confidence")
        if self.confidence.min() < 0 or self.confidence.max() > 1:
            raise InputError(
                f"confidence must be from 0 to 1, got {self.confidence.min():g} to "
                f"{self.confidence.max():g}."
            )
        self.mask_epochs = mask_epochs
        self.epoch_steps = len(self)
        count = ceil_share(len(self.y), check_rate(admitted, "admitted", one_allowed=True))
        self._first = float(np.sort(self.confidence)[-count])

    def _threshold(self, step: int) -> float:
        return mask_threshold(self._first, step // self.epoch_steps, self.mask_epochs)

    def weights(self, step: int, indices: np.ndarray) -> np.ndarray:
        return (self.confidence[indices] >= self._threshold(step)).astype(np.float32)

    def share_in_play(self, step: int) -> float:
        return float(np.mean(self.confidence >= self._threshold(step)))


class Delayed(Batches):
    """Uniform batches for `steps` steps, and then the curriculum from its beginning."""

    def __init__(self, curriculum: Batches, steps: int) -> None:
        c = curriculum
        super().__init__(c.x, c.y, batch_size=c.batch_size, seed=c.seed, outputs=c.outputs)
        self.curriculum, self.steps = curriculum, steps

    def indices(self, step: int) -> np.ndarray:
        later = step - self.steps
        return super().indices(step) if later < 0 else self.curriculum.indices(later)

    def share_in_play(self, step: int) -> float:
        return 1.0 if step < self.steps else self.curriculum.share_in_play(step - self.steps)
