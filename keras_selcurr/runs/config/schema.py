"""Every setting, with its type and range. None means: chosen to suit the body and the data."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from keras_selcurr import limits
from keras_selcurr.errors import check_rate, suggestion
from keras_selcurr.files import UTF8, checked_encoding
from keras_selcurr.names import plain
from keras_selcurr.runs.config import bodies
from keras_selcurr.runs.config.presets import METHODS, OBJECTIVES, PACED, Traits
from keras_selcurr.runs.migrations import FORMAT
from keras_selcurr.selection.costs import checked_cost, checked_mistakes
from keras_selcurr.selection.rules.rule import DELTA, NO_SELECTOR, Goal, checked_risks, parse_goal
from keras_selcurr.selection.selectors import AUTO, SELECTORS
from keras_selcurr.selection.tasks import EACH, SINGLE_LABEL, TAGS, TASKS
from keras_selcurr.tag_sets import SEPARATOR

NUMBER, CATEGORY, TEXT, DATE, TIME = COLUMN_KINDS = "number", "category", "text", "date", "time"
# The keys under these settings are classes, and no settings.
_BY_CLASS = ("class_risk", "max_miss", "mistake_cost")


def _one_of(known: Callable[[], Iterable[str]], noun: str) -> AfterValidator:
    def check(name: str) -> str:
        if name not in known():
            raise ValueError(f"must name {noun}, got {name}. {suggestion(name, known())}")
        return name

    return AfterValidator(check)


Share = Annotated[float, AfterValidator(lambda value: check_rate(value, one_allowed=True))]
Rate = Annotated[float, AfterValidator(lambda value: check_rate(value))]
Unit = Annotated[float, Field(ge=0, le=1)]
BelowOne = Annotated[float, Field(ge=0, lt=1)]
Weight = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
Side = Annotated[int, Field(ge=1, le=limits.IMAGE_SIDE)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


class DataSettings(Section):
    source: str | None = None
    validation_source: str | None = None
    test_source: str | None = None
    extra_sources: tuple[str, ...] = ()
    encoding: Annotated[str, AfterValidator(checked_encoding)] = UTF8
    split_seed: Seed = 0
    test_share: Rate = 0.2
    validation_share: Rate = 0.2
    max_validation: Count = 5000
    image_size: tuple[Side, Side] | None = None
    channels: Literal[1, 3] | None = None
    skip_broken: bool = False
    image_column: str = "image"
    text_column: str = "text"
    label_column: str = "label"
    prefer_truth: bool = True
    split_column: str = "split"
    group_column: str = "group"
    votes_prefix: str = "votes_"
    ignore_columns: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    column_kinds: tuple[str, ...] = ()
    tags: bool | None = None
    # Outer spaces do not survive the command line, so nothing stands for a space.
    tag_separator: Annotated[str, AfterValidator(lambda typed: typed or " ")] = SEPARATOR
    # The migrations' own notes on a stored run. No user sets them, and no other code reads them.
    migrated: tuple[str, ...] = ()

    @field_validator("ignore_columns", "columns", "column_kinds", mode="before")
    @classmethod
    def _listed(cls, columns: Any) -> Any:
        return columns.split(",") if isinstance(columns, str) else columns

    @field_validator("column_kinds")
    @classmethod
    def _with_kinds(cls, pairs: tuple[str, ...]) -> tuple[str, ...]:
        for pair in pairs:
            name, _, kind = pair.rpartition("=")
            if not name.strip() or kind.strip().lower() not in COLUMN_KINDS:
                raise ValueError(
                    f"(--column-kind) takes NAME=KIND, got {pair}. The kinds are "
                    f"{', '.join(COLUMN_KINDS)}."
                )
        return pairs

    @property
    def given_kinds(self) -> dict[str, str]:
        """The kinds that `column_kinds` gives, by each column's plain name."""
        pairs = (pair.rpartition("=") for pair in self.column_kinds)
        return {plain(name.strip()): kind.strip().lower() for name, _, kind in pairs}

    @field_validator("image_size", mode="before")
    @classmethod
    def _square(cls, size: Any) -> Any:
        return (size, size) if isinstance(size, int) else size


# The settings of `data` that say how a table is read.
TABLE_SETTINGS = [name for name in DataSettings.model_fields if "_column" in name] + [
    "votes_prefix",
    "encoding",
]


class ModelSettings(Section):
    pretrained: bool = True
    frozen: bool | None = None
    head: Literal["paper", "original"] = "paper"
    min_side: Side | None = None
    max_tokens: Annotated[int, Field(ge=3)] = 128
    pieces: Annotated[int, Field(ge=1, le=64)] = 1
    text_tokens: Annotated[int, Field(ge=3, le=limits.TEXT_TOKENS)] | None = None
    middle_layer: bool | None = None
    dropout: BelowOne | None = None
    l2: Weight | None = None

    @property
    def body_tokens(self) -> int:
        """How many tokens of a text the body reads in all its pieces, with one start and end."""
        return self.pieces * (self.max_tokens - 2) + 2

    @property
    def tokens(self) -> int:
        """How many tokens of a text the words view reads."""
        return max(self.body_tokens, self.text_tokens or 0)


class ObjectiveSettings(Section):
    kind: Annotated[str, _one_of(OBJECTIVES.keys, "an objective")] = "ranked"
    form: Literal["paper", "original"] = "paper"
    penalty: Weight = 32
    alpha: Unit = 0.5
    entropy: Weight = 0
    teaching: Weight = 0
    ranking: Weight = 2
    distillation: Weight = 0
    teacher: str | None = None
    reward: Annotated[float, Field(gt=1)] | None = None
    momentum: Unit = 0.9
    warmup: BelowOne | None = None
    class_weights: Literal["none", "balanced"] = "none"
    votes: bool | None = None
    width: Annotated[float, Field(gt=0)] | None = None
    ridge: Annotated[float, Field(gt=0)] | None = None
    landmarks: Annotated[int, Field(ge=2, le=limits.LANDMARKS)] | None = None

    @property
    def traits(self) -> Traits:
        return OBJECTIVES[self.kind]

    @property
    def distilled_features(self) -> int:
        """How many principal components of the teacher's features the auxiliary head learns."""
        return 64 if self.distillation else 0


class SmoothingSettings(Section):
    kind: Literal["none", "uniform", "model-confidence", "human-confidence"] = "none"
    alpha: BelowOne = 0.1
    gamma: Weight = 0.01

    @model_validator(mode="after")
    def _leaves_the_label(self) -> Self:
        if self.alpha + self.gamma >= 1:
            raise ValueError(f"needs alpha + gamma below 1, got {self.alpha:g} + {self.gamma:g}.")
        return self


class DifficultySettings(Section):
    kind: Literal["mcd", "transfer", "out-of-fold", "model-confidence", "human-confidence"] = "mcd"
    file: str | None = None
    dimensions: Count = 32
    reference_share: Share = 0.5
    transfer_body: str | None = None


class CurriculumSettings(Section):
    kind: Literal["none", "coverage", "easy-first", "mask"] = "none"
    balanced: bool = False
    delay: BelowOne = 0
    start: Share = 0.04
    growth: Annotated[float, Field(gt=1)] = 1.9
    step_length: Count | None = None
    admitted: Share = 0.8
    mask_epochs: Count | None = None


class TrainingSettings(Section):
    optimizer: Literal["sgd", "adamw", "muon"] | None = None
    learning_rate: Annotated[float, Field(gt=0)] | None = None
    schedule: Literal["cosine", "linear", "step"] | None = None
    warmup: BelowOne | None = None
    decay_epochs: Count | list[Count] = 25
    decay_factor: Share = 0.5
    step_decay: Weight | None = None
    momentum: BelowOne = 0.9
    nesterov: bool = True
    weight_decay: Weight | None = None
    max_steps: Count | None = None
    averaging: Unit = 0


class AugmentationSettings(Section):
    rotation: Annotated[float, Field(ge=0, le=180)] | None = None
    shift: Annotated[float, Field(ge=0, le=limits.IMAGE_SIDE)] | None = None
    flip: bool | None = None

    @property
    def is_on(self) -> bool:
        return bool(self.rotation or self.shift or self.flip)

    @field_validator("shift")
    @classmethod
    def _share_or_pixels(cls, shift: float | None) -> float | None:
        if shift and shift > 1 and shift % 1:
            raise ValueError(f"must be a share below 1 or a whole number of pixels, got {shift:g}.")
        return shift


class InferenceSettings(Section):
    flips: bool = False


class GateSettings(Section):
    share: Annotated[float, Field(ge=0, le=0.5)] = 0.02


class SpeedSettings(Section):
    tuned_layers: bool = True
    precision: Literal["auto", "float32", "mixed_bfloat16"] = "auto"
    xla: bool = False


class Config(Section):
    format: int = FORMAT
    name: Annotated[str, Field(min_length=1, max_length=100)] | None = None
    method: Annotated[str, _one_of(lambda: [AUTO, *METHODS], "a method")] = AUTO
    task: Annotated[str, _one_of(TASKS.keys, "a task")] = SINGLE_LABEL
    effort: Literal["quick", "normal", "best"] = "normal"
    body: str | None = None
    coverage: Share = 0.8
    selector: Annotated[str, _one_of(lambda: [AUTO, *SELECTORS], "a selector")] = AUTO
    max_risk: Rate | None = None
    class_risk: dict[str, float] = {}
    max_miss: dict[str, float] = {}
    review_cost: float | None = None
    mistake_cost: dict[str, float] = {}
    accept: Literal["whole", "tags"] | None = None
    delta: Rate = DELTA
    epochs: Count | None = None
    batch_size: Annotated[int, Field(ge=2)] | None = None
    seed: Seed = 0
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    objective: ObjectiveSettings = ObjectiveSettings()
    smoothing: SmoothingSettings = SmoothingSettings()
    difficulty: DifficultySettings = DifficultySettings()
    curriculum: CurriculumSettings = CurriculumSettings()
    training: TrainingSettings = TrainingSettings()
    augmentation: AugmentationSettings = AugmentationSettings()
    inference: InferenceSettings = InferenceSettings()
    gate: GateSettings = GateSettings()
    speed: SpeedSettings = SpeedSettings()
    revisions: tuple[str, ...] = ()

    @field_validator("revisions", mode="before")
    @classmethod
    def _commits(cls, revisions: Any) -> Any:
        each = (
            revisions if isinstance(revisions, list | tuple) else [revisions] if revisions else []
        )
        for revision in each:
            if not re.fullmatch(rf"{bodies.HUB}[^@\s]+@[0-9a-f]{{40}}", str(revision)):
                raise ValueError(
                    f"must list bodies as hf://NAME@COMMIT, with all 40 digits of the commit, got "
                    f"{revision!s:.100}. For the newest, set revisions=[]."
                )
        return each

    @field_validator("class_risk", mode="before")
    @classmethod
    def _risks(cls, risks: Any) -> Any:
        return checked_risks(risks, "")

    @field_validator("max_miss", mode="before")
    @classmethod
    def _misses(cls, limits: Any) -> Any:
        return checked_risks(limits, "", zero_allowed=False)

    @field_validator("review_cost", mode="before")
    @classmethod
    def _review(cls, cost: Any) -> Any:
        return None if cost is None else checked_cost(cost, "")

    @field_validator("mistake_cost", mode="before")
    @classmethod
    def _mistakes(cls, costs: Any) -> Any:
        return checked_mistakes(costs, "")

    @model_validator(mode="after")
    def _suits_goal(self) -> Self:
        goal = self.goal
        if self.selector not in (AUTO, "softmax") and (goal.costs or goal.accept == EACH):
            raise ValueError(NO_SELECTOR)
        if self.data.tags:
            goal.check_for_tags()
            self._check_for_tags()
        return self

    def _check_for_tags(self) -> None:
        kind = self.objective.kind if self.method != AUTO else "solved"
        unsuited = {
            f"The method {self.method}": kind not in ("solved", "blend", "cross-entropy"),
            "Label smoothing": self.smoothing.kind != "none",
            "A curriculum": self.curriculum.kind != "none" and self.method != AUTO,
            "objective.class_weights": self.objective.class_weights != "none",
            "objective.entropy": self.objective.entropy,
            "The selector mc-dropout": self.selector == "mc-dropout",
            f"The task {self.task}": self.task not in (SINGLE_LABEL, TAGS),
            "A head that is solved on your own body": self.method != AUTO
            and self.objective.traits.is_solved
            and bodies.is_custom(self.body),
        }
        if what := next((what for what, applies in unsuited.items() if applies), None):
            raise ValueError(
                f"{what} cannot take tags. Leave it out: the default, --fine-tune and the methods "
                "blend, solved and plain can."
            )

    @model_validator(mode="after")
    def _compatible(self) -> Self:
        traits = self.objective.traits
        if self.selector == "head" and not traits.has_head:
            raise ValueError(
                f"The selector head needs a selection head, and {self.method} trains none. "
                "Use --selector auto, or --method selectivenet."
            )
        if self.smoothing.kind != "none" and not traits.takes_smoothing:
            raise ValueError(
                f"The {self.objective.kind} objective takes no smoothing, got "
                f"{self.smoothing.kind}. Set smoothing.kind=none, or use --method ls."
            )
        if self.objective.teaching and not traits.can_be_taught:
            raise ValueError(
                f"objective.teaching needs the selective objective, got {self.objective.kind}. "
                "Use --method selectivenet."
            )
        if self.objective.distillation and not traits.can_distil:
            raise ValueError(
                f"objective.distillation needs the ranked objective, got {self.objective.kind}. "
                "Use --method distilled."
            )
        if self.curriculum.delay and self.curriculum.kind not in PACED:
            raise ValueError(
                "curriculum.delay needs the coverage or the easy-first curriculum, got "
                f"{self.curriculum.kind}. Use --method curriculum."
            )
        if traits.is_solved and (self.model.frozen is False or not self.model.pretrained):
            raise ValueError(
                "A solved head needs a frozen, pretrained body. To train the body, choose another "
                "--method, or leave it out."
            )
        if traits.is_solved and (self.curriculum.kind != "none" or self.difficulty.file):
            raise ValueError(
                "A solved head sees all examples at once, so it takes no curriculum and no "
                "difficulty.file. For those on cached features, use --method curriculum --frozen."
            )
        if self.model.frozen and not self.model.pretrained:
            raise ValueError("model.frozen needs model.pretrained: random weights must be trained.")
        return self

    @property
    def scored_by(self) -> str | None:
        """The kind of difficulty that the run has to compute, if any."""
        used = self.curriculum.kind != "none" or self.objective.teaching
        return self.difficulty.kind if used and not self.difficulty.file else None

    @property
    def tokens(self) -> int:
        """The length to which the tokenizer cuts a text."""
        return self.model.tokens if self.objective.traits.has_views else self.model.body_tokens

    @property
    def needs_tuning_rows(self) -> bool:
        """Whether some of validation must tune the model, as it has no out-of-fold predictions."""
        return not self.objective.traits.has_out_of_fold

    @property
    def pretrained_bodies(self) -> dict[str, str]:
        """The presets that the run loads, by their role in it."""
        roles = {
            "body": self.body,
            "teacher": self.objective.teacher if self.objective.distillation else None,
            "transfer": self.difficulty.transfer_body if self.scored_by == "transfer" else None,
        }
        return {role: body for role, body in roles.items() if body and bodies.is_preset(body)}

    def at_revision(self, body: str) -> str:
        """Return the name by which to load a body: `hf://NAME@COMMIT` if `revisions` has it."""
        prefix = f"{bodies.preset_of(body)}@"
        return next((each for each in self.revisions if each.startswith(prefix)), body)

    @property
    def goal(self) -> Goal:
        """Where the threshold is set. With a risk or costs, only training aims at `coverage`."""
        goal = parse_goal(
            None,
            self.max_risk,
            self.max_risk and self.delta,
            self.class_risk,
            max_miss=self.max_miss,
            review_cost=self.review_cost,
            mistake_cost=self.mistake_cost,
        )
        return replace(goal or Goal(self.coverage), accept=self.accept)

    @property
    def is_blended(self) -> bool:
        """Whether a solved head's scores pass through a blend, even one of a single view.

        That gives them an offset, which tags need, and makes small probabilities true, for costs.
        """
        traits, has_costs = self.objective.traits, self.review_cost is not None
        is_needed = bool(self.data.tags) or (has_costs and not bodies.is_custom(self.body))
        return traits.has_views or (traits.is_solved and is_needed)

    @property
    def task_name(self) -> str:
        return TAGS if self.data.tags else self.task

    def flat(self) -> dict[str, Any]:
        """Return the settings under dotted keys, as `--set` takes them."""
        return flatten(self.model_dump(mode="json"))

    def given(self) -> dict[str, Any]:
        """Return the same without the settings that were left open."""
        own = flatten(self.model_dump(mode="json", exclude_unset=True))
        return {key: value for key, value in own.items() if value is not None}

    def updated(self, changes: dict[str, Any], only_set: bool = False) -> Self:
        """Return the config with some changes. With `only_set`, what was left open stays so."""
        return self.model_validate(nest((self.given() if only_set else self.flat()) | changes))


def dotted(settings: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict) and plain(str(key)) not in _BY_CLASS:
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def flatten(settings: dict[Any, Any]) -> dict[str, Any]:
    return dict(dotted(settings))


def nest(flat: dict[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    return nested
