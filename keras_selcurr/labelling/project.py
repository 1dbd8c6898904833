"""A labelling project: which questions come next, what is done with the answers, and the result.

Several processes may work on one project. Slow work holds the folder's lock, and never the
database's, so answers are taken while a model is solved.
"""

import contextlib
import math
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from keras_selcurr import files, names
from keras_selcurr.data import tables
from keras_selcurr.data.sources.pool import NO_LABEL, list_pool
from keras_selcurr.errors import InputError, NotCertifiedError, suggestion
from keras_selcurr.labelling import plan as planning
from keras_selcurr.labelling.attempts import Candidate, draw_checks, likeliest
from keras_selcurr.labelling.learner import Assessment, Labels, Learner
from keras_selcurr.labelling.plan import Room, attempt_delta, least_teaching
from keras_selcurr.labelling.pool import Pool, PoolRecord, create_pool
from keras_selcurr.labelling.store import CHECK, FILE, OPEN, TEACH, Question, Store
from keras_selcurr.progress import warn
from keras_selcurr.runs.changes import exclusive, is_vacant
from keras_selcurr.runs.config.load import IN_MEMORY, layer, load_config, source_name, validate
from keras_selcurr.runs.config.schema import GATE_SHARE, Config, flatten
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.projects import NONE_OF_THESE, Attempt, LabelCounts, Phase, Plan, Status
from keras_selcurr.selection.records import Record
from keras_selcurr.selection.selectors import AUTO

FORMAT = 1
PERSON, MODEL = "person", "model"
_SKIP = "skip"
# So many questions are kept ready. The plan is made again after so many answers, or this share.
_QUEUED, _LEAST_STEP, _STEP_SHARE = 40, 10, 0.04
# An attempt leaves this share of the inputs that are set aside to later ones, if it can.
_SPARED = 0.25
_LEAST_FORECAST = 100
_KINDS = {"teaching": TEACH, "checking": CHECK, "certified": OPEN}


class Terms(Record):
    """What the user has asked for.

    `wanted` is the last attempt that they began themselves, and `hurried` the last whose
    teaching they cut short.
    """

    max_risk: float
    delta: float
    seed: int
    budget: int | None
    classes: list[str]
    wanted: int = 1
    hurried: int = 0


class Planned(Record):
    """The `plan` for an `attempt`, as it was made under some `terms` after so many `answers`.

    Its teaching ends at `until` answers.
    """

    plan: Plan
    attempt: int
    terms: Terms
    answers: int
    until: int
    has_model: bool


class Project:
    """A project's folder. With a `source`, its pool has moved there."""

    def __init__(self, folder: Path, source: str | None = None) -> None:
        if not is_project(folder):
            raise InputError(
                f"{folder} is no labelling project. To begin one, give --data, --classes and "
                "--max-risk."
            )
        self.folder, self.store = folder, Store(folder)
        self.run, self.labels_file = RunFolder(folder / "run"), folder / "labels.csv"
        if (stored := self.store.get("format")) != FORMAT:
            raise InputError(
                f"This version reads projects of format {FORMAT}, but {folder} has format "
                f"{stored}. Upgrade keras-selcurr."
            )
        record = PoolRecord.model_validate(self.store.get("pool"))
        moved = record.updated(source=source or record.source)
        self.pool, self._lock = Pool(folder, moved), threading.Lock()
        self._model_answers: dict[int, dict[str, np.ndarray]] = {}
        if moved != record:
            self.store.put("pool", moved.model_dump(mode="json"))

    @classmethod
    def create(
        cls,
        folder: Path,
        data: Any,
        classes: Mapping[str, str],
        config: Config,
        budget: int | None = None,
        guess_column: str | None = None,
        confidence_column: str | None = None,
    ) -> Self:
        """Begin a project, which appears whole or not at all. `classes` have their descriptions."""
        if not is_vacant(folder):
            found = "holds a project" if is_project(folder) else "exists, and is not empty"
            raise InputError(f"{folder} already {found}. Choose a new folder to begin another.")
        files.check_writable(folder)
        assert config.max_risk is not None
        own = {"max_risk": config.max_risk, "delta": config.delta, "seed": config.seed}
        terms = Terms(**own, budget=_checked_budget(budget), classes=list(classes))
        planning.check_budget(terms.budget, terms.max_risk, terms.delta, len(classes))
        is_named = isinstance(data, str | os.PathLike)
        source = source_name(data) if is_named else data
        listing = list_pool(source, config.data, terms.classes, guess_column, confidence_column)
        given = {
            "source": source if is_named else IN_MEMORY,
            "guess_column": guess_column,
            "confidence_column": confidence_column,
            "descriptions": list(classes.values()),
        }
        with files.atomic(folder.resolve()) as partial:
            partial.mkdir()
            record = create_pool(partial, config, listing, given)
            with contextlib.closing(Store(partial, is_new=True)) as store:
                store.put("format", FORMAT)
                store.put("pool", record.model_dump(mode="json"))
                store.put("terms", terms.model_dump())
        return cls(folder)

    # What is stored.

    @property
    def terms(self) -> Terms:
        return Terms.model_validate(self.store.get("terms"))

    @property
    def attempts(self) -> list[Attempt]:
        return list(map(Attempt.model_validate, self.store.get("attempts", [])))

    @property
    def best(self) -> Attempt | None:
        """The certified attempt that automates most. As all share δ, any of them may be kept."""
        certified = [
            (a.outcome.coverage, a) for a in self.attempts if _is_certified(a) and a.outcome
        ]
        return max(certified, key=lambda each: each[0])[1] if certified else None

    @property
    def _planned(self) -> Planned | None:
        stored = self.store.get("plan")
        return stored and Planned.model_validate(stored)

    @property
    def _answered(self) -> int:
        return sum(self.store.answered().values())

    @cached_property
    def _learner(self) -> Learner:
        return Learner(self.pool, self.terms.seed, self.terms.max_risk)

    def _change(self, **changes: Any) -> None:
        with self.store.transaction():
            self.store.put("terms", self.terms.updated(**changes).model_dump())

    def _keep(self, attempt: Attempt) -> None:
        kept = [*self.attempts[: attempt.number - 1], attempt]
        self.store.put("attempts", [each.model_dump() for each in kept])

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        with self._lock, exclusive(self.folder, wait=-1):
            yield

    # Where it stands.

    @property
    def phase(self) -> Phase:
        attempts = self.attempts
        if attempts and attempts[-1].outcome is None:
            return "checking" if sum(self.store.unanswered(CHECK)) else "ready"
        is_certified = any(map(_is_certified, attempts))
        if is_certified and self.terms.wanted <= len(attempts):
            return "certified"
        if self._obstacle():
            return "certified" if is_certified else "spent"
        return "teaching"

    def _room(self, teachable: int = 0, out: int = 0) -> Room:
        """Return what the next attempt may use, beside the questions that are `out`."""
        terms, attempts, pool = self.terms, self.attempts, self.pool
        unused = pool.order[attempts[-1].end if attempts else 0 :]
        earlier, budget = attempts[-1].answers if attempts else 0, terms.budget
        return Room(
            terms.max_risk,
            attempt_delta(terms.delta, len(attempts) + 1),
            budget and budget - earlier,
            budget and budget - self._answered - out,
            teachable,
            len(unused),
            max(float(pool.roles.certify[pool.order].mean()), 1e-3),
            len(pool),
        ).sparing(_SPARED)

    def _obstacle(self) -> str | None:
        """Say why no further attempt can begin, if so."""
        room, planned = self._room(), self._planned
        if room.checkable < room.needed:
            return f"Another attempt takes {room.needed:,} checks, and too few inputs are left."
        if room.left is not None and room.left < room.needed:
            return (
                f"Another attempt takes at least {room.needed:,} checks, and the budget has "
                f"{max(room.left, 0):,} answers left. To go on, raise --budget."
            )
        now = self.terms, self._answered
        if planned and (planned.terms, planned.until) == now and not planned.has_model:
            return "A model needs answers of two classes, and no more can be asked for."
        return None

    def status(self) -> Status:
        with self.store.transaction():
            terms, phase, answers, planned = self.terms, self.phase, self._answered, self._planned
            attempts, best, checks = self.attempts, self.best, sum(self.store.unanswered(CHECK))
            history, obstacle = self.store.get("history", []), self._obstacle()
            sources = self._labels()[1]
        plan = None
        if planned and phase == "teaching" and planned.attempt > len(attempts):
            plan = planned.plan.updated(teaching=max(0, planned.until - answers))
        elif planned and phase in ("checking", "ready"):
            plan = planned.plan.updated(checks=checks)
        counts = LabelCounts(
            person=np.sum(sources == PERSON),
            model=np.sum(sources == MODEL),
            aside=np.sum((sources == MODEL) & self.pool.aside),
            open=np.sum(sources == OPEN),
        )
        pool, guessing = (
            self.pool,
            (self.pool.record.guess_column, self.pool.record.confidence_column),
        )
        return Status(
            phase=phase,
            max_risk=terms.max_risk,
            delta=terms.delta,
            budget=terms.budget,
            answers=answers,
            classes=terms.classes,
            plan=plan,
            history=history,
            attempts=attempts,
            best=best,
            labels=counts,
            obstacle=obstacle,
            had_labels=bool((pool.given >= 0).any() and (pool.given[pool.aside] < 0).all()),
            has_groups=bool(pool.roles.grouped.any()),
            reads=[name for name in guessing if name] if pool.parts and pool.parts.guess else [],
        )

    # What the user can change.

    def check_same(
        self, flags: Mapping[str, Any], settings: Mapping[str, Any], *guessing: str | None
    ) -> None:
        """Refuse settings that differ from those with which the project began."""
        record = self.pool.record
        own = validate(Config, record.settings)
        wanted = layer({k: v for k, v in flags.items() if v is not None}) | layer(settings)
        was, now = flatten(own.model_dump()), flatten(own.updated(wanted).model_dump())
        for key, name in zip(("guess_column", "confidence_column"), guessing, strict=True):
            was[key], now[key] = getattr(record, key), name or getattr(record, key)
        for key in (key for key in was if was[key] != now[key]):
            raise InputError(
                f"{self.folder} began with {key} {was[key]}, got {now[key]}. Only its budget and "
                "its classes can change. Leave that out, or begin a project in a new folder."
            )

    def add_class(self, name: str) -> str:
        """Add a class unless there is one of that name, and return how it is spelt."""
        names.check_class_names("the project", [name])
        with self.store.transaction():
            classes = self.terms.classes
            if (place := names.find_classes([name], [*classes, NONE_OF_THESE])[0]) >= 0:
                return [*classes, NONE_OF_THESE][place]
            names.check_class_count("the project", len(classes) + 1)
            self._change(classes=[*classes, names.spelling(name)])
        return names.spelling(name)

    def go_on(self, budget: int | None = None, again: bool = False, check: bool = False) -> None:
        """Set a new `budget`, try `again` after a certificate, or end the teaching and `check`."""
        with self.store.transaction():
            if budget is not None:
                self._change(budget=_checked_budget(budget))
            if again and self.phase in ("certified", "spent"):
                if obstacle := self._obstacle():
                    raise InputError(obstacle)
                self._change(wanted=len(self.attempts) + 1)
            if check and self.phase == "teaching":
                self._change(hurried=len(self.attempts) + 1)

    # Questions.

    def ask(self, count: int) -> list[Question]:
        """Send out up to so many questions. None are left when no more answers are needed."""
        self.pool.verify()
        if (budget := self.terms.budget) and self.phase == "certified":
            count = min(count, max(0, budget - self._answered))
        self.advance(count)
        while not (questions := self.hand_out(count)) and self._needs_work(count):
            self.advance(count)
        return questions

    def hand_out(self, count: int, holder: str | None = None, seconds: float = 0) -> list[Question]:
        """Give out questions that are ready. A page, as their `holder`, keeps them a while."""
        with self.store.transaction():
            kind = _KINDS.get(self.phase)
            if kind == TEACH and self._is_hurried:
                return []
            return self.store.hand_out(kind, count, holder, seconds) if kind else []

    def advance(self, wanted: int) -> None:
        """Do the slow work, if there is any, after which so many questions can be handed out."""
        with self._working():
            if self.phase == "certified":
                self._queue_open(wanted)
            elif self._needs_work(wanted):
                self._plan(wanted)

    @property
    def _is_hurried(self) -> bool:
        planned = self._planned
        return self.terms.hurried > len(self.attempts) and bool(planned and planned.has_model)

    def _needs_work(self, wanted: int) -> bool:
        if self.phase != "teaching":
            return False
        planned, answers = self._planned, self._answered
        if not planned or (planned.terms, planned.attempt) != (self.terms, len(self.attempts) + 1):
            return True
        waiting, out = self.store.unanswered(TEACH)
        return (
            abs(answers - planned.answers) >= max(_LEAST_STEP, _STEP_SHARE * answers)
            or waiting < min(wanted, planned.until - answers - out)
            or not (waiting or out)
        )

    def _plan(self, wanted: int) -> None:
        """Solve a model, plan, and then queue teaching questions or fix the checks."""
        learner, terms, number = self._learner, self.terms, len(self.attempts) + 1
        given = self.store.answers()
        known, classes = self._known(given, terms.classes)
        now, is_hurried = learner.assess(known), terms.hurried == number
        taken = np.union1d(known.rows, self.store.rows_given_out())
        out = 0 if is_hurried else self.store.unanswered(TEACH)[1]
        room = self._room(0 if is_hurried and now else np.sum(~learner.among(taken)), out)
        plan = self._best_plan(room, now, len(known.rows) + out, len(terms.classes))
        places = learner.choose(now, taken, min(plan.teaching, max(wanted, _QUEUED)))
        checks = (
            self._draw(number, known, now, plan, classes) if now and not (places or out) else None
        )
        with self.store.transaction():
            if checks and (given, terms) != (self.store.answers(), self.terms):
                return  # someone has changed their mind meanwhile
            # Questions that pages took meanwhile are a part of what was planned.
            until = len(given) + out + plan.teaching
            self.store.drop_waiting()
            free = until - self._answered - sum(self.store.unanswered(TEACH))
            rows = learner.candidates[places[: max(0, free)]]
            top = likeliest(now.probabilities[places]) if now else np.empty((len(places), 0), int)
            self._add(TEACH, rows, top, classes)
            state = {"attempt": number, "answers": len(given), "has_model": now is not None}
            self.store.put(
                "plan", Planned(plan=plan, terms=terms, until=until, **state).model_dump()
            )
            if plan.coverage_now is not None:
                history = dict(self.store.get("history", [])) | {len(given): plan.coverage_now}
                self.store.put("history", sorted(history.items()))
            if checks:
                attempt, learnt, rows, top = checks
                self._keep(attempt.updated(answers=len(given) + len(rows)))
                self.store.put_arrays(
                    f"learnt-{number}", dict(zip(("rows", "labels"), learnt, strict=False))
                )
                self._add(CHECK, rows, top, classes, number)

    def _best_plan(self, room: Room, now: Assessment | None, labels: int, classes: int) -> Plan:
        lacking = max(0, least_teaching(classes) - labels)
        if now is None or (
            room.most_teaching and len(now.known.rows) < least_teaching(classes) / 2
        ):
            return planning.first_plan(room, max(lacking, _QUEUED))
        learner = self._learner
        free = ~learner.among(now.known.rows)
        free |= free.sum() < _LEAST_FORECAST
        answered = now.probabilities[free, :classes].max(axis=1)  # never as none of these
        doubts = planning.doubt_quantiles(1 - answered, learner.counts[free], now.gain, labels)
        return planning.best_plan(room, doubts, max(1, labels), now.slope, lacking)

    def _draw(
        self, number: int, known: Labels, now: Assessment, plan: Plan, classes: list[str]
    ) -> tuple[Attempt, Labels, np.ndarray, np.ndarray]:
        """Fix an attempt's model and its checks. Return their rows and likeliest classes too."""
        learner, terms, start = (
            self._learner,
            self.terms,
            self.attempts[-1].end if number > 1 else 0,
        )
        learnt = learner.with_names(known.plus(*learner.self_taught(now)))
        drawn, rows, top = draw_checks(
            learner, learnt, len(known.rows), plan, self.pool.order[start:]
        )
        attempt = Attempt(
            number=number,
            delta=attempt_delta(terms.delta, number),
            start=start,
            end=start + drawn,
            checks=len(rows),
            classes=classes,
            shut=classes[len(terms.classes) :],
            people=len(known.rows),
            answers=0,
        )
        return attempt, learnt, rows, top

    def _add(
        self, kind: str, rows: np.ndarray, top: np.ndarray, classes: list[str], attempt: int = 0
    ) -> None:
        for row, places in zip(rows.tolist(), top.tolist(), strict=False):
            self.store.add(
                kind, row, str(self.pool.names[row]), [classes[p] for p in places], attempt
            )

    def _known(self, answers: Sequence[Question], own: list[str]) -> tuple[Labels, list[str]]:
        """Return the labels that may teach, and their classes.

        Of the part that is set aside, those are only the checks of earlier attempts.
        """
        pool = self.pool
        rows = np.flatnonzero((pool.given != NO_LABEL) & ~pool.aside)
        rows = np.random.default_rng(0).permutation(rows).tolist()  # files come sorted by class
        found = {row: own[pool.given[row]] for row in rows}
        found |= {
            q.row: q.label for q in answers if q.label and (q.attempt or not pool.aside[q.row])
        }
        classes = list(dict.fromkeys([*own, *found.values()]))
        places = {name: place for place, name in enumerate(classes)}
        labels = np.array([places[label] for label in found.values()], int)
        return Labels(np.array(list(found), int), labels, len(classes)), classes

    def _queue_open(self, wanted: int) -> None:
        with self.store.transaction():
            self.store.reopen()
            if (best := self.best) and self.store.unanswered(OPEN)[0] < wanted:
                is_open = self._labels()[1] == OPEN
                is_open[self.store.rows_given_out()] = False
                rows = np.flatnonzero(is_open)[: max(wanted, _QUEUED)]
                self._add(OPEN, rows, self._answers_of(best)["likeliest"][rows], best.classes)

    # Answers.

    def answer(self, answers: Mapping[Any, Any]) -> int:
        """Store answers, all or none, and return how many are new or changed. None skips."""
        changed = 0
        with self.store.transaction():
            classes, attempts = self.terms.classes, self.attempts
            for example, typed in answers.items():
                question, label = self.question(example), _label(typed, classes, example)
                if question.answered is None or label != question.label:
                    _check_unlocked(question, attempts)
                    self.store.answer(question, label)
                    changed += 1
        return changed

    def has_stored(self, answers: Mapping[str, str]) -> bool:
        """Return whether each of these examples has an answer."""
        rows = (self.pool.row_of(example) for example in answers)
        questions = (row is not None and self.store.latest(row) for row in rows)
        return all(question and question.answered for question in questions)

    def take_back(self, example: str, holder: str, seconds: float) -> Question:
        """Undo an answer, and give its question to the page that asks."""
        with self.store.transaction():
            _check_unlocked(question := self.question(example), self.attempts)
            self.store.take_back(question, holder, seconds)
        return question._replace(label=None, answered=None)

    def question(self, example: Any) -> Question:
        """Find the question about an example. After the certificate, any input may be answered."""
        if (row := self.pool.row_of(example)) is None:
            raise InputError(
                f"The pool has no example {str(example)[:200]}. Keep that column as it is."
            )
        if not self.store.latest(row) and self.phase == "certified":
            self.store.add(OPEN, row, str(self.pool.names[row]), [])
        if (question := self.store.latest(row)) is None:
            raise InputError(
                f"Example {example} has not been asked about. Are these the questions of "
                f"{self.folder}?"
            )
        return question

    # The result.

    def finish(self) -> RunFolder:
        """Lock the checks, certify, and write the run and the pool's labels."""
        with self._working():
            self.pool.verify(thoroughly=True)
            try:
                if (attempts := self.attempts) and attempts[-1].outcome is None:
                    self._conclude(self._locked(attempts[-1]))
            finally:
                self.write_labels()
        if self.best:
            return self.run
        last = self.attempts[-1].outcome if attempts else None
        next_step = self._obstacle() or "Go on answering: the checks follow the teaching."
        raise NotCertifiedError(f"{last.reason if last else 'Nothing is checked yet.'} {next_step}")

    def _locked(self, attempt: Attempt) -> Attempt:
        with self.store.transaction():
            if left := sum(self.store.unanswered(CHECK)):
                raise NotCertifiedError(
                    f"{left:,} of the {attempt.checks:,} checks are not answered yet. Answer or "
                    "skip them, and finish again."
                )
            self._keep(attempt := attempt.updated(locked=True))
        return attempt

    def _conclude(self, attempt: Attempt) -> None:
        places = {name: place for place, name in enumerate(attempt.classes)}
        checks = self.store.checks(attempt.number)
        answers = {q.row: places.get(q.label or "", NO_LABEL) for q in checks}
        stored = self.store.arrays(f"learnt-{attempt.number}")
        learnt = Labels(stored["rows"], stored["labels"], len(attempt.classes))
        candidate = Candidate(self._learner, attempt, learnt, answers)
        outcome, best = candidate.outcome, self.best
        if best and best.outcome and outcome.coverage <= best.outcome.coverage:
            warn(f"This attempt does not beat attempt {best.number}, so the run stays as it is.")
        else:
            with contextlib.suppress(NotCertifiedError):  # the outcome has the reason
                candidate.publish(self.run)
            if not outcome.reason:
                self.store.put_arrays(f"answers-{attempt.number}", candidate.pool_answers())
        with self.store.transaction():
            self._keep(attempt.updated(outcome=outcome))
            self.store.drop_waiting()

    def _answers_of(self, attempt: Attempt) -> dict[str, np.ndarray]:
        if (number := attempt.number) not in self._model_answers:
            self._model_answers[number] = self.store.arrays(f"answers-{number}")
        return self._model_answers[number]

    def _labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's label or "", and its source."""
        pool = self.pool
        labels, sources = np.full(len(pool), "", object), np.full(len(pool), OPEN, "U6")
        if best := self.best:
            answers = self._answers_of(best)
            rows = answers["accepted"]
            labels[rows] = np.array(best.classes, object)[answers["likeliest"][rows, 0]]
            sources[rows] = MODEL
        rows = pool.given != NO_LABEL
        labels[rows], sources[rows] = np.array(self.terms.classes, object)[pool.given[rows]], PERSON
        if given := self.store.labels():
            labels[list(given)], sources[list(given)] = list(given.values()), PERSON
        return labels, sources

    def labels(self) -> dict[str, list[str]]:
        """Return the columns `example`, `label` and `source`."""
        columns = self.pool.names, *self._labels()
        return dict(zip(("example", "label", "source"), (c.tolist() for c in columns), strict=True))

    def write_labels(self) -> None:
        columns = self.labels()
        rows = zip(*columns.values(), strict=True)
        files.write_text(self.labels_file, tables.to_csv(list(columns), rows))


def project_config(flags: Mapping[str, Any], settings: Mapping[str, Any] | None) -> Config:
    """Make the config of a new project, whose model is the default's on a frozen body."""
    fixed = {"method": AUTO, "gate.share": GATE_SHARE, "model.frozen": True}
    config = load_config(None, {**flags, **fixed}, settings)
    data = config.data
    if config.max_risk is None or config.class_risk:
        raise InputError(
            "A project certifies one overall error rate. Give max_risk, and no class risk."
        )
    if data.source or data.validation_source or data.test_source or data.extra_sources:
        raise InputError("A project has one source, its pool. Give it as --data.")
    return config


def is_project(folder: Path) -> bool:
    return (folder / FILE).is_file()


def _is_certified(attempt: Attempt) -> bool:
    return attempt.outcome is not None and attempt.outcome.reason is None


def _checked_budget(budget: Any) -> int | None:
    is_count = isinstance(budget, int | float | np.number) and 0 < budget < math.inf
    if budget is not None and not (is_count and budget == int(budget)):
        raise InputError(f"The budget must be a whole number of answers above 0, got {budget!r}.")
    return budget and int(budget)


def _label(typed: Any, classes: list[str], example: Any) -> str | None:
    """Return the class that was typed, in any spelling, or None for a skip."""
    if typed is None:
        return None
    for known, meant in ((classes, classes), ([_SKIP, "none", NONE_OF_THESE], None)):
        if (place := names.find_classes([names.spelling(typed)], known)[0]) >= 0:
            return meant[place] if meant else NONE_OF_THESE if place else None
    name = names.spelling(typed)[:100]
    raise InputError(
        f"The answer for example {example} must be a class, {_SKIP} or {NONE_OF_THESE}, got "
        f"{name!r}. {suggestion(name, classes)} If it is a new class, add it first. No answer was "
        "stored."
    )


def _check_unlocked(question: Question, attempts: Sequence[Attempt]) -> None:
    if question.attempt and attempts[question.attempt - 1].locked:
        raise InputError(
            f"Example {question.example} is a check whose result has been shown, so it is locked "
            f"as {question.label or 'skipped'}. No answer was stored."
        )
