"""Texts, which a body reads as token ids padded with −1."""

import importlib.util
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from keras_selcurr import limits
from keras_selcurr.data import tables
from keras_selcurr.data.columns.roles import kind_columns
from keras_selcurr.data.copies import text_similarity
from keras_selcurr.data.documents import is_document, read_document
from keras_selcurr.data.examples import Broken, Examples, Listing, content_hash, unread_examples
from keras_selcurr.data.pictures import files_below, only
from keras_selcurr.data.readers.base import (
    DEFAULT_SIGNATURE,
    Entries,
    Preparation,
    Reader,
    ReadOptions,
    SignatureInput,
    broken_row,
    column_parts,
    in_order,
    with_kept,
)
from keras_selcurr.data.readers.tokens import ExportedTokenizer
from keras_selcurr.data.tables import Table
from keras_selcurr.data.tables.typed import parts_of_rows
from keras_selcurr.errors import InputError, listed
from keras_selcurr.files import is_table
from keras_selcurr.names import spelling, well_formed
from keras_selcurr.progress import warn
from keras_selcurr.runs.config.schema import Config, DataSettings

_BATCH_SIZE = 32
_PREVIEW_CHARACTERS = 240
ODD_TEXTS = (
    "Où est l'İstanbul Straße? It's 12.5%, isn't it…",
    "雨の日 한국어 мир 😀",
    "word " * 600,
    "a",
)


class TextReader(Reader):
    """Reads strings. A kind of input that comes as strings can inherit all of this."""

    prepared_name, dtype = "token_ids", "int32"
    on_page = "text"
    hint, files = "TEXTS.txt", "a .txt with one text a line, a folder of documents, or a table"
    similarity, batch_values = staticmethod(text_similarity), 256

    @staticmethod
    def normalised(raw: str) -> bytes:
        return normalised_text(raw)

    def check_supported(self) -> None:
        if importlib.util.find_spec("tensorflow_text") is None:
            raise InputError(
                "Texts need the package tensorflow-text, which is not installed. It has no build "
                "for Windows: use WSL there. Elsewhere, pip install tensorflow-text."
            )

    def measured(self, listing: Listing, config: Config, body: str) -> Self:
        """Remember the column of texts, if it was found under another name than the settings'."""
        return self._with_facts(columns=list(listing.columns))

    def _column(self, settings: DataSettings) -> str:
        found = self.facts.columns
        return found[0].name if found else kind_columns(settings)[self.facts.kind]

    def texts(self, inputs: Any) -> Any:
        return inputs[:]

    def read(self, listing: Listing, skip_broken: bool = False) -> Examples:
        texts = list(_checked(listing.content))
        hashes = np.array([content_hash(text.encode()) for text in texts], np.uint64)
        return replace(
            unread_examples(listing).holding(np.array(texts, object), hashes),
            normalise=self.normalised,
        )

    def preview(self, example: str) -> dict[str, str]:
        return {
            "text": example[:_PREVIEW_CHARACTERS] + ("…" if example[_PREVIEW_CHARACTERS:] else "")
        }

    def entries(self, path: Path, how: ReadOptions) -> Iterator[Entries]:
        if is_table(path):
            parts = column_parts(path, self._column(how.settings), self.facts.kind, how)
            return (_entries(table, table.cells(header).texts, how) for table, header in parts)
        if path.is_dir():
            names = only(files_below(path), is_document, "documents", path)
            return Entries.gathered(_document(path / name, how) for name in names)
        if path.suffix.lower() == ".md":
            return Entries.gathered([_document(path, how)])
        if path.suffix.lower() == ".txt":
            return _lines(path, how)
        raise InputError(f"This model reads {self.describe()}, got {path}. Give {self.files}.")

    def from_python(self, inputs: Any, settings: Callable[[], DataSettings]) -> Sequence[Any]:
        return in_order(inputs, self.facts.kind, lambda: self._column(settings()))

    def for_signature(self, items: Sequence[Any]) -> Iterable[Any]:
        return _checked(items)

    @property
    def batch_size(self) -> int:
        return _BATCH_SIZE

    @property
    def signatures(self) -> dict[str, list[SignatureInput]]:
        return {DEFAULT_SIGNATURE: [SignatureInput(self.facts.kind, "string")]}

    def blank(self) -> str:
        return "text"

    def register_operations(self) -> None:
        importlib.import_module("tensorflow_text")

    def read_preparation(self, folder: Path) -> Preparation:
        tokenizer = ExportedTokenizer(folder)
        return lambda texts: map(tokenizer, _checked(texts))

    def probes(self, previews: Sequence[dict[str, str]]) -> Sequence[Any]:
        return [*(each["text"] for each in previews if each["text"].strip()), *ODD_TEXTS]


def normalised_text(text: str) -> bytes:
    return " ".join(spelling(text).casefold().split()).encode()


def _document(path: Path, how: ReadOptions) -> tuple[str, str | Broken]:
    try:
        return str(path), read_document(path, how.settings.encoding)
    except InputError as error:
        if not how.skip_broken:
            raise
        return str(path), Broken(str(error).partition(". ")[0])


def _lines(path: Path, how: ReadOptions) -> Iterator[Entries]:
    lines = enumerate(tables.read_lines(path, how.settings.encoding), 1)
    filled = ((number, [line.rstrip("\r\n")]) for number, line in lines if line.strip())
    parts = parts_of_rows(path, [""], filled)
    return (_entries(table, table.columns[0].texts, how) for table in parts)


def _entries(table: Table, texts: list[str], how: ReadOptions) -> Entries:
    texts = list(map(well_formed, texts))
    items = [
        broken_row(table, row, problem, how) if (problem := _too_long(text, "this")) else text
        for row, text in enumerate(texts)
    ]
    return with_kept(table, texts, items, how)


def _too_long(text: str, which: str) -> str | None:
    if len(text) <= limits.TEXT_CHARACTERS:
        return None
    return (
        f"A text may have {limits.TEXT_CHARACTERS:,} characters, but {which} has {len(text):,}. "
        "Shorten it: a model reads only its beginning."
    )


def _checked(texts: Sequence[Any]) -> Iterator[str]:
    """Check all the texts, and then give each one well formed."""
    empty = []
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(
                f"This model reads texts, so every input must be a str, but input {row} is "
                f'{text!r:.40}. For a missing text, pass "".'
            )
        if problem := _too_long(text, f"text {row + 1}"):
            raise InputError(problem)
        if not text.strip():
            empty.append(row + 1)
    if empty:
        warn(
            f"{len(empty):,} of {len(texts):,} texts are empty (number {listed(empty, 5)}), so the "
            "model has nothing to read in them."
        )
    return (well_formed(str(text)) for text in texts)
