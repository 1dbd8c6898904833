"""Answers for files of pictures, texts or vectors."""

import collections
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_selcurr.data import tables
from keras_selcurr.data.columns.roles import has_usual_name
from keras_selcurr.data.examples import Broken
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.readers.base import Entry, ReadOptions
from keras_selcurr.deploy.location import Location
from keras_selcurr.deploy.runtimes import Runtime
from keras_selcurr.errors import InputError, listed
from keras_selcurr.files import Spool, is_table
from keras_selcurr.names import plain
from keras_selcurr.progress import say, warn
from keras_selcurr.runs.config.schema import DataSettings
from keras_selcurr.runs.facts import Facts
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.answers import (
    CHECK,
    UNPROVEN,
    check_marks,
    checked_share,
    table_columns,
)
from keras_selcurr.selection.model import ModelRecord
from keras_selcurr.selection.ranking import ALL_BUT_FOREIGN

Row = dict[str, Any]

_NAMED = 8
_MARKS_AT_ONCE = 4096


def read_inputs(run: RunFolder, paths: Sequence[Path]) -> list[Any]:
    """Read all the inputs in some files into memory."""
    return [entry.item for entry in _entries(run.facts(), ReadOptions(run.config().data), paths)]


def predict_files(
    place: Location,
    paths: Sequence[Path],
    skip_broken: bool = False,
    top: int | None = None,
    keep: Sequence[str] = (),
    check_share: float | None = None,
) -> Iterator[Row]:
    """Yield a row for every input. One that is skipped has no label, and is not accepted.

    With a `check_share`, the rows also copy the columns that calibrating and training will need.
    """
    check_share = checked_share(check_share)
    # Mistakes in the inputs show before the model is loaded, wherever its files describe them.
    load = functools.cache(place.load)
    facts = place.facts() or load().reader.facts
    decision = (about := place.record()).decision
    if top:
        fix = "Leave it out. Run.predict and the server give the probabilities."
        decision.target.require_one_class("--top", fix)
    if top and top > len(facts.classes):
        say(f"The model has {len(facts.classes)} classes, so --top {top} gives that many.")
        top = len(facts.classes)
    settings = place.settings().with_columns({"segment": about.segment_column})
    needed = (
        _needed_later(facts, settings, about) if check_share and all(map(is_table, paths)) else []
    )
    kept = {plain(name.strip()): name for name in (*keep, *needed)}
    optional = tuple(name for name in needed if name not in keep)
    how = ReadOptions(settings, tuple(kept.values()), skip_broken, optional)
    columns, skipped = table_columns(top, decision.more_outputs), _Skipped()
    names_blanks = bool(top and about.gate and about.gate.blanks)
    own = ["input", *columns, *[UNPROVEN] * names_blanks, *[CHECK] * bool(check_share)]
    header, nothing = own + _kept_headers(how.keep, own), dict.fromkeys(columns) | {"accept": False}
    unproven = collections.Counter[str]()
    confidence, accept = columns.index("confidence"), columns.index("accept")
    marks = itertools.chain.from_iterable(
        check_marks(_MARKS_AT_ONCE, check_share or 0).tolist() for _ in itertools.count()
    )
    with Spool(_entries(facts, how, paths)) as entries:
        answers = _answers(load(), entries, top, skip_broken)
        for entry in entries:
            answer = entry.item if isinstance(entry.item, Broken) else next(answers)
            blanks, is_marked = "", False
            if isinstance(answer, Broken):
                is_file = isinstance(entry.item, str)
                skipped.add(f"{entry.name} ({answer.reason})" if is_file else answer.reason)
                answer = nothing.values()
            else:
                is_marked = bool(check_share) and next(marks)
                if answer[confidence] < ALL_BUT_FOREIGN and not answer[accept]:
                    unproven[blanks := load().unproven(entry.item)] += 1
            more = [blanks] * names_blanks + [is_marked] * bool(check_share)
            yield dict(zip(header, (entry.name, *answer, *more, *entry.kept), strict=True))
        collections.deque(answers)  # the model has the last word on what it could not read
    skipped.warn(facts.kind)
    if causes := [f"{cause} ({count:,})" for cause, count in unproven.most_common() if cause]:
        warn(f"Some answers are not accepted, as too few such rows certified: {listed(causes)}.")


def _needed_later(facts: Facts, settings: DataSettings, about: ModelRecord) -> list[str]:
    """Return the columns that a model reads, and those of the time, the group and the segment."""
    context = settings.context_columns
    has_groups = about.expected and about.expected.independent
    if has_usual_name(settings, "group") and not has_groups:
        context.remove(settings.group_column)
    return [*reader_of(facts).places(), *context]


def _entries(facts: Facts, how: ReadOptions, paths: Sequence[Path]) -> Iterator[Entry]:
    reader = reader_of(facts)
    for path in paths:
        if not path.exists():
            raise InputError(f"The input {path} does not exist. Give {reader.files}.")
        if how.keep and not is_table(path):
            raise InputError(f"--keep copies a column of a table ({tables.FORMS}), got {path}.")
    for path in paths:
        yield from reader.entries(path, how)


def _kept_headers(keep: Iterable[str], own: list[str]) -> list[str]:
    taken, headers = set(own), []
    for typed in keep:
        name = typed.strip()
        while plain(name) in taken:
            name = f"input_{name}"
        if name != typed.strip():
            say(f"The answers have a column {plain(typed.strip())}, so the input's is {name}.")
        taken.add(plain(name))
        headers.append(name)
    return headers


@dataclass(frozen=True)
class _Readable:
    """The inputs themselves, of the entries that have one."""

    entries: Spool[Entry]

    def __iter__(self) -> Iterator[Any]:
        return (entry.item for entry in self.entries if not isinstance(entry.item, Broken))

    def __len__(self) -> int:
        return self._count

    @functools.cached_property
    def _count(self) -> int:
        return sum(1 for _ in self)


def _answers(
    model: Runtime, entries: Spool[Entry], top: int | None, skip_broken: bool
) -> Iterator[Any]:
    """Yield the cells of the answer to each readable entry, or Broken."""
    inputs, classes = _Readable(entries), model.reader.facts.classes
    if len(entries) and not len(inputs):
        return
    advice = None if skip_broken else "Mend or remove them, or add --skip-broken."
    for size, broken, answers in model.groups(inputs, advice):
        cells = answers.rows(classes, top) if answers else iter(())
        yield from (Broken(broken[row]) if row in broken else next(cells) for row in range(size))


class _Skipped:
    def __init__(self) -> None:
        self._count, self._first = 0, list[str]()

    def add(self, description: str) -> None:
        self._count += 1
        if self._count <= _NAMED:
            self._first.append(description)

    def warn(self, kind: str) -> None:
        if self._count:
            more = f" and {self._count - _NAMED:,} more" if self._count > _NAMED else ""
            noun = "Pictures" if kind == "image" else "Rows"
            warn(f"{noun} that cannot be read get no label: {listed(self._first)}{more}.")
