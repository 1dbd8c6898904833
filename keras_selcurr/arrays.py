"""What a Python caller hands over in place of an array."""

from typing import Any

import numpy as np


def by_position(values: Any) -> Any:
    """Something whose i-th row is `values[i]`, also for an array of positions.

    pandas would look i up among its index's labels. Arrays that stay on disk are not read.
    """
    converts = hasattr(values, "to_numpy") or hasattr(values, "numpy")  # a frame, or a tensor
    if converts or isinstance(values, list | tuple | range):
        return np.asarray(values)
    return values


def class_indices(labels: Any) -> np.ndarray:
    """One label an example, from a vector, a column or one-hot rows."""
    rows = np.asarray(labels)
    return rows.argmax(axis=1) if rows.ndim == 2 and rows.shape[1] > 1 else rows.ravel()
