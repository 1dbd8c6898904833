"""The answers that `predict` wrote, with the truth of any that a person has checked."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr import names, tables
from keras_selcurr.errors import InputError, listed
from keras_selcurr.progress import warn
from keras_selcurr.runs.answer_order import column, counted_rows, without_retries
from keras_selcurr.selection.monitoring import Stream
from keras_selcurr.selection.ranking import ALL_BUT_FOREIGN
from keras_selcurr.tables.table import unit
from keras_selcurr.tables.truth import TRUTH, checked_labels

_LAYOUT = tables.Layout(
    "label and accept, as predict writes them",
    lambda columns: {"label", "accept"} <= columns,
    lambda name, _: name == "confidence",
)
_MARKS = {"yes": True, "1": True, "no": False, "0": False, "": False}
_UNKNOWN, _EMPTY = -1, -2


@dataclass(frozen=True)
class AnswersFile:
    """Of each answer that counts, oldest first: its class's place, confidence or NaN, and line.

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


def read_answers(source: Any, classes: list[str], version: int | None = None) -> AnswersFile:
    """Read a path or a data frame. Of a log, only the `version` counts, or else the last in use."""
    table = _table(source)
    header, labels = table.header("confidence"), column(table, "label")
    confidence = table.numbers[header] if header else np.full(len(labels), np.nan)
    accepted, places = _marks(table, "accept"), _classes(labels, classes)
    answered = places != _EMPTY  # a broken picture has no answer
    if (lost := accepted & ~answered).any() or not answered.any():
        table.refuse(int(lost.argmax()), "label is empty. It must hold the model's answer.")
    counted = counted_rows(table, np.flatnonzero(answered), confidence, version)
    if len(unknown := counted.rows[places[counted.rows] == _UNKNOWN]):
        problem = f"the model has no class {labels[unknown.min()][:60]!r}."
        table.refuse(unknown.min(), f"{problem} Give answers of this very model.")
    foreign = _marks(table, "foreign") | (confidence < ALL_BUT_FOREIGN)
    truth = _truth(table, classes)
    rows = without_retries(table, counted.rows, confidence, truth != _EMPTY)
    columns = accepted, foreign, truth != _EMPTY, truth != places
    return AnswersFile(
        Stream(np.array(classes, object)[places[rows]], *(each[rows] for each in columns)),
        places[rows],
        confidence[rows],
        np.array(table.lines)[rows],
        unit(table.source),
        counted.version,
        counted.times and [counted.times[row] for row in rows],
    )


def _table(source: Any) -> tables.Table:
    if hasattr(source, "iloc") and source.ndim == 2:
        return tables.frame_table("The answers", source, _LAYOUT)
    if isinstance(source, str | os.PathLike) and tables.is_table(source):
        return tables.read_table(Path(source), _LAYOUT)
    raise InputError(f"The answers must be a data frame or a {tables.FORMS}, got {source!s:.80}.")


def _read(cells: list[str], meaning: Callable[[list[str]], Any]) -> np.ndarray:
    """Each distinct cell is read once."""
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


def _mark(cell: str) -> int:
    mark = _MARKS.get(cell.lower(), names.boolean(cell))
    return _UNKNOWN if mark is None else mark


def _marks(table: tables.Table, name: str) -> np.ndarray:
    cells = column(table, name)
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
