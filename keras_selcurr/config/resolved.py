"""Settings in which a recipe has filled in all that the user left open."""

import math
from typing import Annotated, Literal

from pydantic import Field

from keras_selcurr.config import schema
from keras_selcurr.config.schema import BelowOne, Count, Weight

# The exact kernel of so many examples takes 1 GB.
_MOST_EXACT, _LANDMARKS = 16_000, 6000


class ResolvedModel(schema.Model):
    frozen: bool = False
    middle_layer: bool = False
    dropout: BelowOne
    l2: Weight


class ResolvedObjective(schema.Objective):
    def centres(self, examples: int) -> int:
        """How many of so many training examples a solved head holds."""
        usual = examples if examples <= _MOST_EXACT else _LANDMARKS
        return min(examples, self.landmarks or usual)


class ResolvedCurriculum(schema.Curriculum):
    step_length: Count
    mask_epochs: Count


class ResolvedTraining(schema.Training):
    optimizer: Literal["sgd", "adamw", "muon"]
    learning_rate: Annotated[float, Field(gt=0)]
    schedule: Literal["cosine", "linear", "step"]
    warmup: BelowOne
    step_decay: Weight
    weight_decay: Weight


class Resolved(schema.Config):
    """What a run trains with and stores. A setting is None only where it does not apply."""

    body: str
    epochs: Count
    batch_size: Annotated[int, Field(ge=2)]
    model: ResolvedModel
    objective: ResolvedObjective
    curriculum: ResolvedCurriculum
    training: ResolvedTraining

    def solved_rows(self, examples: int) -> int:
        """A solved head also learns from one augmented copy of each example."""
        return examples * (1 + self.augmentation.is_on)

    def steps(self, examples: int) -> int:
        return total_steps(examples, self.epochs, self.batch_size, self.training.max_steps)


def total_steps(examples: int, epochs: int, batch_size: int, most: int | None) -> int:
    steps = epochs * math.ceil(examples / batch_size)
    return min(steps, most or steps)
