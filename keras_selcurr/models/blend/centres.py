"""Make the centres of a kernel, which lie among the training rows but are none of them.

A centre is the mean of a row's nearest neighbours, with two kinds of noise. Most of it follows the
neighbours' own spread, so that the centres describe the data as well as the rows would. The rest
points in any direction, so that no linear algebra on many centres can solve for a row.

Labels never decide who is in a neighbourhood. If they did, a centre would carry its rows' class,
and predictions that leave a row out would still know its label.
"""

import hashlib

import numpy as np

from keras_selcurr.arrays import rank_in_class, unit
from keras_selcurr.models.blend.problem import Problem, chunks
from keras_selcurr.privacy import MIN_ROWS, first_of_each

_NEIGHBOURS = 8
# Both kinds of noise, as shares of the neighbours' distance from their mean.
_NOISE_ALONG_DATA = 0.3
_NOISE_ANYWHERE = 0.1
# A centre is dropped if one row is nearer to it than this share of the fifth nearest's distance.
_MIN_DISTANCE_RATIO = 0.5
_MAX_SAMPLE = 16_000
_DENSITY_SAMPLE = 3000
_CHUNK_CENTRES = 256


def make_centres(problem: Problem, count: int) -> np.ndarray:
    """Return up to `count` unit vectors. With too few distinct rows, they are pure noise."""
    random = _secret_generator(problem)
    x = _distinct_directions(problem, random)
    if problem.is_throwaway:
        return x[:count]
    if len(x) >= MIN_ROWS:
        anchors = np.resize(_sparsest_first(x, random), count)
        made = [_near(x[some], x, random) for some in chunks(anchors, _CHUNK_CENTRES)]
        if len(centres := np.concatenate(made)) >= min(count, MIN_ROWS):
            return centres
    return unit(random.standard_normal((count, x.shape[1])))


def _secret_generator(problem: Problem) -> np.random.Generator:
    """Seed the noise by the examples' content, so that a run repeats but no export has the seed."""
    digest = hashlib.sha256(b"centres" + np.ascontiguousarray(problem.copies).tobytes()).digest()
    return np.random.default_rng([problem.seed, *digest])


def _distinct_directions(problem: Problem, random: np.random.Generator) -> np.ndarray:
    """Sample distinct rows from each class in turn, so that rare classes are among them."""
    rows = random.permutation(first_of_each(problem.copies))
    rows = rows[np.argsort(rank_in_class(problem.strata[rows]), kind="stable")[:_MAX_SAMPLE]]
    x = unit(problem.features[rows])
    # Rows can differ only in what this view does not read.
    return x[first_of_each(x.view(f"V{x.itemsize * x.shape[1]}").ravel())]


def _sparsest_first(x: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Shuffle the rows so that those with distant neighbours tend to come first.

    Where rows are dense, a few centres describe them all.
    """
    others = x[random.permutation(len(x))[:_DENSITY_SAMPLE]]
    distances = np.concatenate(
        [
            np.partition(1 - x[rows] @ others.T, 2, axis=1)[:, 2]
            for rows in chunks(np.arange(len(x)))
        ]
    )
    return np.argsort(random.exponential(size=len(x)) / np.maximum(distances, 1e-6) ** 2)


def _near(anchors: np.ndarray, x: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Make a centre near each anchor, and return those that single out none of the rows `x`."""
    size = min(_NEIGHBOURS, len(x))
    neighbours = x[np.argpartition(-anchors @ x.T, size - 1, axis=1)[:, :size]]
    means = neighbours.mean(axis=1)
    neighbours -= means[:, None]
    mixture = random.standard_normal((len(anchors), size), np.float32) / size**0.5
    along_data = np.einsum("ij,ijk->ik", mixture, neighbours)
    spreads = np.sqrt(np.einsum("ijk,ijk->i", neighbours, neighbours) / size)
    anywhere = spreads[:, None] * unit(random.standard_normal(means.shape, np.float32))
    centres = unit(means + _NOISE_ALONG_DATA * along_data + _NOISE_ANYWHERE * anywhere)

    nearest = np.partition(1 - centres @ x.T, MIN_ROWS - 1, axis=1)[:, :MIN_ROWS]
    return centres[nearest.min(axis=1) >= _MIN_DISTANCE_RATIO**2 * nearest.max(axis=1)]
