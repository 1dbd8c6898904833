"""Squared Mahalanobis distance from a robust estimate of each class.

The Minimum Covariance Determinant needs many more examples than dimensions, and features that
vary. On 500 examples of 512 features it gives every example the same distance. So features are
first projected onto their main components, and a class that is still too small shares the others'
covariance.
"""

import warnings

import numpy as np
from sklearn.covariance import MinCovDet
from sklearn.decomposition import PCA

from keras_selcurr.errors import InputError
from keras_selcurr.progress import Progress

_EXAMPLES_A_DIMENSION = 5
_MOST_FOR_PCA = 20_000
_MOST_FOR_MCD = 5_000
_JITTER = 1e-3


def project(features: np.ndarray, dimensions: int) -> np.ndarray:
    """The main components, without those that dead or duplicate units leave empty."""
    sample = features[:: 1 + len(features) // _MOST_FOR_PCA].astype(np.float64)
    if not np.ptp(sample, axis=0).any():
        return np.zeros((len(features), 1))
    pca = PCA(min(dimensions, *sample.shape), svd_solver="covariance_eigh").fit(sample)
    live = pca.components_[pca.explained_variance_ratio_ > 1e-8].astype(np.float32)
    return ((features - pca.mean_.astype(np.float32)) @ live.T).astype(np.float64)


def mcd_difficulty(
    features: np.ndarray, labels: np.ndarray, dimensions: int = 32, seed: int = 0
) -> np.ndarray:
    """Each example's squared distance from the robust centre of its class; larger is harder.

    Args:
        features: `[examples, features]`, such as a plainly trained body's outputs.
        labels: Each example's class.
        dimensions: The most components to keep. Small classes get fewer.
        seed: Of the estimator's random starts.
    """
    features, labels = np.asarray(features), np.ravel(labels)
    if features.ndim != 2 or len(features) != len(labels) or not np.isfinite(features).all():
        raise InputError(
            f"features must be finite, with one row for each of the {len(labels)} labels, got "
            f"shape {features.shape}."
        )
    classes, sizes = np.unique(labels, return_counts=True)
    # One number of dimensions for all classes, since a squared distance grows with it.
    supported = max(2, int(np.median(sizes)) // _EXAMPLES_A_DIMENSION)
    points = project(features, min(dimensions, supported))
    points /= points.std() or 1
    width, random = points.shape[1], np.random.default_rng(seed)
    members = [np.flatnonzero(labels == each) for each in classes]
    for rows in members:
        points[rows] -= np.median(points[rows], axis=0)
    pooled = np.zeros(width), points.T @ points / len(points) + _JITTER**2 * np.eye(width)
    difficulty = np.empty(len(points))
    with Progress("Fitting MCD", len(members)) as progress:
        for rows in members:
            distinct = random.permutation(np.unique(points[rows], axis=0))[:_MOST_FOR_MCD]
            enough = len(distinct) >= max(10, 3 * width)
            centre, covariance = _robust_fit(distinct, random) if enough else pooled
            offsets = points[rows] - centre
            difficulty[rows] = np.sum(offsets * np.linalg.solve(covariance, offsets.T).T, axis=1)
            progress.advance()
    return difficulty


def _robust_fit(points: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    # A unit can be dead within one class; the jitter keeps its covariance invertible.
    jittered = points + random.normal(0, _JITTER, points.shape)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about determinants, from trials that it then discards
        estimate = MinCovDet(random_state=int(random.integers(2**31))).fit(jittered)
    return estimate.location_, estimate.covariance_ + _JITTER**2 * np.eye(points.shape[1])
