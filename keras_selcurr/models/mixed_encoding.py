"""Mixed columns on their way to a body: from raw rows in NumPy, and inside the SavedModel."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from keras_selcurr.arrays import Tensor
from keras_selcurr.data.columns import graph, times
from keras_selcurr.data.columns.dates import DATE_PARTS
from keras_selcurr.data.columns.words import FIRST_CODE, GAP_CODE, UNKNOWN_CODE
from keras_selcurr.data.readers.base import DEFAULT_SIGNATURE
from keras_selcurr.data.readers.mixed import BETWEEN_TEXTS, MixedReader, text_order
from keras_selcurr.data.readers.tokens import TOKENIZER_FILE
from keras_selcurr.models.blend.columns import ColumnSpace
from keras_selcurr.models.encodings import Answer, Encoding, TextEncoding, refusing_infinite
from keras_selcurr.runs.config.resolved import Resolved, ResolvedModel
from keras_selcurr.runs.folder import RunFolder


@dataclass(frozen=True)
class MixedEncoding(Encoding):
    """Prepares a row as its numbers, codes and parts of dates, and then its texts' tokens."""

    reader: MixedReader
    of_texts: TextEncoding | None = None

    needs_float32 = True

    @property
    def text(self) -> TextEncoding | None:
        return self.of_texts or (TextEncoding(self.reader.text) if self.reader.text else None)

    @property
    def cell_count(self) -> int:
        return self.reader.width

    @cached_property
    def space(self) -> ColumnSpace | None:
        return ColumnSpace.of_columns(self.reader.columns) if self.reader.width else None

    def with_text(self, text: TextEncoding | None) -> Self:
        return replace(self, of_texts=text)

    def fetched(self, config: Resolved, train: Any = ()) -> Self:
        texts = self.reader.texts(train) if len(train) else ()
        return self.with_text(self.text and self.text.fetched(config, texts))

    def save(self, run: RunFolder) -> None:
        if self.text:
            self.text.save(run)

    def restored(self, run: RunFolder, body: keras.Model) -> Self:
        return self.with_text(self.text and self.text.restored(run, body))

    def for_export(self) -> Self:
        return self.with_text(self.text and self.text.for_export())

    def prepared(self, raw: Any) -> np.ndarray:
        numbers = self.reader.numbers(rows := raw[:])
        if not self.text:
            return numbers
        tokens = self.text.prepared(self.reader.texts(rows))
        return np.concatenate([numbers, tokens], axis=1, dtype=np.float32)

    def batches(self, prepared: Any, rows: np.ndarray, body: keras.Model) -> Iterator[np.ndarray]:
        if self.text:
            return self.text.batches(self.tokens(prepared), rows, body)
        return super().batches(prepared, rows, body)

    def trimmed(self, batch: Any) -> Any:
        tokens = self.text.trimmed(batch[:, self.cell_count :]).shape[1] if self.text else 0
        return batch[:, : self.cell_count + tokens]

    def placeholder(self) -> Tensor:
        return keras.Input((None if self.text else self.cell_count,), name="row")

    def features(self, x: Tensor, body: str, settings: ResolvedModel) -> Tensor:
        """Apply a body for vectors to the columns, or put them beside a text body's features.

        Where that body is trained, the columns pass through a dense one of their own.
        """
        if not self.text:
            return self.own_features(x, body, settings)

        def columns(row: Tensor) -> list[Tensor]:
            if not self.space or settings.frozen:
                return self.smooth_features(row)
            return [self.own_features(row, "dense", settings)]

        return self.beside_text(x, body, settings, columns)

    def measured(self, raw: Any) -> Any:
        return self.reader.numbers(raw)

    def statistics(self, prepared: Tensor, xp: Any) -> Tensor | None:
        return self.space and self.space.statistics(prepared[:, : self.cell_count], xp)

    def guarded(self, answer: Answer) -> Answer:
        return refusing_infinite(answer)

    def signatures(self, answer: Answer) -> dict[str, Answer]:
        columns, guarded = self.reader.columns, self.guarded(answer)
        tokens = self.text and self.text.tokenizer.traced

        def from_columns(*raw: Tensor) -> dict[str, Tensor]:
            parts = [
                kind.in_graph(cells) for kind, cells in zip(self.reader.kinds, raw, strict=True)
            ]
            parts = times.relative_to_time(columns, parts, tf)
            if tokens:
                texts = [graph.text(raw[place]) for place in text_order(columns)]
                parts.append(tf.cast(tokens(tf.strings.join(texts, BETWEEN_TEXTS)), tf.float32))
            return guarded(tf.concat(parts, axis=1))

        return {DEFAULT_SIGNATURE: from_columns}

    def assets(self) -> dict[str, Any]:
        return {
            "columns": [own for kind in self.reader.kinds if (own := kind.assets()) is not None]
        } | (self.text.assets() if self.text else {})

    def about(self) -> dict[str, Any]:
        return {"inputs": [column.described() for column in self.reader.columns]}

    def write_preparation(self, folder: Path) -> dict[str, Any]:
        steps = (
            "Go through inputs in order. Give a number as it is. Give a category, in lower case, "
            f"as {FIRST_CODE} plus its place in categories, as {UNKNOWN_CODE} if it is not there, "
            f"or as {GAP_CODE} for a gap. Where match is value, first drop a number's leading "
            f"zeros, and those that end its decimals. Give a date, in UTC, as "
            f"{', '.join(DATE_PARTS)} (Monday), and a time as the last. Other gaps are NaN."
        )
        if any(column.unread_parts for column in self.reader.columns):
            steps += (
                " From the days of a date that has since, subtract those of that column. Then give "
                "0 for each of its unread_parts, counted from 0, unless that is NaN."
            )
        if not self.text:
            return {"prepare": steps}
        return self.text.write_preparation(folder) | {
            "prepare": f"{steps} Then join the texts with {BETWEEN_TEXTS!r}, by rising "
            f"length in inputs, and add their ids from {TOKENIZER_FILE}. Pad rows with -1."
        }
