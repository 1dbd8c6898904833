"""Pictures that come in bursts: several shots of one thing, which are no copies of each other.

A model that has seen one shot is sure of the rest. So out of fold, a burst is left out whole, or
the model's probabilities and its gate would expect every new picture to be as familiar.
"""

import numpy as np

from keras_selcurr.arrays import linked, unit

# Two pictures of a class are in one burst if they are this near, beside the class's usual distance.
# The first share is taken that leaves the class several bursts.
_NEAR = (0.55, 0.45, 0.35, 0.25)
_MAX_CLASS_SHARE = 0.25
_NEIGHBOURS = 8
_SAMPLED = 500
_CHUNK = 1024


def find_bursts(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Give each picture a number that it shares with the others of its burst."""
    bursts = np.arange(len(labels))
    for label in np.flatnonzero(np.bincount(labels) * _MAX_CLASS_SHARE >= 2):
        rows = np.flatnonzero(labels == label)
        own = _bursts_of_class(unit(features[rows]))
        bursts[rows] = rows[np.unique(own, return_index=True)[1]][own]
    return bursts


def _bursts_of_class(x: np.ndarray) -> np.ndarray:
    sample = x[:: 1 + len(x) // _SAMPLED]
    usual = np.median(_distances(sample @ sample.T)[np.triu_indices(len(sample), 1)])
    count, nearest, distances = min(_NEIGHBOURS, len(x) - 1), [], []
    for start in range(0, len(x), _CHUNK):
        cosines = x[start : start + _CHUNK] @ x.T
        nearest.append(np.argpartition(-cosines, count, axis=1)[:, : count + 1].copy())
        distances.append(_distances(np.take_along_axis(cosines, nearest[-1], axis=1)))
    for share in _NEAR:
        is_near = np.concatenate(distances) < share * usual
        bursts = linked(len(x), np.nonzero(is_near)[0], np.concatenate(nearest)[is_near])
        if np.bincount(bursts).max() <= _MAX_CLASS_SHARE * len(x):
            return bursts
    return np.arange(len(x))


def _distances(cosines: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(2 - 2 * cosines, 0))
