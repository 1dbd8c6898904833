"""Texts, which a body reads as token ids padded with −1."""

import importlib.util
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from keras_selcurr import files, limits, tables
from keras_selcurr.config.resolved import ResolvedModel
from keras_selcurr.config.schema import Data
from keras_selcurr.data.examples import Examples, content_hash
from keras_selcurr.data.listing import Listing
from keras_selcurr.data.sources import unread
from keras_selcurr.errors import InputError, listed
from keras_selcurr.inputs.base import Answer, Entry, Input, Preparation, Reading, Signatures, Tensor
from keras_selcurr.inputs.columns import broken_row, column_parts, in_order, with_kept
from keras_selcurr.names import spelling, well_formed
from keras_selcurr.progress import warn
from keras_selcurr.runs.damage import CHECKSUMS, reading, seal
from keras_selcurr.tables import Table

if TYPE_CHECKING:
    import keras

    from keras_selcurr.runs.folder import RunFolder

_BATCH, _BATCH_TOKENS, _PREVIEW_CHARACTERS = 32, 1536, 240
_TOKENIZER = "tokenizer.json"
_ODD = (
    "Où est l'İstanbul Straße? It's 12.5%, isn't it…",
    "雨の日 한국어 мир 😀",
    "word " * 600,
    "a",
)


@dataclass(frozen=True)
class TextInput(Input):
    tokenizer: Any = None

    name, dtype, hint = "text", "int32", "TEXTS.txt"
    files, prepared_name = "a .txt with one text a line, or a table", "token_ids"

    def check_supported(self) -> None:
        if importlib.util.find_spec("tensorflow_text") is None:
            raise InputError(
                "Texts need the package tensorflow-text, which is not installed. It has no build "
                "for Windows: use WSL there. Elsewhere, pip install tensorflow-text."
            )

    def read(self, listing: Listing, skip_broken: bool = False) -> Examples:
        texts = list(_checked(listing.content))
        hashes = np.array([content_hash(text.encode()) for text in texts], np.uint64)
        return replace(unread(listing).holding(np.array(texts, object), hashes), look=_look)

    def describe(self) -> str:
        return "texts"

    def preview(self, example: str) -> dict[str, str]:
        return {"text": example[:_PREVIEW_CHARACTERS] + "…" * (len(example) > _PREVIEW_CHARACTERS)}

    def entries(self, path: Path, how: Reading) -> Iterator[Entry]:
        if tables.is_table(path):
            for table, header in column_parts(path, how.settings.text_column, self.name, how):
                yield from _entries(table, table.texts[header], how)
        elif path.suffix.lower() == ".txt":
            for number, line in enumerate(tables.read_lines(path, how.settings.encoding), 1):
                if line.strip():
                    yield from _entries(Table(path, {}, {}, [number]), [line.rstrip("\r\n")], how)
        else:
            raise InputError(f"This model reads texts, got {path}. Give {self.files}.")

    def from_python(self, inputs: Any, settings: Callable[[], Data]) -> Sequence[Any]:
        return in_order(inputs, self.name, lambda: settings().text_column)

    def for_signature(self, items: Sequence[Any]) -> Iterable[Any]:
        return _checked(items)

    @property
    def batch_size(self) -> int:
        return _BATCH

    def fetched(self, body: str, max_tokens: int) -> Self:
        from keras_selcurr.models.tokenizer import Tokenizer  # KerasHub takes seconds to import

        return replace(self, tokenizer=Tokenizer.of_body(body, max_tokens))

    def save(self, run: "RunFolder") -> None:
        files.remove(run.tokenizer)
        with files.atomic(run.tokenizer) as folder:
            self.tokenizer.save(folder)
            seal(folder, folder / CHECKSUMS)

    def restored(self, run: "RunFolder", body: "keras.Model") -> Self:
        from keras_selcurr.models.tokenizer import Tokenizer

        folder, max_tokens = run.tokenizer, run.config().model.max_tokens
        with reading(settings := folder / "tokenizer.json", run.retrain):
            files.read_json(settings)
        with reading(min(folder.glob("vocab*"), default=folder / "vocabulary.txt"), run.retrain):
            tokenizer = Tokenizer.load(folder, max_tokens)
            if not (folder / CHECKSUMS).exists():
                # Half a vocabulary loads without an error. A body has at most a few rows to spare.
                rows = [getattr(layer, "vocabulary_size", None) or 0 for layer in body.layers]
                if tokenizer.pieces.vocabulary_size() < 0.9 * max(rows):
                    raise EOFError
        return replace(self, tokenizer=tokenizer)

    def prepared(self, raw: Any) -> Any:
        return self.tokenizer.encode(raw)

    def batches(
        self, prepared: Any, rows: np.ndarray, body: "keras.Model"
    ) -> Iterator[tuple[np.ndarray, float]]:
        """Texts of like length, which need no padding. Shuffled, the first few show the speed."""
        lengths = np.maximum(1, (prepared >= 0).sum(axis=1)[rows])
        order = np.argsort(lengths, kind="stable")
        ends = np.flatnonzero(np.diff(np.cumsum(lengths[order]) // _BATCH_TOKENS)) + 1
        parts, usual = np.split(order, ends) if len(rows) else [], lengths.sum() / max(1, len(rows))
        for place in np.random.default_rng(0).permutation(len(parts)):
            yield rows[parts[place]], lengths[parts[place]].sum() / usual

    def trimmed(self, batch: Any) -> Any:
        return batch[:, : max(1, (batch >= 0).sum(axis=1).max())]

    def placeholder(self) -> Tensor:
        import keras

        return keras.Input((None,), dtype=self.dtype, name="tokens")

    def features(self, x: Tensor, body: str, settings: ResolvedModel) -> Tensor:
        from keras_selcurr.models import pretrained

        return pretrained.text_features(body, x, settings)

    def in_training(self, body: "keras.Model", x: Tensor, tuned_for_cpu: bool) -> Tensor:
        from keras_selcurr.speed.padding import ByLength, TrimPadding

        return ByLength(body)(x) if tuned_for_cpu else body(TrimPadding()(x))

    def for_export(self) -> Self:
        return replace(self, tokenizer=self.tokenizer.unused())

    def signatures(self, answer: Answer) -> Signatures:
        import tensorflow as tf

        texts, tokens = tf.TensorSpec([None], tf.string, self.name), self.tokenizer.traced
        return {"serving_default": (lambda text: answer(tokens(text)), texts)}

    def register_operations(self) -> None:
        importlib.import_module("tensorflow_text")

    def assets(self) -> dict[str, Any]:
        """WordPiece has its vocabulary in the graph, and saving would walk every word again."""
        return {"tokenizer": self.tokenizer} if self.tokenizer.has_tables else {}

    def write_preparation(self, folder: Path) -> dict[str, Any]:
        from keras_selcurr.models.tokenizer_file import as_hugging_face

        files.write_text(folder / _TOKENIZER, json.dumps(as_hugging_face(self.tokenizer)))
        return {
            "max_tokens": self.tokenizer.max_tokens,
            "prepare": f"Encode each text with {_TOKENIZER}, which also cuts it to max_tokens. Pad "
            "the rows of a batch at their ends with -1.",
        }

    def read_preparation(self, folder: Path) -> Preparation:
        import tokenizers

        with reading(folder / _TOKENIZER, "export the run again."):
            tokenizer = tokenizers.Tokenizer.from_file(folder / _TOKENIZER).compile()
        return lambda texts: (
            np.array(tokenizer.encode(text).ids, np.int32) for text in _checked(texts)
        )

    def probes(self, previews: Sequence[dict[str, str]]) -> Sequence[Any]:
        return [*(each["text"] for each in previews if each["text"].strip()), *_ODD]


def _look(text: str) -> bytes:
    return " ".join(spelling(text).casefold().split()).encode()


def _entries(table: Table, texts: list[str], how: Reading) -> Iterator[Entry]:
    texts = list(map(well_formed, texts))
    items = (
        broken_row(table, row, problem, how) if (problem := _too_long(text, "this")) else text
        for row, text in enumerate(texts)
    )
    return with_kept(table, texts, items, how)


def _too_long(text: str, which: str) -> str | None:
    if len(text) <= limits.TEXT_CHARACTERS:
        return None
    return (
        f"A text may have {limits.TEXT_CHARACTERS:,} characters, but {which} has {len(text):,}. "
        "Shorten it: a model reads only its beginning."
    )


def _checked(texts: Sequence[Any]) -> Iterator[str]:
    """All are checked before the first is given."""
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
