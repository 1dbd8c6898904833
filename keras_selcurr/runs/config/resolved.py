"""Settings in which a recipe has filled in all that the user left open."""

import math
from typing import Annotated, Literal

from pydantic import Field

from keras_selcurr.runs.config.schema import (
    BelowOne,
    Config,
    Count,
    CurriculumSettings,
    ModelSettings,
    ObjectiveSettings,
    TrainingSettings,
    Weight,
)

# The exact kernel of so many examples takes 1 GB.
_MOST_EXACT, _LANDMARKS = 16_000, 6000


class ResolvedModel(ModelSettings):
    frozen: bool = False
    middle_layer: bool = False
    dropout: BelowOne
    l2: Weight


class ResolvedObjective(ObjectiveSettings):
    def centres(self, examples: int) -> int:
        """Return how many of so many training examples a solved head holds."""
        usual = examples if examples <= _MOST_EXACT else _LANDMARKS
        return min(examples, self.landmarks or usual)


class ResolvedCurriculum(CurriculumSettings):
    step_length: Count
    mask_epochs: Count


class ResolvedTraining(TrainingSettings):
    optimizer: Literal["sgd", "adamw", "muon"]
    learning_rate: Annotated[float, Field(gt=0)]
    schedule: Literal["cosine", "linear", "step"]
    warmup: BelowOne
    step_decay: Weight
    weight_decay: Weight


class Resolved(Config):
    """What a run trains with and stores. A setting is None only where it does not apply."""

    body: str
    epochs: Count
    batch_size: Annotated[int, Field(ge=2)]
    model: ResolvedModel
    objective: ResolvedObjective
    curriculum: ResolvedCurriculum
    training: ResolvedTraining

    def solved_rows(self, examples: int) -> int:
        """Count the rows that a solved head learns from, with any augmented copies."""
        return examples * (1 + self.augmentation.is_on)

    def held_rows(self, examples: int) -> int:
        """Return how many rows of training features the model holds. Only a solved head has any."""
        is_solved = self.objective.traits.is_solved
        return self.objective.centres(self.solved_rows(examples)) if is_solved else 0

    def steps(self, examples: int) -> int:
        return total_steps(examples, self.epochs, self.batch_size, self.training.max_steps)


def total_steps(examples: int, epochs: int, batch_size: int, most: int | None) -> int:
    steps = epochs * math.ceil(examples / batch_size)
    return min(steps, most or steps)
