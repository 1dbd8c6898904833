"""A table's cells as the values of a model's columns, by whatever route they come.

A number's value is a float, and any other a string: a category's key, a text, or a time in UTC. A
gap is NaN or the empty string.
"""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from keras_selcurr.data.columns.dates import Dates, parse_dates
from keras_selcurr.data.columns.kinds import ColumnKind, kind_of
from keras_selcurr.data.columns.numbers import (
    DURATION,
    FORMS,
    GAP,
    WORD,
    Numbers,
    list_column,
    parse_lists,
    parse_numbers,
)
from keras_selcurr.data.tables import Cells, Table
from keras_selcurr.errors import InputError, listed
from keras_selcurr.files import Spool
from keras_selcurr.names import plain
from keras_selcurr.progress import warn
from keras_selcurr.runs.config.schema import NUMBER
from keras_selcurr.runs.facts import Column

# Hears of each cell that cannot be read, with its row.
Refuse = Callable[[int, str], object]
_LARGEST = 3.4028235e38  # of float32


def find_headers(present: Iterable[Any], names: Sequence[str]) -> dict[str, Any]:
    """Find each name, or else its column of lists, as it is spelt or in its one other spelling."""
    exact, loose = {str(h).strip(): h for h in present}, collections.defaultdict(list)
    for text in exact.keys() - set(names):
        loose[plain(text)].append(exact[text])
    twins = collections.Counter(map(plain, names))

    def found(name: str) -> Any:
        alike = () if twins[plain(name)] > 1 else loose.get(plain(name), ())
        return exact.get(name, alike[0] if len(alike) == 1 else None)

    headers = {name: found(name) for name in names}
    headers |= {n: found(list_column(n) or n) for n, own in headers.items() if own is None}
    return {name: header for name, header in headers.items() if header is not None}


def is_item(name: str, header: object) -> bool:
    """Return whether a feature was found in a column of lists, and not under its own name."""
    return plain(str(header).strip()) != plain(name)


class Parsed:
    """The cells of a table under these `columns`, each parsed as far as it allows by itself.

    The `advice` follows the refusal of a table that lacks one. Some `cells` may be parsed already.
    """

    def __init__(
        self,
        table: Table,
        columns: Sequence[Column],
        advice: str = "",
        cells: Mapping[str, Numbers] | None = None,
    ) -> None:
        self.table, self.columns = table, list(columns)
        self.headers = find_headers(table.named, [column.name for column in columns])
        if lacking := [column.name for column in columns if column.name not in self.headers]:
            raise InputError(
                f"{table.source} lacks columns that the model reads: {listed(lacking)}.{advice}"
            )
        self.cells: dict[str, Any] = dict(cells or {})
        for name in self.cells:
            self._given(name)  # refuses a header that stands twice
        lists = (self.headers[c.name] for c in columns if is_item(c.name, self.headers[c.name]))
        for header, length in collections.Counter(lists).items():
            own = (c.name for c in columns if self.headers[c.name] == header)
            self.cells |= zip(own, items(parse_lists(table.cells(header)), length), strict=True)
        numeric = [c.name for c in columns if c.kind == NUMBER and c.name not in self.cells]
        self.cells |= zip(numeric, parse_numbers(list(map(self._given, numeric))), strict=True)
        for name in set(numeric) & {column.name for column in columns if not column.is_fitted}:
            if (self.cells[name].forms == WORD).any():  # it takes 1_000, as Python does
                texts = [text.replace("_", "") for text in self._given(name).texts]
                [self.cells[name]] = parse_numbers([Cells(texts)])
        timed = (column.name for column in columns if kind_of(column).parser is Dates)
        self.cells |= {name: parse_dates(self._given(name)) for name in timed}

    def _given(self, name: str) -> Cells:
        return self.table.cells(self.headers[name])

    def counts(self) -> np.ndarray:
        """Count the cells of each form in each column."""
        forms = (self.cells[c.name].forms if c.name in self.cells else () for c in self.columns)
        return np.array([np.bincount(np.asarray(own, np.uint8), minlength=FORMS) for own in forms])

    def values(self, columns: Sequence[Column], refuse: Refuse | None = None) -> list[np.ndarray]:
        """Return each column's values. A cell that cannot be read is refused, and is then a gap."""
        return [self.values_of(column, refuse or self.table.refuse) for column in columns]

    def values_of(self, column: Column, refuse: Refuse) -> np.ndarray:
        name, kind = column.name, kind_of(column)
        if kind.parser is None:
            return self._read_each(kind, refuse)
        values = self.read_as(column, refuse)
        for row in np.flatnonzero(np.abs(values) > _LARGEST).tolist():
            refuse(row, f"{name} must be finite and within ±{_LARGEST:.1e}, got {values[row]:g}.")
        return kind.values(values)

    def _read_each(self, kind: ColumnKind, refuse: Refuse) -> np.ndarray:
        """Read each distinct cell of a column by itself."""
        texts, places = self._given(kind.column.name).distinct()
        values, problems = np.full(len(texts), kind.gap, object), {}
        for place, text in enumerate(texts):
            try:
                values[place] = kind.value(text)
            except ValueError as error:
                problems[place] = f"{self.headers[kind.column.name]} {error}"
        for row in np.flatnonzero(np.isin(places, list(problems))).tolist():
            refuse(row, problems[places[row]])
        return values[places]

    def read_as(self, column: Column, refuse: Refuse) -> np.ndarray:
        """Return a column's numbers, or its times as seconds."""
        name, header, cells = column.name, self.headers[column.name], self.cells[column.name]
        values = cells.read(column)
        for row in np.flatnonzero(cells.refused(column)).tolist():
            cell = self._given(name).take([row]).texts[0].strip()
            problem = cells.problem(column, row, cell)
            if is_item(name, header):
                length = sum(own == header for own in self.headers.values())
                problem = f"must be a flat list of {length:,} numbers, got {cell[:40]!r}."
            refuse(row, f"{header} {problem}")
            values[row] = np.nan
        return values

    def read(self) -> list[np.ndarray]:
        """Return the values of a whole file or data frame."""
        return self.values(settled(self.table, self.columns, self.counts()))


def items(lists: list[np.ndarray | None], length: int) -> list[Numbers]:
    """Turn lists into a column for each item. One of another length counts as a word."""
    values, is_odd = np.full((length, len(lists)), np.nan), np.zeros(len(lists), bool)
    for row, own in enumerate(lists):
        is_odd[row] = own is None or len(own) not in (0, length)
        if own is not None and len(own) == length:
            values[:, row] = own
    forms = np.where(is_odd, np.uint8(WORD), Numbers.stored(values).forms)
    return list(map(Numbers, values, forms))


def settled(table: Table, columns: Sequence[Column], counts: np.ndarray) -> list[Column]:
    """Choose one reading of each column for a whole file, and say where it is not the stored one.

    A column whose own cells leave that open follows the others of its kind. Against a stored
    reading, those count only if they have themselves changed since training, and none agrees.
    """
    shown, changed = (collections.defaultdict[type, set[Any]](set) for _ in range(2))
    for column, own in zip(columns, counts, strict=True):
        if forms := kind_of(column).parser:
            shown[forms] |= forms.shown(own)
            changed[forms] |= forms.shown(own) - forms.learnt(column)
    found, notes = list(columns), collections.defaultdict(list)
    for place, (column, own) in enumerate(zip(columns, counts, strict=True)):
        if (forms := kind_of(column).parser) is None:
            continue
        if column.is_duration and not own[DURATION] and own.sum() > own[GAP] + own[WORD]:
            raise InputError(
                f"The model learnt {column.name} as a duration, but {table.source} has bare "
                "numbers there, in no known unit. Write them as 01:30:00."
            )
        learnt = forms.learnt(column)
        others = (learnt & shown[forms] or changed[forms]) if learnt else shown[forms]
        found[place] = new = forms.settled(column, own, others, table.separator)
        if learnt and forms.learnt(new) and not learnt & forms.learnt(new):
            notes[forms.described(new)].append(column.name)
    for reading, names in notes.items():
        warn(f"{table.source} is read {reading} in {listed(names)}, unlike the training data.")
    return found


def raw_rows(columns: Sequence[Column], values: list[np.ndarray]) -> np.ndarray:
    """Put the values of mixed columns side by side as objects, with numbers rounded to float32."""
    rows = np.empty((len(values[0]), len(columns)), object)
    for place, (column, own) in enumerate(zip(columns, values, strict=True)):
        rows[:, place] = kind_of(column).raw(own)
    return rows


def read_numbers(table: Table, headers: Sequence[str]) -> list[np.ndarray]:
    """Read columns of numbers that belong to no model, such as votes or probabilities."""
    parsed = Parsed(table, [Column(name=header, kind=NUMBER) for header in headers])
    columns = settled(table, parsed.columns, parsed.counts())
    return [parsed.read_as(column, table.refuse) for column in columns]


def read_in_parts(
    parts: Iterable[Table], columns_of: Callable[[Table], Sequence[Column]]
) -> Iterator[tuple[Table, Callable[[Refuse], list[np.ndarray]]]]:
    """Yield each part of a file with a function that gives its values, as `Parsed.values` does.

    The parts wait on disk, as the last may show how the first is read.
    """
    columns, counts = list[Column](), 0

    def parsed(table: Table) -> Parsed:
        nonlocal columns, counts
        own = Parsed(table, columns := columns or list(columns_of(table)))
        counts = counts + own.counts()
        return own

    with Spool(map(parsed, parts), at_once=1) as held:
        for place, own in enumerate(held):
            columns = columns if place else settled(own.table, columns, np.asarray(counts))
            yield own.table, functools.partial(own.values, columns)


def read_records(
    source: str, records: Sequence[Mapping[Any, Any]], columns: Sequence[Column]
) -> tuple[Table, list[np.ndarray]]:
    """Read rows that have their values by name, each as if it were alone: by the stored columns."""
    names, cells = [column.name for column in columns], dict[Any, list[Any]]()

    @functools.cache
    def keys_of(present: tuple[Any, ...]) -> tuple[list[str], dict[Any, Any]]:
        """Return the columns that a record lacks, and its key for each column or list."""
        keys = find_headers(present, names)
        by_header = {list_column(n) if is_item(n, key) else n: key for n, key in keys.items()}
        return [name for name in names if name not in keys], by_header

    for row, record in enumerate(records):
        lacking, keys = keys_of(tuple(record))
        if lacking:
            raise InputError(f"{source}, row {row} lacks {listed(lacking)}. For a gap, give null.")
        for header, key in keys.items():
            cells.setdefault(header, []).append(record[key])
    if not records or any(len(own) < len(records) for own in cells.values()):
        raise InputError(f"{source} must have rows, which all give their lists in one way.")
    table = Table(source, list(cells), list(map(Cells, cells.values())), np.arange(len(records)))
    return table, Parsed(table, columns).values(columns)
