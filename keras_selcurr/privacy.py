"""What keeps single training rows out of a model.

Whatever a model stores about its data must rest on at least `MIN_ROWS` distinct rows. This is not
differential privacy: docs/default.md says what a model can still reveal.
"""

import numpy as np

from keras_selcurr.arrays import linked

MIN_ROWS = 5
# Data is taken to have few possible inputs if most of its rows occur at least this often.
_FREQUENT = 10


def distinct_rows(copies: np.ndarray) -> np.ndarray:
    """Number a table's rows so that the copies of one input share a number.

    `copies` has the same value for exact and near copies. In a table with few possible rows, such
    as one of three yes-or-no columns, different cases coincide, so there every row counts.
    """
    _, numbers, sizes = np.unique(copies, return_inverse=True, return_counts=True)
    has_few_inputs = np.mean(sizes[numbers] >= _FREQUENT) > 0.5
    return np.arange(len(copies)) if has_few_inputs else numbers


def first_of_each(numbers: np.ndarray) -> np.ndarray:
    """Return the first row with each number, in the order of the rows."""
    return np.sort(np.unique(numbers, return_index=True)[1])


def bin_edges(values: np.ndarray, max_bins: int) -> np.ndarray:
    """Return float32 thresholds that divide the values of distinct rows into bins. NaN is ignored.

    The sorted values are cut into runs of at least `MIN_ROWS`, and each edge lies midway between
    the means of two runs. So no edge is one row's value, or can be turned into one.
    """
    ordered = np.sort(values[np.isfinite(values)]).astype(float)
    for size in (MIN_ROWS, max(MIN_ROWS, -(-len(ordered) // max_bins))):
        starts = [0]
        while len(starts) <= max_bins and starts[-1] + size < len(ordered):
            after_ties = np.searchsorted(ordered, ordered[starts[-1] + size - 1], "right")
            if len(ordered) - after_ties < MIN_ROWS:
                break
            starts.append(int(after_ties))
        if len(starts) <= max_bins:
            break
    if len(starts) < 2:
        return np.empty(0, np.float32)
    means = np.add.reduceat(ordered, starts) / np.diff([*starts, len(ordered)])
    exact = (means[:-1] + means[1:]) / 2
    # An edge that is rounded down divides float32 values as the exact one does.
    edges = exact.astype(np.float32)
    edges = np.unique(np.where(edges > exact, np.nextafter(edges, -np.inf), edges))
    below = np.searchsorted(ordered, edges, "right")
    return edges[(below >= MIN_ROWS) & (len(ordered) - below >= MIN_ROWS)]


def blurred(values: np.ndarray) -> np.ndarray:
    """Sort each column, and replace each run of `MIN_ROWS` values from the top by their mean."""
    ordered = np.sort(values, axis=0)[::-1].astype(float)
    starts = MIN_ROWS * np.arange(max(1, len(ordered) // MIN_ROWS))
    sizes = np.diff([*starts, len(ordered)])
    return np.repeat(np.add.reduceat(ordered, starts) / sizes[:, None], sizes, axis=0)


def merged_classes(features: np.ndarray, labels: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Merge each class of under `MIN_ROWS` distinct rows with its nearest, until none is left.

    The result numbers the merged classes from 0. With too few rows in all, it is one small class.
    """
    parts, inputs = (np.unique(values, return_inverse=True)[1] for values in (labels, copies))
    while count := parts.max():
        sizes = np.bincount(np.unique(np.column_stack([parts, inputs]), axis=0)[:, 0])
        if not len(small := np.flatnonzero(sizes < MIN_ROWS)):
            break
        means = np.zeros((count + 1, features.shape[1]), np.float32)
        np.add.at(means, parts, features / np.bincount(parts)[parts, None].astype(np.float32))
        half_squares, nearest = np.sum(means**2, axis=1) / 2, []
        for some in np.array_split(small, 1 + len(small) // 1000):
            closeness = means[some] @ means.T - half_squares
            closeness[np.arange(len(some)), some] = -np.inf
            nearest.append(closeness.argmax(axis=1))
        parts = linked(count + 1, small, np.concatenate(nearest))[parts]
    return parts
