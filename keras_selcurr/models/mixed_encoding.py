"""Mixed columns on their way to a body: from raw rows in NumPy, and inside the SavedModel."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from keras_selcurr.arrays import Tensor
from keras_selcurr.data import cells
from keras_selcurr.data.readers.base import DEFAULT_SIGNATURE
from keras_selcurr.data.readers.mixed import MixedReader, category_codes
from keras_selcurr.data.readers.text import TOKENIZER_FILE
from keras_selcurr.data.tables.numbers import GAPS
from keras_selcurr.models.encodings import Answer, Encoding, TextEncoding, refusing_infinite
from keras_selcurr.models.views.columns import ColumnSpace
from keras_selcurr.runs.config.resolved import Resolved, ResolvedModel
from keras_selcurr.runs.config.schema import CATEGORY, DATE, NUMBER
from keras_selcurr.runs.facts import Column
from keras_selcurr.runs.folder import RunFolder

# The groups are the year, month, day, hour and minute, and the sign, hours and minutes of a zone.
_ISO_DATE = (
    r"^(\d{4})-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
    r"(?:[t ](\d\d):(\d\d)(?::[\d.]+)? ?(?:z|([+-])(\d\d):?(\d\d)?)?)?$"
)
_DESCRIBED = {"name", "kind", "input", "categories", "day_first", "length"}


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

    def batches(
        self, prepared: Any, rows: np.ndarray, body: keras.Model
    ) -> Iterator[tuple[np.ndarray, float]]:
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
            parts = [self._numbers(place, values) for place, values in enumerate(raw)]
            if tokens:
                texts = [raw[place] for place in cells.text_order(columns)]
                texts = [tf.where(_is_gap(_folded(text)), "", text) for text in texts]
                ids = tokens(tf.strings.join(texts, cells.BETWEEN_TEXTS))
                parts.append(tf.cast(ids, tf.float32))
            return guarded(tf.concat([part for part in parts if part is not None], axis=1))

        return {DEFAULT_SIGNATURE: from_columns}

    def _numbers(self, place: int, values: Tensor) -> Tensor | None:
        kind = self.reader.columns[place].kind
        if kind == CATEGORY:
            words = _folded(values)
            codes = self._codes.lookup(f"{place}:" + tf.where(_is_gap(words), "", words))
            return tf.cast(codes, tf.float32)[:, None]
        if kind == DATE:
            return _date_numbers(_folded(values))
        return values[:, None] if kind == NUMBER else None

    @cached_property
    def _codes(self) -> Any:
        """One table for all categories, each under its column's place."""
        codes = {
            f"{place}:{category}": code
            for place, column in enumerate(self.reader.columns)
            for category, code in category_codes(column).items()
        }
        with tf.init_scope():
            source = tf.lookup.KeyValueTensorInitializer(list(codes), list(codes.values()))
            return tf.lookup.StaticHashTable(source, cells.UNKNOWN_CODE)

    def assets(self) -> dict[str, Any]:
        return {"codes": self._codes} | (self.text.assets() if self.text else {})

    def about(self) -> dict[str, Any]:
        columns = self.reader.columns
        described = (c.model_dump(include=_DESCRIBED, exclude_defaults=True) for c in columns)
        return {"inputs": [Column(**column) for column in described]}

    def write_preparation(self, folder: Path) -> dict[str, Any]:
        steps = (
            "Go through inputs in order. Give a number as it is. Give a category, in lower case, "
            f"as {cells.FIRST_CODE} plus its place in categories, as {cells.UNKNOWN_CODE} if it is "
            f"not there, or as {cells.GAP_CODE} for a gap. Give a date, in UTC, as "
            f"{', '.join(cells.DATE_PARTS)} (Monday). Other gaps are NaN."
        )
        if not self.text:
            return {"prepare": steps}
        return self.text.write_preparation(folder) | {
            "prepare": f"{steps} Then join the texts with {cells.BETWEEN_TEXTS!r}, by rising "
            f"length in inputs, and add their ids from {TOKENIZER_FILE}. Pad rows with -1."
        }


def _folded(strings: Tensor) -> Tensor:
    """Return strings in lower case, with single spaces inside and none outside."""
    valid = tf.strings.unicode_transcode(strings, "UTF-8", "UTF-8")
    spaced = tf.strings.regex_replace(valid, r"[\s\p{Z}]+", " ")
    return tf.strings.lower(tf.strings.strip(spaced), encoding="utf-8")


def _is_gap(folded: Tensor) -> Tensor:
    return tf.reduce_any(folded[:, None] == sorted(GAPS), axis=1)


def _date_numbers(dates: Tensor) -> Tensor:
    """Return the parts of ISO dates. A gap gives NaN, and what is no date gives infinity."""
    is_date = tf.strings.regex_full_match(dates, _ISO_DATE)
    valid = tf.where(is_date, dates, "1970-01-01")
    year, month, day, hour, minute, zone_hours, zone_minutes = (
        tf.strings.to_number(tf.strings.regex_replace(valid, _ISO_DATE, group), tf.int32)
        for group in (r"\1", r"\2", r"\3", r"0\4", r"0\5", r"\60\7", r"\60\8")
    )
    minutes = 60 * (hour - zone_hours) + minute - zone_minutes
    # Counted from March, a year has its leap day last.
    year, month = year - tf.cast(month < 3, tf.int32), (month + 9) % 12
    days = (
        365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day - 719469
    )
    parts = cells.date_parts(days + minutes // 1440, minutes % 1440, tf.gather)
    otherwise = tf.where(_is_gap(dates), math.nan, math.inf)[:, None]
    return tf.where(is_date[:, None], tf.cast(tf.stack(parts, axis=1), tf.float32), otherwise)
