"""Where a project stands, as its database says: its terms, its phase, its room and its labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_selcurr.arrays import Arrays
from keras_selcurr.data.sources.pool import NO_LABEL
from keras_selcurr.labelling.plan import Room, attempt_delta
from keras_selcurr.labelling.pool import Pool
from keras_selcurr.labelling.store import CHECK, OPEN, Store
from keras_selcurr.runs.projects import NONE_OF_THESE, Attempt, LabelCounts, Phase, Plan, Status
from keras_selcurr.selection.records import Record
from keras_selcurr.selection.targets import (
    TAGS,
)

PERSON = "person"
MODEL = "model"
# An attempt leaves this share of the inputs that are set aside to later ones, if it can.
_SPARED = 0.25


class Terms(Record):
    """What the user has asked for.

    `wanted` is the last attempt that they began after a certificate, and `hurried` the last whose
    teaching they cut short.
    """

    max_risk: float
    delta: float
    seed: int
    budget: int | None
    classes: list[str]
    wanted: int = 1
    hurried: int = 0

    @property
    def course(self) -> tuple[int | None, int]:
        """The terms that decide how long the teaching goes on."""
        return self.budget, self.hurried


class Planned(Record):
    """The `plan` for an `attempt`, with the `terms` and the number of `answers` when it was made.

    Its teaching ends at `until` answers.
    """

    plan: Plan
    attempt: int
    terms: Terms
    answers: int
    until: int
    has_model: bool


class Standing:
    """Reads a project's state anew each time, as other processes may have changed it."""

    def __init__(self, store: Store, pool: Pool) -> None:
        self.store, self.pool, self._model_answers = store, pool, dict[int, Arrays]()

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
        """Store the last attempt, or a new one."""
        kept = [*self.attempts[: attempt.number - 1], attempt]
        self.store.put("attempts", [each.model_dump() for each in kept])

    @property
    def best(self) -> Attempt | None:
        """The certified attempt that automates most. As all share δ, any of them may be kept."""
        certified = [each for each in self.attempts if each.coverage is not None]
        return max(certified, key=lambda each: each.coverage or 0, default=None)

    @property
    def planned(self) -> Planned | None:
        stored = self.store.get("plan")
        return stored and Planned.model_validate(stored)

    @property
    def phase(self) -> Phase:
        attempts = self.attempts
        if attempts and attempts[-1].outcome is None:
            return "checking" if sum(self.store.unanswered(CHECK)) else "ready"
        if self.best and (self.terms.wanted <= len(attempts) or self.obstacle):
            return "certified"
        return "spent" if self.obstacle else "teaching"

    def room(self, out: int = 0) -> Room:
        """Return what the next attempt may use, beside the questions that are `out`."""
        terms, attempts, pool = self.terms, self.attempts, self.pool
        used, earlier = (attempts[-1].end, attempts[-1].answers) if attempts else (0, 0)
        return Room(
            max_risk=terms.max_risk,
            delta=attempt_delta(terms.delta, len(attempts) + 1),
            budget=terms.budget and terms.budget - earlier,
            left=terms.budget and terms.budget - self.store.answered() - out,
            checkable=len(pool.order) - used,
            distinct=float(pool.roles.certify[pool.order].mean()),
            pool=len(pool),
        ).sparing(_SPARED)

    @property
    def obstacle(self) -> str | None:
        """Why no further attempt can begin, if so."""
        room, planned = self.room(), self.planned
        if room.checkable < room.needed:
            return f"An attempt takes {room.needed:,} fresh checks, and too few inputs are left."
        if room.left is not None and room.left < room.needed:
            return (
                f"An attempt takes at least {room.needed:,} fresh checks, and the budget has "
                f"{max(room.left, 0):,} answers left. To go on, raise --budget."
            )
        now = self.terms, self.store.answered()
        is_last = planned and not planned.has_model and planned.until == planned.answers
        if is_last and planned and (planned.terms, planned.answers) == now:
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
        if planned and phase == "teaching" and planned.attempt > len(self.attempts):
            return planned.plan.updated(teaching=max(0, planned.until - self.store.answered()))
        if planned and phase in ("checking", "ready"):
            return planned.plan.updated(checks=sum(self.store.unanswered(CHECK)))
        return None

    def model_answers(self, attempt: Attempt) -> Arrays:
        """Return each row's `likeliest` classes by a certified model, and if it is `accepted`."""
        if (number := attempt.number) not in self._model_answers:
            self._model_answers[number] = self.store.arrays(f"answers-{number}")
        return self._model_answers[number]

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
        rows = pool.given != NO_LABEL
        labels[rows], sources[rows] = pool.given_names(rows), PERSON
        if given := self.store.labels():
            labels[list(given)], sources[list(given)] = list(given.values()), PERSON
        labels[labels == NONE_OF_THESE] = pool.no_class
        return labels, sources
