"""The words view: ridge regression on the TF-IDF of a text's tokens and pairs of tokens."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from keras_selcurr import limits
from keras_selcurr.arrays import Tensor
from keras_selcurr.environment import cores
from keras_selcurr.models.blend.columns import whole
from keras_selcurr.models.blend.problem import FOLDS, Problem, chunks
from keras_selcurr.models.blend.view import View
from keras_selcurr.models.blend.weighing import scaled_loss
from keras_selcurr.privacy import MIN_ROWS, first_of_each
from keras_selcurr.progress import Progress, say

# A term is a token or a pair of tokens. A token has the slot after its id, and slot 0 is no term.
# Pairs share the slots above those, by a hash.
_PAIR_SLOTS = 524_287
_PAIR_MULTIPLIER = 7919
_SLOTS = 1 + limits.VOCABULARY + _PAIR_SLOTS
# The rows of the tables for no term, and for a term that the model does not keep.
_NO_TERM = 0
_OTHER_TERM = 1
# The table of scores has about this many values, within a range of terms.
_TABLE_VALUES = 2**21
_TERMS_RANGE = (2000, 200_000)
_PENALTIES = (1.0, 0.3, 3.0)
_TOLERANCE = 0.03
_MAX_STEPS = 40
_BATCH_VALUES = 2**22
# Solving holds several numbers for each example and class.
MAX_SCORES = 2**26


class WordsView(View):
    """The mean of five ridges, each fitted without one fold. The largest fold chooses the penalty.

    Only terms that at least five distinct texts have are kept.
    """

    gives_probabilities = True

    def columns(self, problem: Problem) -> slice | None:
        if not self.layout.token_count:
            return None
        if len(problem) * problem.classes > MAX_SCORES:
            say(
                "There are too many examples and classes for the words view, so the blend has none."
            )
            return None
        return self.layout.tokens

    def fit(self, problem: Problem) -> None:
        if not any(view.chosen.get("votes") for view in self.earlier.values()):
            problem = replace(problem, votes=None)
        x, self._rows, self._rarity = _tf_idf(problem)
        wanted = problem.wanted(np.arange(len(problem)))
        self._shares = np.average(wanted, axis=0, weights=problem.weights).astype(np.float32)
        with Progress("Weighing words", len(_PENALTIES) + FOLDS - 1) as progress:
            by_fold = self._fit_folds(x, wanted - self._shares, problem, progress.advance)
        self._out_of_fold = np.empty_like(wanted)
        for fold, weights in by_fold.items():
            rows = np.flatnonzero(problem.folds == fold)
            self._out_of_fold[rows] = x[rows] @ weights + self._shares
        self._scores = np.mean(list(by_fold.values()), axis=0) * self._rarity[:, None]
        self.batch_size = max(1, _BATCH_VALUES // (self.layout.token_count * problem.classes))

    def out_of_fold(self, rows: np.ndarray) -> np.ndarray:
        return self._out_of_fold[rows]

    def logits(self, x: Tensor, xp: Any) -> Tensor:
        terms = whole(xp.take(self._rows, slots(x, xp), axis=0), xp)
        squares = xp.sum(xp.square(xp.take(self._rarity, terms, axis=0)), axis=1, keepdims=True)
        sums = xp.sum(xp.take(self._scores, terms, axis=0), axis=1)
        return sums / xp.sqrt(squares + 1e-12) + self._shares

    def _fit_folds(
        self, x: csr_array, wanted: np.ndarray, problem: Problem, advance: Callable[[int], None]
    ) -> dict[int, np.ndarray]:
        """Return the terms' weights without each fold."""
        roots = np.sqrt(problem.weights)[:, None]

        def solved(fold: int, penalty: float) -> np.ndarray:
            rest = np.flatnonzero(problem.folds != fold)
            own, targets = csr_array(x[rest] * roots[rest]), wanted[rest] * roots[rest]
            weights = _ridge(own, targets, penalty)
            if problem.target.blank_is_answer:
                # Few words speak for a class, so those that do are penalised less the second time.
                sizes, mass = np.abs(weights), (own * own).sum(axis=0)
                variances = sizes * mass.sum() / (mass @ sizes + np.float32(1e-12))
                weights = _ridge(own, targets, penalty, variances)
            advance(1)
            return weights

        first, *others = np.argsort(-np.bincount(problem.folds, minlength=FOLDS), kind="stable")
        held = np.flatnonzero(problem.folds == first)
        judge = problem.take(held)

        def loss(weights: np.ndarray) -> float:
            scores = x[held[judge.judged]] @ weights + self._shares
            return scaled_loss(scores, judge)

        with ThreadPoolExecutor(min(cores(), FOLDS)) as pool:
            tried = list(pool.map(lambda penalty: solved(first, penalty), _PENALTIES))
            best = int(np.argmin(list(pool.map(loss, tried))))
            self.chosen["ridge"] = _PENALTIES[best]
            rest = pool.map(lambda fold: solved(fold, _PENALTIES[best]), others)
            return dict(zip([first, *others], [tried[best], *rest], strict=True))


def slots(tokens: Tensor, xp: Any) -> Tensor:
    """Return the slots of the terms in texts that are padded with −1. A repeat has the slot 0."""
    ids = whole(tokens, xp)
    pairs = xp.mod(
        xp.maximum(ids[:, :-1], 0) * _PAIR_MULTIPLIER + xp.maximum(ids[:, 1:], 0), _PAIR_SLOTS
    )
    pairs = xp.where(ids[:, 1:] >= 0, pairs + (1 + limits.VOCABULARY), 0)
    ranked = xp.sort(xp.array(xp.concatenate([ids + 1, pairs], axis=1), "float32"), axis=1)
    is_new = ranked[:, 1:] > ranked[:, :-1]
    return whole(xp.concatenate([ranked[:, :1], xp.where(is_new, ranked[:, 1:], 0.0)], axis=1), xp)


def _tf_idf(problem: Problem) -> tuple[csr_array, np.ndarray, np.ndarray]:
    """Keep the most frequent terms, and return the texts' vectors with two tables.

    The first has each slot's row in the second, which has each term's inverse document frequency.
    """
    parts, count = [], len(problem)
    for some in chunks(np.arange(count)):
        found = slots(problem.features[some], np)
        ends = np.append(0, np.cumsum(np.count_nonzero(found, axis=1)))
        ones = np.ones(ends[-1], np.float32)
        parts.append(csr_array((ones, found[found > 0], ends), (len(some), _SLOTS)))
    present = csr_array(vstack(parts))
    distinct = first_of_each(problem.copies)
    texts = np.bincount(present[distinct].indices, minlength=_SLOTS)
    most = min(np.clip(_TABLE_VALUES // problem.classes, *_TERMS_RANGE), np.sum(texts >= MIN_ROWS))
    kept = np.argsort(-texts, kind="stable")[:most]
    rows = np.full(_SLOTS, _OTHER_TERM, np.int32)
    rows[0], rows[kept] = _NO_TERM, 2 + np.arange(len(kept))
    frequencies = (1 + np.append(1, texts[kept])) / (1 + len(distinct))
    rarity = np.append(0, 1 - np.log(frequencies)).astype(np.float32)
    terms = rows[present.indices]
    x = csr_array((rarity[terms], terms, present.indptr), (count, len(rarity)))
    lengths = np.sqrt(csr_array((x.data**2, terms, x.indptr), x.shape) @ np.ones(len(rarity), "f4"))
    x.data *= (terms != _OTHER_TERM) / np.repeat(lengths, np.diff(x.indptr))
    x.eliminate_zeros()
    return x, rows, rarity


def _ridge(x: csr_array, targets: np.ndarray, penalty: float, variances: Any = 1) -> np.ndarray:
    """Solve (XDXᵀ + penalty·I)·A = targets by conjugate gradients for all classes, and return DXᵀA.

    D is diagonal, with the prior `variances` of each term's weight for each class.
    """
    transposed = csr_array(x.T)

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->j", a, b) + np.float32(1e-20)

    solution, rest, direction = np.zeros_like(targets), targets.copy(), targets.copy()
    size = start = dot(rest, rest)
    for _ in range(_MAX_STEPS):
        image = x @ (variances * (transposed @ direction)) + np.float32(penalty) * direction
        step = size / dot(direction, image)
        solution += step * direction
        rest -= step * image
        size, before = dot(rest, rest), size
        if size.sum() <= _TOLERANCE**2 * start.sum():
            break
        direction = rest + size / before * direction
    return variances * (transposed @ solution)
