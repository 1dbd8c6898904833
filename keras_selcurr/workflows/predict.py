"""Answers for files of pictures, texts or vectors."""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from keras_selcurr.data import tables
from keras_selcurr.data.columns.reading import find_headers
from keras_selcurr.data.columns.roles import has_usual_name
from keras_selcurr.data.examples import Broken
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.readers.base import ALL, Entries, ReadOptions
from keras_selcurr.data.tables import Cells
from keras_selcurr.data.tables.writing import Part
from keras_selcurr.deploy.location import Location
from keras_selcurr.deploy.runtimes import AnsweredBatch, Runtime, group_size
from keras_selcurr.errors import InputError, listed
from keras_selcurr.files import Spool, is_table
from keras_selcurr.names import plain
from keras_selcurr.progress import say, warn
from keras_selcurr.runs.config.schema import DataSettings
from keras_selcurr.runs.facts import Facts
from keras_selcurr.selection.answers import (
    CHECK,
    UNPROVEN,
    check_marks,
    checked_share,
    table_columns,
)
from keras_selcurr.selection.model import ModelRecord
from keras_selcurr.selection.ranking import ALL_BUT_FOREIGN

_NAMED = 8


def read_inputs(place: Location, paths: Sequence[Path]) -> list[Any]:
    """Read all the inputs in some files into memory."""
    facts = place.facts() or place.load().reader.facts
    parts = _entries(facts, ReadOptions(place.settings()), paths)
    return [item for entries in parts for item in entries.items]


def predict_files(
    place: Location,
    paths: Sequence[Path],
    check: Callable[[list[str], Iterable[Part]], None],
    skip_broken: bool = False,
    top: int | None = None,
    keep: Sequence[str] = (),
    check_share: float | None = None,
) -> Iterator[Part]:
    """Yield a table with a row for every input. One that is skipped has no label.

    Before the model is loaded, `check` may refuse the header or the cells that will be copied.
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
    keep = [ALL if plain(name.strip()) == ALL else name for name in keep]
    asked = {plain(name.strip()): name for name in (*keep, *needed)}
    optional = tuple(name for name in needed if name not in keep)
    how = ReadOptions(settings, tuple(asked.values()), skip_broken, optional)
    own = ["input", *table_columns(top, decision.more_outputs)]
    own += [UNPROVEN] * bool(top and about.gate and about.gate.blanks) + [CHECK] * bool(check_share)
    with _Inputs(_entries(facts, how, paths), how) as inputs:
        headers = dict(zip(inputs.kept, _kept_headers(inputs.kept, own), strict=True))

        def copied(entries: Entries) -> Part:
            found = find_headers(entries.kept, inputs.kept)
            empty = Cells([None] * len(entries.names))
            return {headers[n]: entries.kept[found[n]] if n in found else empty for n in headers}

        check([*own, *headers.values()], ({"input": e.names} | copied(e) for e in inputs.parts))
        answerer = _Answerer(load(), inputs, top, skip_broken)
        for entries in inputs.parts:
            cells = answerer.cells(entries, check_share or 0)
            yield {name: cells[name] for name in own} | copied(entries)
        answerer.finish()


def _needed_later(facts: Facts, settings: DataSettings, about: ModelRecord) -> list[str]:
    """Return the columns that a model reads, and those of the time, the group and the segment."""
    context = settings.context_columns
    has_groups = about.expected and about.expected.independent
    if has_usual_name(settings, "group") and not has_groups:
        context.remove(settings.group_column)
    return [*reader_of(facts).places(), *context]


def _entries(facts: Facts, how: ReadOptions, paths: Sequence[Path]) -> Iterator[Entries]:
    reader = reader_of(facts)
    for path in paths:
        if not path.exists():
            raise InputError(f"The input {path} does not exist. Give {reader.files}.")
        if how.keep and not is_table(path):
            raise InputError(f"--keep copies a column of a table ({tables.FORMS}), got {path}.")
    for path in paths:
        for entries in reader.entries(path, how):
            yield from entries.split(group_size(reader))


def _kept_headers(keep: Iterable[str], own: list[str]) -> list[str]:
    taken, headers = set(own), []
    for typed in keep:
        name = typed
        while plain(name) in taken:
            name = f"input_{name}"
        if name != typed:
            say(f"The answers have a column {plain(typed)}, so the input's is {name}.")
        taken.add(plain(name))
        headers.append(name)
    return headers


class _Inputs:
    """The entries of all files, whose `parts` wait on disk. It is a sequence of the readable ones.

    `sizes` counts those in each part. `kept` names the columns to copy, which a file may lack.
    """

    def __init__(self, parts: Iterable[Entries], how: ReadOptions) -> None:
        self.sizes: list[int] = []
        self.kept = [] if ALL in how.keep else [name.strip() for name in how.keep]
        self.parts = Spool(map(self._noted, parts), at_once=1)

    def _noted(self, entries: Entries) -> Entries:
        self.sizes.append(len(entries.names) - len(entries.broken))
        known = set(find_headers(entries.kept, self.kept).values())
        self.kept += [name for name in entries.kept if name not in known]
        return entries

    def __iter__(self) -> Iterator[Any]:
        return (x for entries in self.parts for x in entries.items if not isinstance(x, Broken))

    def __len__(self) -> int:
        return sum(self.sizes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.parts.__exit__()


class _Answerer:
    """Answers the parts of the inputs in turn, and then warns of those that got no fair answer."""

    def __init__(self, model: Runtime, inputs: _Inputs, top: int | None, skip_broken: bool) -> None:
        self._model, self._top = model, top
        advice = None if skip_broken else "Mend or remove them, or add --skip-broken."
        self._groups = model.groups(inputs, advice, filter(None, inputs.sizes))
        if inputs.sizes and not len(inputs):
            self._groups = iter(())
        self._skipped, self._first_skipped = 0, list[str]()
        self._unproven = collections.Counter[str]()

    def cells(self, entries: Entries, check_share: float) -> dict[str, list[Any]]:
        """Return every column that `predict` may write for the next part."""
        model, size, broken = self._model, len(entries.names), entries.broken
        rows = np.delete(np.arange(size), list(broken))
        batch = next(self._groups) if len(rows) else AnsweredBatch({})
        self._skip(entries, broken | {int(rows[row]): x for row, x in batch.broken.items()})
        rows = np.delete(rows, list(batch.broken))
        names = [*table_columns(self._top, model.about.decision.more_outputs), UNPROVEN, CHECK]
        blank = {"accept": False, CHECK: False, UNPROVEN: ""}
        columns = {name: np.full(size, blank.get(name), object) for name in names}
        if answers := batch.answers:
            for name, values in answers.cells(model.about.classes, self._top).items():
                columns[name][rows] = values
            columns[CHECK][rows] = check_marks(len(rows), check_share)
            for row in rows[(answers.confidence < ALL_BUT_FOREIGN) & ~answers.accept]:
                columns[UNPROVEN][row] = cause = model.unproven(entries.items[row])
                self._unproven[cause] += 1
        return {"input": entries.names} | {name: own.tolist() for name, own in columns.items()}

    def _skip(self, entries: Entries, broken: dict[int, Broken]) -> None:
        self._skipped += len(broken)
        for row in sorted(broken)[: _NAMED - len(self._first_skipped)]:
            reason, is_file = broken[row].reason, isinstance(entries.items[row], str)
            self._first_skipped.append(f"{entries.names[row]} ({reason})" if is_file else reason)

    def finish(self) -> None:
        collections.deque(self._groups)  # the model has the last word on what it could not read
        if self._skipped:
            more = f" and {self._skipped - _NAMED:,} more" if self._skipped > _NAMED else ""
            noun = "Pictures" if self._model.reader.facts.kind == "image" else "Rows"
            warn(f"{noun} that cannot be read get no label: {listed(self._first_skipped)}{more}.")
        if causes := [f"{cause} ({n:,})" for cause, n in self._unproven.most_common() if cause]:
            warn(
                f"Some answers are not accepted, as too few such rows certified: {listed(causes)}."
            )
