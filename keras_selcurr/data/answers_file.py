"""A file of a model's answers: which rows count, their order, and any checked truths."""

import collections
import json
import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr import names
from keras_selcurr.data import tables
from keras_selcurr.data.columns import dates
from keras_selcurr.data.columns.fitting import read_values
from keras_selcurr.data.columns.groups import read_segments
from keras_selcurr.data.columns.reading import read_numbers
from keras_selcurr.data.examples import beside
from keras_selcurr.data.tables import Cells, Table
from keras_selcurr.data.tables.table import TRUTH, booleans, checked_labels, spot_checks
from keras_selcurr.errors import InputError, listed
from keras_selcurr.files import is_table
from keras_selcurr.progress import say, warn
from keras_selcurr.runs.config.schema import DATE, DataSettings
from keras_selcurr.runs.facts import Column
from keras_selcurr.selection.decisions import Decision
from keras_selcurr.selection.monitoring import Stream
from keras_selcurr.selection.ranking import ALL_BUT_FOREIGN
from keras_selcurr.selection.targets import (
    Numbers,
    Target,
)
from keras_selcurr.tag_sets import SEPARATOR

_LAYOUT = tables.Layout(
    "label and accept, as predict writes them",
    lambda columns: {"label", "accept"} <= columns,
)
# A batch of another size rounds the same input's confidence differently, within these bounds.
_RELATIVE = 1e-3
_ABSOLUTE = 1e-4


@dataclass(frozen=True)
class AnswersFile:
    """The answers that count, oldest first, with each one's answer, confidence and line.

    `version` is the one whose answers these are, in a log. `times` are given, as typed, where the
    lines are not in time order.
    """

    stream: Stream
    answers: np.ndarray
    confidence: np.ndarray
    lines: np.ndarray
    unit: str
    version: int | None = None
    times: list[str] | None = None


def read_answers(
    source: Any,
    classes: list[str],
    version: int | None = None,
    decision: Decision | None = None,
    settings: DataSettings | None = None,
) -> AnswersFile:
    """Read a path or a data frame. Of a log, only the `version` counts, or else the last in use.

    Where answers are marked for checking, no other row counts as checked.
    """
    table, settings = _table(source), settings or DataSettings()
    header, labels = table.header("confidence"), table.texts("label")
    confidence = read_numbers(table, [header])[0] if header else np.full(len(labels), np.nan)
    accepted, decision = booleans(table, "accept"), decision or Decision()
    target = decision.target
    typed, classes = _plain(table, "label", _as_typed(labels), target), target.answer_names(classes)
    answers, is_unknown = target.read(table.source, typed, classes, SEPARATOR)
    is_empty = np.array([not cell for cell in typed], bool)  # a broken picture has no answer
    if target.blank_is_answer:
        is_empty &= ~accepted & np.isnan(confidence) & bool(header)
    if (lost := accepted & is_empty).any() or is_empty.all():
        table.refuse(int(lost.argmax()), "label is empty. It must hold the model's answer.")
    counted = counted_rows(table, np.flatnonzero(~is_empty), confidence, version)
    if len(unknown := counted.rows[is_unknown[counted.rows]]):
        problem = f"the model has no class {labels[unknown.min()][:60]!r}."
        table.refuse(unknown.min(), f"{problem} Give answers of this very model.")
    foreign = booleans(table, "foreign") | (confidence < ALL_BUT_FOREIGN)
    truth, is_checked, has_unknown = _truth(table, classes, target, settings.tag_separator)
    if (marks := spot_checks(table)) is not None:
        is_checked &= marks
    wrong = decision.errors(answers, truth, has_unknown)
    truths = np.where(is_checked & ~has_unknown, target.written(truth, classes), "")
    rows = without_retries(table, counted.rows, confidence, is_checked)
    segments = None
    if name := settings.column_for("segment"):
        own = with_logged_columns(table)
        segments = read_segments(own, own.header(f"input_{name}") or name)
    written = target.written(answers, classes)
    stream = Stream(written, accepted, foreign, is_checked, wrong, truths, marks, segments)
    if len(parts := decision.parts(answers, truth, has_unknown)) > 1:
        counted_by, bad = (np.column_stack(own) for own in zip(*parts, strict=True))
        stream = replace(stream, parts=np.where(counted_by, bad, np.nan))
    return AnswersFile(
        stream.take(rows),
        answers[rows],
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


def _as_typed(cells: list[str]) -> list[str]:
    """Undo our escaping for spreadsheets, and drop outer spaces."""
    typed = {cell: tables.unescape(cell).strip() for cell in set(cells)}
    return [typed[cell] for cell in cells]


def _plain(table: Table, name: str, cells: list[str], target: Target) -> list[str]:
    """Write a column's numbers as Python does, if the labels are numbers. A gap is empty."""
    if not isinstance(target, Numbers):
        return cells
    return ["" if math.isnan(x) else repr(x) for x in read_values(table, name, cells).tolist()]


def _truth(
    table: tables.Table, classes: list[str], target: Target, separator: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the true labels, which rows have one, and which name something the model lacks."""
    cells = _plain(table, TRUTH, _as_typed(checked_labels(table, TRUTH, classes)), target)
    truth, has_unknown = target.read(table.source, cells, classes, separator)
    is_checked = np.array([bool(cell) for cell in cells], bool)
    has_unknown &= is_checked
    if has_unknown.any():
        strange = listed(dict.fromkeys(cells[row][:40] for row in np.flatnonzero(has_unknown)), 5)
        if not target.indicators(truth, len(classes)).any():
            raise InputError(
                f"{table.source}: truth must hold the true {target.plural} of the checked rows, "
                f"but has only {strange}.{target.blank_hint} The {target.plural} are "
                f"{listed(classes)}."
            )
        warn(
            f"The truth of {has_unknown.sum():,} rows is not among the model's {target.plural} "
            f"({strange}), so their answers can count as wrong. Mend any that are misspelt."
        )
    return truth, is_checked, has_unknown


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
    seconds = seconds_of(table, rows)
    if is_log(table):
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
    if not is_log(table):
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


def with_logged_columns(table: Table) -> Table:
    """Add to a log the columns of the rows that it holds as JSON objects under `input`."""
    cells = table.texts("input") if is_log(table) else []
    try:
        rows = [json.loads(cell or "{}") for cell in cells]
    except (ValueError, RecursionError):
        return table
    if not (rows and all(isinstance(row, dict) for row in rows)):
        return table
    keys = dict.fromkeys(key for row in rows for key in row)
    logged = beside(table.named, {key: [row.get(key) for row in rows] for key in keys})
    own = {header: table.cells(header) for header in table.named}
    return table.having(own | {name: Cells(values) for name, values in logged.items()})


def is_log(table: Table) -> bool:
    return bool(table.header("version") and table.header("request"))


def seconds_of(table: Table, rows: np.ndarray) -> np.ndarray:
    """Return the times of the `rows`, or zeros if the file's own order has to serve."""
    every, unknown = table.texts("time"), np.zeros(len(rows))
    cells = [every[row] for row in rows]
    parsed = dates.parse_dates(Cells(cells))
    usual = Column(name="time", kind=DATE)
    column = parsed.settled(usual, np.bincount(parsed.forms, minlength=dates.FORMS), set(), "")
    orders = [False, True] if column.day_first is None else [column.day_first]
    readings = [parsed.read(column.with_(day_first=order)) for order in orders]
    # A column that `predict --keep` copied may be any number.
    is_number = (parsed.forms == dates.SERIAL) & (not is_log(table))
    if (unread := ~np.isfinite(readings[0]) | is_number).any():
        if table.header("time") and (is_log(table) or not unread.all()):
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
