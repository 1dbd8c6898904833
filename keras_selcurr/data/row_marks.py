"""Marks for whatever rows an estimator takes, so that copies can be told."""

import contextlib
import itertools
import pickle
from collections.abc import Iterable
from typing import Any

import numpy as np

from keras_selcurr.data.copies import copy_hashes
from keras_selcurr.data.examples import content_hash
from keras_selcurr.selection.eligibility import Marks


def row_marks(x: Any, groups: np.ndarray | None) -> Marks:
    """`groups` numbers each row's group, if there are any."""
    if hasattr(x, "tocsr"):
        matrix = x.tocsr(copy=True)
        matrix.sum_duplicates()
        spans = itertools.starmap(slice, itertools.pairwise(matrix.indptr))
        rows: Iterable[bytes] = (
            matrix.indices[s].tobytes() + matrix.data[s].tobytes() for s in spans
        )
    else:
        rows = map(_content, x if isinstance(x, list | tuple) else np.asarray(x))
    hashes = np.array([content_hash(row) for row in rows], np.uint64)
    named = np.zeros_like(hashes) if groups is None else groups.astype(np.uint64) + 1
    return Marks(hashes, hashes, named, _copies(x, hashes))


def _copies(x: Any, hashes: np.ndarray) -> np.ndarray:
    """Near copies are found among texts and among rows of numbers, and otherwise exact ones."""
    if hasattr(x, "tocsr"):
        return hashes
    values = np.array(x, object) if isinstance(x, list | tuple) else np.asarray(x)
    if values.size == len(hashes) and all(isinstance(item, str) for item in values.flat):
        return copy_hashes(values.ravel(), hashes, "text")
    with contextlib.suppress(TypeError, ValueError):
        if values.ndim == 2 and values.size and values.dtype.kind != "c":
            return copy_hashes(values.astype(float), hashes, "vector")
    return hashes


def _content(row: Any) -> bytes:
    if isinstance(row, np.ndarray):
        return repr(row.tolist()).encode() if row.dtype.hasobject else row.tobytes()
    return repr(row).encode() if isinstance(row, str | list | tuple | dict) else pickle.dumps(row)
