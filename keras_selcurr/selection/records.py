"""Typed records of what a rule promises and of what it was measured to do."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict

Interval = list[float] | None


class Record(BaseModel):
    """A value that is stored or printed as JSON. Keys that it does not know are kept."""

    model_config = ConfigDict(frozen=True, extra="allow")

    def as_json(self) -> dict[str, Any]:
        """Return the fields that were given, so that a stored record is written back as it was."""
        return self.model_dump(exclude_unset=True)

    def updated(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Promise(Record):
    """A certificate's claim: with probability 1 − `delta`, the risk is at most `max_risk`.

    `unit` is "group" where one example of each group certified. Of each class in `max_misses`, at
    most that share is accepted as another. For tags, `accept` says what the risk counts: answers
    whose "whole" set is wrong, or the wrong ones among an input's given "tags". The risk holds
    within each of the `segments` too, but not in the `small_segments`, which had too few examples.
    """

    max_risk: float
    delta: float
    examples: int
    unit: str | None = None
    class_risks: dict[str, float | int] = {}
    max_misses: dict[str, float] = {}
    accept: str | None = None
    segments: list[str] = []
    small_segments: list[str] = []


class Costs(Record):
    """What a `review` costs, and a `mistake` other than the `pairs`, which are TRUTH:ANSWER."""

    review: float
    mistake: float
    pairs: dict[str, float]


class Counts(Record):
    """What a rule did with some examples.

    Where they come in groups, `independent` is their effective sample size.
    """

    examples: int
    accepted: int
    accepted_errors: int
    foreign: int
    independent: int | None = None


class Rates(Record):
    """Accuracy, coverage and risk. With no threshold, those that need one are None."""

    examples: int
    accuracy: float | None
    coverage: float | None
    selective_risk: float | None
    accepted: int | None
    accepted_errors: int | None
    coverage_interval: Interval
    selective_risk_interval: Interval

    @property
    def errors(self) -> int:
        """The number of wrong answers, accepted or not."""
        return round(self.examples * (1 - (self.accuracy or 0)))


class Period(Rates):
    """The rates of the examples from the time `first` to the time `last`."""

    first: str
    last: str


class Confusion(Record):
    """How often examples of the class `label` were accepted as `predicted`."""

    label: str
    predicted: str
    count: int


class ForeignRates(Record):
    """How many inputs that belong to no class were accepted, and the share that a gate refused."""

    examples: int
    accepted: int
    coverage: float
    coverage_interval: Interval
    foreign_share: float | None


class Misses(Record):
    """How many of a class's `examples` were `missed`: accepted as another class."""

    examples: int
    missed: int
    interval: Interval


class TagCounts(Record):
    """How many `examples` have a tag, how often it was `given` with no check, and `right` then."""

    examples: int
    given: int
    right: int


class LevelRates(Record):
    """The accepted answers that reach a `level` of a hierarchy, and those that are wrong there.

    `share` is that of all examples whose answer ends at this level. Of those answers, `at_parent`
    are parents, and no classes.
    """

    level: int
    accepted: int
    coverage: float
    accepted_errors: int
    selective_risk: float | None
    selective_risk_interval: Interval
    share: float
    at_parent: int
    at_parent_errors: int


class Costed(Record):
    """The mean `cost` of an input, beside what it would be if every answer were automated."""

    cost: float | None = None
    cost_interval: Interval = None
    cost_automating_all: float | None = None


class Metrics(Rates, Costed):
    """Everything that is reported about a set of predictions. docs/glossary.md has the terms.

    `source` names data that calibrated a run, and `foreign` comes from `evaluate --foreign`.
    `unasked` counts inputs that were drawn but not checked, which count only in the coverage.
    Of tags, `found` is the share of the true ones that are given with no check, and `unsure_found`
    the share that is left to a person. The F1 scores are with no abstention. Predictions with no
    probabilities lack `nll` and `brier`. Of numbers, `mae` and `mse` are the mean absolute and
    squared error with no abstention, and `selective_mse` the latter among the accepted answers.
    """

    accuracy: float
    aurc: float
    e_aurc: float
    augrc: float
    auroc: float | None
    ece: float | None
    ece_unscaled: float | None
    nll: float | None
    brier: float | None
    head_coverage: float | None = None
    foreign_share: float | None = None
    per_class: dict[str, Rates]
    per_predicted_class: dict[str, Rates] = {}
    per_segment: dict[str, Rates] = {}
    over_time: list[Period] = []
    confusions: list[Confusion] | None = None
    source: str | None = None
    foreign: ForeignRates | None = None
    unasked: int = 0
    misses: dict[str, Misses] = {}
    micro_f1: float | None = None
    macro_f1: float | None = None
    found: float | None = None
    unsure_found: float | None = None
    per_tag: dict[str, TagCounts] = {}
    mae: float | None = None
    mse: float | None = None
    selective_mse: float | None = None
    levels: list[LevelRates] = []


class Cut(Record):
    """Thresholds that could be certified, and the share of inputs that they accept."""

    threshold: float | None
    class_thresholds: dict[str, float | None] = {}
    coverage: float | None = None


class Projection(Cut):
    """What this number of further held-out `examples` would certify, at the error rates seen."""

    examples: int


class RiskOption(Cut):
    """What `calibrate` would certify at one error target.

    Where each sure tag is given, `found` is the share of true tags among the held-out examples.
    """

    max_risk: float
    found: float | None = None
    too_few_examples: bool
    more: Projection | None = None


class RepeatedInput(Record):
    """A frequent input: its `copies` among the held-out `examples`, and how many are `wrong`."""

    example: str
    copies: int
    wrong: int
    examples: int


class CalibrationResult(Costed):
    """What `calibrate` reports. For a predictions file, the selectors' fitted values follow."""

    threshold: float | None
    class_thresholds: dict[str, float | None]
    coverage: float | None
    selective_risk: float | None
    certificate: Promise | None
    selector: str
    examples: int
    costs: Costs | None = None
    accept: str | None = None
    misses: dict[str, Misses] = {}
    found: float | None = None
    levels: list[LevelRates] = []
