"""What `model.fit` reads: a curriculum's batches with their targets, weights and augmentation."""

import math
from typing import Any

import keras
import numpy as np

from keras_selcurr.config.schema import Config, resolved
from keras_selcurr.curricula.augmentation import IDENTITY, draw_transforms
from keras_selcurr.curricula.batches import Batches
from keras_selcurr.curricula.confidence import ConfidenceCurriculum
from keras_selcurr.curricula.coverage import CoverageCurriculum
from keras_selcurr.curricula.delayed import Delayed
from keras_selcurr.losses.abstention import NOT_TRAINING, annotate
from keras_selcurr.losses.guided import UNKNOWN, guide
from keras_selcurr.stats.confidence import as_confidence
from keras_selcurr.stats.pacing import ExponentialPacing, ceil_share, easiest_first


def build_curriculum(
    config: Config, x: Any, y: np.ndarray, difficulty: np.ndarray | None, steps: int = 0
) -> Batches:
    c = config.curriculum
    shared: dict[str, Any] = {"batch_size": config.batch_size, "seed": config.seed}
    if c.kind == "none":
        return Batches(x, y, **shared)
    if c.kind == "mask":
        confidence = as_confidence(resolved(difficulty))
        mask = ConfidenceCurriculum(
            x, y, confidence, admitted=c.admitted, mask_epochs=resolved(c.mask_epochs), **shared
        )
        is_cut = steps == config.training.max_steps or steps <= len(mask)
        if steps and is_cut and c.mask_epochs == 1:  # one epoch may be more than a third of the run
            mask.epoch_steps = min(len(mask), math.ceil(steps / 3))
        return mask
    pacing = ExponentialPacing(c.start, c.growth, resolved(c.step_length))
    coverage = config.coverage if c.kind == "coverage" else 1
    curriculum = CoverageCurriculum(
        x, y, difficulty, coverage, pacing=pacing, balanced=c.balanced, **shared
    )
    return Delayed(curriculum, ceil_share(steps, c.delay)) if c.delay else curriculum


def easy_examples(config: Config, y: np.ndarray, difficulty: np.ndarray | None) -> Any:
    """Where g is taught, whether each example is among the easiest share `coverage`."""
    if not config.objective.teaching:
        return None
    ranked_within = y if config.curriculum.balanced else None
    order = easiest_first(resolved(difficulty), ranked_within, config.seed)
    return np.argsort(order) < ceil_share(len(y), config.coverage)


def is_guided(config: Config) -> bool:
    return bool(config.objective.teaching or config.curriculum.delay)


def is_augmented(config: Config) -> bool:
    return any(config.augmentation.model_dump().values())


def _targets(
    config: Config,
    labels: np.ndarray,
    indices: np.ndarray | int = NOT_TRAINING,
    warm: bool = True,
    easy: np.ndarray | int = UNKNOWN,
) -> Any:
    column = labels[:, None].astype(np.int32)
    if config.objective.kind == "selective":
        selective = guide(labels, easy, warm) if is_guided(config) else column
        return {"selective": selective, "auxiliary": column}
    plain = config.objective.kind == "cross-entropy"
    return {"prediction": column if plain else annotate(labels, indices, warm)}


class TrainingFeed(keras.utils.Sequence):
    """Endless, like the curriculum itself, so that Keras reads it in order."""

    num_batches = None

    def __init__(
        self, config: Config, batches: Batches, steps: int, first_step: int, easy: Any = None
    ) -> None:
        super().__init__()
        self.config, self.batches, self.first_step = config, batches, first_step
        selective = config.objective.kind == "selective"
        plain_share = config.curriculum.delay if selective else config.objective.warmup or 0
        self.warm_from, self.easy = ceil_share(steps, plain_share), easy
        self.augmented = is_augmented(config)
        sizes = np.bincount(batches.y)
        balanced = config.objective.class_weights == "balanced"
        self.class_weights = (
            sizes.mean() / np.maximum(sizes, 1) if balanced else np.ones(len(sizes))
        )

    def __getitem__(self, position: int) -> tuple[Any, Any, np.ndarray]:
        config, step = self.config, self.first_step + position
        indices = self.batches.indices(step)
        x, labels = self.batches.x[indices], self.batches.y[indices]
        inputs = {"input": x}
        if self.augmented:
            size = x.shape[1:3]
            inputs["transform"] = draw_transforms(
                config.augmentation, len(x), size, config.seed, step
            )
        mask = self.batches.weights(step, indices)
        weights = self.class_weights[labels] * (1 if mask is None else mask)
        easy = UNKNOWN if self.easy is None else self.easy[indices]
        targets = _targets(config, labels, indices, step >= self.warm_from, easy)
        return inputs, targets, weights.astype(np.float32)


class ValidationFeed(keras.utils.Sequence):
    def __init__(self, config: Config, x: Any, y: np.ndarray) -> None:
        super().__init__()
        self.config, self.x, self.y = config, x, y
        # The selective loss belongs to a batch, so batches sorted by class would distort it.
        order = np.random.default_rng(0).permutation(len(y))
        self.parts = np.array_split(order, math.ceil(len(y) / resolved(config.batch_size)))

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, position: int) -> tuple[Any, Any]:
        indices = self.parts[position]
        inputs = {"input": self.x[indices]}
        if is_augmented(self.config):
            inputs["transform"] = np.tile(IDENTITY, (len(indices), 1))
        return inputs, _targets(self.config, self.y[indices])
