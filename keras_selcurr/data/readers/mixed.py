"""Rows of mixed columns: numbers, categories, dates and texts, with gaps anywhere."""

import itertools
import keyword
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from keras_selcurr import limits
from keras_selcurr.data.columns import times
from keras_selcurr.data.columns.guesses import with_classes
from keras_selcurr.data.columns.kinds import ColumnKind, kind_of, statistics
from keras_selcurr.data.columns.reading import Refuse, raw_rows
from keras_selcurr.data.columns.words import GAP_CODE, UNKNOWN_CODE
from keras_selcurr.data.copies import Similarity, text_similarity, vector_similarity
from keras_selcurr.data.examples import Examples, LazyRows, Listing, content_hash, unread_examples
from keras_selcurr.data.readers.base import (
    DEFAULT_SIGNATURE,
    BlankCell,
    Entries,
    Preparation,
    Reader,
    ReadOptions,
    SignatureInput,
)
from keras_selcurr.data.readers.rows import RowReader
from keras_selcurr.data.readers.text import ODD_TEXTS, TextReader, normalised_text
from keras_selcurr.data.readers.tokens import ExportedTokenizer
from keras_selcurr.errors import InputError, listed
from keras_selcurr.files import is_table
from keras_selcurr.names import plain
from keras_selcurr.privacy import MIN_ROWS
from keras_selcurr.progress import say
from keras_selcurr.runs.config.schema import CATEGORY, TEXT, Config
from keras_selcurr.runs.facts import Column
from keras_selcurr.selection.gate import GAP, UNKNOWN

BETWEEN_TEXTS = ". "
_BATCH = 512
_CHUNK = 4096
_PROBES = 64
_PROBED_CHARACTERS = 200


class MixedReader(RowReader):
    """Reads rows as arrays of objects, with the values that `columns.reading` describes."""

    prepared_name, dtype = "row", "float32"
    on_page = "table"
    hint, files = "ROWS.csv", "a table"

    @property
    def columns(self) -> list[Column]:
        return self.facts.columns

    @cached_property
    def kinds(self) -> list[ColumnKind]:
        return list(map(kind_of, self.columns))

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
        return sum(kind.width for kind in self.kinds)

    @staticmethod
    def normalised(raw: np.ndarray) -> bytes:
        cells = [normalised_text(c) if isinstance(c, str) and " " in c else c for c in raw]
        return repr(cells).encode()

    def check_supported(self) -> None:
        if self.text:
            self.text.check_supported()

    def measured(self, listing: Listing, config: Config, body: str) -> Self:
        named = zip(listing.columns, _inputs(c.name for c in listing.columns), strict=True)
        columns = [column.with_(input=own) for column, own in named]
        guess = plain(config.data.guess_column or "")
        columns = [
            with_classes(c, listing.classes) if plain(c.name) == guess else c for c in columns
        ]
        return self._with_facts(columns=columns).with_header(listing, config.data)

    def read(self, listing: Listing, skip_broken: bool = False) -> Examples:
        rows = listing.content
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
        for kind, values in zip(self.kinds, rows.T, strict=True):
            parts += kind.compared(values)
        others = vector_similarity(LazyRows(np.column_stack(parts), everything))
        if not self.text:
            return others
        texts = text_similarity(LazyRows(self.texts(rows), everything))

        def are_alike(a: int, b: int) -> bool:
            return others.are_alike(a, b) and texts.are_alike(a, b)

        return Similarity(texts.sketches, are_alike, texts.order)

    def standardised(self, train: Examples, body: str) -> Self:
        """Learn the categories, and the statistics of each column."""
        rows, strata = train.inputs[:], train.target.strata(train.labels)
        own = zip(self.kinds, rows.T, strict=True)
        columns = [k.column.with_(**k.learnt(values, train.copies, body)) for k, values in own]
        for place, column in enumerate(columns):
            if times.DAYS in column.unread_parts:
                parts = self.kinds[place].numbers(rows[:, place])
                columns[place] = times.without_idle_parts(column, parts, strata)
        if any(column.unread_parts for column in columns):
            for place, parts in enumerate(self._with_facts(columns=columns).parts(rows)):
                if columns[place].unread_parts:
                    columns[place] = columns[place].with_(**statistics(parts, train.copies, body))
        unknown = {c.name: c.shares[UNKNOWN_CODE] for c in columns if c.kind == CATEGORY}
        if rare := [f"{share:.1%} of {name}" for name, share in unknown.items() if share]:
            say(
                f"Categories that fewer than {MIN_ROWS} distinct rows have are not stored, and "
                f"count as unknown: {listed(rare, 20)}."
            )
        return self._with_facts(columns=columns)

    def describe(self) -> str:
        return f"rows of {len(self.columns):,} columns"

    def places(self) -> dict[str, list[int]]:
        return {column.name: [place] for place, column in enumerate(self.columns)}

    @cached_property
    def blanks(self) -> list[BlankCell]:
        gaps = [
            BlankCell(kind.column.name, GAP, place, kind.gap)
            for place, kind in enumerate(self.kinds)
            if kind.width
        ]
        coded = [gap for gap in gaps if self.columns[gap.place].kind == CATEGORY]
        others = [gap for gap in gaps if self.columns[gap.place].kind != CATEGORY]
        return others + coded + [BlankCell(b.column, UNKNOWN, b.place, "\0") for b in coded]

    def has_blank(self, row: Any, blank: BlankCell) -> bool:
        kind = self.kinds[blank.place]
        number = kind.numbers(row[[blank.place]]).astype(float)[0, 0]
        if kind.column.kind != CATEGORY:
            return bool(np.isnan(number))
        return bool(number == (GAP_CODE if blank.kind == GAP else UNKNOWN_CODE))

    def preview(self, example: np.ndarray) -> dict[str, str]:
        return {"text": "".join(self.texts(example[None]))[:_PROBED_CHARACTERS]}

    def texts(self, inputs: Any) -> Any:
        if not self.text:
            return ()
        rows = inputs[:][:, text_order(self.columns)]
        return np.array([BETWEEN_TEXTS.join(row) for row in rows], object)

    def numbers(self, inputs: Any) -> np.ndarray:
        """Return the part of prepared rows that stands before their tokens."""
        return np.column_stack(self.parts(inputs[:]))

    def parts(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return the numbers of each column, as the model gets them."""
        own = zip(self.kinds, rows.T, strict=True)
        numbers = [kind.numbers(values).astype(np.float32) for kind, values in own]
        return times.relative_to_time(self.columns, numbers, np)

    def entries(self, path: Path, how: ReadOptions) -> Iterator[Entries]:
        if not is_table(path):
            raise InputError(f"This model reads {self.describe()}, got {path}. Give {self.files}.")
        return self.table_entries(path, how)

    def rows(self, values: list[np.ndarray], refuse: Refuse) -> np.ndarray:
        return raw_rows(self.columns, values)

    def from_array(self, inputs: Any) -> np.ndarray:
        raise InputError(
            f"This model reads the columns {listed(self.places())} by name. Give a data frame or "
            f"a list of dictionaries, with at least one row, got a {type(inputs).__name__}."
        )

    @property
    def signatures(self) -> dict[str, list[SignatureInput]]:
        return {DEFAULT_SIGNATURE: [SignatureInput(k.column.input, k.dtype) for k in self.kinds]}

    def signature_arguments(self, batch: list[Any]) -> list[Any]:
        own = zip(self.kinds, np.stack(batch).T.tolist(), strict=True)
        return [kind.arguments(values) for kind, values in own]

    def register_operations(self) -> None:
        if self.text:
            self.text.register_operations()

    def read_preparation(self, folder: Path) -> Preparation:
        tokenizer = ExportedTokenizer(folder) if self.text else None

        def prepare(items: Sequence[Any]) -> Iterator[np.ndarray]:
            rest = iter(items)
            while some := list(itertools.islice(rest, _CHUNK)):
                numbers = self.numbers(rows := np.stack(some))
                if tokenizer is None:
                    yield from numbers
                    continue
                for own, text in zip(numbers, self.texts(rows), strict=True):
                    yield np.concatenate([own, tokenizer(text)], dtype=np.float32)

        return prepare

    def blank(self) -> np.ndarray:
        return np.array([kind.gap for kind in self.kinds], object)

    def probes(self, previews: Sequence[dict[str, str]]) -> Any:
        """Return random rows, from usual ones to some far outside the data, with gaps."""
        random, rows = np.random.default_rng(0), np.tile(self.blank(), (_PROBES, 1))
        texts = [*(each["text"] for each in previews), *ODD_TEXTS]
        for place, kind in enumerate(self.kinds):
            values = kind.probes(texts, _PROBES, random)
            filled = random.random(_PROBES) > 0.1
            rows[filled, place] = values[filled].tolist()
        return rows


def text_order(columns: Sequence[Column]) -> list[int]:
    """Return the places of the texts, the shortest first, so that a title is never cut off."""
    texts = (place for place, column in enumerate(columns) if column.kind == TEXT)
    return sorted(texts, key=lambda place: columns[place].length)


def _inputs(names: Iterable[str]) -> list[str]:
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
