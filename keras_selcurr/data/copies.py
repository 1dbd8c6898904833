"""Inputs that are one, but for a small edit or the way in which they were saved.

Comparing all pairs would take quadratic time. So each input gets a *sketch* of a few bytes, on most
of which near copies agree. Sorting by some of those bytes puts near copies next to each other, and
only neighbours are given the real test.
"""

import contextlib
import difflib
import functools
import itertools
import math
import pickle
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from keras_selcurr.arrays import linked
from keras_selcurr.data.examples import Examples, LazyRows, StackedRows, content_hash
from keras_selcurr.data.pictures import as_picture
from keras_selcurr.selection.roles import ExampleHashes

# Two inputs are compared if their sketches are neighbours in a sort and agree on enough bytes.
_SKETCH_BYTES = 32
_SORTS = 16
_MIN_AGREEING_BYTES = 19
_CHUNK_VALUES = 2**22
_CACHED_PICTURES = 2048
_COMPARED_CHARACTERS = 4000
_MIN_SHARED_WORDS = 0.95  # as a share of the words
_MIN_SKETCHED_WORDS = 12
# Chinese and Japanese have no spaces, so there each character counts. So do a number's sign and
# its marks, a smiley, and any other character that turns out to be no punctuation.
_UNSPACED = "\u3040-\u30ff\u4e00-\u9fff"
_WORD = re.compile(
    rf"(?:(?<!\w)-)?\d+(?:[.,:]\d+)*%?|[^\W{_UNSPACED}]+#?|[:;]-?[()]|[{_UNSPACED}]|(\S)"
)
COMPARED_SIDE = 32  # in pixels
_MAX_PICTURE_DIFFERENCE = 0.1  # overall, in standard deviations of the pixels
_MAX_PIXEL_DIFFERENCE = 0.6  # at any one place, likewise
_SAME_FEATURE = 0.005  # in standard deviations
# That limit shrinks until a row has no more neighbours than this by chance.
_CHANCE_NEIGHBOURS = 0.05
_SAMPLED_ROWS = 2000
# The width of a sketch's cells, as a multiple of how far near copies may differ.
_CELL = 6


class Similarity(NamedTuple):
    """The sketches of some inputs, `[inputs, bytes]`, and the test of two of them by their rows.

    Inputs that tie in a sort stand in the given `order`, which has the surest copies side by side.
    """

    sketches: np.ndarray
    are_alike: Callable[[int, int], bool]
    order: np.ndarray | None = None


Measure = Callable[[LazyRows], Similarity | None]


def with_copies(parts: Sequence[Examples], measure: Measure) -> list[Examples]:
    """Mark the near copies among all the parts, in each part's `copies`."""
    hashes = np.concatenate([part.hashes for part in parts])
    found = copy_hashes(StackedRows([part.inputs for part in parts]), hashes, measure)
    ends = np.cumsum([len(part) for part in parts])[:-1]
    return [replace(p, copies=c) for p, c in zip(parts, np.split(found, ends), strict=True)]


def copy_hashes(inputs: Any, hashes: np.ndarray, measure: Measure) -> np.ndarray:
    """Return, for each input, the least content hash among its near copies and itself."""
    distinct, firsts, places = np.unique(hashes, return_index=True, return_inverse=True)
    if len(distinct) < 2:
        return hashes
    order = np.argsort(firsts)  # a file on disk is read in its own order
    if (similarity := measure(LazyRows(inputs, firsts[order]))) is None:
        return hashes
    sets = np.empty(len(distinct), int)
    sets[order] = _sets(similarity)
    return distinct[np.unique(sets, return_index=True)[1]][sets][places]


def _sets(similarity: Similarity) -> np.ndarray:
    """Number the sets of inputs that are alike, directly or through others."""
    sketches, random = similarity.sketches, np.random.default_rng(0)
    sets, tried = np.arange(len(sketches)), set[tuple[int, int]]()
    first = sets if similarity.order is None else similarity.order
    for _ in range(_SORTS):
        keys = np.ascontiguousarray(sketches[:, random.choice(_SKETCH_BYTES, 8, replace=False)])
        order = first[np.argsort(keys.view("<u8").ravel()[first], kind="stable")]
        ranked, a, b = sketches[order], order[:-1], order[1:]
        is_close = np.count_nonzero(ranked[:-1] == ranked[1:], axis=1) >= _MIN_AGREEING_BYTES
        close = np.sort(np.column_stack([a, b])[is_close & (sets[a] != sets[b])], axis=1)
        new = set(map(tuple, close.tolist())) - tried
        tried |= new
        if alike := [pair for pair in new if similarity.are_alike(*pair)]:
            sets = linked(sets.max() + 1, *sets[np.array(alike)].T)[sets]
    return sets


def text_similarity(inputs: LazyRows) -> Similarity:
    """Take texts for copies if 19 words in 20 agree, whatever the case and punctuation."""
    words = [np.array([zlib.crc32(w.encode()) for w in _words(t)], np.uint32) for t in inputs[:]]
    known, counts = np.unique(np.concatenate(words), return_counts=True)
    factors, terms = np.random.default_rng(0).integers(
        2**63, size=(2, _SKETCH_BYTES, 1), dtype=np.uint64
    )
    sketches = np.empty((len(inputs), _SKETCH_BYTES), np.uint8)
    for row, own in enumerate(map(np.unique, words)):
        # MinHash of the rarer half, as the words of a template say little about which text it is.
        rare = own[np.argsort(counts[np.searchsorted(known, own)], kind="stable")]
        rare = rare[: max(_MIN_SKETCHED_WORDS, len(own) // 2)]
        sketches[row] = (rare * (factors | 1) + terms).min(axis=1) >> 32

    def are_alike(a: int, b: int) -> bool:
        x, y = words[a].tolist(), words[b].tolist()
        if len(set(x) ^ set(y)) > (1 - _MIN_SHARED_WORDS) * (len(x) + len(y)) + 1e-9:
            return False
        return (
            x == y
            or difflib.SequenceMatcher(None, x, y, autojunk=False).ratio() >= _MIN_SHARED_WORDS
        )

    return Similarity(sketches, are_alike, np.argsort([zlib.crc32(own.data) for own in words]))


def _words(text: str) -> list[str]:
    """Split a text into words without case. A text of punctuation alone is one word."""
    text = unicodedata.normalize("NFKC", text[:_COMPARED_CHARACTERS]).casefold()
    words = [
        found[0]
        for found in _WORD.finditer(text)
        if not found[1] or unicodedata.category(found[1])[0] not in "PC"
    ]
    return words or [ascii(text.strip())]


def picture_similarity(inputs: LazyRows) -> Similarity:
    """Compare pictures at a small size, whatever their brightness and contrast."""

    @functools.lru_cache(_CACHED_PICTURES)
    def standardised(row: int) -> np.ndarray:
        values = shrunk(inputs[row]).ravel()
        return (values - values.mean()) / (values.std() + 1)

    def are_alike(a: int, b: int) -> bool:
        difference = standardised(a) - standardised(b)
        return bool(
            np.abs(difference).max() < _MAX_PIXEL_DIFFERENCE
            and difference.std() < _MAX_PICTURE_DIFFERENCE
        )

    def chunk(rows: slice) -> np.ndarray:
        return np.stack([standardised(row) for row in range(len(inputs))[rows]])

    return Similarity(_projected(chunk, len(inputs), _MAX_PICTURE_DIFFERENCE), are_alike)


def shrunk(picture: np.ndarray) -> np.ndarray:
    """Shrink a picture to about the side at which pictures are compared, by block means."""
    if max(picture.shape[:2]) <= COMPARED_SIDE:
        return picture.astype(np.float32)
    image = as_picture(picture)
    return np.asarray(image.reduce(math.ceil(max(image.size) / COMPARED_SIDE)), np.float32)


def vector_similarity(inputs: LazyRows) -> Similarity:
    """Take vectors for copies if every feature agrees, as far as rounding goes."""
    sample = np.nan_to_num(inputs[:: math.ceil(len(inputs) / _SAMPLED_ROWS)].astype(float))
    means, deviations = sample.mean(axis=0), sample.std(axis=0)
    # A feature that is rarely anything but 0 may be constant in the sample, and must then be equal.
    deviations = np.where(deviations > 0, deviations, 1e-6)

    def standardised(rows: slice | int) -> np.ndarray:
        return (np.nan_to_num(inputs[rows]) - means) / deviations

    limit, columns = _SAME_FEATURE, np.sort((sample - means) / deviations, axis=0).T
    while limit > 1e-9 and len(inputs) * _chance_of_agreeing(columns, limit) > _CHANCE_NEIGHBOURS:
        limit /= 4

    def are_alike(a: int, b: int) -> bool:
        return bool(np.abs(standardised(a) - standardised(b)).max() < limit)

    return Similarity(_projected(standardised, len(inputs), limit), are_alike)


def _chance_of_agreeing(columns: np.ndarray, limit: float) -> float:
    """Return the chance that two rows agree in all these sorted, independent columns."""
    count = columns.shape[1]
    pairs = [np.sum(np.searchsorted(c, c + limit) - np.arange(1, count + 1)) for c in columns]
    return float(np.prod(np.maximum(pairs, 0) / math.comb(count, 2)))


def _projected(chunk: Callable[[slice], np.ndarray], count: int, limit: float) -> np.ndarray:
    """Sketch rows of numbers, to find those whose root mean square gap is below `limit`.

    Each byte is the cell in which a row falls along one random direction.
    """
    width, random = chunk(slice(1)).shape[1], np.random.default_rng(0)
    directions = random.normal(size=(width, _SKETCH_BYTES)) / (math.sqrt(width) * _CELL * limit)
    offsets, step = random.random(_SKETCH_BYTES), max(1, _CHUNK_VALUES // max(width, _SKETCH_BYTES))
    cells = (chunk(slice(row, row + step)) @ directions + offsets for row in range(0, count, step))
    return np.concatenate([np.mod(part, 256).astype(np.uint8) for part in cells])


def row_hashes(x: Any, groups: np.ndarray | None) -> ExampleHashes:
    """Hash any rows that an estimator takes. `groups` numbers their groups, if there are any."""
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
    return ExampleHashes(hashes, hashes, named, _row_copies(x, hashes))


def _row_copies(x: Any, hashes: np.ndarray) -> np.ndarray:
    """Find near copies among texts or rows of numbers, and exact ones among anything else."""
    if hasattr(x, "tocsr"):
        return hashes
    values = np.array(x, object) if isinstance(x, list | tuple) else np.asarray(x)
    if values.size == len(hashes) and all(isinstance(item, str) for item in values.flat):
        return copy_hashes(values.ravel(), hashes, text_similarity)
    with contextlib.suppress(TypeError, ValueError):
        if values.ndim == 2 and values.size and values.dtype.kind != "c":
            return copy_hashes(values.astype(float), hashes, vector_similarity)
    return hashes


def _content(row: Any) -> bytes:
    if isinstance(row, np.ndarray):
        return repr(row.tolist()).encode() if row.dtype.hasobject else row.tobytes()
    return repr(row).encode() if isinstance(row, str | list | tuple | dict) else pickle.dumps(row)
