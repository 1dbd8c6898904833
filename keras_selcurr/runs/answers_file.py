"""The answers that `predict` wrote, with the truth of any that a person has checked."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr import names, tables
from keras_selcurr.errors import InputError, listed
from keras_selcurr.progress import say, warn
from keras_selcurr.selection.monitoring import Stream
from keras_selcurr.selection.ranking import ALL_BUT_FOREIGN
from keras_selcurr.tables.table import unit

_LAYOUT = tables.Layout(
    "label and accept, as predict writes them",
    lambda columns: {"label", "accept"} <= columns,
    lambda name, _: name == "confidence",
)
_MARKS = dict.fromkeys(("true", "yes", "1"), 1) | dict.fromkeys(("false", "no", "0", ""), 0)
# As people and programs mark a cell that has no value.
_UNCHECKED = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "<na>")
_UNKNOWN, _EMPTY = -1, -2


@dataclass(frozen=True)
class AnswersFile:
    """Of each row that has an answer: its class's place, its confidence or NaN, and its line."""

    stream: Stream
    places: np.ndarray
    confidence: np.ndarray
    lines: np.ndarray
    unit: str


def read_answers(source: Any, classes: list[str], version: int | None = None) -> AnswersFile:
    """From a path or a data frame. Of the server's log, the answers of any given `version`."""
    table = _table(source)
    own = _of_version(table, version)
    places = np.where(own, _classes(table, "label", classes, ("",)), _EMPTY)
    if (places == _UNKNOWN).any():
        row = int(np.argmax(places == _UNKNOWN))
        label = _column(table, "label")[row]
        table.refuse(
            row, f"the model has no class {label[:60]!r}. Give answers of this very model."
        )
    accepted, kept = (
        _marks(table, "accept") & own,
        places != _EMPTY,
    )  # a broken picture has no answer
    if (lost := accepted & ~kept).any() or not kept.any():
        table.refuse(int(lost.argmax()), "label is empty. It must hold the model's answer.")
    header = table.header("confidence")
    confidence = table.numbers[header] if header else np.full(len(places), np.nan)
    foreign = _marks(table, "foreign") | (confidence < ALL_BUT_FOREIGN)
    truth = _truth(table, classes)
    columns = np.array(classes, object)[places], accepted, foreign, truth != _EMPTY
    stream = Stream(*(column[kept] for column in (*columns, truth != places)))
    lines = np.array(table.lines)[kept]
    return AnswersFile(stream, places[kept], confidence[kept], lines, unit(table.source))


def _table(source: Any) -> tables.Table:
    if hasattr(source, "iloc") and source.ndim == 2:
        return tables.frame_table("The answers", source, _LAYOUT)
    if isinstance(source, str | os.PathLike) and tables.is_table(source):
        return tables.read_table(Path(source), _LAYOUT)
    raise InputError(f"The answers must be a data frame or a {tables.FORMS}, got {source!s:.80}.")


def _of_version(table: tables.Table, version: int | None) -> np.ndarray:
    if version is None or not (table.header("version") and table.header("request")):
        return np.ones(len(table.lines), bool)
    numbers = [names.identity(cell) for cell in _column(table, "version")]
    own, others = np.array(numbers) == str(version), sorted(set(numbers))
    if not own.any():
        raise InputError(
            f"{table.source} has no answers of version {version}, only of {listed(others)}. Give "
            "the folder of the version that answered."
        )
    if not own.all():
        say(f"Only version {version} counts: {np.sum(~own):,} other answers are left out.")
    return own


def _column(table: tables.Table, name: str) -> list[str]:
    header = table.header(name)
    return table.texts[header] if header else [""] * len(table.lines)


def _read(cells: list[str], meaning: Callable[[list[str]], Any]) -> np.ndarray:
    """Each distinct cell is read once."""
    distinct = list(set(cells))
    found = dict(
        zip(distinct, meaning([tables.unescape(c).strip() for c in distinct]), strict=True)
    )
    return np.array([found[cell] for cell in cells], int)


def _classes(
    table: tables.Table, name: str, classes: list[str], empty: tuple[str, ...]
) -> np.ndarray:
    def meaning(cells: list[str]) -> np.ndarray:
        places = names.find_classes(cells, classes)
        return np.where(
            [names.spelling(c).lower() in empty for c in cells] & (places < 0), _EMPTY, places
        )

    return _read(_column(table, name), meaning)


def _marks(table: tables.Table, name: str) -> np.ndarray:
    cells = _column(table, name)
    marks = _read(cells, lambda cells: [_MARKS.get(names.identity(c).lower(), -1) for c in cells])
    if (marks < 0).any():
        row = int(marks.argmin())
        table.refuse(row, f"{name} must be true or false, got {cells[row][:40]!r}.")
    return marks == 1


def _truth(table: tables.Table, classes: list[str]) -> np.ndarray:
    truth, cells = _classes(table, "truth", classes, _UNCHECKED), _column(table, "truth")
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
