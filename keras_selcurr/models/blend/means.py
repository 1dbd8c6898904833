"""The means view: linear discriminant analysis on a body's features."""

from typing import Any

import numpy as np

from keras_selcurr.arrays import Tensor, unit
from keras_selcurr.models.blend.problem import FOLDS, Problem, chunks
from keras_selcurr.models.blend.view import View
from keras_selcurr.privacy import MIN_ROWS, first_of_each

# The classes' shared covariance is shrunk by this share towards a sphere.
_SHRINKAGE = 0.3
_MAX_ROWS = 20_000
_MAX_WIDTH = 2048


class MeansView(View):
    """Scores a class by how near an input is to its mean, under a covariance that all share.

    A kernel's scores are near 0 for a plausible and an absurd class alike, and this view tells
    those apart. A class of fewer than five distinct rows gets no mean, and a score of 0.
    """

    def columns(self, problem: Problem) -> slice | None:
        suits = 0 < self.layout.body_width <= _MAX_WIDTH and problem.classes > 1
        return self.layout.body if suits else None

    def fit(self, problem: Problem) -> None:
        self._problem = problem
        rows = np.random.default_rng(problem.seed).permutation(first_of_each(problem.copies))
        rows = rows[:_MAX_ROWS]
        x, has = unit(problem.features[rows]), problem.indicators(rows)
        self._by_fold = [
            _discriminant(x[is_used], has[is_used])
            for is_used in (problem.folds[rows] != fold for fold in range(FOLDS))
        ]
        self._weights, self._offsets = _discriminant(x, has)

    def out_of_fold(self, rows: np.ndarray) -> np.ndarray:
        problem = self._problem
        logits = np.empty((len(rows), problem.classes), np.float32)
        for fold, (weights, offsets) in enumerate(self._by_fold):
            for places in chunks(np.flatnonzero(problem.folds[rows] == fold)):
                logits[places] = unit(problem.features[rows[places]]) @ weights + offsets
        return logits

    def logits(self, x: Tensor, xp: Any) -> Tensor:
        directions = x / xp.sqrt(xp.sum(x * x, axis=1, keepdims=True) + 1e-12)
        return xp.matmul(directions, self._weights) + self._offsets


def _discriminant(x: np.ndarray, has: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and offsets for unit vectors, where `has` marks each one's classes."""
    centre, sizes = x.sum(axis=0) / max(1, len(x)), has.sum(axis=0)
    x = x - centre
    means = has.T @ x * ((sizes >= MIN_ROWS) / np.maximum(sizes, 1))[:, None].astype(np.float32)
    residuals = x - has @ means / np.maximum(has.sum(axis=1, keepdims=True), 1)
    covariance = (1 - _SHRINKAGE) * (residuals.T @ residuals) / max(1, len(x))
    sphere = _SHRINKAGE * np.sum(residuals**2) / max(1, residuals.size)
    covariance[np.diag_indices(len(covariance))] += max(sphere, 1e-6)
    weights = np.linalg.solve(covariance, means.T)
    return weights, -np.einsum("ij,ji->i", centre + means / 2, weights)
