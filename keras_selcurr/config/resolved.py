"""Settings in which a recipe has filled in all that the user left open."""

import math
from typing import Annotated, Literal

from pydantic import Field

from keras_selcurr.config import schema
from keras_selcurr.config.schema import BelowOne, Count, Weight


class ResolvedModel(schema.Model):
    dropout: BelowOne
    l2: Weight


class ResolvedObjective(schema.Objective):
    reward: Annotated[float, Field(gt=1)]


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

    def steps(self, examples: int) -> int:
        return total_steps(examples, self.epochs, self.batch_size, self.training.max_steps)


def total_steps(examples: int, epochs: int, batch_size: int, most: int | None) -> int:
    steps = epochs * math.ceil(examples / batch_size)
    return min(steps, most or steps)
