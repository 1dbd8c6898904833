"""Rows of numbers, checked once, wherever they come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from keras_selcurr import limits
from keras_selcurr.errors import InputError
from keras_selcurr.privacy import MIN_ROWS, distinct_rows, first_of_each
from keras_selcurr.runs.config.bodies import needs_no_training

_LARGEST = float(np.finfo(np.float32).max)
_CHUNK_VALUES = 2**22


@dataclass(frozen=True)
class Vectors:
    """Rows of float32 numbers, `[examples, features]`, with NaN for a gap.

    Bare arrays have no `names`. `place` names a row for an error. The features `unread` are left
    out of a model.
    """

    values: np.ndarray
    names: list[str] | None = None
    place: Callable[[int], str] = "row {}".format
    unread: Sequence[int] = ()

    def refuse(self, row: int, problem: str) -> NoReturn:
        raise InputError(f"{self.place(row)}: {problem}")


def array_vectors(source: object, array: Any, first: int = 0, lenient: bool = False) -> Vectors:
    """Check an array of rows of numbers.

    The array begins at the source's row `first`. If `lenient`, values may be infinite.
    """
    if hasattr(array, "toarray"):
        raise InputError(
            f"{source} is a sparse matrix, and a network needs it dense: call toarray()."
        )
    try:
        values = np.asarray(array)
        if values.dtype == object and values.ndim == 1:  # a column of lists
            values = np.asarray(values.tolist())
        values = values if values.dtype.kind in "fiubcmM" else values.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{source} must be rows of numbers, all of one length: {error}") from error
    if values.ndim != 2 or not values.size or values.dtype.kind not in "fiub":
        one = " For one example, pass [row]; for one feature, a column." if values.ndim == 1 else ""
        raise InputError(
            f"{source} must be real numbers of shape [examples, features], got {values.dtype} of "
            f"shape {list(values.shape)}.{one}"
        )
    check_feature_count(source, values.shape[1])
    vectors = Vectors(single(values), None, row_place(source, first))
    if not lenient and (bad := np.isinf(vectors.values)).any():
        row, column = map(int, np.unravel_index(bad.argmax(), bad.shape))
        vectors.refuse(
            row,
            f"feature {column} must be finite and within ±{_LARGEST:.1e}, got "
            f"{values[row, column]:g}. Mend it, or scale the column down.",
        )
    return vectors


def row_place(source: object, first: int) -> Callable[[int], str]:
    return lambda row: f"{source}, row {first + row}"


def check_feature_count(source: object, count: int) -> None:
    if count > limits.FEATURES:
        raise InputError(
            f"A vector may have {limits.FEATURES:,} features, but those of {source} have "
            f"{count:,}. Choose some of them, or project them."
        )


def single(values: np.ndarray) -> np.ndarray:
    """Round to float32, with one form of 0 and one of a gap, so that equal rows hash alike."""
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32) + np.float32(0)
    rounded[np.isnan(rounded)] = np.nan
    return rounded


def moments(rows: Any, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the standard deviation of each column, over the rows with no gap in it.

    A constant column has a deviation of exactly 0.
    """
    step = max(1, _CHUNK_VALUES // max(1, width))

    def total(of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        chunks = (rows[row : row + step].astype(float) for row in range(0, len(rows), step))
        return np.sum([np.nansum(of(chunk), axis=0) for chunk in chunks], axis=0)

    counts, first = np.maximum(total(np.isfinite), 1), np.nan_to_num(rows[0].astype(float))
    means = first + total(lambda x: x - first) / counts
    return means, np.sqrt(total(lambda x: (x - means) ** 2) / counts)


def column_statistics(rows: Any, copies: np.ndarray, body: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and the deviations by which a model standardises its columns.

    Where one row makes up much of a column's variance, its value could be worked out from them.
    Such a column is first clipped to its fifth smallest and largest values, except for a body that
    learns from scratch, which standardises as the papers do.
    """
    width = len(rows[0])
    means, deviations = moments(rows, width)
    if not needs_no_training(body):
        return means, deviations
    numbers, step = distinct_rows(copies), max(1, _CHUNK_VALUES // width)
    times, starts = np.bincount(numbers)[numbers], range(0, len(rows), step)
    largest, filled = np.zeros(width), np.zeros(width)
    for start in starts:
        squares = (rows[start : start + step] - means).astype(float) ** 2
        own = times[start : start + step, None]
        largest = np.fmax(largest, np.fmax.reduce(own * squares))
        filled += np.sum(np.isfinite(squares) / own, axis=0)
    is_exposed = (MIN_ROWS * largest > len(rows) * deviations**2) | (filled.round() < MIN_ROWS)
    exposed, distinct = np.flatnonzero(is_exposed & (filled > 0)), first_of_each(numbers)
    columns = np.concatenate([rows[s : s + step][:, exposed] for s in starts]).astype(float)
    for place, values in zip(exposed, columns[distinct].T, strict=True):
        values = np.sort(values[np.isfinite(values)])
        if len(values) >= 2 * MIN_ROWS:
            values = values.clip(values[MIN_ROWS - 1], values[-MIN_ROWS])
        is_enough = len(values) >= MIN_ROWS
        means[place] = values.mean() if is_enough else 0
        deviations[place] = values.std() if is_enough and np.ptp(values) else 1
    return means, deviations


def rescaling(deviations: Sequence[float]) -> np.ndarray:
    """Return 1 / deviation, and 0 for a column that never varied."""
    spreads = np.array(deviations, float)
    varies = spreads > np.finfo(np.float32).tiny
    return np.divide(1, spreads, out=np.zeros_like(spreads), where=varies)
