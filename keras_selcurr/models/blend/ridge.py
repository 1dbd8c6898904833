"""Kernel ridge regression, with exact predictions for each group as if it had been left out.

The kernel is exp(gamma · (cosine − 1)). There is no intercept, so an input that is like no training
example gets the same score, 0, for every class.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import blas, lapack

from keras_selcurr.arrays import unit
from keras_selcurr.models.blend.problem import CHUNK_ROWS, Problem, chunks

# Centres can lie very close together, so their own kernel gets this on its diagonal.
_JITTER = 1e-3
# A group's fit of itself stays this far below 1, so that rounding is never divided by 0.
_MIN_RESIDUAL = 1e-4


def kernel(a: np.ndarray, b: np.ndarray, gamma: float) -> np.ndarray:
    """Return the kernel between the unit vectors in `a` and those in `b`."""
    values = a @ b.T
    values -= 1
    values *= gamma
    return np.exp(values, out=values)


def exact_out_of_fold(problem: Problem, gamma: float, penalty: float) -> np.ndarray:
    """Return out-of-fold scores of the ridge that has every example as a centre.

    It is quick for a small sample, and only serves to choose settings. With A = K⁻¹·Y, a group g
    is predicted as Y − (K⁻¹_gg)⁻¹·A.
    """
    x, wanted = unit(problem.features), problem.wanted(np.arange(len(problem)))
    matrix = kernel(x, x, gamma)
    matrix[np.diag_indices(len(x))] = 1 + penalty / problem.weights
    root = _inverse_root(matrix.T)
    coefficients = _times(root, _times(root, wanted), transposed=True)
    scores = wanted - coefficients / np.einsum("ij,ij->j", root, root)[:, None]
    for rows in _groups(problem.groups):
        if len(rows) > 1:
            block = root[:, rows].T @ root[:, rows]
            scores[rows] = wanted[rows] - np.linalg.solve(block, coefficients[rows])
    return scores


class Ridge:
    """The ridge on given centres (Nyström's approximation), in which every example still counts.

    The examples pass through in chunks, so memory does not grow with their number. Making a Ridge
    makes that pass, after which `solve` is cheap for any penalty. `advance` counts the rows.
    """

    def __init__(
        self,
        problem: Problem,
        centres: np.ndarray,
        gamma: float,
        advance: Callable[[int], None] = lambda _: None,
    ) -> None:
        self._problem, self._centres, self._gamma = problem, centres, gamma
        own = kernel(centres, centres, gamma)
        own[np.diag_indices(len(centres))] += _JITTER
        # In the basis in which the centres' own kernel is the identity, float32 is precise enough.
        self._whitening = _inverse_root(own.T)
        self._gram, self._moments = self._sums(np.arange(len(problem)), self._whitening, advance)

    @property
    def outputs(self) -> int:
        return self._problem.classes

    def solve(self, penalty: float, damping: float = 0) -> np.ndarray:
        """Return the coefficients, by which the kernel with the centres gives the scores.

        `penalty` weighs the function's roughness, and `damping` the coefficients' own size.
        """
        matrix = self._gram.copy(order="F")
        if damping:
            blas.ssyrk(damping, self._whitening, beta=1, c=matrix, lower=True, overwrite_c=True)
        matrix[np.diag_indices(len(matrix))] += penalty
        root = _inverse_root(matrix)
        # In this basis the normal equations are the identity, so a row's leverage is its length².
        self._basis = _times(root, self._whitening)
        self._solution = _times(root, self._moments)
        return _times(self._basis, self._solution, transposed=True)

    def out_of_fold(self, rows: np.ndarray) -> np.ndarray:
        """Return the last solution's scores for these rows, each as if its group were absent."""
        groups, scores = self._problem.groups, np.empty((len(rows), self._problem.classes), "f4")
        places = np.full(len(groups), -1)
        places[rows] = np.arange(len(rows))
        members = np.flatnonzero(np.isin(groups, groups[rows]))
        for batch in _batches([members[group] for group in _groups(groups[members])]):
            own = np.concatenate(batch)
            found = self._without_large(own) if len(own) > CHUNK_ROWS else self._without(batch)
            scores[places[own][places[own] >= 0]] = found[places[own] >= 0]
        return scores

    def _without(self, groups: list[np.ndarray]) -> np.ndarray:
        """Leave out each of some small groups, by dividing its residuals by 1 − its leverage."""
        rows = np.concatenate(groups)
        x, wanted = self._weighted(rows, self._basis)
        residuals = wanted - x.T @ self._solution
        left_out = residuals / np.maximum(1 - np.einsum("ij,ij->j", x, x), _MIN_RESIDUAL)[:, None]
        ends = np.cumsum(list(map(len, groups)))
        for group, end in zip(groups, ends, strict=True):
            if len(group) > 1:
                own = slice(end - len(group), end)
                left_out[own] = _solve_complement(x[:, own].T @ x[:, own], residuals[own])
        return (wanted - left_out) / np.sqrt(self._problem.weights[rows, None])

    def _without_large(self, rows: np.ndarray) -> np.ndarray:
        """Leave out one large group, by taking its part out of the normal equations."""
        lower, moments = self._sums(rows, self._basis)
        solution = _solve_complement(lower + np.tril(lower, -1).T, self._solution - moments)
        coefficients = _times(self._basis, solution, transposed=True)
        return np.concatenate([self._kernel(some) @ coefficients for some in chunks(rows)])

    def _kernel(self, rows: np.ndarray) -> np.ndarray:
        return kernel(unit(self._problem.features[rows]), self._centres, self._gamma)

    def _weighted(self, rows: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' features in a basis, as columns, and their targets, both weighted."""
        roots, values = np.sqrt(self._problem.weights[rows, None]), self._kernel(rows)
        values *= roots
        x = blas.strmm(1, basis, values.T, lower=True, overwrite_b=True)
        return x, self._problem.wanted(rows) * roots

    def _sums(
        self, rows: np.ndarray, basis: np.ndarray, advance: Callable[[int], None] = lambda _: None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' part of the normal equations: the lower half of XᵀX, and XᵀY."""
        gram = np.zeros(basis.shape, np.float32, order="F")
        moments = np.zeros((len(basis), self._problem.classes), np.float32)
        for some in chunks(rows):
            x, wanted = self._weighted(some, basis)
            blas.ssyrk(1, x, beta=1, c=gram, lower=True, overwrite_c=True)
            moments += x @ wanted
            advance(len(some))
        return gram, moments


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """Return the lower triangle R with RᵀR = matrix⁻¹. A matrix in Fortran's order is reused."""
    factor, failed_at = lapack.spotrf(matrix, lower=True, overwrite_a=True)
    if failed_at:
        raise np.linalg.LinAlgError("The kernel is not positive definite in float32.")
    return lapack.strtri(factor, lower=True, overwrite_c=True)[0]


def _times(triangle: np.ndarray, matrix: np.ndarray, transposed: bool = False) -> np.ndarray:
    return blas.strmm(1, triangle, matrix, lower=True, trans_a=transposed)


def _solve_complement(leverage: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve (I − leverage) · x = right."""
    identity = np.eye(len(leverage), dtype=np.float32)
    return np.linalg.solve(identity * (1 + _MIN_RESIDUAL / 10) - leverage, right)


def _groups(groups: np.ndarray) -> list[np.ndarray]:
    """Return the rows of each group."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def _batches(groups: list[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """Pack whole groups into chunks. A group that is larger than a chunk comes alone."""
    batch, size = list[np.ndarray](), 0
    for group in groups:
        if batch and size + len(group) > CHUNK_ROWS:
            yield batch
            batch, size = [], 0
        batch.append(group)
        size += len(group)
    yield batch
