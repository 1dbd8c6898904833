"""Every setting, with its type and range. None means: chosen to suit the body and the data."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from keras_selcurr import limits
from keras_selcurr.errors import InputError
from keras_selcurr.files import UTF8, checked_encoding
from keras_selcurr.names import plain
from keras_selcurr.runs.config import bodies
from keras_selcurr.runs.config.fields import (
    BatchSize,
    BelowOne,
    Count,
    Effort,
    Rate,
    Section,
    Seed,
    Share,
    Side,
    Unit,
    Weight,
    one_of,
)
from keras_selcurr.runs.config.objectives import (
    OBJECTIVES,
    AnyObjective,
    ObjectiveSettings,
    SolvedSettings,
)
from keras_selcurr.runs.config.presets import METHODS, PACED
from keras_selcurr.runs.migrations import FORMAT
from keras_selcurr.selection.costs import checked_cost, checked_mistakes
from keras_selcurr.selection.rules.goal_change import NONE, removes
from keras_selcurr.selection.rules.rule import DELTA, Goal, checked_risks, parse_goal
from keras_selcurr.selection.selectors import AUTO, SELECTORS
from keras_selcurr.selection.targets import (
    SINGLE_LABEL,
    TARGETS,
    Classes,
    Numbers,
    Paths,
    Tags,
    Target,
    restored_target,
)
from keras_selcurr.selection.targets.numbers import checked_tolerance
from keras_selcurr.tag_sets import SEPARATOR

NUMBER = "number"
CATEGORY = "category"
TEXT = "text"
DATE = "date"
TIME = "time"
_KINDS = "keras_selcurr.data.columns.kinds"
# Each kind of column, with its class as `module:class`.
COLUMN_KINDS = {
    NUMBER: f"{_KINDS}:Number",
    CATEGORY: f"{_KINDS}:Category",
    TEXT: f"{_KINDS}:Text",
    DATE: f"{_KINDS}:Date",
    TIME: f"{_KINDS}:Time",
}
# The keys under these settings are classes, and no settings.
_BY_CLASS = ("class_risk", "max_miss", "mistake_cost")


def _tasks() -> list[str]:
    """List the targets that `task` can name. The others have a setting of their own."""
    return [name for name in TARGETS if name not in (Numbers.name, Paths.name)]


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
    time_column: str | None = None
    segment_column: str | None = None
    votes_prefix: str = "votes_"
    ignore_columns: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    column_kinds: tuple[str, ...] = ()
    tags: bool | None = None
    # Outer spaces do not survive the command line, so nothing stands for a space.
    tag_separator: Annotated[str, AfterValidator(lambda typed: typed or " ")] = SEPARATOR
    tolerance: str | None = None
    hierarchy: str | None = None
    guess_column: str | None = None
    confidence_column: str | None = None
    # The migrations' own notes on a stored run. No user sets them, and no other code reads them.
    migrated: tuple[str, ...] = ()

    @field_validator("ignore_columns", "columns", "column_kinds", mode="before")
    @classmethod
    def _listed(cls, columns: Any) -> Any:
        return columns.split(",") if isinstance(columns, str) else columns

    @field_validator("tolerance", mode="before")
    @classmethod
    def _distance(cls, given: Any) -> Any:
        return given if given is None else NONE if removes(given) else checked_tolerance(given)

    @field_validator("hierarchy")
    @classmethod
    def _separator(cls, typed: str | None) -> str | None:
        # Outer spaces do not survive --set, so nothing stands for a space.
        return None if typed is None or removes(typed) else typed or " "

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        given = {"--tags": self.tags, "--tolerance": self.is_number, "--hierarchy": self.hierarchy}
        if len(flags := [flag for flag, value in given.items() if value]) > 1:
            raise ValueError(f"has one kind of label, got {' and '.join(flags)}. Give one of them.")
        return self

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

    def column_for(self, role: str) -> str | None:
        """Return the name of the time's, the group's or the segment's column, if there is one."""
        name = getattr(self, f"{role}_column")
        return None if not name or removes(name) else name.strip()

    @property
    def context_columns(self) -> list[str]:
        """The names of the columns for the time, the group and the segment."""
        return list(filter(None, map(self.column_for, ("time", "group", "segment"))))

    def with_columns(self, found: Mapping[str, str | None]) -> Self:
        """Return the settings with the columns that have been found for some roles."""
        return self.model_copy(update={f"{role}_column": name for role, name in found.items()})

    @property
    def target(self) -> Target:
        """The kind of label that sources are read for."""
        if self.is_number:
            return Numbers(tolerance=str(self.tolerance))
        if self.hierarchy:
            return Paths(hierarchy=self.hierarchy)
        return Tags() if self.tags else Classes()

    @property
    def is_number(self) -> bool:
        return self.tolerance not in (None, NONE)

    def for_target(self, target: Target) -> Self:
        """Return the settings with which another source is read for the same kind of label."""
        return self.model_copy(update={"tags": "data.tags" in target.settings})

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


class SharedSettings(Section):
    """The settings that every method reads."""

    format: int = FORMAT
    name: Annotated[str, Field(min_length=1, max_length=100)] | None = None
    method: Annotated[str, one_of(lambda: [AUTO, *METHODS], "a method")] = AUTO
    task: Annotated[str, one_of(_tasks, "a task")] = SINGLE_LABEL
    body: str | None = None
    coverage: Share = 0.8
    selector: Annotated[str, one_of(lambda: [AUTO, *SELECTORS], "a selector")] = AUTO
    max_risk: Rate | None = None
    class_risk: dict[str, float] = {}
    max_miss: dict[str, float] = {}
    review_cost: float | None = None
    mistake_cost: dict[str, float] = {}
    accept: Literal["whole", "tags"] | None = None
    delta: Rate = DELTA
    seed: Seed = 0
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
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
    def target(self) -> Target:
        own = self.data.target
        return restored_target({"task": self.task}) if own == Classes() else own

    def flat(self) -> dict[str, Any]:
        """Return the settings under dotted keys, as `--set` takes them."""
        return flatten(self.model_dump(mode="json"))


class Config(SharedSettings):
    """What a user has asked for. Any method's settings may be in it, until it is resolved."""

    effort: Effort = "normal"
    epochs: Count | None = None
    batch_size: BatchSize | None = None
    objective: AnyObjective = AnyObjective()
    smoothing: SmoothingSettings = SmoothingSettings()
    difficulty: DifficultySettings = DifficultySettings()
    curriculum: CurriculumSettings = CurriculumSettings()
    training: TrainingSettings = TrainingSettings()

    @property
    def objective_type(self) -> type[ObjectiveSettings]:
        return OBJECTIVES[self.objective.kind]

    @property
    def is_blend(self) -> bool:
        """Whether the method fits a blend, and does not train a network."""
        return issubclass(self.objective_type, SolvedSettings)

    @property
    def is_frozen(self) -> bool:
        return bool(self.model.frozen) or self.is_blend

    def given(self) -> dict[str, Any]:
        """Return the settings under dotted keys, without those that were left open."""
        own = flatten(self.model_dump(mode="json", exclude_unset=True))
        return {key: value for key, value in own.items() if value is not None}

    def updated(self, changes: dict[str, Any], only_set: bool = False) -> Self:
        """Return the config with some changes. With `only_set`, what was left open stays so."""
        return self.model_validate(nest((self.given() if only_set else self.flat()) | changes))

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        try:
            decision = self.goal.decision(self.target)
            decision.check_selector(self.selector not in (AUTO, "softmax"))
            self._check_target()
        except InputError as error:
            raise ValueError(str(error)) from None
        self._check_method()
        return self

    def _check_target(self) -> None:
        target, is_named, own = self.target, self.method != AUTO, self.objective
        has_loss = self.is_blend or own.kind in target.network_losses
        is_paced = self.curriculum.kind in PACED and self.difficulty.kind in ("mcd", "transfer")
        is_paced &= "selective" in target.network_losses
        is_selective = own.kind == "selective"
        needs_one_class = {
            f"The method {self.method}": is_named and not has_loss,
            "Label smoothing": self.smoothing.kind != "none",
            "A curriculum": is_named and self.curriculum.kind != "none" and not is_paced,
            "curriculum.balanced": is_selective and self.curriculum.balanced,
            "curriculum.delay": is_selective and self.curriculum.delay,
            "objective.class_weights": own.class_weights != "none",
            "objective.entropy": own.entropy,
            "objective.teaching": is_selective and own.teaching,
            "The selector mc-dropout": self.selector == "mc-dropout",
            f"The task {self.task}": self.task not in (SINGLE_LABEL, target.name),
        }
        trained = ("plain", "selectivenet", "curriculum")
        methods = ["blend", "solved"]
        methods += (m for m in trained if METHODS[m]["objective.kind"] in target.network_losses)
        fix = f"Leave it out: the default, --fine-tune and the methods {', '.join(methods)} can."
        for what in filter(needs_one_class.get, needs_one_class):
            target.require_one_class(what, fix)
        target.check_selector(self.selector)
        if self.data.column_for("segment"):
            target.require_flat("--segment-column", "Train a model for each segment.")
        if self.data.confidence_column and not self.data.guess_column:
            raise InputError("--confidence-column is that of a guess, so it needs --guess-column.")
        if self.data.guess_column:
            target.require_one_class("--guess-column", "To read it as a column, use --columns.")
            if is_named and not self.objective_type.reads_input:
                raise InputError(
                    f"--guess-column is a view of the default blend, got the method {self.method}. "
                    "Leave out --method and --fine-tune, or read the guess with --columns."
                )

    def _check_method(self) -> None:
        own = self.objective_type
        if self.selector in own.lacks_selectors:
            raise ValueError(
                f"The selector {self.selector} needs a head that {self.method} does not have. "
                "Use --selector auto, or --method selectivenet."
            )
        if self.smoothing.kind != "none" and not own.takes_smoothing:
            raise ValueError(
                f"The {self.objective.kind} objective takes no smoothing, got "
                f"{self.smoothing.kind}. Set smoothing.kind=none, or use --method ls."
            )
        for key, method in (("teaching", "selectivenet"), ("distillation", "distilled")):
            if getattr(self.objective, key) and key not in own.model_fields:
                raise ValueError(
                    f"The {self.objective.kind} objective does not read objective.{key}. Use "
                    f"--method {method}."
                )
        if self.curriculum.delay and self.curriculum.kind not in PACED:
            raise ValueError(
                "curriculum.delay needs the coverage or the easy-first curriculum, got "
                f"{self.curriculum.kind}. Use --method curriculum."
            )
        if self.is_blend and (self.model.frozen is False or not self.model.pretrained):
            raise ValueError(
                "A blend needs a frozen, pretrained body. To train the body, choose another "
                "--method, or leave it out."
            )
        if self.is_blend and (self.curriculum.kind != "none" or self.difficulty.file):
            raise ValueError(
                "A blend sees all examples at once, so it takes no curriculum and no "
                "difficulty.file. For those on cached features, use --method curriculum --frozen."
            )
        if self.model.frozen and not self.model.pretrained:
            raise ValueError("model.frozen needs model.pretrained: random weights must be trained.")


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
