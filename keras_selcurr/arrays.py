"""Arrays as callers hand them over, and shares and orders of their rows."""

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from keras_selcurr.errors import InputError

Arrays = dict[str, np.ndarray]
# An array of NumPy, or a tensor of a Keras backend.
Tensor = Any


def by_position(values: Any) -> Any:
    """Return something whose i-th row is `values[i]`, also for an array of positions.

    pandas would look i up among its index's labels. Arrays that stay on disk are not read.
    """
    converts = hasattr(values, "to_numpy") or hasattr(values, "numpy")  # a frame, or a tensor
    if converts or isinstance(values, list | tuple | range):
        return np.asarray(values)
    return values


def class_indices(labels: Any) -> np.ndarray:
    """Return one label for each example, from a vector, a column or one-hot rows."""
    rows = np.asarray(labels)
    return rows.argmax(axis=1) if rows.ndim == 2 and rows.shape[1] > 1 else rows.ravel()


def ceil_share(count: int, share: float) -> int:
    """Return ⌈count · share⌉ for the decimal that was meant: 100 × 0.55 is 55, not 56."""
    return math.ceil(count * Fraction(f"{share:.12g}"))


def easiest_first(
    difficulty: np.ndarray, labels: np.ndarray | None = None, seed: int = 0
) -> np.ndarray:
    """Return the indices by rising difficulty or, with `labels`, by rank within each class.

    Ties are broken at random, since files often come sorted by class.
    """
    order = np.lexsort((np.random.default_rng(seed).random(len(difficulty)), difficulty))
    if labels is None:
        return order
    return order[np.argsort(place_in_class(labels[order]), kind="stable")]


def rank_in_class(labels: np.ndarray) -> np.ndarray:
    """Count, for each row, the earlier rows of its class."""
    sizes = np.unique(labels, return_counts=True)[1]
    rank = np.empty(len(labels), int)
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    rank[np.argsort(labels, kind="stable")] = np.arange(len(labels)) - starts
    return rank


def place_in_class(labels: np.ndarray) -> np.ndarray:
    """Return each row's position within its class, from just above 0 to just below 1."""
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return (rank_in_class(classes) + 0.5) / sizes[classes]


def group_folds(groups: np.ndarray, folds: int, random: np.random.Generator) -> np.ndarray:
    """Return each row's fold, which is the same for all rows of a group."""
    names, places = np.unique(groups, return_inverse=True)
    return random.permutation(len(names))[places] % folds


def balancing_weights(labels: np.ndarray, classes: int = 0) -> np.ndarray:
    """Return a weight for each class's examples, with which all classes count the same."""
    sizes = np.bincount(labels, minlength=classes)
    return sizes.mean() / np.maximum(sizes, 1)


def concatenated(batches: Iterable[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """Join batches of named arrays or tensors into one array for each name."""
    parts = [{name: np.asarray(values) for name, values in batch.items()} for batch in batches]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def whole_labels(name: str, given: Any) -> np.ndarray:
    """Return the labels as an array of one type, and refuse any that is missing."""
    labels = np.asarray(given, object if isinstance(given, list | tuple) else None)
    if labels.ndim and labels.dtype.kind in "fO":
        import pandas as pd  # slow to import

        if (missing := pd.isna(labels)).any():
            row = np.argwhere(missing)[0, 0]
            raise InputError(
                f"{name}, row {row}: the label is missing. Fill it in, or drop the row."
            )
    try:
        return np.array(labels.tolist()) if labels.dtype == object else labels
    except ValueError as error:
        raise InputError(f"{name} must have one label for each example: {error}") from error


def linked(count: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Number the connected components of `count` rows, where each pair (a, b) is an edge."""
    from scipy.sparse import coo_array, csgraph  # slow to import

    links = coo_array((np.ones(len(a)), (a, b)), shape=(count, count))
    return csgraph.connected_components(links, directed=False)[1].astype(np.int64)


def sharing(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the sets of rows that equal values, in either array, link together."""
    a, b = (np.unique(values, return_inverse=True)[1] for values in (first, second))
    return linked(2 * len(a), a, len(a) + b)[a]


def unit(features: np.ndarray) -> np.ndarray:
    """Scale each row to length 1, in float32."""
    x = features.astype(np.float32, copy=False)
    return x / np.sqrt(np.maximum(np.einsum("ij,ij->i", x, x), 1e-12))[:, None]


def softmax(logits: Tensor, xp: Any = np) -> Tensor:
    """Return the softmax over the last axis. `xp` is NumPy or `keras.ops`."""
    odds = xp.exp(logits - xp.max(logits, axis=-1, keepdims=True))
    return odds / xp.sum(odds, axis=-1, keepdims=True)


def sigmoid(logits: Tensor, xp: Any = np) -> Tensor:
    """Return the logistic function, which does not overflow. `xp` is NumPy or `keras.ops`."""
    return xp.exp(xp.minimum(logits, 0.0)) / (1 + xp.exp(-xp.abs(logits)))


def exact_mean(values: np.ndarray) -> float:
    """Return a mean that does not depend on the order of the values."""
    return math.fsum(values.tolist()) / len(values)


def find_rows(wanted: np.ndarray, keys: np.ndarray) -> np.ndarray | None:
    """Return the row of `keys` that holds each wanted value, or None if any is missing."""
    if not np.isin(wanted, keys).all():
        return None
    order = np.argsort(keys)
    return order[np.searchsorted(keys, wanted, sorter=order)]
