"""The words view: ridge regression on the TF-IDF of a text's tokens and pairs of tokens."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from keras_selcurr import limits
from keras_selcurr.arrays import Tensor
from keras_selcurr.environment import cores
from keras_selcurr.models.solving.ridge import FOLDS, Problem, chunks
from keras_selcurr.models.solving.solution import fit_scale
from keras_selcurr.models.views.columns import whole

# A token has the slot after its id, and 0 is no term. Pairs share the slots above, by a hash.
_PAIR_SLOTS, _MIXER = 524_287, 7919
_SLOTS = 1 + limits.VOCABULARY + _PAIR_SLOTS
# The rows of the tables for no term, and for a term that the model does not keep.
_NO_TERM, _OTHER_TERM = 0, 1
_MOST_TERMS, _LEAST_TERMS, _MOST_VALUES = 200_000, 2000, 2**21
_RIDGES, _TOLERANCE, _MOST_STEPS = (1.0, 0.3, 3.0), 0.03, 40
_BATCH_VALUES = 2**22
# Solving holds several numbers for each example and class.
MOST_SCORES = 2**26


def slots(tokens: Tensor, xp: Any) -> Tensor:
    """Return the slots of the terms in texts that are padded with −1. A repeat has the slot 0."""
    ids = whole(tokens, xp)
    pairs = xp.mod(xp.maximum(ids[:, :-1], 0) * _MIXER + xp.maximum(ids[:, 1:], 0), _PAIR_SLOTS)
    pairs = xp.where(ids[:, 1:] >= 0, pairs + (1 + limits.VOCABULARY), 0)
    ranked = xp.sort(xp.array(xp.concatenate([ids + 1, pairs], axis=1), "float32"), axis=1)
    is_new = ranked[:, 1:] > ranked[:, :-1]
    return whole(xp.concatenate([ranked[:, :1], xp.where(is_new, ranked[:, 1:], 0.0)], axis=1), xp)


@dataclass(frozen=True)
class Words:
    """A function from tokens to logits.

    Each slot has one of the `rows` of the tables: a term's `rarity`, or inverse document frequency,
    and its `scores` for the classes, which are already multiplied by that.
    """

    rows: Tensor
    rarity: Tensor
    scores: Tensor

    def __call__(self, tokens: Tensor, xp: Any) -> Tensor:
        terms = whole(xp.take(self.rows, slots(tokens, xp), axis=0), xp)
        squares = xp.sum(xp.square(xp.take(self.rarity, terms, axis=0)), axis=1, keepdims=True)
        return xp.sum(xp.take(self.scores, terms, axis=0), axis=1) / xp.sqrt(squares + 1e-12)

    def logits(self, tokens: np.ndarray) -> np.ndarray:
        step = max(1, _BATCH_VALUES // (tokens.shape[1] * self.scores.shape[1]))
        return np.concatenate([self(tokens[s : s + step], np) for s in range(0, len(tokens), step)])


class FittedWords(NamedTuple):
    """The mean of the folds' models, the `ridge` that they share, and logits `out_of_fold`.

    Logits are `scale` times the scores, less the classes' `shares`.
    """

    words: Words
    ridge: float
    out_of_fold: np.ndarray
    scale: float
    shares: np.ndarray


def fit_words(problem: Problem, folds: np.ndarray, advance: Callable[[int], None]) -> FittedWords:
    """Fit on the tokens `problem.features`. The largest fold chooses the ridge."""
    x, rows, rarity = _tf_idf(problem)
    labels, weights = problem.truth, problem.class_weights[problem.labels]
    targets = problem.targets(np.arange(len(problem)))
    targets -= (shares := np.average(targets, axis=0, weights=weights).astype(np.float32))
    roots = np.sqrt(weights, dtype=np.float32)[:, None]

    def solved(fold: int, ridge: float) -> np.ndarray:
        rest = np.flatnonzero(folds != fold)
        own, wanted = csr_array(x[rest] * roots[rest]), targets[rest] * roots[rest]
        scores = _ridge(own, wanted, ridge)
        if problem.has_tags:  # few words speak for a tag, so those are given more room
            room, mass = np.abs(scores), (own * own).sum(axis=0)
            scores = _ridge(
                own, wanted, ridge, room * mass.sum() / (mass @ room + np.float32(1e-12))
            )
        advance(1)
        return scores

    first, *others = np.argsort(-np.bincount(folds, minlength=FOLDS), kind="stable").tolist()
    held = np.flatnonzero(folds == first)
    with ThreadPoolExecutor(min(cores(), FOLDS)) as pool:
        tried = list(pool.map(lambda ridge: solved(first, ridge), _RIDGES))
        best = np.argmin([fit_scale(x[held] @ t, labels[held], weights[held])[1] for t in tried])
        by_fold = [tried[best], *pool.map(lambda fold: solved(fold, _RIDGES[best]), others)]
    out_of_fold = np.empty_like(targets)
    for fold, scores in zip([first, *others], by_fold, strict=True):
        out_of_fold[folds == fold] = x[np.flatnonzero(folds == fold)] @ scores
    scale = np.float32(fit_scale(out_of_fold, labels, weights)[0])
    words = Words(rows, rarity, np.mean(by_fold, axis=0) * rarity[:, None] * scale)
    return FittedWords(words, _RIDGES[best], out_of_fold * scale, float(scale), shares)


SOLVES = len(_RIDGES) + FOLDS - 1


def _tf_idf(problem: Problem) -> tuple[csr_array, np.ndarray, np.ndarray]:
    """Keep the most frequent terms. Return the texts' vectors, and the `rows` and `rarity`."""
    parts, count = [], len(problem)
    for some in chunks(np.arange(count)):
        found = slots(problem.features[some], np)
        ends = np.append(0, np.cumsum(np.count_nonzero(found, axis=1)))
        ones = np.ones(ends[-1], np.float32)
        parts.append(csr_array((ones, found[found > 0], ends), (len(some), _SLOTS)))
    present = csr_array(vstack(parts))
    texts = np.bincount(present.indices, minlength=_SLOTS)
    most = np.clip(_MOST_VALUES // problem.classes, _LEAST_TERMS, _MOST_TERMS)
    kept = np.argsort(-texts, kind="stable")[: min(most, np.count_nonzero(texts))]
    rows = np.full(_SLOTS, _OTHER_TERM, np.int32)
    rows[0], rows[kept] = _NO_TERM, 2 + np.arange(len(kept))
    rarity = np.append(0, 1 + np.log((1 + count) / (1 + np.append(1, texts[kept])))).astype("f4")
    terms = rows[present.indices]
    x = csr_array((rarity[terms], terms, present.indptr), (count, len(rarity)))
    lengths = np.sqrt(csr_array((x.data**2, terms, x.indptr), x.shape) @ np.ones(len(rarity), "f4"))
    x.data *= (terms != _OTHER_TERM) / np.repeat(lengths, np.diff(x.indptr))
    x.eliminate_zeros()
    return x, rows, rarity


def _ridge(x: csr_array, targets: np.ndarray, ridge: float, room: Any = 1) -> np.ndarray:
    """Solve (XDXᵀ + ridge·I)·A = targets by conjugate gradients for all classes, and return DXᵀA.

    D is diagonal, with the `room` of each term for each class.
    """
    transposed = csr_array(x.T)

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->j", a, b) + np.float32(1e-20)

    solution, rest, direction = np.zeros_like(targets), targets.copy(), targets.copy()
    size = start = dot(rest, rest)
    for _ in range(_MOST_STEPS):
        image = x @ (room * (transposed @ direction)) + np.float32(ridge) * direction
        step = size / dot(direction, image)
        solution += step * direction
        rest -= step * image
        size, before = dot(rest, rest), size
        if size.sum() <= _TOLERANCE**2 * start.sum():
            break
        direction = rest + size / before * direction
    return room * (transposed @ solution)
