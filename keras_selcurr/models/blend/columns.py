"""Prepared columns as standardised numbers and indicators, which kernels and networks read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from keras_selcurr.arrays import Tensor
from keras_selcurr.data.columns.kinds import kind_of
from keras_selcurr.data.columns.words import FIRST_CODE, GAP_CODE
from keras_selcurr.data.vectors import rescaling
from keras_selcurr.runs.config.schema import CATEGORY
from keras_selcurr.runs.facts import Column, Features

LARGEST = float(np.finfo(np.float32).max)
# The most indicators for one column's categories, and about the most for all columns together.
_MAX_LEVELS = 48
_MAX_INDICATORS = 2048
_FARTHEST = 1e6  # in standard deviations


def whole(values: Tensor, xp: Any) -> Tensor:
    """Return as integers the indices that a model stores as floats."""
    return xp.array(values, "int32")


def is_finite(values: Tensor, xp: Any) -> Tensor:
    return xp.abs(values) <= LARGEST  # LiteRT has no operator for it


def asinh(x: Tensor, xp: Any) -> Tensor:
    size = xp.log(xp.abs(x) + xp.sqrt(x * x + 1))  # LiteRT has no operator for it
    return xp.where(x < 0, -size, size)


@dataclass(frozen=True)
class ColumnSpace:
    """A function from prepared cells to smooth features, the last of which is the constant 1.

    The cells at `numbers` are standardised, and their tails are drawn in by asinh. Those at
    `flagged` also get a flag for a gap. Each of `coded` gets an indicator of one of the `levels`,
    less its share of the training rows. `categories` are the cells that hold codes, with `sizes`.
    """

    numbers: Tensor
    means: Tensor
    scales: Tensor
    flagged: Tensor
    coded: Tensor
    levels: Tensor
    shares: Tensor
    categories: Tensor
    sizes: Tensor

    @classmethod
    def of_features(cls, known: Features) -> Self:
        scales, none = rescaling(known.deviations), np.empty(0, int)
        numbers = np.delete(np.arange(known.count), known.unread)
        means, flagged = np.array(known.means)[numbers], numbers if known.has_gaps else none
        return cls(numbers, _single(means), _single(scales[numbers]), flagged, *[none] * 5)

    @classmethod
    def of_columns(cls, columns: Sequence[Column]) -> Self:
        counts = [kind_of(column).width for column in columns]
        is_code = np.repeat([column.kind == CATEGORY for column in columns], counts)
        numbers, categories = np.flatnonzero(~is_code), np.flatnonzero(is_code)
        shares = [column.shares for column in columns if column.kind == CATEGORY]
        most = FIRST_CODE + np.clip(_MAX_INDICATORS // max(1, len(shares)), 2, _MAX_LEVELS)
        shown = [own[:most] for own in shares]
        means = [mean for column in columns for mean in column.means]
        scales = rescaling([each for column in columns for each in column.deviations])
        return cls(
            numbers,
            _single(means),
            _single(scales),
            np.intersect1d(numbers, np.cumsum(counts) - counts),  # a date's parts share one flag
            np.repeat(categories, list(map(len, shown))).astype(int),
            np.array([level for own in shown for level in range(len(own))], np.float32),
            np.array([share for own in shown for share in own], np.float32),
            categories,
            np.array(list(map(len, shares)), int),
        )

    @property
    def owners(self) -> np.ndarray:
        """The cell that each feature but the last comes from."""
        return np.concatenate([self.numbers, self.flagged, self.coded])

    @property
    def count(self) -> int:
        """How many cells are read."""
        return self.numbers.shape[0] + self.categories.shape[0]

    @property
    def shrinking(self) -> np.ndarray:
        """Factors that give the features about the constant's length, however many they are."""
        return np.append(np.full(len(self.owners), self.count**-0.5), 1).astype(np.float32)

    def smooth(self, cells: np.ndarray) -> np.ndarray:
        return self(cells, np) * self.shrinking

    def __call__(self, cells: Tensor, xp: Any) -> Tensor:
        parts = []
        if self.numbers.shape[0]:
            parts.append(asinh(self._standardised(cells, xp), xp))
        if self.flagged.shape[0]:
            parts.append(self._gaps(cells, xp))
        if self.coded.shape[0]:
            is_level = xp.equal(picked(cells, self.coded, xp), self.levels)
            parts.append(xp.array(is_level, "float32") - self.shares)
        return xp.pad(xp.concatenate(parts, axis=1), [[0, 0], [0, 1]], constant_values=1)

    def statistics(self, cells: Tensor, xp: Any) -> Tensor:
        """Measure, for a gate, how far a row's numbers lie from their means, and its unknown cells.

        Those count only beyond half of the row. A 0 or 1 for each of `Reader.blanks` follows.
        """
        unknown, lengths = [], []
        if self.numbers.shape[0]:
            lengths.append(xp.log1p(xp.mean(xp.abs(self._standardised(cells, xp)), axis=1)))
            unknown.append(self._gaps(cells, xp))
        blanks = list(unknown)
        if self.categories.shape[0]:
            codes = picked(cells, self.categories, xp)
            unknown.append(xp.array(codes < FIRST_CODE, "float32"))
            blanks += [xp.array(xp.equal(codes, float(c)), "float32") for c in range(FIRST_CODE)]
        share = xp.mean(xp.concatenate(unknown, axis=1), axis=1)
        measures = xp.stack([*lengths, xp.maximum(share, 0.5)], axis=1)
        return xp.concatenate([measures, *blanks], axis=1)

    def _gaps(self, cells: Tensor, xp: Any) -> Tensor:
        # LiteRT would turn "not at most" into "above", which NaN is not.
        return 1 - xp.array(is_finite(picked(cells, self.flagged, xp), xp), "float32")

    def _standardised(self, cells: Tensor, xp: Any) -> Tensor:
        x = picked(cells, self.numbers, xp)
        z = xp.where(is_finite(x, xp), x - self.means, 0.0) * self.scales
        return xp.clip(z, -_FARTHEST, _FARTHEST)


def picked(cells: Tensor, places: Tensor, xp: Any) -> Tensor:
    return xp.take(cells, whole(places, xp), axis=1)


def codes_in(cells: Tensor, places: Tensor, sizes: Tensor, xp: Any) -> Tensor:
    """Return the codes at these places. One that no category has counts as a gap."""
    codes = picked(cells, places, xp)
    return xp.where(xp.logical_and(codes >= 0, codes < sizes), codes, float(GAP_CODE))


def _single(values: Any) -> np.ndarray:
    return np.array(values, np.float32)
