"""Where a project stands, as its database says: its terms, its phase, its room and its labels."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from keras_selcurr.arrays import Arrays
from keras_selcurr.data.sources.pool import NO_LABEL
from keras_selcurr.labelling.plan import Forecast, Room, attempt_deltas
from keras_selcurr.labelling.pool import Pool
from keras_selcurr.labelling.store import CHECK, OPEN, Store
from keras_selcurr.runs.projects import NONE_OF_THESE, Attempt, LabelCounts, Phase, Plan, Status
from keras_selcurr.selection.records import Record
from keras_selcurr.selection.targets import (
    TAGS,
    Target,
)
from keras_selcurr.tag_sets import SEPARATOR

PERSON = "person"
MODEL = "model"
# An attempt leaves this share of the inputs that are set aside to later ones, if it can.
_SPARED = 0.25


class Terms(Record):
    """What the user has asked for.

    `wanted` is the last attempt that they asked to begin, and `hurried` the last that they sent to
    its checks. `changes` has each class that was renamed or merged with its new name, or with None
    if it was removed, oldest first.
    """

    max_risk: float
    delta: float
    seed: int
    budget: int | None
    classes: list[str]
    descriptions: dict[str, str] = {}
    changes: list[tuple[str, str | None]] = []
    wanted: int = 1
    hurried: int = 0

    @property
    def course(self) -> tuple[float, int | None, int]:
        """The terms that decide how long the teaching goes on."""
        return self.max_risk, self.budget, self.hurried

    def became(self, name: str) -> str | None:
        """Return what the first class of this name is called now, or None if it was removed."""
        now: str | None = name
        for old, new in self.changes:
            now = new if now == old else now
        return now

    def now_called(self, names: Iterable[str]) -> list[str]:
        """Return the classes that have these names, or had them, in their order."""
        found = (name if name in self.classes else self.became(name) for name in names)
        return [name for name in dict.fromkeys(found) if name is not None]

    def respelt(
        self, label: str, target: Target, new_name: Callable[[str], str | None]
    ) -> str | None:
        """Return a label with each class under its `new_name`, or None if its class is gone."""
        if not target.blank_is_answer:
            return new_name(label)
        tags = set(map(new_name, label.split(SEPARATOR)))
        return SEPARATOR.join(name for name in self.classes if name in tags) or NONE_OF_THESE


class Planned(Record):
    """The `plan` for an `attempt`, with the `terms` and the number of `answers` when it was made.

    Its teaching ends at `until` answers. It `is_paused` if its checks are due, and were not drawn
    as they are forecast to fail.
    """

    plan: Plan
    attempt: int
    terms: Terms
    answers: int
    until: int
    has_model: bool
    is_paused: bool = False


class Standing:
    """Reads a project's state anew each time, as other processes may have changed it."""

    def __init__(self, store: Store, pool: Pool) -> None:
        self.store, self.pool = store, pool
        self._model_answers: tuple[object, Arrays] = None, {}

    @property
    def terms(self) -> Terms:
        return Terms.model_validate(self.store.get("terms"))

    def change_terms(self, **changes: Any) -> None:
        with self.store.transaction():
            self.store.put("terms", self.terms.updated(**changes).model_dump())

    @property
    def attempts(self) -> list[Attempt]:
        return list(map(Attempt.model_validate, self.store.get("attempts", [])))

    def keep(self, attempt: Attempt) -> None:
        """Store an attempt, in place of any with its number."""
        kept = {each.number: each for each in (*self.attempts, attempt)}
        self.store.put("attempts", [each.model_dump() for each in kept.values()])

    @property
    def unfinished(self) -> Attempt | None:
        """The attempt whose checks are drawn, and have no result yet."""
        return next((each for each in self.attempts if each.outcome is None), None)

    @property
    def published(self) -> Attempt | None:
        """The attempt whose model the run has. As all share δ, any of them may be kept."""
        number = self.store.get("published")
        return self.attempts[number - 1] if number else None

    @property
    def best(self) -> Attempt | None:
        """The attempt whose model the run has, if that accepts anything."""
        attempt = self.published
        return attempt if attempt and attempt.coverage is not None else None

    def surest_at(self, max_risk: float) -> Attempt | None:
        """Return the attempt whose checks certify most at a target, if that betters the run."""
        found = max(self.attempts, key=lambda each: each.coverage_at(max_risk), default=None)
        if not (found and (coverage := found.coverage_at(max_risk))):
            return None
        return found if self.is_bettered_by(found.aimed_at(max_risk).max_risk, coverage) else None

    def is_bettered_by(self, max_risk: float, coverage: float | None) -> bool:
        """Return whether a result should take the run's place: it is stricter, or accepts more."""
        if not (best := self.best):
            return True
        return coverage is not None and (
            max_risk < best.max_risk or coverage > (best.coverage or 0)
        )

    def locked_answers(self, attempt: Attempt) -> tuple[list[str], dict[int, str | None]]:
        """Return an attempt's classes and the answer to each check, as they were once locked.

        The first call stores them, so that no later change of the classes can move a result.
        """
        with self.store.transaction():
            if (stored := self.store.get(key := f"checks-{attempt.number}")) is None:
                checks = self.store.checks(attempt.number)
                self.store.put(key, stored := [attempt.classes, [(q.row, q.label) for q in checks]])
        return stored[0], dict(stored[1])

    @property
    def forecast(self) -> Forecast | None:
        """The latest forecast for the attempt that has no result yet."""
        stored, done = self.store.get("forecast"), sum(bool(a.outcome) for a in self.attempts)
        forecast = stored and Forecast.model_validate(stored)
        return forecast if forecast and forecast.attempt > done else None

    @property
    def planned(self) -> Planned | None:
        stored = self.store.get("plan")
        return stored and Planned.model_validate(stored)

    @property
    def phase(self) -> Phase:
        if self.unfinished:
            return "checking" if sum(self.store.unanswered(CHECK)) else "ready"
        terms, planned, number = self.terms, self.planned, len(self.attempts) + 1
        if self.best and (terms.wanted < number or self.obstacle):
            return "certified"
        if self.obstacle:
            return "spent"
        is_current = planned and (planned.terms, planned.attempt) == (terms, number)
        return "paused" if planned and is_current and planned.is_paused else "teaching"

    @property
    def next_deltas(self) -> tuple[float, float]:
        """The next attempt's parts of δ. One that ended with no result has spent none."""
        return attempt_deltas(self.terms.delta, 1 + sum(each.locked for each in self.attempts))

    def room(self, terms: Terms, out: int = 0) -> Room:
        """Return what the next attempt may use on some terms, beside questions that are `out`."""
        attempts, pool = self.attempts, self.pool
        used, earlier = (attempts[-1].end, attempts[-1].answers) if attempts else (0, 0)
        return Room(
            max_risk=terms.max_risk,
            delta=self.next_deltas[0],
            budget=terms.budget and terms.budget - earlier,
            left=terms.budget and terms.budget - self.store.answered() - out,
            checkable=len(pool.order) - used,
            distinct=float(pool.roles.certify[pool.order].mean()),
            pool=len(pool),
            has_guesses=pool.guesses is not None,
        ).sparing(_SPARED)

    @property
    def obstacle(self) -> str | None:
        """Why no further attempt can begin, if so."""
        terms, planned = self.terms, self.planned
        if obstacle := self.room(terms).obstacle:
            return obstacle
        is_last = planned and not planned.has_model and planned.until == planned.answers
        if (
            is_last
            and planned
            and (planned.terms, planned.answers) == (terms, self.store.answered())
        ):
            return "A model needs answers of two classes, and no more can be asked for."
        return None

    def status(self) -> Status:
        pool, record = self.pool, self.pool.record
        guessing: Sequence[str | None] = record.guess_column, record.confidence_column
        with self.store.transaction():
            terms, phase, sources = self.terms, self.phase, self.labels()[1]
            return Status(
                phase=phase,
                max_risk=terms.max_risk,
                delta=terms.delta,
                budget=terms.budget,
                answers=self.store.answered(),
                classes=terms.classes,
                tags=pool.target.name == TAGS,
                plan=self._plan_to_come(phase),
                history=self.store.get("history", []),
                attempts=self.attempts,
                best=self.best,
                labels=LabelCounts(
                    person=np.sum(sources == PERSON),
                    model=np.sum(sources == MODEL),
                    aside=np.sum((sources == MODEL) & pool.aside),
                    open=np.sum(sources == OPEN),
                ),
                obstacle=self.obstacle,
                had_labels=bool((pool.given >= 0).any() and (pool.given[pool.order] < 0).all()),
                stock=float(pool.stock.mean()),
                has_groups=bool(pool.roles.grouped.any()),
                reads=[name for name in guessing if name and pool.layout.guess],
            )

    def _plan_to_come(self, phase: Phase) -> Plan | None:
        planned = self.planned
        if planned and phase in ("teaching", "paused") and planned.attempt > len(self.attempts):
            return planned.plan.updated(teaching=max(0, planned.until - self.store.answered()))
        if planned and phase in ("checking", "ready"):
            return planned.plan.updated(checks=sum(self.store.unanswered(CHECK)))
        return None

    def model_answers(self, attempt: Attempt) -> Arrays:
        """Return each row's `likeliest` classes by a certified model, and if it is `accepted`."""
        if self._model_answers[0] != (key := (attempt, self.store.get("followed"))):
            self._model_answers = key, self.store.arrays(f"answers-{attempt.number}")
        return self._model_answers[1]

    def given(self, terms: Terms) -> np.ndarray:
        """Return the label that each row came with, as its classes are called now, or none."""
        pool = self.pool
        names = [terms.respelt(label, pool.target, terms.became) for label in pool.given_labels]
        given, has_one = np.full(len(pool), "", object), pool.given != NO_LABEL
        given[has_one] = np.array([name or "" for name in names], object)[pool.given[has_one]]
        return given

    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's label or "", and its source."""
        pool = self.pool
        labels, sources = np.full(len(pool), "", object), np.full(len(pool), OPEN, "U6")
        if best := self.best:
            answers = self.model_answers(best)
            rows = answers["accepted"]
            own = answers.get(pool.target.output, answers["likeliest"][:, 0])
            labels[rows] = pool.target.written(own[rows], best.classes)
            sources[rows] = MODEL
        rows = (came_with := self.given(self.terms)) != ""
        labels[rows], sources[rows] = came_with[rows], PERSON
        if given := self.store.labels():
            labels[list(given)], sources[list(given)] = list(given.values()), PERSON
        labels[labels == NONE_OF_THESE] = pool.no_class
        return labels, sources
