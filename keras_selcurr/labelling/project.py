"""What can be done with a labelling project: begin it, ask, change its course, and finish.

Several processes may work on one project. Slow work holds the folder's lock, and never the
database's, so answers are taken while a model is fitted.
"""

import contextlib
import hmac
import itertools
import math
import numbers
import os
import secrets
import shlex
import threading
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from keras_selcurr import files
from keras_selcurr.data import tables
from keras_selcurr.data.examples import beside
from keras_selcurr.data.sources.pool import list_pool
from keras_selcurr.errors import InputError, NotCertifiedError, check_rate
from keras_selcurr.labelling import choices, concluding
from keras_selcurr.labelling.asking import forecast_anew, needs_plan, plan_anew, queue_open
from keras_selcurr.labelling.classes import change_class
from keras_selcurr.labelling.learner import Learner
from keras_selcurr.labelling.migrations import upgrade
from keras_selcurr.labelling.new_pool import create_pool
from keras_selcurr.labelling.plan import check_budget
from keras_selcurr.labelling.pool import Pool, PoolRecord
from keras_selcurr.labelling.results import Results
from keras_selcurr.labelling.standing import Standing, Terms
from keras_selcurr.labelling.store import CHECK, OPEN, TEACH, Question, Store, is_project
from keras_selcurr.report import labelling as sentences
from keras_selcurr.runs import migrations
from keras_selcurr.runs.changes import exclusive, is_vacant
from keras_selcurr.runs.config.load import IN_MEMORY, layer, load_config, source_name
from keras_selcurr.runs.config.schema import Config, flatten
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.projects import Attempt, Choice, Plan

# A tenth of train's, as the pool's own odd inputs are ordinary ones, and the checks cover them.
_GATE_SHARE = 0.002
_KINDS = {"teaching": TEACH, "checking": CHECK, "certified": OPEN}
_CERTIFYING = "The model is being built and tested, and its run and its labels are written."
_CATCHING_UP = "The run and the labels are being brought into agreement."


class Project:
    """A project's folder. With a `source`, its pool has moved there.

    `activity` says which slow work is in hand, if any.
    """

    def __init__(self, folder: Path, source: str | None = None) -> None:
        if not is_project(folder):
            raise InputError(
                f"{folder} is no labelling project. To begin one, give --data POOL, --classes "
                "FILE and --max-risk R."
            )
        self.folder, self.store = folder, Store(folder)
        self.results = Results(folder, self.store)
        is_earlier = migrations.is_earlier(self.store.get("format"), str(folder))
        upgrade(self.store, self.results.run)
        record = PoolRecord.model_validate(self.store.get("pool"))
        moved = record.updated(source=source or record.source)
        self.pool, self._lock = Pool(folder, moved), threading.Lock()
        self.standing = Standing(self.store, self.pool)
        self._carried: tuple[object, list[str]] = None, []
        self.activity = ""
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
        terms = Terms(
            **own, budget=_checked_budget(budget), classes=list(classes), descriptions=classes
        )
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
            "descriptions": [
                ": ".join(filter(None, [name.replace("_", " "), description]))
                for name, description in classes.items()
            ],
        }
        with files.atomic(folder.resolve()) as partial:
            partial.mkdir(files.PRIVATE)
            record = create_pool(partial, config, listing, terms.budget, given)
            with contextlib.closing(Store(partial, is_new=True)) as store:
                store.put("format", migrations.FORMAT)
                store.put("secret", secrets.token_hex(32))
                store.put("pool", record.model_dump(mode="json"))
                store.put("terms", terms.model_dump())
        return cls(folder)

    @property
    def token(self) -> str:
        """The secret in its page's address. It outlasts a restart, and a copy has another."""
        secret, place = self.store.get("secret").encode(), os.fsencode(self.folder.resolve())
        return hmac.digest(secret, place, "sha256").hex()[:32]

    @cached_property
    def _learner(self) -> Learner:
        return Learner(self.pool, self.standing.terms.seed)

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        """Be the only one to do slow work, with a run and labels that agree at its start."""
        with self._lock, contextlib.ExitStack() as stack:
            stack.callback(self._tell, "")
            try:
                stack.enter_context(exclusive(self.folder))
            except InputError:
                self._tell("Another command is working on this project.")
                stack.enter_context(exclusive(self.folder, wait=-1))
            self._catch_up()
            yield

    def _tell(self, activity: str) -> None:
        self.activity = activity

    def _catch_up(self) -> None:
        if record := concluding.differing_record(self.standing, self.results):
            self._tell(_CATCHING_UP)
            concluding.catch_up(self.standing, self._learner, self.results, record)
            self.results.write_labels(self.labels_table())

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
                f"{self.folder} began with {key} {was[key]}, got {now[key]}. Only its target, its "
                "budget and its classes can change. Leave that out, or begin a project in a new "
                "folder."
            )

    def change_class(self, name: str, new: str | None, again: bool = False) -> None:
        """Rename, merge or remove a class, in the answers, the run and the labels."""
        with self._working():
            change_class(self.standing, name, new, again)
            self._catch_up()
            self._refresh_labels()

    def go_on(
        self,
        max_risk: float | None = None,
        budget: int | None = None,
        again: bool = False,
        check: bool = False,
    ) -> None:
        """Set a new target or `budget`, try `again`, or end the teaching and `check`.

        Where checks that were seen can certify a new target, they do, unless `again` asks for
        fresh ones.
        """
        standing = self.standing
        if max_risk is not None and not isinstance(max_risk, numbers.Real):
            raise InputError(f"The error target must be a number such as 0.05, got {max_risk!r}.")
        risk = None if max_risk is None else check_rate(float(max_risk), "The error target")
        budget = _checked_budget(budget)
        if risk and not (again or check or standing.unfinished):
            with self._working():
                if attempt := standing.surest_at(risk):
                    self._conclude(attempt.aimed_at(risk))
                    standing.change_terms(max_risk=risk, wanted=len(standing.attempts))
        with self.store.transaction():
            terms, number = standing.terms, len(standing.attempts) + 1
            is_new = risk not in (None, terms.max_risk)
            standing.change_terms(max_risk=risk or terms.max_risk, budget=budget or terms.budget)
            if is_new:
                self.store.put("history", [])  # its forecasts were for the earlier target
            if attempt := standing.unfinished:
                if risk and is_new:
                    self._aim(attempt, risk)
            elif is_new or again:
                standing.change_terms(wanted=number)
                if obstacle := standing.obstacle:
                    raise InputError(f"{obstacle} To go on, raise --budget or --max-risk.")
            if check and standing.phase in ("teaching", "paused"):
                standing.change_terms(hurried=number)

    def _aim(self, attempt: Attempt, max_risk: float) -> None:
        """Give a new target to an attempt whose result no one has seen, which costs nothing."""
        if attempt.locked:
            raise InputError("The checks are locked. Finish, and then change the error target.")
        choice, planned = choices.weigh(self.standing, max_risk, None, False), self.standing.planned
        if choice.obstacle:
            raise InputError(choice.obstacle)
        self.standing.keep(attempt.updated(max_risk=max_risk))
        if planned:
            plan = choice.plan or Plan(teaching=0, checks=attempt.checks)
            self.store.put("plan", planned.updated(plan=plan).model_dump())

    def choices(self) -> list[Choice]:
        """Suggest how to go on. That may take a model of the answers so far."""
        self.look_ahead()
        return choices.suggest(self.standing)

    def look_ahead(self) -> None:
        """Make sure that there is a forecast for the next attempt."""
        with self._working():
            if not (self.standing.forecast or self.standing.unfinished):
                self._tell("The model is learning from the checks, to forecast another attempt.")
                forecast_anew(self.standing, self._learner)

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
                plan_anew(self.standing, self._learner, wanted, self._tell)

    # The result.

    def finish(self) -> RunFolder:
        """Lock the checks, certify, and write the run and the pool's labels.

        After a certificate, this also gives up a further attempt that is paused.
        """
        standing = self.standing
        with self._working():
            self._tell("The pool is being read again, to make sure that it has not changed.")
            self.pool.verify(thoroughly=True)
            try:
                if attempt := standing.unfinished:
                    self._conclude(self._locked(attempt))
                elif (best := standing.best) and standing.phase == "paused":
                    risk = best.max_risk if best.max_risk < 1 else standing.terms.max_risk
                    standing.change_terms(max_risk=risk, wanted=len(standing.attempts))
            finally:
                self.results.write_labels(self.labels_table())
        if standing.best:
            return self.results.run
        status = standing.status()
        has_choices = status.phase == "paused" or bool(status.attempts)
        raise NotCertifiedError(
            sentences.not_certified(status, self.choices() if has_choices else [], self.command)
        )

    @property
    def command(self) -> str:
        return f"selcurr-keras label {shlex.quote(str(self.folder))}"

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
        self._tell(_CERTIFYING)
        concluding.conclude(self.standing, self._learner, self.results, attempt)
        self.results.write_labels(self.labels_table())

    def labels(self) -> dict[str, list[str]]:
        """Return the columns `example`, `label` and `source`."""
        columns = self.pool.names, *self.standing.labels()
        return dict(zip(("example", "label", "source"), (c.tolist() for c in columns), strict=True))

    def write_labels(self) -> None:
        """Bring the file of labels up to date, if there is one by now."""
        with self._working():
            self._refresh_labels()

    def _refresh_labels(self) -> None:
        if self.standing.best or self.results.labels_file.exists():
            self.results.write_labels(self.labels_table())

    def labels_table(self) -> str:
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
    config.target.require_flat("A labelling project", "Label the classes, and then train.")
    if data.is_number or data.guess_column:
        raise InputError(
            "A project asks for classes or tags, and has its own option for guesses. Leave out the "
            "settings data.tolerance and data.guess_column."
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


def _checked_budget(budget: Any) -> int | None:
    is_count = isinstance(budget, int | float | np.number) and 0 < budget < math.inf
    if budget is not None and not (is_count and budget == int(budget)):
        raise InputError(f"The budget must be a whole number of answers above 0, got {budget!r}.")
    return budget and int(budget)
