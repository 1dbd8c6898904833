"""Rows of numbers, which the model itself standardises."""

import collections
import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from keras_selcurr import files
from keras_selcurr.data import tables
from keras_selcurr.data.cells import headers_of
from keras_selcurr.data.columns import holds_features, reserved_columns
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
    Entry,
    Reader,
    ReadOptions,
    SignatureInput,
    kept_names,
    with_kept,
)
from keras_selcurr.data.tables.numbers import list_column
from keras_selcurr.data.tables.table import Layout, Table
from keras_selcurr.data.vectors import Vectors, array_vectors, moments, rescaling, table_vectors
from keras_selcurr.errors import InputError, listed
from keras_selcurr.files import is_table
from keras_selcurr.runs.config.schema import NUMBER, Config, DataSettings
from keras_selcurr.runs.facts import Features

_BATCH, _PREVIEWED, _PROBES = 512, 8, 64
_READ_VALUES = 2**18
_CONSTANT = 4  # in standard deviations


class VectorReader(Reader):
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
        features = Features(
            count=vectors.values.shape[1],
            names=vectors.names,
            unread=list(vectors.unread),
            has_gaps=bool(np.isnan(vectors.values).any()),
        )
        return self._with_facts(features=features)

    def read(self, listing: Listing, skip_broken: bool = False) -> Examples:
        values = self._matched(listing.source, listing.content)
        hashes = np.array([content_hash(row.tobytes()) for row in values], np.uint64)
        return unread_examples(listing).holding(values, hashes)

    def standardised(self, train: Examples, body: str) -> Self:
        means, deviations = moments(train.inputs, self.known.count)
        statistics = {"means": means.tolist(), "deviations": deviations.tolist()}
        return self._with_facts(features=self.known.model_copy(update=statistics))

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

    def preview(self, example: np.ndarray) -> dict[str, str]:
        """Show the features that lie furthest from their means."""
        known = self.known
        unusual = np.abs(example - known.means) * self.rescaling
        unusual[known.unread] = np.nan
        shown = np.argsort(-unusual, kind="stable")[: min(_PREVIEWED, np.sum(unusual >= 0))]
        parts = (
            f"{known.names[i][:40] if known.names else f'feature {i}'} {example[i]:.4g}"
            for i in shown
        )
        return {"text": ", ".join(parts) + (", …" if known.count > _PREVIEWED else "")}

    @property
    def has_own_features(self) -> bool:
        return True

    def own_features(self, inputs: Any) -> np.ndarray:
        """Standardise the rows, and add a constant so that their directions show lengths too."""
        x = np.nan_to_num((inputs[:] - self.known.means) * self.rescaling).astype(np.float32)
        return np.column_stack([x, np.full(len(x), _CONSTANT, np.float32)])

    def entries(self, path: Path, how: ReadOptions) -> Iterator[Entry]:
        if is_table(path):
            rows = self._table_rows(path, how)
        elif path.suffix.lower() == ".npy":
            rows = self._array_rows(path, how)
        else:
            raise InputError(f"This model reads vectors, got {path}. Give {self.files}.")
        return (Entry(str(row), *entry[1:]) for row, entry in enumerate(rows))

    def _table_rows(self, path: Path, how: ReadOptions) -> Iterator[Entry]:
        for table in tables.read_parts(path, self._layout(how)):
            vectors = table_vectors(table, list(table.numbers), how.skip_broken)
            items = self._or_broken(path, vectors, how)
            yield from with_kept(table, [""] * len(table.lines), items, how)

    def _array_rows(self, path: Path, how: ReadOptions) -> Iterator[Entry]:
        shape = files.map_array(path).shape
        step = max(1, _READ_VALUES // max(1, math.prod(shape[1:])))
        for first in range(0, max((*shape[:1], 1)), step):
            # Mapped anew, so that the pages which have been read are given back.
            array = files.map_array(path)
            part = array[first : first + step] if array.ndim == 2 else array
            vectors = array_vectors(path, part, first, how.skip_broken)
            yield from (Entry("", row) for row in self._or_broken(path, vectors, how))

    def _or_broken(self, path: Path, vectors: Vectors, how: ReadOptions) -> Iterator[Any]:
        rows = self._matched(path, vectors, how.skip_broken)
        unusable = np.isinf(rows) if self.known.has_gaps else ~np.isfinite(rows)
        for row, is_broken in enumerate(unusable.any(axis=1)):
            if is_broken:
                yield Broken(f"{vectors.place(row)}: a feature is no finite number")
            else:
                yield rows[row]

    def from_python(self, inputs: Any, settings: Callable[[], DataSettings]) -> Any:
        source = "The batch"
        if hasattr(inputs, "iloc") and inputs.ndim == 2:
            table = tables.frame_table(source, inputs, self._layout(ReadOptions(settings())))
            return self._matched(source, table_vectors(table, list(table.numbers)))
        return self._matched(source, array_vectors(source, inputs))

    def _layout(self, how: ReadOptions) -> Layout:
        """Return the layout of a table of inputs, which may have other columns too."""
        wanted, reserved = self.known.read_names, reserved_columns(how.settings)
        count, kept = self.known.count, kept_names(how)
        layout = functools.partial(
            Layout,
            encoding=how.settings.encoding,
            kept=kept,
            lenient=how.skip_broken,
            lists=True,
        )
        if wanted:
            is_wanted = holds_features(wanted)
            return layout(
                f"the columns {listed(wanted)}",
                lambda names: sum(is_wanted(name, names) for name in names),
                is_wanted,
            )
        # A row of numbers is no header, unless it counts the columns, as pandas does.
        counted = set(row_names(count))
        return layout(
            f"names for its {count:,} columns",
            lambda names: len(names - {""}) * (counted <= names or any(map(_is_word, names))),
            # A kept column is a feature only if the model would otherwise lack some.
            lambda name, names: (
                name not in reserved and (name not in kept or len(names - reserved) <= count)
            ),
        )

    def _matched(self, source: object, given: Vectors, lenient: bool = False) -> np.ndarray:
        """Return the rows as the model takes them, with 0 for the features that it leaves out."""
        known, values = self.known, self._in_order(source, given)
        if not (lenient or known.has_gaps):
            names = known.names if values.shape[1] == known.count else known.read_names
            Vectors(values, names or given.names, given.place).refuse_gaps()
        if not known.unread:
            return values
        read, rows = np.delete(np.arange(known.count), known.unread), len(values)
        whole = np.zeros((rows, known.count), np.float32)
        whole[:, read] = values if values.shape[1] == len(read) else values[:, read]
        return whole

    def _in_order(self, source: object, given: Vectors) -> np.ndarray:
        """Put the columns in the model's order: by name if both sides have names."""
        names, width = self.known.read_names, given.values.shape[1]
        if names and given.names and given.names != self.known.names:
            columns = dict(zip(given.names, itertools.count()))
            table = Table(str(source), {}, dict(zip(given.names, given.values.T, strict=True)), ())
            return given.values[:, [columns[header] for header in headers_of(table, names)]]
        if width not in (self.known.count, self.known.count - len(self.known.unread)):
            raise InputError(
                f"{source} has {width:,} features, but the model reads {self.known.count:,}. Give "
                "the columns that it was trained on, in the same order."
            )
        return given.values

    @property
    def batch_size(self) -> int:
        return _BATCH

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
        noise = np.random.default_rng(0).normal(size=(_PROBES, self.known.count))
        spreads = np.geomspace(0.1, 4, _PROBES)[:, None] * self.known.deviations
        rows = (self.known.means + noise * spreads).astype(np.float32)
        return np.where(self.known.has_gaps & (noise > 1), np.nan, rows)


def _is_word(name: str) -> bool:
    return re.search(r"[^\W\de_]", name) is not None
