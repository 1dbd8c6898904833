"""The kinds of column. Each turns its cells into values, and those into a model's numbers."""

import collections
import datetime
import functools
import pkgutil
import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from keras_selcurr import limits
from keras_selcurr.arrays import Tensor
from keras_selcurr.data.columns.dates import (
    DATE_PARTS,
    SECONDS_PER_DAY,
    Dates,
    date_numbers,
    iso_minutes,
)
from keras_selcurr.data.columns.numbers import Numbers
from keras_selcurr.data.columns.words import UNKNOWN_CODE, category, category_codes, is_gap
from keras_selcurr.data.vectors import column_statistics, single
from keras_selcurr.privacy import MIN_ROWS, distinct_rows, first_of_each
from keras_selcurr.runs.config.schema import COLUMN_KINDS
from keras_selcurr.runs.facts import Column

_DAYS_OF_ISO = -719_162, 2_932_896  # the years 1 to 9999


class ColumnKind(ABC):
    """How one stored column is read, by every route.

    A cell becomes a *value*, which is a string unless a subclass says otherwise, with "" for a gap.
    Values become `width` numbers each, which the model standardises. A subclass writes that step
    twice: as `numbers` in NumPy, and as `in_graph` for the SavedModel.
    """

    width: ClassVar[int] = 1
    gap: ClassVar[Any] = ""
    # The type of the column's input in the SavedModel's signature.
    dtype: ClassVar[str] = "string"
    # The parser of a kind whose spelling is settled for a whole file, such as its decimal mark.
    parser: ClassVar[type[Numbers] | type[Dates] | None] = None

    def __init__(self, column: Column) -> None:
        self.column = column

    def value(self, cell: str) -> str:
        """Read one cell, for a kind with no parser. A ValueError says what the cell must be."""
        return "" if is_gap(cell) else cell

    def values(self, parsed: np.ndarray) -> np.ndarray:
        """Turn what the parser has read into values."""
        return parsed

    def described(self, value: Any) -> str:
        """Say what a cell was read as, so that a person can see a misreading."""
        return self._in_words(value) if value == value and value != "" else "a gap"

    def _in_words(self, value: Any) -> str:
        return str(value)

    def raw(self, values: np.ndarray) -> np.ndarray:
        """Return the values as a row of mixed columns holds them."""
        return values

    @abstractmethod
    def numbers(self, values: np.ndarray) -> np.ndarray:
        """Return `[rows, width]` numbers, with NaN for a gap."""

    @abstractmethod
    def in_graph(self, cells: Tensor) -> Tensor:
        """Return the same numbers from a tensor of cells. What cannot be read gives infinity."""

    def assets(self) -> Any:
        """Return any TensorFlow object that `in_graph` uses, which the SavedModel must hold."""
        return None

    def arguments(self, values: list[Any]) -> list[Any]:
        """Write values as cells that `in_graph` reads in the same way."""
        return values

    def learnt(self, values: np.ndarray, copies: np.ndarray, body: str) -> dict[str, Any]:
        """Return the fields of the Column that training's values decide."""
        return statistics(self.numbers(values), copies, body)

    def compared(self, values: np.ndarray) -> list[np.ndarray]:
        """Return numbers that are close only for rows whose cells may be copies of each other."""
        hashes = np.array([zlib.crc32(value.encode()) for value in values])
        return [half.astype(np.float32) for half in np.divmod(hashes, 2**16)]

    def probes(self, texts: Sequence[str], count: int, random: np.random.Generator) -> np.ndarray:
        """Make up values on which an export is tried. `texts` has some for a column of texts."""
        return np.full(count, self.gap, object)


def statistics(numbers: Any, copies: np.ndarray, body: str) -> dict[str, Any]:
    """Return the `means` and `deviations` that standardise the training rows' `numbers`."""
    means, deviations = column_statistics(numbers, copies, body)
    return {"means": means.tolist(), "deviations": deviations.tolist()}


def kind_of(column: Column) -> ColumnKind:
    return _resolved(COLUMN_KINDS[column.kind])(column)


_resolved = functools.cache(pkgutil.resolve_name)


class Number(ColumnKind):
    gap = np.nan
    dtype = "float32"
    parser: ClassVar[type[Numbers] | type[Dates]] = Numbers

    def raw(self, values: np.ndarray) -> np.ndarray:
        return single(values)

    def _in_words(self, value: Any) -> str:
        number = np.format_float_positional(np.float32(value), trim="-")
        return f"{number} seconds" if self.column.is_duration else number

    def numbers(self, values: np.ndarray) -> np.ndarray:
        return values[:, None]

    def in_graph(self, cells: Tensor) -> Tensor:
        return cells[:, None]

    def compared(self, values: np.ndarray) -> list[np.ndarray]:
        return [values.astype(np.float32)]

    def probes(self, texts: Sequence[str], count: int, random: np.random.Generator) -> np.ndarray:
        return _spread_out(self.column, count, random)


class Category(ColumnKind):
    """Its number is a code, which the model turns into indicators instead of standardising it."""

    def value(self, cell: str) -> str:
        return category(cell, self.column)

    def _in_words(self, value: Any) -> str:
        return value if value in self._codes else "a category that the model does not know"

    def numbers(self, values: np.ndarray) -> np.ndarray:
        return np.array([self._codes.get(value, UNKNOWN_CODE) for value in values])[:, None]

    def in_graph(self, cells: Tensor) -> Tensor:
        from keras_selcurr.data.columns import graph

        return graph.codes(self.column, cells, self._table)

    def assets(self) -> Any:
        return self._table

    def learnt(self, values: np.ndarray, copies: np.ndarray, body: str) -> dict[str, Any]:
        """List the categories, the most frequent first.

        One of fewer than five distinct rows counts as unknown. So the model does not store it, and
        learns what to make of unknown categories. Any that the column has beforehand stay, but if
        they are rare they come last, and have no share.
        """
        counts = collections.Counter(values)
        distinct = collections.Counter(values[first_of_each(distinct_rows(copies))])
        gaps, ranked = counts.pop("", 0), sorted(counts, key=lambda key: (-counts[key], key))
        known = [key for key in ranked if distinct[key] >= MIN_ROWS]
        sizes = [counts[key] for key in known]
        rare = [key for key in self.column.categories if distinct[key] < MIN_ROWS]
        unknown = counts.total() - sum(sizes) - sum(counts[key] for key in rare)
        shares = np.array([gaps, unknown, *sizes]) / len(values)
        return {"categories": known + rare, "shares": shares.tolist()}

    def probes(self, texts: Sequence[str], count: int, random: np.random.Generator) -> np.ndarray:
        return random.choice(np.array([*self.column.categories[:20], "never seen"], object), count)

    @functools.cached_property
    def _codes(self) -> dict[str, int]:
        return category_codes(self.column)

    @functools.cached_property
    def _table(self) -> Any:
        from keras_selcurr.data.columns import graph

        return graph.code_table(self._codes)


class Text(ColumnKind):
    """It has no numbers of its own: a row's texts are joined, and their tokens follow the rest."""

    width = 0

    def value(self, cell: str) -> str:
        if len(cell) > limits.TEXT_CHARACTERS:
            raise ValueError(f"may have {limits.TEXT_CHARACTERS:,} characters.")
        return super().value(cell)

    def _in_words(self, value: Any) -> str:
        return f"a text of {len(value):,} characters"

    def numbers(self, values: np.ndarray) -> np.ndarray:
        return np.empty((len(values), 0))

    def in_graph(self, cells: Tensor) -> Tensor:
        from keras_selcurr.data.columns import graph

        return graph.no_numbers(cells)

    def learnt(self, values: np.ndarray, copies: np.ndarray, body: str) -> dict[str, Any]:
        return {"length": float(np.mean(list(map(len, values))))}

    def compared(self, values: np.ndarray) -> list[np.ndarray]:
        return []

    def probes(self, texts: Sequence[str], count: int, random: np.random.Generator) -> np.ndarray:
        return random.choice(np.array(texts, object), count)


class Date(ColumnKind):
    """Its value is a minute in UTC, written as in ISO 8601, and its numbers are `DATE_PARTS`."""

    width = len(DATE_PARTS)
    parser = Dates

    def values(self, parsed: np.ndarray) -> np.ndarray:
        return iso_minutes(parsed)

    def _in_words(self, value: Any) -> str:
        time = datetime.datetime.fromisoformat(value)
        return f"{time.day} {time:%B %Y, %H:%M} UTC".removesuffix(", 00:00 UTC")

    def numbers(self, values: np.ndarray) -> np.ndarray:
        return date_numbers(values)[:, -self.width :]

    def in_graph(self, cells: Tensor) -> Tensor:
        from keras_selcurr.data.columns import graph

        return graph.date_numbers(self.column, cells)

    def arguments(self, values: list[Any]) -> list[Any]:
        # The graph would read a time with no zone in the column's own.
        return [value and f"{value}Z" for value in values]

    def probes(self, texts: Sequence[str], count: int, random: np.random.Generator) -> np.ndarray:
        days = _spread_out(self.column, count, random).astype(float).clip(*_DAYS_OF_ISO)
        return iso_minutes(SECONDS_PER_DAY * days)


class Time(Date):
    """A time of day, which is held as a minute of 1 January 1970."""

    width = 1

    def values(self, parsed: np.ndarray) -> np.ndarray:
        return iso_minutes(parsed % SECONDS_PER_DAY)

    def _in_words(self, value: Any) -> str:
        return value.partition("T")[2]

    def in_graph(self, cells: Tensor) -> Tensor:
        from keras_selcurr.data.columns import graph

        return graph.time_numbers(self.column, cells)

    def arguments(self, values: list[Any]) -> list[Any]:
        return super().arguments([value.removeprefix("1970-01-01T") for value in values])

    def probes(self, texts: Sequence[str], count: int, random: np.random.Generator) -> np.ndarray:
        return self.values(60.0 * _spread_out(self.column, count, random).astype(int))


def _spread_out(column: Column, count: int, random: np.random.Generator) -> np.ndarray:
    """Draw a column's first number, from usual values to some far outside the data."""
    spreads = np.geomspace(0.1, 4, count) * column.deviations[0]
    return (column.means[0] + random.normal(size=count) * spreads).astype(np.float32)
