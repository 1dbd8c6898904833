"""What can be done with a labelling project: begin it, ask, answer, and finish.

Several processes may work on one project. Slow work holds the folder's lock, and never the
database's, so answers are taken while a model is fitted.
"""

import contextlib
import itertools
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
from keras_selcurr.data.examples import beside
from keras_selcurr.data.sources.pool import list_pool
from keras_selcurr.errors import InputError, NotCertifiedError, suggestion
from keras_selcurr.labelling.asking import needs_plan, plan_anew, queue_open
from keras_selcurr.labelling.checked import CheckedModel
from keras_selcurr.labelling.learner import Labels, Learner
from keras_selcurr.labelling.new_pool import create_pool
from keras_selcurr.labelling.plan import check_budget
from keras_selcurr.labelling.pool import Pool, PoolRecord
from keras_selcurr.labelling.results import Results
from keras_selcurr.labelling.standing import Standing, Terms
from keras_selcurr.labelling.store import CHECK, FILE, OPEN, TEACH, Question, Store
from keras_selcurr.progress import warn
from keras_selcurr.runs import migrations
from keras_selcurr.runs.changes import exclusive, is_vacant
from keras_selcurr.runs.config.load import IN_MEMORY, layer, load_config, source_name
from keras_selcurr.runs.config.schema import Config, flatten
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.projects import NONE_OF_THESE, Attempt
from keras_selcurr.tag_sets import as_cell, find_tags

# A tenth of train's, as the pool's own odd inputs are ordinary ones, and the checks cover them.
_GATE_SHARE = 0.002
_SKIP = "skip"
_OTHER_ANSWERS = {_SKIP: None, "none": NONE_OF_THESE, NONE_OF_THESE: NONE_OF_THESE}
_KINDS = {"teaching": TEACH, "checking": CHECK, "certified": OPEN}


class Project:
    """A project's folder. With a `source`, its pool has moved there."""

    def __init__(self, folder: Path, source: str | None = None) -> None:
        if not is_project(folder):
            raise InputError(
                f"{folder} is no labelling project. To begin one, give --data POOL, --classes "
                "FILE and --max-risk R."
            )
        self.folder, self.store = folder, Store(folder)
        self.results = Results(folder, self.store)
        is_earlier = migrations.is_earlier(self.store.get("format"), str(folder))
        if is_earlier:
            self.store.put("pool", migrations.upgraded_pool(self.store.get("pool")))
        record = PoolRecord.model_validate(self.store.get("pool"))
        moved = record.updated(source=source or record.source)
        self.pool, self._lock = Pool(folder, moved), threading.Lock()
        self.standing = Standing(self.store, self.pool)
        self._carried: tuple[object, list[str]] = None, []
        if moved != record:
            self.store.put("pool", moved.model_dump(mode="json"))
        if is_earlier:
            self.results.adopt_labels(lambda: "".join(_lines(self.labels())))
            self.store.put("format", migrations.FORMAT)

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
        check_budget(terms.budget, terms.max_risk, terms.delta, len(classes))
        is_named = isinstance(data, str | os.PathLike)
        source = source_name(data) if is_named else data
        if is_named and folder.resolve().is_relative_to(Path(source).resolve()):
            raise InputError(f"A project must lie outside its pool, {source}. Got {folder}.")
        listing = list_pool(source, config.data, terms.classes, guess_column, confidence_column)
        given = {
            "source": source if is_named else IN_MEMORY,
            "guess_column": guess_column,
            "confidence_column": confidence_column,
            "descriptions": list(classes.values()),
        }
        with files.atomic(folder.resolve()) as partial:
            partial.mkdir(files.PRIVATE)
            record = create_pool(partial, config, listing, terms.budget, given)
            with contextlib.closing(Store(partial, is_new=True)) as store:
                store.put("format", migrations.FORMAT)
                store.put("pool", record.model_dump(mode="json"))
                store.put("terms", terms.model_dump())
        return cls(folder)

    @cached_property
    def _learner(self) -> Learner:
        terms = self.standing.terms
        return Learner(self.pool, terms.seed, terms.max_risk)

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        with self._lock, exclusive(self.folder, wait=-1):
            yield

    # What the user can change.

    def check_same(
        self, flags: Mapping[str, Any], settings: Mapping[str, Any], *guessing: str | None
    ) -> None:
        """Refuse settings that differ from those with which the project began."""
        record, own = self.pool.record, self.pool.settings
        wanted = layer({k: v for k, v in flags.items() if v is not None}) | layer(settings)
        was, now = flatten(own.model_dump()), flatten(own.updated(wanted).model_dump())
        for key, name in zip(("guess_column", "confidence_column"), guessing, strict=True):
            was[key], now[key] = getattr(record, key), name or getattr(record, key)
        if changed := [key for key in was if was[key] != now[key]]:
            key = changed[0]
            raise InputError(
                f"{self.folder} began with {key} {was[key]}, got {now[key]}. Only its budget and "
                "its classes can change. Leave that out, or begin a project in a new folder."
            )

    def add_class(self, name: str) -> str:
        """Add a class unless there is one of that name, and return how it is spelt."""
        names.check_class_names("the project", [name])
        self.pool.target.check_classes(
            "the project", [*self.standing.terms.classes, name], len(self.pool)
        )
        with self.store.transaction():
            classes = self.standing.terms.classes
            if (place := names.find_classes([name], [*classes, NONE_OF_THESE])[0]) >= 0:
                return [*classes, NONE_OF_THESE][place]
            names.check_class_count("the project", len(classes) + 1)
            self.standing.change_terms(classes=[*classes, names.spelling(name)])
        return names.spelling(name)

    def go_on(self, budget: int | None = None, again: bool = False, check: bool = False) -> None:
        """Set a new `budget`, try `again` after a certificate, or end the teaching and `check`."""
        with self.store.transaction():
            if budget is not None:
                self.standing.change_terms(budget=_checked_budget(budget))
            if again and self.standing.phase in ("certified", "spent"):
                if obstacle := self.standing.obstacle:
                    raise InputError(obstacle)
                self.standing.change_terms(wanted=len(self.standing.attempts) + 1)
            if check and self.standing.phase == "teaching":
                self.standing.change_terms(hurried=len(self.standing.attempts) + 1)

    # Questions.

    def ask(self, count: int) -> list[Question]:
        """Send out up to `count` questions. None are left when no more answers are needed."""
        self.pool.verify()
        if (budget := self.standing.terms.budget) and self.standing.phase == "certified":
            count = min(count, max(0, budget - self.store.answered()))
        self.advance(count)
        while not (questions := self.hand_out(count)) and needs_plan(self.standing, count):
            self.advance(count)
        return questions

    def hand_out(self, count: int, holder: str | None = None, seconds: float = 0) -> list[Question]:
        """Give out questions that are ready. A page, as their `holder`, keeps them a while."""
        with self.store.transaction():
            kind, planned = _KINDS.get(self.standing.phase), self.standing.planned
            if kind == TEACH and planned and planned.terms.course != self.standing.terms.course:
                return []  # the budget may be lower now, or the teaching at an end
            return self.store.hand_out(kind, count, holder, seconds) if kind else []

    def advance(self, wanted: int) -> None:
        """Do the slow work, if there is any, so that `wanted` questions can be handed out."""
        with self._working():
            if self.standing.phase == "certified":
                queue_open(self.standing, wanted)
            elif needs_plan(self.standing, wanted):
                plan_anew(self.standing, self._learner, wanted)

    # Answers.

    def answer(self, answers: Mapping[Any, Any]) -> int:
        """Store answers, all or none, and return how many are new or changed. None skips."""
        changed = 0
        try:
            with self.store.transaction():
                classes, attempts = self.standing.terms.classes, self.standing.attempts
                for example, typed in answers.items():
                    question, label = self.question(example), self._label(typed, classes, example)
                    if question.answered is None or label != question.label:
                        _check_unlocked(question, attempts)
                        self.store.answer(question, label)
                        changed += 1
        except OSError as error:
            raise OSError(f"{error}. No answer was stored") from error
        return changed

    def not_stored(self, answers: Mapping[str, str]) -> list[str]:
        """Return the examples whose answers here are new, or differ from the stored ones."""
        classes = self.standing.terms.classes

        def is_stored(example: str, typed: str) -> bool:
            if (question := self.asked(example)) and question.answered:
                with contextlib.suppress(InputError):  # it is no class
                    return self._label(typed, classes, example) == question.label
            return False

        return [example for example, typed in answers.items() if not is_stored(example, typed)]

    def _label(self, typed: Any, classes: list[str], example: Any) -> str | None:
        data = self.pool.settings.data
        return _label(typed, classes, example, data.tag_separator if data.tags else None)

    def take_back(self, example: str, holder: str, seconds: float) -> None:
        """Undo an answer, and give its question to the page that asks."""
        with self.store.transaction():
            _check_unlocked(question := self.question(example), self.standing.attempts)
            self.store.take_back(question, holder, seconds)

    def asked(self, example: str) -> Question | None:
        """Return the last question about an example, if there has been one."""
        row = self.pool.row_of(example)
        return None if row is None else self.store.latest(row)

    def question(self, example: Any) -> Question:
        """Find the question about an example. After the certificate, any input may be answered."""
        if (row := self.pool.row_of(example)) is None:
            raise InputError(
                f"The pool has no example {str(example)[:200]}. Keep that column as it is."
            )
        if not self.store.latest(row) and self.standing.phase == "certified":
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
                if (attempts := self.standing.attempts) and attempts[-1].outcome is None:
                    self._conclude(self._locked(attempts[-1]))
            finally:
                self.results.write_labels(self._labels_table())
        run = self.results.run
        if self.standing.best:
            return run
        result = "Nothing is checked yet."
        if attempts and (last := self.standing.attempts[-1].outcome):
            result = f"{last.reason} For another target, use calibrate {run.quoted}."
        next_step = self.standing.obstacle or "Go on answering: the checks follow the teaching."
        raise NotCertifiedError(f"{result} {next_step}")

    def _locked(self, attempt: Attempt) -> Attempt:
        with self.store.transaction():
            if left := sum(self.store.unanswered(CHECK)):
                raise NotCertifiedError(
                    f"{left:,} of the {attempt.checks:,} checks are not answered yet. Answer or "
                    "skip them, and finish again."
                )
            self.standing.keep(attempt := attempt.updated(locked=True))
        return attempt

    def _conclude(self, attempt: Attempt) -> None:
        answers = {q.row: q.label for q in self.store.checks(attempt.number)}
        stored = self.store.arrays(f"learnt-{attempt.number}")
        learnt = Labels(stored["rows"], stored["labels"], len(attempt.classes))
        model = CheckedModel(self._learner, attempt, learnt, answers)
        attempt, best = attempt.updated(outcome=model.outcome), self.standing.best
        if best and (attempt.coverage or 0) <= (best.coverage or 0):
            warn(f"This attempt does not beat attempt {best.number}, so the run stays as it is.")
        else:
            with self.results.writing_run() as run, contextlib.suppress(NotCertifiedError):
                model.publish(run)  # the outcome has the reason for any refusal
            if attempt.coverage is not None:
                self.store.put_arrays(f"answers-{attempt.number}", model.pool_answers())
        with self.store.transaction():
            self.standing.keep(attempt)
            self.store.drop_waiting()

    def labels(self) -> dict[str, list[str]]:
        """Return the columns `example`, `label` and `source`."""
        columns = self.pool.names, *self.standing.labels()
        return dict(zip(("example", "label", "source"), (c.tolist() for c in columns), strict=True))

    def write_labels(self) -> None:
        with self._working():
            self.results.write_labels(self._labels_table())

    def _labels_table(self) -> str:
        own = self.labels()
        # The page writes the table after every answer, so the pool's part is made only once.
        if self._carried[0] is not self.pool.examples:
            cells = self.pool.given_cells(range(len(self.pool)), self.pool.reader.embedding_columns)
            self._carried = self.pool.examples, list(_lines(beside(own, cells))) if cells else []
        if not (carried := self._carried[1]):
            return "".join(_lines(own))
        return "".join(f"{a[:-1]},{b}" for a, b in zip(_lines(own), carried, strict=True))


def _lines(columns: dict[str, list[str]]) -> Iterator[str]:
    return tables.csv_lines(itertools.chain([columns], zip(*columns.values(), strict=True)))


def project_config(flags: Mapping[str, Any], settings: Mapping[str, Any] | None) -> Config:
    """Make the config of a new project, whose model is the default's on a frozen body."""
    fixed = {"gate.share": _GATE_SHARE, "model.frozen": True}
    config = load_config(None, {**flags, **fixed}, settings)
    data = config.data
    if config.max_risk is None or config.class_risk:
        raise InputError(
            "A project certifies one overall error rate. Give max_risk, and no class risk."
        )
    if config.max_miss or config.goal.decision(config.target).has_own_score:
        raise InputError(
            "A project checks only its surest answers, and whole sets of tags. For misses, costs "
            "or --accept tags, finish it, and give its run a random sample with calibrate --data."
        )
    if data.column_for("time") or data.column_for("segment"):
        raise InputError(
            "A project checks a random part of its pool, so it takes no time or segment column. "
            "Finish it, and give its run a sample with calibrate --data and --segment-column."
        )
    if data.source or data.validation_source or data.test_source or data.extra_sources:
        raise InputError("A project has one source, its pool. Give it as --data.")
    return config


def is_project(folder: Path) -> bool:
    return (folder / FILE).is_file()


def _checked_budget(budget: Any) -> int | None:
    is_count = isinstance(budget, int | float | np.number) and 0 < budget < math.inf
    if budget is not None and not (is_count and budget == int(budget)):
        raise InputError(f"The budget must be a whole number of answers above 0, got {budget!r}.")
    return budget and int(budget)


def _label(typed: Any, classes: list[str], example: Any, separator: str | None) -> str | None:
    """Return the class that was typed, in any spelling, or None for a skip.

    With a `separator`, the answer is any number of tags.
    """
    if typed is None:
        return None
    name = as_cell(typed) if separator else names.spelling(typed)
    for meanings in (dict(zip(classes, classes, strict=True)), _OTHER_ANSWERS):
        if (place := names.find_classes([name], list(meanings))[0]) >= 0:
            return list(meanings.values())[place]
    if separator:
        tags, unknown = find_tags(name, classes, separator)
        if not unknown:
            return tags or NONE_OF_THESE
        raise InputError(
            f"The answer for example {example} has {unknown[0]!r:.100}, which is no tag. "
            f"{suggestion(unknown[0], classes)} Join tags by {separator}, and add a new one first. "
            "No answer was stored."
        )
    raise InputError(
        f"The answer for example {example} must be a class, {_SKIP} or {NONE_OF_THESE}, got "
        f"{name!r:.100}. {suggestion(name, classes)} If it is a new class, add it first. No answer "
        "was stored."
    )


def _check_unlocked(question: Question, attempts: Sequence[Attempt]) -> None:
    if question.attempt and attempts[question.attempt - 1].locked:
        raise InputError(
            f"Example {question.example} is a check whose result has been shown, so it is locked "
            f"as {question.label or 'skipped'}. No answer was stored."
        )
