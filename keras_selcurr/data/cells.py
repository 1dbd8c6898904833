"""The cells of mixed columns: as a table has them, as raw rows, and as the numbers a model reads.

A raw row has a float for a number, and a string for a category, a text or a date. A gap is NaN or
the empty string. The SavedModel takes raw values, and turns them into the same numbers.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_selcurr import limits
from keras_selcurr.arrays import Tensor
from keras_selcurr.data.tables.numbers import is_gap, list_column
from keras_selcurr.data.tables.table import Table
from keras_selcurr.data.tables.times import day_orders, time_readings
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import identity, plain, well_formed
from keras_selcurr.runs.config.schema import CATEGORY, DATE, NUMBER, TEXT
from keras_selcurr.runs.facts import Column

# A category's codes. Those that the model knows follow, the most frequent first.
GAP_CODE, UNKNOWN_CODE, FIRST_CODE = range(3)
DATE_PARTS = ("days since 1970", "month", "day of the month", "weekday from 0", "minute of the day")
BETWEEN_TEXTS = ". "
# From 1901 to 2099, the calendar repeats after four years.
_CYCLE = np.arange("1970-01-01", "1974-01-01", dtype="datetime64[D]")
_MONTHS = _CYCLE.astype("datetime64[M]")
_CALENDAR = 1 + np.array([_MONTHS.astype(int) % 12, (_CYCLE - _MONTHS).astype(int)], np.int32)


@dataclass(frozen=True)
class MixedColumns:
    """A Listing's content: a table, and the kind of each of its columns that is read."""

    table: Table
    kinds: Mapping[str, str]


def headers_of(table: Table, names: Sequence[str], advice: str = "") -> list[str]:
    """Find the columns that a model reads, in any spelling, or refuse the table."""
    present = {plain(header): header for header in table.texts | table.numbers}
    if lacking := [name for name in names if plain(name) not in present]:
        raise InputError(
            f"{table.source} lacks columns that the model reads: {listed(lacking)}.{advice}"
        )
    known = set(map(plain, names))
    lists = set(map(list_column, known)) - {None}
    for name, header in present.items():
        if name not in known and list_column(name) in lists:
            raise InputError(
                f"The lists in {table.source} are longer than the model's, which has no {header}. "
                "Give vectors of the kind that it was trained on."
            )
    exact = table.texts.keys() | table.numbers.keys()
    return [name if name in exact else present[plain(name)] for name in names]


def raw_rows(
    table: Table, columns: Sequence[Column], refuse: Callable[[int, str], object] | None = None
) -> np.ndarray:
    """Return a table's rows as objects, `[rows, columns]`. `refuse` hears of each bad cell."""
    rows, refuse = np.empty((len(table.lines), len(columns)), object), refuse or table.refuse
    headers = headers_of(table, [column.name for column in columns])
    for place, (column, header) in enumerate(zip(columns, headers, strict=True)):
        if column.kind == NUMBER:
            with np.errstate(over="ignore"):
                values = table.numbers[header].astype(np.float32) + np.float32(0)
            for row in np.flatnonzero(np.isinf(values)).tolist():
                refuse(row, f"{header} must be a finite number, or empty.")
            rows[:, place] = values
            continue
        cells = table.texts.get(header) or _as_typed(table.numbers[header])
        filled = [cell for cell in dict.fromkeys(cells) if not is_gap(cell)]
        values = _CLEANERS[column.kind](filled, column, table)
        clean = dict(zip(filled, values, strict=True))
        rows[:, place] = [clean.get(cell, "") for cell in cells]
        for row in np.flatnonzero(np.equal(rows[:, place], np.array(None))).tolist():
            refuse(row, f"{header} {_RULES[column.kind]}, got {cells[row][:40]!r}.")
    return rows


def _as_typed(numbers: np.ndarray) -> list[str]:
    return [f"{number:.17g}" for number in numbers.tolist()]


def _categories(cells: list[str], column: Column, table: Table) -> list[str]:
    return [identity(cell).lower() for cell in cells]


def _texts(cells: list[str], column: Column, table: Table) -> list[str | None]:
    return [well_formed(c) if len(c) <= limits.TEXT_CHARACTERS else None for c in cells]


def _dates(cells: list[str], column: Column, table: Table) -> list[str | None]:
    """Write each date as 2024-01-31T12:00 in UTC, or give None for what is no date."""
    readings = time_readings(cells, serials=True)
    differ = np.flatnonzero(np.abs(readings[0] - readings[-1]) > 0)
    if len(differ) and column.day_first is None:
        raise InputError(
            f"{table.source}: {column.name} has dates such as {cells[differ[0]].strip()}, and none "
            "shows whether the day or the month is first. Write them as 2024-01-31."
        )
    seconds = readings[-1 if column.day_first else 0]
    times = np.datetime_as_string(np.nan_to_num(seconds // 60).astype(int).astype("datetime64[m]"))
    return np.where(np.isnan(seconds), np.array(None), times.astype(object)).tolist()


_CLEANERS: dict[str, Callable[[list[str], Column, Table], Any]] = {
    CATEGORY: _categories,
    TEXT: _texts,
    DATE: _dates,
}
_RULES = {
    TEXT: f"may have {limits.TEXT_CHARACTERS:,} characters",
    DATE: "must be a date such as 2024-01-31, or empty",
}


def has_day_first(cells: Sequence[str]) -> bool | None:
    """Return whether a column's dates show that their day is first, or None if they do not show."""
    orders = day_orders(set(cells))
    return orders[0] if len(orders) == 1 else None


def date_numbers(dates: np.ndarray) -> np.ndarray:
    """Return the `DATE_PARTS` of raw dates, with NaN for a gap."""
    times = dates.astype("datetime64[m]")
    minutes = np.where(np.isnat(times), 0, times.astype(np.int64))
    parts = np.stack(date_parts(*np.divmod(minutes, 24 * 60), np.take), axis=1)
    return np.where(np.isnat(times)[:, None], np.nan, parts)


def date_parts(day: Tensor, minute: Tensor, take: Callable[..., Tensor]) -> list[Tensor]:
    """Return the `DATE_PARTS`, from whole numbers of NumPy or TensorFlow. Monday is weekday 0."""
    month, day_of_month = (take(values, day % len(_CYCLE)) for values in _CALENDAR)
    return [day, month, day_of_month, (day + 3) % 7, minute]


def number_count(column: Column) -> int:
    """Return how many of a prepared row's numbers stand for a column. Tokens follow them all."""
    return {TEXT: 0, DATE: len(DATE_PARTS)}.get(column.kind, 1)


def text_order(columns: Sequence[Column]) -> list[int]:
    """Return the places of the texts, the shortest first, so that a title is never cut off."""
    texts = (place for place, column in enumerate(columns) if column.kind == TEXT)
    return sorted(texts, key=lambda place: columns[place].length)
