"""Kernel ridge regression onto labels or votes, with predictions that leave each group out.

The kernel is exp(gamma · (cosine − 1)). There is no intercept, so an input that is like no training
example gets the same score, 0, for every class.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, cho_solve, lapack

from keras_selcurr.tag_sets import are_tags, strata

FOLDS = 5
_CHUNK = 2048
_JUDGED, _STEP, _MOST_STEPS, _LEAST_GAIN = 5000, 4, 8, 0.001
_JITTER = 1e-3  # landmarks may be copies of each other


@dataclass(frozen=True)
class Problem:
    """What a head learns from. Examples with one number in `groups` are left out together.

    The targets are each example's `shares` of votes for the classes, or else its one-hot label.
    Where it `has_tags`, the shares say which it has, and its label is the rarest of them.
    """

    features: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    class_weights: np.ndarray
    shares: np.ndarray | None = None

    @classmethod
    def of(
        cls, features: np.ndarray, labels: np.ndarray, groups: np.ndarray, weights: np.ndarray
    ) -> "Problem":
        """Pose the problem for labels of either kind."""
        if not are_tags(labels):
            return cls(features, labels, groups, weights)
        return cls(features, strata(labels) % len(weights), groups, weights, labels)

    @property
    def has_tags(self) -> bool:
        return self.shares is not None and self.shares.dtype == bool

    @property
    def truth(self) -> np.ndarray:
        """The labels by which answers are judged: each example's class, or its tags."""
        return self.shares if self.shares is not None and self.has_tags else self.labels

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def classes(self) -> int:
        return len(self.class_weights)

    def take(self, rows: np.ndarray) -> "Problem":
        shares = None if self.shares is None else self.shares[rows]
        return Problem(
            self.features[rows], self.labels[rows], self.groups[rows], self.class_weights, shares
        )

    def directions(self, rows: np.ndarray) -> np.ndarray:
        return unit(self.features[rows])

    def targets(self, rows: np.ndarray) -> np.ndarray:
        if self.shares is not None:
            return self.shares[rows].astype(np.float32)
        return (self.labels[rows, None] == np.arange(self.classes)).astype(np.float32)


@dataclass(frozen=True)
class Ridge:
    """The scores of an input are its kernel with the examples `centres`, times `coefficients`.

    `held_out(rows)` gives, for training examples as if their group had not been there, their scores
    and their cosine with the nearest centre of each class. `penalty` is the ridge that was used.
    """

    centres: np.ndarray
    coefficients: np.ndarray
    held_out: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    penalty: float


def unit(features: np.ndarray) -> np.ndarray:
    x = features.astype(np.float32, copy=False)
    return x / np.sqrt(np.maximum(np.einsum("ij,ij->i", x, x), 1e-12))[:, None]


def chunks(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK))


def exact(problem: Problem, gamma: float, ridge: float) -> Ridge:
    """Solve the ridge with every example as a centre.

    With A = K⁻¹·Y, a group g is predicted as Y − (K⁻¹_gg)⁻¹·A.
    """
    order = np.argsort(problem.labels, kind="stable")
    x, y, places = problem.directions(order), problem.targets(order), np.argsort(order)
    kernel, nearest = x @ x.T, np.empty_like(y)
    for rows in chunks(np.arange(len(x))):
        cosines = kernel[rows[0] : rows[-1] + 1]
        nearest[rows] = _nearest(problem, cosines, order[rows], order)
        to_kernel(cosines, gamma)
    kernel[np.diag_indices(len(x))] = 1 + ridge / problem.class_weights[problem.labels[order]]
    root, _ = lapack.strtri(cholesky(kernel.T), lower=True, overwrite_c=True)  # K⁻¹ = rootᵀ·root
    coefficients = blas.strmm(1, root, blas.strmm(1, root, y, lower=True), lower=True, trans_a=True)
    scores = y - coefficients / np.einsum("ij,ij->j", root, root)[:, None]
    for rows in _shared_groups(problem.groups[order]):
        columns = root[:, rows]
        scores[rows] = y[rows] - np.linalg.solve(columns.T @ columns, coefficients[rows])
    return Ridge(
        order, coefficients, lambda rows: (scores[places[rows]], nearest[places[rows]]), ridge
    )


def on_landmarks(
    problem: Problem,
    gamma: float,
    ridge: float,
    landmarks: np.ndarray,
    folds: np.ndarray,
    advance: Callable[[int], None] = lambda _: None,
    loss: Callable[[np.ndarray, np.ndarray], float] | None = None,
) -> Ridge:
    """Solve by Nyström's approximation: all examples count, but only `landmarks` are centres.

    The examples pass through in chunks, so memory does not grow with them. An example is predicted
    from the folds other than its own. Given a `loss` of some rows and their scores, the ridge rises
    to where that is lowest for the first fold, as one that suited a sample need not suit them all.
    """
    order = landmarks[np.argsort(problem.labels[landmarks], kind="stable")]
    centres, size = problem.directions(order), len(order)
    factor = to_kernel(centres @ centres.T, gamma)
    factor[np.diag_indices(size)] += _JITTER
    # In the basis in which the landmarks' own kernel is the identity, float32 is precise enough.
    whitening, _ = lapack.strtri(cholesky(factor.T), lower=True, overwrite_c=True)
    grams = [np.zeros((size, size), np.float32, order="F") for _ in range(FOLDS)]
    moments = np.zeros((FOLDS, size, problem.classes), np.float32)
    for fold, gram in enumerate(grams):
        for rows in chunks(np.flatnonzero(folds == fold)):
            roots = np.sqrt(problem.class_weights[problem.labels[rows], None], dtype=np.float32)
            kernel = to_kernel(problem.directions(rows) @ centres.T, gamma)
            kernel *= roots
            basis = blas.strmm(1, whitening, kernel.T, lower=True, overwrite_b=True)
            blas.ssyrk(1, basis, beta=1, c=gram, lower=True, overwrite_c=True)
            moments[fold] += basis @ (problem.targets(rows) * roots)
            advance(len(rows))

    @functools.cache
    def solved(without: int | None, ridge: float) -> np.ndarray:
        kept = [fold for fold in range(FOLDS) if fold != without]
        gram = np.zeros_like(grams[0])
        for fold in kept:
            gram += grams[fold]
        gram[np.diag_indices(size)] += ridge
        weights = cho_solve((cholesky(gram), True), moments[kept].sum(axis=0), check_finite=False)
        return blas.strmm(1, whitening, weights, lower=True, trans_a=True)

    if loss and len(judged := np.flatnonzero(folds == 0)):
        judged = judged[:: 1 + len(judged) // _JUDGED]
        kernel = to_kernel(problem.directions(judged) @ centres.T, gamma)
        ridge = _descended(lambda own: loss(judged, kernel @ solved(0, own)), ridge)
    by_fold = [solved(fold, ridge) for fold in range(FOLDS)]

    def held_out(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cosines = problem.directions(rows) @ centres.T
        nearest = _nearest(problem, cosines, rows, order)
        kernel, scores = to_kernel(cosines, gamma), np.empty_like(nearest)
        for fold, coefficients in enumerate(by_fold):
            scores[folds[rows] == fold] = kernel[folds[rows] == fold] @ coefficients
        return scores, nearest

    return Ridge(order, solved(None, ridge), held_out, ridge)


def _descended(loss: Callable[[float], float], ridge: float) -> float:
    """Raise the ridge in steps, and return the one with the lowest loss.

    A ridge that is far too small does nothing, so the loss may be flat before it falls.
    """
    best, lowest = ridge, loss(ridge)
    for _ in range(_MOST_STEPS):
        if (now := loss(ridge := ridge * _STEP)) > (1 + _LEAST_GAIN) * lowest:
            break
        if now < (1 - _LEAST_GAIN) * lowest:
            best, lowest = ridge, now
    return best


def to_kernel(cosines: np.ndarray, gamma: float) -> np.ndarray:
    """Turn cosines into kernel values, in place."""
    cosines -= 1
    cosines *= gamma
    return np.exp(cosines, out=cosines)


def cholesky(matrix: np.ndarray) -> np.ndarray:
    """Factorise a matrix in Fortran's order, in place."""
    factor, failed_at = lapack.spotrf(matrix, lower=True, overwrite_a=True)
    if failed_at:
        raise np.linalg.LinAlgError("The kernel is not positive definite in float32.")
    return factor


def _nearest(
    problem: Problem, cosines: np.ndarray, rows: np.ndarray, centres: np.ndarray
) -> np.ndarray:
    """Return the largest cosine in each class outside the row's group, or −1.

    The centres must be sorted by class.
    """
    own = np.nonzero(problem.groups[rows, None] == problem.groups[centres])
    kept, cosines[own] = cosines[own], -1
    present, starts = np.unique(problem.labels[centres], return_index=True)
    nearest = np.full((len(rows), problem.classes), -1, np.float32)
    nearest[:, present] = np.maximum.reduceat(cosines, starts, axis=1)
    cosines[own] = kept
    return nearest


def _shared_groups(groups: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the rows of each group that has several."""
    order = np.argsort(groups, kind="stable")
    edges = np.flatnonzero(np.diff(groups[order], prepend=-1, append=-1))
    return (order[start:end] for start, end in itertools.pairwise(edges) if end - start > 1)
