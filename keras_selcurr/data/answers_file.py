"""A file of a model's answers: which rows count, their order, and any checked truths."""

import collections
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr import names
from keras_selcurr.data import tables
from keras_selcurr.data.columns import dates
from keras_selcurr.data.columns.reading import read_numbers
from keras_selcurr.data.tables import Cells, Table
from keras_selcurr.data.tables.table import TRUTH, checked_labels
from keras_selcurr.errors import InputError, listed
from keras_selcurr.files import is_table
from keras_selcurr.progress import say, warn
from keras_selcurr.runs.config.schema import DATE
from keras_selcurr.runs.facts import Column
from keras_selcurr.selection.monitoring import Stream
from keras_selcurr.selection.ranking import ALL_BUT_FOREIGN
from keras_selcurr.selection.tasks import Task, wrong_shares
from keras_selcurr.tag_sets import NO_TAG, SEPARATOR, name_tags, placed

_LAYOUT = tables.Layout(
    "label and accept, as predict writes them",
    lambda columns: {"label", "accept"} <= columns,
)
_MARKS = {"yes": True, "1": True, "no": False, "0": False, "": False}
_UNKNOWN, _EMPTY = -1, -2
# A batch of another size rounds the same input's confidence differently, within these bounds.
_RELATIVE, _ABSOLUTE = 1e-3, 1e-4


@dataclass(frozen=True)
class AnswersFile:
    """The answers that count, oldest first, with each one's class index, confidence and line.

    `version` is the one whose answers these are, in a log. `times` are given, as typed, where the
    lines are not in time order.
    """

    stream: Stream
    places: np.ndarray
    confidence: np.ndarray
    lines: np.ndarray
    unit: str
    version: int | None = None
    times: list[str] | None = None


def read_answers(
    source: Any,
    classes: list[str],
    version: int | None = None,
    task: Task | None = None,
    separator: str = SEPARATOR,
) -> AnswersFile:
    """Read a path or a data frame. Of a log, only the `version` counts, or else the last in use."""
    table = _table(source)
    header, labels = table.header("confidence"), table.texts("label")
    confidence = read_numbers(table, [header])[0] if header else np.full(len(labels), np.nan)
    accepted, task = _marks(table, "accept"), task or Task()
    if task.has_tags:
        answers, is_odd = _tags(table, labels, classes, SEPARATOR)
        is_blank = ~(accepted | answers.any(axis=1)) & np.isnan(confidence) & bool(header)
        places = np.select([is_odd, is_blank], [_UNKNOWN, _EMPTY], 0)
    else:
        places = answers = _classes(labels, classes)
    answered = places != _EMPTY  # a broken picture has no answer
    if (lost := accepted & ~answered).any() or not answered.any():
        table.refuse(int(lost.argmax()), "label is empty. It must hold the model's answer.")
    counted = counted_rows(table, np.flatnonzero(answered), confidence, version)
    if len(unknown := counted.rows[places[counted.rows] == _UNKNOWN]):
        problem = f"the model has no class {labels[unknown.min()][:60]!r}."
        table.refuse(unknown.min(), f"{problem} Give answers of this very model.")
    foreign = _marks(table, "foreign") | (confidence < ALL_BUT_FOREIGN)
    if task.has_tags:
        truth, wrong = _judged_tags(table, answers, classes, task, separator)
    else:
        truth = _truth(table, classes)
        wrong = (truth == _UNKNOWN) | task.wrong(places, truth)
    rows = without_retries(table, counted.rows, confidence, truth != _EMPTY)
    named = np.array([*classes, "", ""], object)  # what is unknown or empty counts from the end
    columns = named[places], accepted, foreign, truth != _EMPTY, wrong, named[truth]
    return AnswersFile(
        Stream(*(each[rows] for each in columns)),
        places[rows],
        confidence[rows],
        table.lines[rows],
        table.unit,
        counted.version,
        counted.times and [counted.times[row] for row in rows],
    )


def _table(source: Any) -> tables.Table:
    if hasattr(source, "iloc") and source.ndim == 2:
        return tables.frame_table("The answers", source, _LAYOUT)
    if isinstance(source, str | os.PathLike) and is_table(source):
        return tables.read_table(Path(source), _LAYOUT)
    raise InputError(f"The answers must be a data frame or a {tables.FORMS}, got {source!s:.80}.")


def _read(cells: list[str], meaning: Callable[[list[str]], Any]) -> np.ndarray:
    """Turn cells into whole numbers by `meaning`, which sees each distinct cell once."""
    distinct = list(set(cells))
    found = dict(
        zip(distinct, meaning([tables.unescape(c).strip() for c in distinct]), strict=True)
    )
    return np.array([found[cell] for cell in cells], int)


def _classes(cells: list[str], classes: list[str]) -> np.ndarray:
    def meaning(cells: list[str]) -> np.ndarray:
        is_filled = [bool(names.spelling(cell)) for cell in cells]
        return np.where(is_filled, names.find_classes(cells, classes), _EMPTY)

    return _read(cells, meaning)


def _tags(
    table: Table, cells: list[str], classes: list[str], separator: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return which of the model's tags each cell has, and whether it has any other."""
    typed, found = name_tags(table.source, list(map(tables.unescape, cells)), separator, classes)
    places = names.find_classes(typed, classes)
    known = placed(found[:, places >= 0], places[places >= 0], len(classes))
    return known, found[:, places < 0].sum(axis=1) > 0


def _judged_tags(
    table: Table, answers: np.ndarray, classes: list[str], task: Task, separator: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return 0 for each checked row and _EMPTY for the others, and how wrong each answer is."""
    cells = checked_labels(table, TRUTH, classes)
    truth, is_odd = _tags(table, cells, classes, separator)
    if is_odd.any():
        odd = listed(dict.fromkeys(cells[row][:40] for row in np.flatnonzero(is_odd)), 5)
        if not truth.any():
            raise InputError(
                f"{table.source}: truth must hold the true tags of each checked row, joined by "
                f"{separator}, or {NO_TAG}, but has only {odd}. The tags are {listed(classes)}."
            )
        warn(
            f"The truth of {is_odd.sum():,} rows has a tag that the model lacks ({odd}). Mend any "
            "that are misspelt."
        )
    wrong = wrong_shares(answers, truth) if task.each else is_odd | task.wrong(answers, truth)
    return np.where([bool(cell) for cell in cells], 0, _EMPTY), wrong


def _mark(cell: str) -> int:
    mark = _MARKS.get(cell.lower(), names.boolean(cell))
    return _UNKNOWN if mark is None else mark


def _marks(table: tables.Table, name: str) -> np.ndarray:
    cells = table.texts(name)
    marks = _read(cells, lambda cells: [_mark(names.identity(cell)) for cell in cells])
    if (marks < 0).any():
        row = int(marks.argmin())
        table.refuse(row, f"{name} must be true or false, got {cells[row][:40]!r}.")
    return marks == 1


def _truth(table: tables.Table, classes: list[str]) -> np.ndarray:
    truth = _classes(cells := checked_labels(table, TRUTH, classes), classes)
    if strange := dict.fromkeys(cells[row][:40] for row in np.flatnonzero(truth == _UNKNOWN)):
        if (truth < 0).all():
            raise InputError(
                f"{table.source}: truth must hold the true class of each checked row, but has only "
                f"{listed(strange, 5)}. The classes are {listed(classes)}."
            )
        warn(
            f"The truth of {np.sum(truth == _UNKNOWN):,} rows is no class of the model "
            f"({listed(strange, 5)}), so their answers count as wrong. Mend any that are misspelt."
        )
    return truth


@dataclass(frozen=True)
class CountedRows:
    """The `rows` that count, oldest first, and the `version` that gave them, if it is a log.

    `times` has the table's column of that name, where the file has the rows in another order.
    """

    rows: np.ndarray
    version: int | None
    times: list[str] | None


def counted_rows(
    table: Table, rows: np.ndarray, confidence: np.ndarray, version: int | None
) -> CountedRows:
    """Put the `rows` in time order, and keep one version of a log: by default the last in use."""
    seconds = _seconds(table, rows)
    if _is_log(table):
        own, version = _of_version(table, rows, seconds, version)
        rows, seconds = rows[own], seconds[own]
    else:
        version = None
    steps = np.diff(confidence[rows])
    is_by_confidence = steps.any() and ((steps >= 0).all() or (steps <= 0).all())
    if not seconds.any() or ((np.diff(seconds) >= 0).all() and not is_by_confidence):
        return CountedRows(rows, version, None)
    # Rows of one time would keep the order that the file was sorted in, which looks like a change.
    order = np.lexsort((np.random.default_rng(0).random(len(rows)), seconds))
    return CountedRows(rows[order], version, table.texts("time"))


def without_retries(
    table: Table, rows: np.ndarray, confidence: np.ndarray, checked: np.ndarray
) -> np.ndarray:
    """Keep one copy of each answer to a request that was sent again: a checked one, or the first.

    An answer that differs is no copy, since a client may use one name for several requests.
    """
    if not _is_log(table):
        return rows
    requests, times, inputs, labels = (
        [cell.strip() for cell in table.texts(name)]
        for name in ("request", "time", "input", "label")
    )
    attempts = collections.defaultdict(list)
    for row in rows.tolist():
        if requests[row]:
            attempts[requests[row], times[row]].append(row)
    kept, dropped = dict[tuple[str, str, int], int](), []
    for (request, _), own in attempts.items():
        # A request may hold a text twice, and attempts share a time once it has been rounded.
        counts, seen = collections.Counter(inputs[row] for row in own), collections.Counter[str]()
        tries = math.gcd(*counts.values())
        for row in own:
            text = inputs[row]
            key = request, text, seen[text] % (counts[text] // tries)
            seen[text] += 1
            first = kept.setdefault(key, row)
            gap = abs(confidence[row] - confidence[first])
            differs = gap > _ABSOLUTE + _RELATIVE * abs(confidence[first])
            if first == row or differs or labels[row].casefold() != labels[first].casefold():
                continue
            if checked[row] and not checked[first]:
                kept[key], row = row, first
            dropped.append(row)
    if dropped:
        say(f"{len(dropped):,} answers repeat those of an earlier request, and are left out.")
    return rows[~np.isin(rows, dropped)]


def _is_log(table: Table) -> bool:
    return bool(table.header("version") and table.header("request"))


def _seconds(table: Table, rows: np.ndarray) -> np.ndarray:
    """Return the times of the `rows`, or zeros if the file's own order has to serve."""
    every, unknown = table.texts("time"), np.zeros(len(rows))
    cells = [every[row] for row in rows]
    parsed = dates.parse_dates(Cells(cells))
    usual = Column(name="time", kind=DATE)
    column = parsed.settled(usual, np.bincount(parsed.forms, minlength=dates.FORMS), set(), "")
    orders = [False, True] if column.day_first is None else [column.day_first]
    readings = [parsed.read(column.with_(day_first=order)) for order in orders]
    # A column that `predict --keep` copied may be any number.
    is_number = (parsed.forms == dates.SERIAL) & (not _is_log(table))
    if (unread := ~np.isfinite(readings[0]) | is_number).any():
        if table.header("time") and (_is_log(table) or not unread.all()):
            warn(
                f"{table.place(rows[unread.argmax()])}: time has no date, got "
                f"{cells[unread.argmax()][:40]!r}, so the rows are taken in the file's order. "
                "Save times as in 2026-03-01 14:30:00."
            )
        return unknown
    readings = [seconds for seconds in readings if (np.diff(seconds) >= 0).all()] or readings
    first, last = (np.argsort(seconds, kind="stable") for seconds in (readings[0], readings[-1]))
    if (first != last).any():
        row = int(np.argmax(readings[0] != readings[-1]))
        table.refuse(
            rows[row],
            f"time is {cells[row][:40]}, where the day or the month may come first. Save times as "
            "in 2026-03-01 14:30:00, or sort the rows by time.",
        )
    return readings[0]


def _of_version(
    table: Table, rows: np.ndarray, seconds: np.ndarray, version: int | None
) -> tuple[np.ndarray, int]:
    cells = table.texts("version")
    spelt = {cell: names.identity(cell) for cell in set(cells)}
    for row in rows:
        if not spelt[cells[row]].isdecimal():
            problem = f"version must be a whole number, got {cells[row][:40]!r}."
            table.refuse(row, f"{problem} Mend or delete the row.")
    numbers = np.array([int(spelt[cells[row]]) for row in rows])
    if version is None:
        version = int(numbers[seconds == seconds.max()].max())
    own = numbers == version
    others = listed(np.unique(numbers[~own]))
    if not own.any():
        raise InputError(
            f"{table.source} has no answers of version {version}, only of {others}. Give the "
            "folder of the version that answered."
        )
    if others:
        say(
            f"Only version {version} counts: {np.sum(~own):,} other answers are left out. To "
            f"monitor version {others}, give the folder of that version."
        )
    return own, version
