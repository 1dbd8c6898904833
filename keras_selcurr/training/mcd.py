"""Squared Mahalanobis distance from a robust estimate of each class.

The Minimum Covariance Determinant needs many more examples than dimensions, and features that
vary. On 500 examples of 512 features it gives every example the same distance. So features are
first projected onto their main components, and a class that is still too small shares the others'
covariance.
"""

import warnings

import numpy as np
from scipy.stats import chi2
from sklearn.covariance import MinCovDet
from sklearn.decomposition import PCA

from keras_selcurr.arrays import class_indices
from keras_selcurr.errors import InputError
from keras_selcurr.progress import Progress

Estimate = tuple[np.ndarray, np.ndarray]  # a centre and a covariance

_EXAMPLES_A_DIMENSION = 5
_MAX_FOR_PCA = 20_000
_MAX_FOR_MCD = 5_000
# Past 500 points, scikit-learn goes from 30 random starts to 500.
_MAX_FOR_SEARCH = 500
_CONCENTRATION_STEPS = 30
_TYPICAL = 0.975
_JITTER = 1e-3


def project(features: np.ndarray, dimensions: int) -> np.ndarray:
    """Return the main components, without those that dead or duplicate units leave empty."""
    sample = features[:: 1 + len(features) // _MAX_FOR_PCA].astype(np.float64)
    if not np.ptp(sample, axis=0).any():
        return np.zeros((len(features), 1))
    pca = PCA(min(dimensions, *sample.shape), svd_solver="covariance_eigh").fit(sample)
    live = pca.components_[pca.explained_variance_ratio_ > 1e-8].astype(np.float32)
    return ((features - pca.mean_.astype(np.float32)) @ live.T).astype(np.float64)


def mcd_difficulty(
    features: np.ndarray, labels: np.ndarray, dimensions: int = 32, seed: int = 0
) -> np.ndarray:
    """Return each example's squared distance from its class's robust centre, as difficulty.

    Args:
        features: `[examples, features]`, such as a plainly trained body's outputs.
        labels: Each example's class, or one-hot rows.
        dimensions: The most components to keep. Small classes get fewer.
        seed: Of the estimator's random starts.

    Example:
    >>> features = np.random.default_rng(0).normal(size=(200, 2))
    >>> features[5] = 9
    >>> int(mcd_difficulty(features, np.arange(200) % 2).argmax())
    5
    """
    features, labels = np.asarray(features), class_indices(labels)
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
            distinct = random.permutation(np.unique(points[rows], axis=0))[:_MAX_FOR_MCD]
            enough = len(distinct) >= max(10, 3 * width)
            estimate = _robust_fit(distinct, random) if enough else pooled
            difficulty[rows] = _distances(points[rows], estimate)
            progress.advance()
    return difficulty


def _distances(points: np.ndarray, estimate: Estimate) -> np.ndarray:
    centre, covariance = estimate
    offsets = points - centre
    return np.sum(offsets @ np.linalg.inv(covariance) * offsets, axis=1)


def _robust_fit(points: np.ndarray, random: np.random.Generator) -> Estimate:
    """Fit FAST-MCD (Rousseeuw and Van Driessen 1999), searching among the first points."""
    # A unit can be dead within one class; the jitter keeps its covariance invertible.
    points = points + random.normal(0, _JITTER, points.shape)
    count, width = points.shape
    first = points[: max(_MAX_FOR_SEARCH, _EXAMPLES_A_DIMENSION * width)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about determinants, from trials that it then discards
        start = MinCovDet(random_state=int(random.integers(2**31))).fit(first)
    size, support = (count + width + 2) // 2, np.zeros(0, int)
    estimate = _estimate(first[start.raw_support_], size / count)
    for _ in range(_CONCENTRATION_STEPS):
        nearest = np.sort(np.argpartition(_distances(points, estimate), size - 1)[:size])
        if np.array_equal(nearest, support):
            break
        support, estimate = nearest, _estimate(points[nearest], size / count)
    typical = _distances(points, estimate) < chi2.ppf(_TYPICAL, width)
    return _estimate(points[typical], _TYPICAL)


def _estimate(inner: np.ndarray, share: float) -> Estimate:
    """Estimate a normal distribution from its innermost `share` (Croux et al. 1999)."""
    width, centre = inner.shape[1], inner.mean(axis=0)
    widening = share / chi2.cdf(chi2.ppf(share, width), width + 2)
    covariance = (inner - centre).T @ (inner - centre) / len(inner)
    return centre, widening * covariance + _JITTER**2 * np.eye(width)
