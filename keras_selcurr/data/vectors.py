"""Rows of numbers, checked once, wherever they come from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_selcurr import limits
from keras_selcurr.data.tables.table import Table
from keras_selcurr.errors import InputError, listed

_LARGEST = float(np.finfo(np.float32).max)
FILL_IN = "Fill in missing values first, for example with each column's median, or drop their rows."


@dataclass(frozen=True)
class Vectors:
    """Rows of finite float32 numbers, `[examples, features]`. Bare arrays have no `names`."""

    values: np.ndarray
    names: list[str] | None = None


def array_vectors(source: object, array: Any, first: int = 0, gaps: bool = False) -> Vectors:
    """Check an array of rows of numbers.

    The array begins at the source's row `first`. With `gaps`, values need not be finite.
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
    return _checked(source, values, None, row_place(source, first), gaps)


def row_place(source: object, first: int) -> Callable[[int], str]:
    return lambda row: f"{source}, row {first + row}"


def table_vectors(table: Table, columns: list[str], gaps: bool = False) -> Vectors:
    if not columns:
        raise InputError(
            f"{table.source} has no column for a model to read: it needs image, text or numbers, "
            f"but has only {listed([*table.texts, *table.numbers])}."
        )
    values = np.column_stack([table.numbers[name] for name in columns])
    return _checked(table.source, values, columns, table.place, gaps)


def check_feature_count(source: object, count: int) -> None:
    if count > limits.FEATURES:
        raise InputError(
            f"A vector may have {limits.FEATURES:,} features, but those of {source} have "
            f"{count:,}. Choose some of them, or project them."
        )


def _checked(
    source: object,
    values: np.ndarray,
    names: list[str] | None,
    place: Callable[[int], str],
    gaps: bool,
) -> Vectors:
    check_feature_count(source, values.shape[1])
    with np.errstate(over="ignore"):
        single = values.astype(np.float32) + np.float32(0)  # −0 becomes 0, and so hashes alike
    if not gaps and (bad := ~np.isfinite(single)).any():
        row, column = map(int, np.unravel_index(bad.argmax(), bad.shape))
        labels = names or [f"feature {i}" for i in range(values.shape[1])]
        if not np.isnan(values[row, column]):
            raise InputError(
                f"{place(row)}: {labels[column]} must be finite and within ±{_LARGEST:.1e}, got "
                f"{values[row, column]:g}. Mend it, or scale the column down."
            )
        missing = np.isnan(values)
        where = listed(labels[i] for i in np.flatnonzero(missing.any(axis=0)))
        raise InputError(
            f"{place(row)}: {labels[column]} is missing, and a model needs every value. Rows with "
            f"gaps: {missing.any(axis=1).sum():,}, in {where}. {FILL_IN}"
        )
    return Vectors(single, names)
