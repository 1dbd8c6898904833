"""The typed records of a labelling project: its plan, its attempts and where it stands."""

from typing import Literal

from keras_selcurr.selection.records import Record
from keras_selcurr.selection.targets import (
    Classes,
    Tags,
    Target,
)

# `ready` has all its checks answered, `certified` goes on with the open inputs, and `spent` has
# no certificate and no room for another attempt.
Phase = Literal["teaching", "checking", "ready", "certified", "spent"]
# The answer that an input is of no class. A model learns it as a class that it never accepts.
# Among tags, it is the empty set.
NONE_OF_THESE = "none of these"


class Plan(Record):
    """The numbers of `teaching` answers and `checks` to come, and the share of inputs `asked`.

    That may automate the share `coverage`. With the checks now it would be `coverage_now`, and
    with a hundred answers more than planned, `coverage_after`. They are None if it is too early.
    """

    teaching: int
    checks: int
    asked: float = 1.0
    coverage: float | None = None
    coverage_now: float | None = None
    coverage_after: float | None = None


class Outcome(Record):
    """What an attempt's checks showed. `reason` says why nothing was certified.

    `coverage` is the share accepted among the inputs drawn. `accepted` counts the checks that the
    model accepted, and `wrong` the mistakes among those.
    """

    reason: str | None = None
    coverage: float = 0
    accepted: int = 0
    wrong: int = 0


class Attempt(Record):
    """The inputs from `start` to `end` in the pool's order are drawn, and the surest are checked.

    The model knows `classes`, and never accepts those `shut`. Its first `people` examples have a
    person's label. Once it is `locked`, the checks cannot change. `answers` counts the project's
    answers up to its last check.
    """

    number: int
    delta: float
    start: int
    end: int
    checks: int
    classes: list[str]
    shut: list[str]
    people: int
    answers: int = 0
    locked: bool = False
    outcome: Outcome | None = None

    @property
    def coverage(self) -> float | None:
        """The share that its model accepts, or None if it has no certificate."""
        return self.outcome.coverage if self.outcome and not self.outcome.reason else None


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
    def target(self) -> Target:
        return Tags() if self.tags else Classes()
