"""Rows of mixed columns: numbers, categories, dates and texts, with gaps anywhere."""

import collections
import itertools
import keyword
import re
import shlex
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from keras_selcurr import limits
from keras_selcurr.data import cells, tables
from keras_selcurr.data.cells import FIRST_CODE, GAP_CODE, UNKNOWN_CODE, MixedColumns
from keras_selcurr.data.columns import holds_features, holds_numbers
from keras_selcurr.data.copies import Similarity, text_similarity, vector_similarity
from keras_selcurr.data.examples import Examples, LazyRows, Listing, content_hash, unread_examples
from keras_selcurr.data.readers.base import (
    DEFAULT_SIGNATURE,
    Entry,
    Preparation,
    Reader,
    ReadOptions,
    SignatureInput,
    broken_row,
    kept_names,
    with_kept,
)
from keras_selcurr.data.readers.text import ODD_TEXTS, TextReader, normalised_text
from keras_selcurr.data.tables.table import Layout, Table
from keras_selcurr.data.vectors import moments
from keras_selcurr.errors import InputError, listed
from keras_selcurr.files import is_table
from keras_selcurr.runs.config.schema import CATEGORY, DATE, NUMBER, TEXT, Config, DataSettings
from keras_selcurr.runs.facts import Column

_BATCH, _CHUNK, _PROBES = 512, 4096, 64
_PREVIEWED, _PREVIEW_CHARACTERS = 12, 200


class MixedReader(Reader):
    """Reads rows as arrays of objects, which `data.cells` describes."""

    prepared_name, dtype = "row", "float32"
    on_page = "table"
    hint, files = "ROWS.csv", "a table"

    @property
    def columns(self) -> list[Column]:
        return self.facts.columns

    @cached_property
    def text(self) -> TextReader | None:
        """The reader of the joined texts, if there are any."""
        return TextReader(self.facts) if self.facts.kind == "text-table" else None

    @property
    def batch_values(self) -> int:  # type: ignore[override]
        return self.text.batch_values + 8 * self.width if self.text else Reader.batch_values

    @property
    def batch_size(self) -> int:
        return self.text.batch_size if self.text else _BATCH

    @cached_property
    def width(self) -> int:
        """How many numbers a prepared row has before its tokens."""
        return sum(map(cells.number_count, self.columns))

    @staticmethod
    def normalised(raw: np.ndarray) -> bytes:
        cells = [normalised_text(c) if isinstance(c, str) and " " in c else c for c in raw]
        return repr(cells).encode()

    def check_supported(self) -> None:
        if self.text:
            self.text.check_supported()

    def measured(self, listing: Listing, config: Config, body: str) -> Self:
        content: MixedColumns = listing.content
        columns, texts = [], content.table.texts
        for (name, kind), own in zip(content.kinds.items(), _inputs(content.kinds), strict=True):
            column = Column(name=name, kind=kind, input=own)
            if kind == DATE:
                column = column.model_copy(update={"day_first": cells.has_day_first(texts[name])})
            columns.append(column)
        return self._with_facts(columns=columns)

    def read(self, listing: Listing, skip_broken: bool = False) -> Examples:
        rows = cells.raw_rows(listing.content.table, self.columns)
        for place, column in enumerate(self.columns):
            if column.kind == CATEGORY and (count := len(set(rows[:, place]))) > limits.CATEGORIES:
                option = shlex.quote(f"data.ignore_columns={column.name}")
                raise InputError(
                    f"A column may have {limits.CATEGORIES:,} categories, but {column.name} has "
                    f"{count:,}. Merge some, or leave it out with --set {option}."
                )
        hashes = np.array([content_hash(repr(row.tolist()).encode()) for row in rows], np.uint64)
        return replace(unread_examples(listing).holding(rows, hashes), normalise=self.normalised)

    def similarity(self, inputs: LazyRows) -> Similarity:  # type: ignore[override]
        """Take rows for copies if their texts are, and all else agrees as far as rounding goes."""
        rows, everything = inputs[:], np.arange(len(inputs))
        parts = [np.zeros(len(rows), np.float32)]
        for column, values in zip(self.columns, rows.T, strict=True):
            if column.kind == NUMBER:
                parts.append(values.astype(np.float32))
            elif column.kind != TEXT:  # as two numbers, which differ widely between any two words
                hashes = np.array([zlib.crc32(value.encode()) for value in values])
                parts += [half.astype(np.float32) for half in np.divmod(hashes, 2**16)]
        others = vector_similarity(LazyRows(np.column_stack(parts), everything))
        if not self.text:
            return others
        texts = text_similarity(LazyRows(self.texts(rows), everything))

        def are_alike(a: int, b: int) -> bool:
            return others.are_alike(a, b) and texts.are_alike(a, b)

        return Similarity(texts.sketches, are_alike, texts.order)

    def standardised(self, train: Examples, body: str) -> Self:
        """Learn the categories, and the statistics of each column.

        A category of one row counts as unknown, so that a model learns what to make of those.
        """
        columns = []
        for column, values in zip(self.columns, train.inputs[:].T, strict=True):
            learnt: dict[str, Any]
            if column.kind == TEXT:
                learnt = {"length": float(np.mean(list(map(len, values))))}
            elif column.kind == CATEGORY:
                counts = collections.Counter(values)
                gaps, ranked = counts.pop("", 0), sorted(counts, key=lambda c: (-counts[c], c))
                known = [category for category in ranked if counts[category] > 1]
                sizes = [gaps, len(ranked) - len(known), *map(counts.__getitem__, known)]
                learnt = {"categories": known, "shares": (np.array(sizes) / len(train)).tolist()}
            else:
                numbers = cells.date_numbers(values) if column.kind == DATE else values[:, None]
                means, deviations = moments(numbers, numbers.shape[1])
                learnt = {"means": means.tolist(), "deviations": deviations.tolist()}
            columns.append(column.model_copy(update=learnt))
        return self._with_facts(columns=columns)

    def describe(self) -> str:
        return f"rows of {len(self.columns):,} columns"

    def places(self) -> dict[str, list[int]]:
        return {column.name: [place] for place, column in enumerate(self.columns)}

    def preview(self, example: np.ndarray) -> dict[str, str]:
        """Show the texts, and then the first other cells."""
        parts = [
            f"{column.name[:40]} {value:.4g}"
            if column.kind == NUMBER
            else f"{column.name[:40]} {value.removesuffix('T00:00')[:40]}"
            for column, value in zip(self.columns, example, strict=True)
            if column.kind != TEXT and value == value and value != ""  # noqa: PLR0124 (not NaN)
        ]
        shown = ", ".join(parts[:_PREVIEWED]) + (", …" if parts[_PREVIEWED:] else "")
        text = "".join(self.texts(example[None]))
        cut = text[:_PREVIEW_CHARACTERS] + ("…" if text[_PREVIEW_CHARACTERS:] else "")
        return {"text": " | ".join(filter(None, (cut, shown)))}

    def texts(self, inputs: Any) -> Any:
        if not self.text:
            return ()
        rows = inputs[:][:, cells.text_order(self.columns)]
        return np.array([cells.BETWEEN_TEXTS.join(row) for row in rows], object)

    def numbers(self, inputs: Any) -> np.ndarray:
        """Return the part of prepared rows that stands before their tokens."""
        parts = [np.empty((len(inputs), 0), np.float32)]
        for column, codes, values in zip(self.columns, self._codes, inputs[:].T, strict=True):
            if column.kind == CATEGORY:
                parts.append(np.array([codes.get(v, UNKNOWN_CODE) for v in values], np.float32))
            elif column.kind != TEXT:
                own = cells.date_numbers(values) if column.kind == DATE else values
                parts.append(own.astype(np.float32))
        return np.column_stack(parts)

    @cached_property
    def _codes(self) -> list[dict[str, int]]:
        return list(map(category_codes, self.columns))

    def entries(self, path: Path, how: ReadOptions) -> Iterator[Entry]:
        if not is_table(path):
            raise InputError(f"This model reads {self.describe()}, got {path}. Give {self.files}.")
        count = itertools.count()
        for table in tables.read_parts(path, self._layout(how)):
            names = [str(next(count)) for _ in table.lines]
            yield from with_kept(table, names, self._rows_or_broken(table, how), how)

    def _rows_or_broken(self, table: Table, how: ReadOptions) -> list[Any]:
        broken = {}

        def refuse(row: int, problem: str) -> None:
            broken[row] = broken_row(table, row, problem, how)

        rows = cells.raw_rows(table, self.columns, refuse)
        return [broken.get(place, row) for place, row in enumerate(rows)]

    def from_python(self, inputs: Any, settings: Callable[[], DataSettings]) -> Any:
        if isinstance(inputs, Mapping):  # a list for each column, or a single row
            import pandas as pd  # slow to import

            is_row = any(np.ndim(value) == 0 for value in inputs.values())
            inputs = [inputs] if is_row else pd.DataFrame(inputs)
        if hasattr(inputs, "iloc") and inputs.ndim == 2:
            layout = self._layout(ReadOptions(settings()))
            return cells.raw_rows(tables.frame_table("The batch", inputs, layout), self.columns)
        if not (isinstance(inputs, list | tuple) and all(isinstance(r, Mapping) for r in inputs)):
            raise InputError(
                f"This model reads the columns {listed(self.places())} by name. Give a data frame "
                f"or a list of dictionaries, got a {type(inputs).__name__}."
            )
        return self.from_records("The batch", inputs)

    def from_records(self, source: str, records: Sequence[Mapping[str, Any]]) -> np.ndarray:
        """Read rows that each have their values under the table's own column names."""
        layout = self._layout(ReadOptions(DataSettings()))
        return cells.raw_rows(tables.records_table(source, records, layout), self.columns)

    def _layout(self, how: ReadOptions) -> Layout:
        """Return the layout of a table of inputs, which may have other columns too."""
        kinds = self.column_kinds(how.settings)
        is_wanted = holds_features(kinds)
        return Layout(
            f"the columns {listed(kinds)}",
            lambda names: sum(is_wanted(name, names) for name in names),
            holds_numbers(kinds),
            encoding=how.settings.encoding,
            kept=kept_names(how),
            lists=True,
            lenient=how.skip_broken,
        )

    @property
    def signatures(self) -> dict[str, list[SignatureInput]]:
        types = ("float32" if column.kind == NUMBER else "string" for column in self.columns)
        names = (column.input for column in self.columns)
        return {DEFAULT_SIGNATURE: list(map(SignatureInput, names, types))}

    def signature_arguments(self, batch: list[Any]) -> list[Any]:
        return np.stack(batch).T.tolist()

    def register_operations(self) -> None:
        if self.text:
            self.text.register_operations()

    def read_preparation(self, folder: Path) -> Preparation:
        tokenizer = self.text.read_tokenizer(folder) if self.text else None

        def prepare(items: Sequence[Any]) -> Iterator[np.ndarray]:
            rest = iter(items)
            while some := list(itertools.islice(rest, _CHUNK)):
                numbers = self.numbers(rows := np.stack(some))
                if tokenizer is None:
                    yield from numbers
                    continue
                for own, text in zip(numbers, self.texts(rows), strict=True):
                    yield np.concatenate([own, tokenizer.encode(text).ids], dtype=np.float32)

        return prepare

    def blank(self) -> np.ndarray:
        return np.array([np.nan if c.kind == NUMBER else "" for c in self.columns], object)

    def probes(self, previews: Sequence[dict[str, str]]) -> Any:
        """Return random rows, from usual ones to some far outside the data, with gaps."""
        random, rows = np.random.default_rng(0), np.tile(self.blank(), (_PROBES, 1))
        texts = [*(each["text"] for each in previews), *ODD_TEXTS]
        for place, column in enumerate(self.columns):
            if column.kind in (TEXT, CATEGORY):
                words = texts if column.kind == TEXT else [*column.categories[:20], "never seen"]
                values = random.choice(np.array(words, object), _PROBES)
            else:
                spreads = np.geomspace(0.1, 4, _PROBES) * column.deviations[0]
                values = (column.means[0] + random.normal(size=_PROBES) * spreads).astype("float32")
            if column.kind == DATE:
                values = np.datetime_as_string((values * 1440).astype(int).astype("datetime64[m]"))
            filled = random.random(_PROBES) > 0.1
            rows[filled, place] = values[filled].tolist()
        return rows


def category_codes(column: Column) -> dict[str, int]:
    known = {category: code for code, category in enumerate(column.categories, FIRST_CODE)}
    return {"": GAP_CODE} | known


def _inputs(names: Mapping[str, str]) -> list[str]:
    """Name the signature's inputs after the columns, as far as TensorFlow allows."""
    inputs: dict[str, str] = {}
    for place, name in enumerate(names, 1):
        own = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
        if not own[:1].isalpha() or keyword.iskeyword(own) or own == "self":
            own = f"column_{own or place}"
        while own.lower() in inputs:
            own = f"{own}_{place}"
        inputs[own.lower()] = own
    return list(inputs.values())
