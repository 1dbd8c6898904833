"""What the readers of vectors and of mixed columns share: every route to a table's rows."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from keras_selcurr.data import tables
from keras_selcurr.data.columns.kinds import kind_of
from keras_selcurr.data.columns.numbers import list_column
from keras_selcurr.data.columns.reading import Parsed, Refuse, read_in_parts, read_records
from keras_selcurr.data.columns.roles import label_among
from keras_selcurr.data.examples import Broken, Listing
from keras_selcurr.data.readers.base import Entries, Reader, ReadOptions, broken_row, with_kept
from keras_selcurr.data.tables import Layout, Table
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import plain
from keras_selcurr.runs.config.schema import DataSettings
from keras_selcurr.runs.facts import Column

BATCH = "The batch"


class RowReader(Reader):
    """Reads files, data frames and dictionaries through the model's stored columns."""

    @abstractmethod
    def rows(self, values: list[np.ndarray], refuse: Refuse) -> np.ndarray:
        """Put the values of the columns side by side, as raw inputs."""

    @abstractmethod
    def from_array(self, inputs: Any) -> np.ndarray:
        """Read a Python caller's batch that names no columns."""

    def with_header(self, listing: Listing, settings: DataSettings) -> Self:
        """Note where the columns that are read, and the label, stand in any table."""
        if listing.table is None:
            return self
        order, read = listing.table.order, {plain(name): name for name in self.places()}
        label = label_among(settings, order)
        own: dict[str, str | None] = {plain(label): None} | read | {n: n for n in self.places()}
        return self._with_facts(header=[own.get(name, own.get(plain(name), "")) for name in order])

    def as_read(self, row: np.ndarray) -> dict[str, str]:
        """Say for each column how a raw row's cell was read."""
        values = np.delete(row, self.facts.features.unread) if self.facts.features else row
        own = zip(self.record_columns, values, strict=True)
        return {column.name: kind_of(column).described(value) for column, value in own}

    def columns_in(self, table: Table, how: ReadOptions) -> Sequence[Column]:
        return self.facts.read_columns

    def layout(self, how: ReadOptions) -> Layout:
        """Return the layout of a table of inputs, which may have other columns too."""
        names = [column.name for column in self.facts.read_columns]
        wanted = {plain(own) for name in names for own in (name, list_column(name) or name)}
        needs = f"the columns {listed(self.places())}"
        return Layout(needs, lambda header: len(wanted & header), how.settings.encoding)

    def table_entries(self, path: Path, how: ReadOptions) -> Iterator[Entries]:
        done, parts = 0, tables.read_parts(path, self.layout(how))
        for table, values in read_in_parts(parts, lambda table: self.columns_in(table, how)):
            names = list(map(str, range(done, done := done + len(table))))
            yield with_kept(table, names, self._rows_or_broken(table, values, how), how)

    def _rows_or_broken(
        self, table: Table, values: Callable[[Refuse], list[np.ndarray]], how: ReadOptions
    ) -> Any:
        broken: dict[int, Broken] = {}

        def refuse(row: int, problem: str) -> None:
            broken.setdefault(row, broken_row(table, row, problem, how))

        rows = self.rows(values(refuse), refuse)
        return [broken.get(at, row) for at, row in enumerate(rows)] if broken else rows

    def from_python(self, inputs: Any, settings: Callable[[], DataSettings]) -> Any:
        if hasattr(inputs, "iloc") and inputs.ndim == 2:
            how = ReadOptions(settings())
            table = tables.frame_table(BATCH, inputs, self.layout(how))
            return self.rows(Parsed(table, self.columns_in(table, how)).read(), table.refuse)
        if isinstance(inputs, Mapping):
            inputs = self._by_row(inputs)
        is_listed = isinstance(inputs, list | tuple) and self.facts.read_columns
        if is_listed and inputs and all(isinstance(row, Mapping) for row in inputs):
            return self.from_records(BATCH, inputs)
        return self.from_array(inputs)

    @staticmethod
    def _by_row(columns: Mapping[Any, Any]) -> list[Mapping[Any, Any]]:
        """Take a dictionary for a single row, unless it has a list for each column."""
        if any(isinstance(v, str | bytes) or not hasattr(v, "__len__") for v in columns.values()):
            return [columns]
        if len(set(map(len, columns.values()))) != 1:
            raise InputError(f"{BATCH} must have a list for each column, all of one length.")
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def from_records(self, source: str, records: Sequence[Mapping[Any, Any]]) -> np.ndarray:
        """Read rows that each have their values under the table's own column names."""
        table, values = read_records(source, records, self.record_columns)
        return self.rows(values, table.refuse)

    @property
    def record_columns(self) -> Sequence[Column]:
        return self.facts.read_columns
