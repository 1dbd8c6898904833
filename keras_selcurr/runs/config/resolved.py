"""A run's settings with nothing left open, as one type for a blend and one for a network."""

import math
from abc import abstractmethod
from typing import Annotated, Any, Literal, Self, cast

from pydantic import Field, SerializeAsAny

from keras_selcurr.runs.config import bodies
from keras_selcurr.runs.config.fields import BatchSize, BelowOne, Count, Effort, Weight
from keras_selcurr.runs.config.objectives import (
    OBJECTIVES,
    LossSettings,
    ObjectiveSettings,
    RankedSettings,
    SelectiveSettings,
    SolvedSettings,
)
from keras_selcurr.runs.config.schema import (
    CurriculumSettings,
    DifficultySettings,
    ModelSettings,
    SharedSettings,
    SmoothingSettings,
    TrainingSettings,
    nest,
)


class ResolvedModel(ModelSettings):
    frozen: bool = False
    middle_layer: bool = False
    dropout: BelowOne
    l2: Weight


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


class Resolved(SharedSettings):
    """What a run is fitted with, and stores. A setting is None only where it does not apply."""

    body: str
    model: ResolvedModel
    objective: ObjectiveSettings

    @property
    def tokens(self) -> int:
        """The length to which the tokenizer cuts a text."""
        return self.model.tokens if self.objective.reads_input else self.model.body_tokens

    @property
    def pretrained_bodies(self) -> dict[str, str]:
        """The presets that the run loads, by their role in it."""
        return {role: body for role, body in self.bodies.items() if bodies.is_preset(body)}

    @property
    def bodies(self) -> dict[str, str]:
        return {"body": self.body}

    @abstractmethod
    def describe_fit(self, examples: int) -> str:
        """Say how the model will be fitted on this number of examples."""

    def updated(self, changes: dict[str, Any]) -> Self:
        return cast(Self, typed(self.flat() | changes))


class BlendConfig(Resolved):
    effort: Effort = "normal"
    objective: SerializeAsAny[SolvedSettings]

    def describe_fit(self, examples: int) -> str:
        read = "the input and its features" if self.objective.reads_input else "its features"
        return f"a blend of views of {read}, weighted out of fold"


class NetworkConfig(Resolved):
    epochs: Count
    batch_size: BatchSize
    objective: SerializeAsAny[LossSettings]
    smoothing: SmoothingSettings = SmoothingSettings()
    difficulty: DifficultySettings = DifficultySettings()
    curriculum: ResolvedCurriculum
    training: ResolvedTraining

    @property
    def is_taught(self) -> bool:
        """Whether the selection head is taught to accept the easy examples."""
        return isinstance(self.objective, SelectiveSettings) and self.objective.teaching > 0

    @property
    def scored_by(self) -> str | None:
        """The kind of difficulty that the run has to compute, if any."""
        is_used = self.curriculum.kind != "none" or self.is_taught
        return self.difficulty.kind if is_used and not self.difficulty.file else None

    @property
    def bodies(self) -> dict[str, str]:
        found = super().bodies
        if isinstance(self.objective, RankedSettings) and self.objective.distillation:
            found["teacher"] = self.objective.teacher or ""
        if self.scored_by == "transfer" and self.difficulty.transfer_body:
            found["transfer"] = self.difficulty.transfer_body
        return found

    def steps(self, examples: int) -> int:
        return total_steps(examples, self.epochs, self.batch_size, self.training.max_steps)

    def describe_fit(self, examples: int) -> str:
        length = "1 epoch" if self.epochs == 1 else f"{self.epochs} epochs"
        if (steps := self.steps(examples)) == self.training.max_steps:
            length = f"{steps:,} steps"
        return f"{length} of batch {self.batch_size}"


def config_type(kind: str) -> type[BlendConfig] | type[NetworkConfig]:
    """Return the type of the settings of a run whose objective is of this kind."""
    return BlendConfig if issubclass(OBJECTIVES[kind], SolvedSettings) else NetworkConfig


def typed(flat: dict[str, Any]) -> Resolved:
    """Make a run's settings from dotted keys. Those that its method does not have are dropped."""
    sections = nest({key: value for key, value in flat.items() if value is not None})
    given = sections["objective"]
    objective, config = OBJECTIVES[given["kind"]], config_type(given["kind"])
    sections["objective"] = objective(**{k: given[k] for k in given if k in objective.model_fields})
    return config(**{key: sections[key] for key in sections if key in config.model_fields})


def total_steps(examples: int, epochs: int, batch_size: int, most: int | None) -> int:
    steps = epochs * math.ceil(examples / batch_size)
    return min(steps, most or steps)
