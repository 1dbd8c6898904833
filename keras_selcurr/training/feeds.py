"""What `model.fit` reads: a curriculum's batches with their targets, weights and augmentation."""

import math
from typing import Any

import keras
import numpy as np

from keras_selcurr.arrays import balancing_weights, ceil_share, easiest_first
from keras_selcurr.config.resolved import ResolvedCurriculum
from keras_selcurr.config.schema import Augmentation
from keras_selcurr.curricula.augmentation import IDENTITY, draw_transforms
from keras_selcurr.curricula.batches import Batches
from keras_selcurr.curricula.confidence import ConfidenceCurriculum
from keras_selcurr.curricula.coverage import CoverageCurriculum
from keras_selcurr.curricula.delayed import Delayed
from keras_selcurr.curricula.pacing import ExponentialPacing
from keras_selcurr.objectives.base import UNKNOWN, Labels, Objective
from keras_selcurr.training.confidence import as_confidence


def build_curriculum(
    settings: ResolvedCurriculum,
    uniform: Batches,
    difficulty: np.ndarray | None,
    coverage: float,
    steps: int,
    is_cut_short: bool = False,
) -> Batches:
    """Over the examples of `uniform`, with its batch size and seed, for a run of `steps`."""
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
    """Whether each example is among the easiest share `coverage`, of all or `within` its class."""
    order = easiest_first(difficulty, within, seed)
    return np.argsort(order) < ceil_share(len(order), coverage)


class TrainingFeed(keras.utils.Sequence):
    """Endless, like the curriculum itself, so that Keras reads it in order."""

    num_batches = None

    def __init__(
        self,
        batches: Batches,
        objective: Objective,
        augmentation: Augmentation,
        steps: int,
        easy: np.ndarray | None = None,
        first_step: int = 0,
        features: np.ndarray | None = None,
    ) -> None:
        super().__init__()
        self.batches, self.objective, self.augmentation = batches, objective, augmentation
        self.easy, self.first_step, self.features = easy, first_step, features
        self.warm_from = ceil_share(steps, objective.plain_share)
        weights = balancing_weights(batches.y)
        balanced = objective.settings.class_weights == "balanced"
        self.class_weights = weights if balanced else np.ones(len(weights))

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
        weights = self.class_weights[labels] * (1 if mask is None else mask)
        easy = UNKNOWN if self.easy is None else self.easy[indices]
        taught = None if self.features is None else self.features[indices]
        known = Labels(labels, indices, easy, step >= self.warm_from, taught)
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
        return inputs, self.objective.targets(Labels(self.y[indices]))
