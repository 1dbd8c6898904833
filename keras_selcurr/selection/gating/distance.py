"""How far features lie from the nearest class: Mahalanobis++ (Müller and Hein 2025).

Features are scaled to length 1, and all classes share one covariance. That is shrunk towards a
sphere and cut to its main directions, so it suits few examples and any number of features.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from keras_selcurr.arrays import group_folds
from keras_selcurr.selection.outputs import Array

_DIRECTIONS, _SHRINKAGE, _SAMPLE, _FOLDS = 64, 0.9, 2000, 5
_LEAST_SQUARE = 1e-4  # the root of a smaller one would magnify float32's rounding


@dataclass(frozen=True)
class Distance:
    """For a direction u, its square is the least of |u|² − |u·basis|² − 2·u·centres + offsets."""

    basis: np.ndarray
    centres: np.ndarray
    offsets: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, labels: np.ndarray) -> Self:
        return cls._of(_unit(features, np), labels, np.arange(len(labels)))

    @classmethod
    def _of(cls, u: np.ndarray, labels: np.ndarray, rows: np.ndarray) -> Self:
        # Slow to import, and only fitting needs them.
        from scipy.sparse import csr_array
        from sklearn.utils.extmath import randomized_svd

        _, places, sizes = np.unique(labels[rows], return_inverse=True, return_counts=True)
        shares = (1 / sizes[places]).astype(np.float32)
        means = csr_array((shares, (places, rows)), (len(sizes), len(u))) @ u
        some = np.random.default_rng(0).permutation(len(rows))[:_SAMPLE]
        rest = (u[rows[some]] - means[places[some]]) / np.float32(np.sqrt(len(some)))
        _, deviations, axes = randomized_svd(
            rest, _DIRECTIONS, n_iter=1, power_iteration_normalizer="none", random_state=0
        )
        own, sphere = (1 - _SHRINKAGE) * deviations**2, _SHRINKAGE * np.sum(rest**2) / u.shape[1]
        basis = (axes.T * np.sqrt(own / (own + sphere + 1e-12))).astype(np.float32)
        centres = means - means @ basis @ basis.T
        return cls(basis, centres.T.copy(), np.sum(means * centres, axis=1))

    def __call__(self, features: Array, xp: Any = np) -> Array:
        return self._from(_unit(features, xp), xp)

    def _from(self, u: Array, xp: Any) -> Array:
        own = xp.sum(u * u, axis=-1) - xp.sum(xp.square(xp.matmul(u, self.basis)), axis=-1)
        nearest = xp.min(xp.matmul(u, -2 * self.centres) + self.offsets, axis=-1)
        return xp.sqrt(xp.maximum(own + nearest, _LEAST_SQUARE))

    @classmethod
    def out_of_fold(
        cls, features: np.ndarray, labels: np.ndarray, groups: np.ndarray
    ) -> np.ndarray:
        """Each example's, as if its group had not been there. That takes two groups."""
        folds = group_folds(groups, _FOLDS, np.random.default_rng(0))
        u, distances = _unit(features, np), np.zeros(len(labels), np.float32)
        for fold in np.unique(folds) if folds.any() else ():
            others = cls._of(u, labels, np.flatnonzero(folds != fold))
            distances[folds == fold] = others._from(u[folds == fold], np)
        return distances


def _unit(features: Array, xp: Any) -> Array:
    return features / xp.sqrt(xp.sum(features * features, axis=-1, keepdims=True) + 1e-12)
