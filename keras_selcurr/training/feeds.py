"""What `model.fit` reads: a curriculum's batches with their targets, weights and augmentation."""

import math
from typing import Any

import keras
import numpy as np

from keras_selcurr.arrays import balancing_weights, ceil_share, easiest_first
from keras_selcurr.runs.config.resolved import ResolvedCurriculum
from keras_selcurr.runs.config.schema import AugmentationSettings
from keras_selcurr.training.confidence import as_confidence
from keras_selcurr.training.curricula import (
    Batches,
    ConfidenceCurriculum,
    CoverageCurriculum,
    Delayed,
    ExponentialPacing,
)
from keras_selcurr.training.objectives.base import UNKNOWN, Objective, TargetData

IDENTITY = np.array([1, 0, 0, 0, 1, 0, 0, 0], np.float32)


def build_curriculum(
    settings: ResolvedCurriculum,
    uniform: Batches,
    difficulty: np.ndarray | None,
    coverage: float,
    steps: int,
    is_cut_short: bool = False,
) -> Batches:
    """Build the curriculum for a run of `steps`, on the examples, size and seed of `uniform`."""
    s, x, y = settings, uniform.x, uniform.y
    shared: dict[str, Any] = {"batch_size": uniform.batch_size, "seed": uniform.seed}
    if s.kind == "none":
        return uniform
    assert difficulty is not None
    if s.kind == "mask":
        mask = ConfidenceCurriculum(
            x,
            y,
            as_confidence(difficulty),
            admitted=s.admitted,
            mask_epochs=s.mask_epochs,
            **shared,
        )
        # One epoch may be more than a third of the run.
        if (is_cut_short or steps <= len(mask)) and s.mask_epochs == 1:
            mask.epoch_steps = min(len(mask), math.ceil(steps / 3))
        return mask
    pacing = ExponentialPacing(s.start, s.growth, s.step_length)
    easy_share = coverage if s.kind == "coverage" else 1
    curriculum = CoverageCurriculum(
        x, y, difficulty, easy_share, pacing=pacing, balanced=s.balanced, **shared
    )
    return Delayed(curriculum, ceil_share(steps, s.delay)) if s.delay else curriculum


def easy_examples(
    difficulty: np.ndarray, within: np.ndarray | None, coverage: float, seed: int
) -> np.ndarray:
    """Return which examples are among the easiest share `coverage`, or that `within` a class."""
    order = easiest_first(difficulty, within, seed)
    return np.argsort(order) < ceil_share(len(order), coverage)


class TrainingFeed(keras.utils.Sequence):
    """A curriculum's batches with their targets. It is endless, so Keras reads it in order."""

    num_batches = None

    def __init__(
        self,
        batches: Batches,
        objective: Objective,
        augmentation: AugmentationSettings,
        steps: int,
        easy: np.ndarray | None = None,
        first_step: int = 0,
        features: np.ndarray | None = None,
    ) -> None:
        super().__init__()
        self.batches, self.objective, self.augmentation = batches, objective, augmentation
        self.easy, self.first_step, self.features = easy, first_step, features
        self.warm_from = ceil_share(steps, objective.plain_share)
        balanced = objective.settings.class_weights == "balanced"
        self.class_weights = balancing_weights(batches.y) if balanced else None

    def __getitem__(self, position: int) -> tuple[Any, Any, np.ndarray]:
        step = self.first_step + position
        indices = self.batches.indices(step)
        x, labels = self.batches.x[indices], self.batches.y[indices]
        inputs = {"input": x}
        if self.augmentation.is_on:
            inputs["transform"] = draw_transforms(
                self.augmentation, len(x), x.shape[1:3], self.batches.seed, step
            )
        mask = self.batches.weights(step, indices)
        weights = np.ones(len(labels)) if mask is None else mask
        if self.class_weights is not None:
            weights = weights * self.class_weights[labels]
        easy = UNKNOWN if self.easy is None else self.easy[indices]
        taught = None if self.features is None else self.features[indices]
        known = TargetData(labels, indices, easy, step >= self.warm_from, taught)
        targets = self.objective.targets(known)
        return inputs, targets, weights.astype(np.float32)


class ValidationFeed(keras.utils.Sequence):
    def __init__(
        self, x: Any, y: np.ndarray, objective: Objective, batch_size: int, augmented: bool
    ) -> None:
        super().__init__()
        self.x, self.y, self.objective, self.augmented = x, y, objective, augmented
        # The selective loss belongs to a batch, so batches sorted by class would distort it.
        order = np.random.default_rng(0).permutation(len(y))
        self.parts = np.array_split(order, math.ceil(len(y) / batch_size))

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, position: int) -> tuple[Any, Any]:
        indices = self.parts[position]
        inputs = {"input": self.x[indices]}
        if self.augmented:
            inputs["transform"] = np.tile(IDENTITY, (len(indices), 1))
        return inputs, self.objective.targets(TargetData(self.y[indices]))


def draw_transforms(
    settings: AugmentationSettings, count: int, size: tuple[int, int], seed: int, step: int
) -> np.ndarray:
    """Draw a step's rotations, shifts and flips, as `[count, 8]` for `affine_transform`."""
    height, width = size
    angle, right, down, side = np.random.default_rng([seed, step, 2]).uniform(-1, 1, (4, count))
    angle = np.radians(angle * (settings.rotation or 0))
    mirror = np.where(side < 0, -1, 1) if settings.flip else 1
    shift = settings.shift or 0
    if shift < 1:
        right, down = right * shift * width, down * shift * height
    else:
        # Whole pixels, which interpolation does not blur.
        right, down = (np.round(way * (shift + 0.5)).clip(-shift, shift) for way in (right, down))
    xx, xy, yx, yy = np.cos(angle) * mirror, -np.sin(angle), np.sin(angle) * mirror, np.cos(angle)
    x, y = (width - 1) / 2, (height - 1) / 2
    to_x = x - xx * x - xy * y + right
    to_y = y - yx * x - yy * y + down
    zero = np.zeros(count)
    return np.column_stack([xx, xy, to_x, yx, yy, to_y, zero, zero]).astype(np.float32)
