"""Rows of numbers, which the model itself standardises."""

import collections
import functools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from keras_selcurr import files
from keras_selcurr.data.columns.fitting import number_columns
from keras_selcurr.data.columns.kinds import statistics
from keras_selcurr.data.columns.numbers import list_column
from keras_selcurr.data.columns.reading import Refuse
from keras_selcurr.data.columns.roles import reserved_columns
from keras_selcurr.data.copies import vector_similarity
from keras_selcurr.data.examples import (
    Broken,
    Examples,
    Listing,
    content_hash,
    row_names,
    unread_examples,
)
from keras_selcurr.data.readers.base import (
    DEFAULT_SIGNATURE,
    BlankCell,
    Entries,
    ReadOptions,
    SignatureInput,
    kept_names,
)
from keras_selcurr.data.readers.rows import BATCH, RowReader
from keras_selcurr.data.tables import Layout, Table
from keras_selcurr.data.vectors import (
    Vectors,
    array_vectors,
    rescaling,
    single,
)
from keras_selcurr.errors import InputError, listed
from keras_selcurr.files import is_table
from keras_selcurr.names import plain
from keras_selcurr.runs.config.schema import NUMBER, Config, DataSettings
from keras_selcurr.runs.facts import Column, Features
from keras_selcurr.selection.gate import GAP

_BATCH_SIZE = 512
_PREVIEWED_FEATURES = 8
_PROBE_ROWS = 64
MIN_EMBEDDING = 128  # narrower vectors are a table's columns
_READ_VALUES = 2**18
_CONSTANT = 4  # in standard deviations


class VectorReader(RowReader):
    prepared_name, dtype = "features", "float32"
    on_page = "vector"
    hint, files = "ROWS.csv", "a table or an .npy"
    similarity = staticmethod(vector_similarity)

    @property
    def known(self) -> Features:
        assert self.facts.features is not None
        return self.facts.features

    def measured(self, listing: Listing, config: Config, body: str) -> Self:
        vectors: Vectors = listing.content
        takes_gaps = bool(vectors.names) and config.objective_type.reads_input
        features = Features(
            count=vectors.values.shape[1],
            names=vectors.names,
            columns=[column for column in listing.columns if column.decimal is not None],
            unread=list(vectors.unread),
            has_gaps=takes_gaps or bool(np.isnan(vectors.values).any()),
        )
        return self._with_facts(features=features).with_header(listing, config.data)

    def read(self, listing: Listing, skip_broken: bool = False) -> Examples:
        values = self._matched(listing.source, listing.content.values, listing.content.refuse)
        hashes = np.array([content_hash(row.tobytes()) for row in values], np.uint64)
        return unread_examples(listing).holding(values, hashes)

    def standardised(self, train: Examples, body: str) -> Self:
        learnt = statistics(train.inputs, train.copies, body)
        return self._with_facts(features=self.known.model_copy(update=learnt))

    def describe(self) -> str:
        return f"vectors of {self.known.count:,} features"

    def column_kinds(self, settings: DataSettings) -> dict[str, str]:
        return dict.fromkeys(self.places(), NUMBER)

    def places(self) -> dict[str, list[int]]:
        places, unread = collections.defaultdict(list), set(self.known.unread)
        for place, name in enumerate(self.known.names or ()):
            if place not in unread:
                places[list_column(name) or name].append(place)
        return places

    @functools.cached_property
    def blanks(self) -> list[BlankCell]:
        if not self.known.has_gaps:
            return []
        read = np.delete(np.arange(self.known.count), self.known.unread).tolist()
        return [BlankCell(self._names[at], GAP, at, np.nan) for at in read]

    @property
    def embedding_columns(self) -> list[str]:
        return list(self.places()) if self.known.count >= MIN_EMBEDDING else []

    def preview(self, example: np.ndarray) -> dict[str, str]:
        """Show the features that lie furthest from their means or, for an export, the first."""
        known = self.known
        unusual = np.abs(example - known.means) * self.rescaling if known.means else 0.0 * example
        unusual[known.unread] = np.nan
        shown = np.argsort(-unusual, kind="stable")[
            : min(_PREVIEWED_FEATURES, np.sum(unusual >= 0))
        ]
        parts = (f"{self._names[i][:40]} {example[i]:.4g}" for i in shown)
        return {"text": ", ".join(parts) + (", …" if known.count > _PREVIEWED_FEATURES else "")}

    @property
    def has_own_features(self) -> bool:
        return True

    def own_features(self, inputs: Any) -> np.ndarray:
        """Standardise the rows, and add a constant so that their directions show lengths too."""
        x = np.nan_to_num((inputs[:] - self.known.means) * self.rescaling).astype(np.float32)
        return np.column_stack([x, np.full(len(x), _CONSTANT, np.float32)])

    def entries(self, path: Path, how: ReadOptions) -> Iterator[Entries]:
        if is_table(path):
            return self.table_entries(path, how)
        if path.suffix.lower() != ".npy":
            raise InputError(f"This model reads vectors, got {path}. Give {self.files}.")
        return Entries.gathered((str(n), x) for n, x in enumerate(self._array_rows(path, how)))

    def _array_rows(self, path: Path, how: ReadOptions) -> Iterator[Any]:
        shape = files.map_array(path).shape
        step = max(1, _READ_VALUES // max(1, math.prod(shape[1:])))
        for first in range(0, max((*shape[:1], 1)), step):
            # Mapped anew, so that the pages which have been read are given back.
            array = files.map_array(path)
            part = array[first : first + step] if array.ndim == 2 else array
            vectors = array_vectors(path, part, first, how.skip_broken)
            rows = self._matched(path, vectors.values, None if how.skip_broken else vectors.refuse)
            unusable = np.isinf(rows) if self.known.has_gaps else ~np.isfinite(rows)
            for row, is_broken in enumerate(unusable.any(axis=1)):
                reason = f"{vectors.place(row)}: a feature is no finite number"
                yield Broken(reason) if is_broken else rows[row]

    def rows(self, values: list[np.ndarray], refuse: Refuse) -> np.ndarray:
        return self._matched("The table", single(np.column_stack(values)), refuse)

    def from_array(self, inputs: Any) -> np.ndarray:
        """Read rows by position. Any text among them is read as a request's would be."""
        cells = _cells(inputs)
        if cells.ndim == 2 and str in set(map(type, cells.flat)):
            self._check_width(BATCH, cells.shape[1])
            is_whole = cells.shape[1] == self.known.count
            names = self._names if is_whole else [c.name for c in self.record_columns]
            return self.from_records(BATCH, [dict(zip(names, row, strict=True)) for row in cells])
        vectors = array_vectors(BATCH, inputs)
        return self._matched(BATCH, vectors.values, vectors.refuse)

    @functools.cached_property
    def record_columns(self) -> Sequence[Column]:
        return self.known.read_columns or [Column(name=name, kind=NUMBER) for name in self._names]

    @functools.cached_property
    def _names(self) -> list[str]:
        return self.known.names or [f"feature {place}" for place in range(self.known.count)]

    def columns_in(self, table: Table, how: ReadOptions) -> Sequence[Column]:
        """A model of bare arrays takes a table's columns by position, but for those with a role."""
        if self.known.names:
            return self.known.read_columns
        reserved = reserved_columns(how.settings)
        headers = [header for header in table.named if plain(header) not in reserved]
        if len(columns := number_columns(table, headers)) <= self.known.count:
            return columns
        return number_columns(table, [h for h in headers if plain(h) not in kept_names(how)])

    def layout(self, how: ReadOptions) -> Layout:
        if self.known.names:
            return super().layout(how)
        # A row of numbers is no header, unless it counts the columns, as pandas does.
        counted = set(row_names(self.known.count))
        return Layout(
            f"names for its {self.known.count:,} columns",
            lambda names: len(names - {""}) * (counted <= names or any(map(_is_word, names))),
            how.settings.encoding,
        )

    def _check_width(self, source: object, width: int) -> None:
        if width not in (self.known.count, self.known.count - len(self.known.unread)):
            raise InputError(
                f"{source} has {width:,} features, but the model reads {self.known.count:,}. Give "
                "the columns that it was trained on, in the same order."
            )

    def _matched(self, source: object, values: np.ndarray, refuse: Refuse | None) -> np.ndarray:
        """Return the rows as the model takes them, with 0 for the features that it leaves out.

        `refuse` hears of each row with a gap, unless the model takes those.
        """
        known = self.known
        self._check_width(source, values.shape[1])
        if known.unread:
            read = np.delete(np.arange(known.count), known.unread)
            given, values = values, np.zeros((len(values), known.count), np.float32)
            values[:, read] = given if given.shape[1] == len(read) else given[:, read]
        if refuse and not known.has_gaps and (gaps := np.isnan(values)).any():
            names = self._names
            rows, where = np.flatnonzero(gaps.any(axis=1)), np.array(names)[gaps.any(axis=0)]
            fix = (
                f" Rows with gaps: {len(rows):,}, in {listed(where)}. Fill them in, for example "
                "with each column's median, or drop their rows."
            )
            for row in rows.tolist():
                refuse(
                    row,
                    f"{names[gaps[row].argmax()]} is missing, and a model that met no gap in "
                    f"training needs every value.{fix * (len(values) > 1)}",
                )
        return values

    @property
    def batch_size(self) -> int:
        return _BATCH_SIZE

    @property
    def signatures(self) -> dict[str, list[SignatureInput]]:
        known = self.known
        row = SignatureInput("features", "float32", (known.count,), known.names, known.has_gaps)
        return {DEFAULT_SIGNATURE: [row]}

    def blank(self) -> np.ndarray:
        return np.zeros(self.known.count, np.float32)

    @functools.cached_property
    def rescaling(self) -> np.ndarray:
        return rescaling(self.known.deviations)

    def probes(self, previews: Sequence[dict[str, str]]) -> Any:
        """Return random rows, from the mean to far outside the data."""
        noise = np.random.default_rng(0).normal(size=(_PROBE_ROWS, self.known.count))
        spreads = np.geomspace(0.1, 4, _PROBE_ROWS)[:, None] * self.known.deviations
        rows = (self.known.means + noise * spreads).astype(np.float32)
        return np.where(self.known.has_gaps & (noise > 1), np.nan, rows)


def _cells(inputs: Any) -> np.ndarray:
    """Return a batch that may hold text as objects, and nothing for any other."""
    is_array = isinstance(inputs, np.ndarray) and inputs.dtype.kind in "OU"
    is_lists = isinstance(inputs, list | tuple) and all(isinstance(r, list | tuple) for r in inputs)
    return np.array(inputs if is_array or is_lists else [], object)


def _is_word(name: str) -> bool:
    return re.search(r"[^\W\de_]", name) is not None
