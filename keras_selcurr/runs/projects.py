"""The typed records of a labelling project: its plan, its attempts and where it stands."""

from typing import Literal

from keras_selcurr.selection.records import Record
from keras_selcurr.selection.targets import (
    Classes,
    Tags,
    Target,
)

# `paused` has a model that is forecast to fail its checks, `ready` has all its checks answered,
# `certified` goes on with the open inputs, and `spent` has no certificate and no room for another
# attempt.
Phase = Literal["teaching", "paused", "checking", "ready", "certified", "spent"]
# The answer that an input is of no class. A model learns it as a class that it never accepts.
# Among tags, it is the empty set.
NONE_OF_THESE = "none of these"
# The forecast is rough, and too low for many texts, so only a chance below this is taken for none.
_LEAST_CHANCE = 0.15


class Plan(Record):
    """The numbers of `teaching` answers and `checks` to come, and the share of inputs `asked`.

    That may automate the share `coverage`, with this `chance` of any certificate. With the checks
    now it would be `coverage_now`, and with a hundred answers more than planned, `coverage_after`.
    They are None if it is too early.
    """

    teaching: int
    checks: int
    asked: float = 1.0
    coverage: float | None = None
    coverage_now: float | None = None
    coverage_after: float | None = None
    chance: float | None = None

    @property
    def is_hopeless(self) -> bool:
        """Whether the checks are forecast to fail."""
        return self.chance is not None and self.chance < _LEAST_CHANCE


class Bound(Record):
    """An attempt's checks certify the share `coverage` at any error target from `max_risk` up."""

    max_risk: float
    coverage: float


class Outcome(Record):
    """What an attempt's checks showed. `reason` says why nothing was certified.

    `coverage` is the share accepted among the inputs drawn. `accepted` counts the checks that the
    model accepted, or all with no certificate, and `wrong` the mistakes among those. Once its run
    has been calibrated, the figures are the run's, and `calibrated` has what the run promises.
    """

    reason: str | None = None
    coverage: float = 0
    accepted: int = 0
    wrong: int = 0
    bounds: list[Bound] = []
    calibrated: list[str] | None = None


class Attempt(Record):
    """The inputs from `start` to `end` in the pool's order are drawn, and the surest are checked.

    The model knows `classes`, and never accepts those `shut`. Its first `people` examples have a
    person's label. Once it is `locked`, the checks cannot change. `answers` counts the project's
    answers up to its last check. Its test has the level `delta`, and may have `passed`. Its bounds
    have the level `reserve`. If it `is_retargeted`, `max_risk` was chosen later, and rests on them.
    """

    number: int
    max_risk: float
    delta: float
    reserve: float = 0
    start: int
    end: int
    checks: int
    classes: list[str]
    shut: list[str]
    people: int
    answers: int = 0
    locked: bool = False
    passed: Bound | None = None
    is_retargeted: bool = False
    outcome: Outcome | None = None

    @property
    def coverage(self) -> float | None:
        """The share that its model accepts, or None if it has no certificate."""
        return self.outcome.coverage if self.outcome and not self.outcome.reason else None

    def coverage_at(self, max_risk: float) -> float:
        """Return the share that its test or its bounds certify at another target."""
        bounds = filter(None, [self.passed, *(self.outcome.bounds if self.outcome else ())])
        return max((each.coverage for each in bounds if each.max_risk <= max_risk), default=0)

    def aimed_at(self, max_risk: float) -> "Attempt":
        """Return it with another target, or with that of its test where this does as well."""
        passed = self.passed
        if passed and passed.max_risk <= max_risk and passed.coverage >= self.coverage_at(max_risk):
            return self.updated(max_risk=passed.max_risk, is_retargeted=False)
        return self.updated(max_risk=max_risk, is_retargeted=True)


class Choice(Record):
    """A way to go on, at `max_risk` and with a `budget`, and what it costs and gains.

    If it `is_fresh`, it takes a new attempt, and `coverage` is the forecast of any `plan`. If not,
    the checks so far certify that share. An `obstacle` says why it cannot be taken.
    """

    max_risk: float
    budget: int | None
    is_fresh: bool = False
    coverage: float | None = None
    plan: Plan | None = None
    obstacle: str | None = None


class LabelCounts(Record):
    """Who has labelled the pool. Of the `model`'s labels, the promise covers those `aside`."""

    person: int
    model: int
    aside: int
    open: int


class Status(Record):
    """Where a project stands. Nothing in it depends on the answers to checks that are not locked.

    The `plan`'s counts are those still to come. `history` has the number of answers and the
    forecast coverage at each plan. `best` is the attempt whose model the run has.
    """

    phase: Phase
    max_risk: float
    delta: float
    budget: int | None
    answers: int
    classes: list[str]
    # Whether the classes are tags, of which an input has any number.
    tags: bool = False
    plan: Plan | None
    history: list[tuple[int, float]]
    attempts: list[Attempt]
    best: Attempt | None
    labels: LabelCounts
    # Why no further attempt can begin.
    obstacle: str | None
    # Whether the checks come from the unlabelled part of a pool that had labels, or from groups.
    had_labels: bool
    has_groups: bool
    # The share of the pool that repeats a few frequent inputs.
    stock: float
    # The columns of guesses that the model reads.
    reads: list[str]

    @property
    def is_stuck(self) -> bool:
        """Whether nothing is asked until the user chooses how to go on."""
        return self.phase in ("paused", "spent")

    @property
    def target(self) -> Target:
        return Tags() if self.tags else Classes()
