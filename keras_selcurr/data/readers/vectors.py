"""Rows of numbers, which the model itself standardises."""

import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from keras_selcurr import files
from keras_selcurr.data import tables
from keras_selcurr.data.columns import holds_features, not_a_number, reserved_columns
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
from keras_selcurr.data.tables.table import Layout
from keras_selcurr.data.vectors import Vectors, array_vectors, row_place, table_vectors
from keras_selcurr.errors import InputError, listed
from keras_selcurr.files import is_table
from keras_selcurr.names import plain
from keras_selcurr.runs.config.schema import Config, DataSettings
from keras_selcurr.runs.facts import Features

_BATCH, _CHUNK_VALUES, _PREVIEWED, _PROBES = 512, 2**22, 8, 64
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
        return self._with_facts(
            features=Features(count=vectors.values.shape[1], names=vectors.names)
        )

    def read(self, listing: Listing, skip_broken: bool = False) -> Examples:
        values = self._matched(listing.source, listing.content)
        hashes = np.array([content_hash(row.tobytes()) for row in values], np.uint64)
        return unread_examples(listing).holding(values, hashes)

    def standardised(self, train: Examples, body: str) -> Self:
        step = max(1, _CHUNK_VALUES // self.known.count)

        def mean(of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
            chunks = (train.inputs[row : row + step] for row in range(0, len(train), step))
            return np.sum([of(chunk.astype(float)).sum(axis=0) for chunk in chunks], 0) / len(train)

        # From the first row, so that a constant column has a deviation of exactly 0.
        first = train.inputs[0].astype(float)
        means = first + mean(lambda x: x - first)
        deviations = np.sqrt(mean(lambda x: (x - means) ** 2))
        statistics = {"means": means.tolist(), "deviations": deviations.tolist()}
        return self._with_facts(features=self.known.model_copy(update=statistics))

    def describe(self) -> str:
        return f"vectors of {self.known.count:,} features"

    def preview(self, example: np.ndarray) -> dict[str, str]:
        """Show the features that lie furthest from their means."""
        known = self.known
        unusual = np.abs(example - known.means) * self.rescaling
        shown = np.argsort(-unusual, kind="stable")[:_PREVIEWED]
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
        x = ((inputs[:] - self.known.means) * self.rescaling).astype(np.float32)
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
            items = _or_broken(self._matched(path, vectors), table.place)
            yield from with_kept(table, [""] * len(table.lines), items, how)

    def _array_rows(self, path: Path, how: ReadOptions) -> Iterator[Entry]:
        shape = files.map_array(path).shape
        step = max(1, _READ_VALUES // max(1, math.prod(shape[1:])))
        for first in range(0, max((*shape[:1], 1)), step):
            # Mapped anew, so that the pages which have been read are given back.
            array = files.map_array(path)
            part = array[first : first + step] if array.ndim == 2 else array
            vectors, place = (
                array_vectors(path, part, first, how.skip_broken),
                row_place(path, first),
            )
            yield from (Entry("", row) for row in _or_broken(self._matched(path, vectors), place))

    def from_python(self, inputs: Any, settings: Callable[[], DataSettings]) -> Any:
        source = "The batch"
        if hasattr(inputs, "iloc") and inputs.ndim == 2:
            table = tables.frame_table(source, inputs, self._layout(ReadOptions(settings())))
            return self._matched(source, table_vectors(table, list(table.numbers)))
        return self._matched(source, array_vectors(source, inputs))

    def _layout(self, how: ReadOptions) -> Layout:
        """Return the layout of a table of inputs, which may have other columns too."""
        wanted, reserved = self.known.names, reserved_columns(how.settings)
        count, kept = self.known.count, kept_names(how)
        layout = functools.partial(
            Layout,
            advice=not_a_number,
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

    def _matched(self, source: object, given: Vectors) -> np.ndarray:
        """Put the columns in the model's order: by name if both sides have names."""
        names, width = self.known.names, given.values.shape[1]
        if names and given.names and given.names != names:
            places = {plain(name): i for i, name in enumerate(given.names)}
            exact = {name: i for i, name in enumerate(given.names)}
            found = {name: exact.get(name, places.get(plain(name))) for name in names}
            if lacking := [name for name, place in found.items() if place is None]:
                raise InputError(f"{source} lacks columns that the model reads: {listed(lacking)}.")
            lists = {list_column(plain(name)) for name in names} - {None}
            for name in np.delete(given.names, np.array(list(found.values()))):
                if list_column(plain(name)) in lists:
                    raise InputError(
                        f"The lists in {source} are longer than the model's, which has no {name}. "
                        "Give vectors of the kind that it was trained on."
                    )
            return given.values[:, np.array(list(found.values()))]
        if width != self.known.count:
            raise InputError(
                f"{source} has {width:,} features, but the model reads {self.known.count:,}. Give "
                "the columns that it was trained on, in the same order."
            )
        return given.values

    @property
    def batch_size(self) -> int:
        return _BATCH

    @property
    def signatures(self) -> dict[str, SignatureInput]:
        row = SignatureInput("features", "float32", (self.known.count,), self.known.names)
        return {DEFAULT_SIGNATURE: row}

    def blank(self) -> np.ndarray:
        return np.zeros(self.known.count, np.float32)

    @functools.cached_property
    def rescaling(self) -> np.ndarray:
        """0 for a column that never varied, as the model has learnt nothing about it."""
        deviations = np.array(self.known.deviations)
        varies = deviations > np.finfo(np.float32).tiny
        return np.divide(1, deviations, out=np.zeros_like(deviations), where=varies)

    def probes(self, previews: Sequence[dict[str, str]]) -> Any:
        """Return random rows, from the mean to far outside the data."""
        noise = np.random.default_rng(0).normal(size=(_PROBES, self.known.count))
        spreads = np.geomspace(0.1, 4, _PROBES)[:, None] * self.known.deviations
        return (self.known.means + noise * spreads).astype(np.float32)


def _or_broken(rows: np.ndarray, place: Callable[[int], str]) -> Iterator[Any]:
    for row, is_whole in enumerate(np.isfinite(rows).all(axis=1)):
        yield rows[row] if is_whole else Broken(f"{place(row)}: a feature is no finite number")


def _is_word(name: str) -> bool:
    return re.search(r"[^\W\de_]", name) is not None
