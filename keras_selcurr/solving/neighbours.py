"""Each example's nearest others, by the cosine of their features."""

from collections.abc import Callable

import numpy as np

from keras_selcurr.solving.ridge import unit

_BLOCK_VALUES = 2**24


def nearest(
    features: np.ndarray, count: int, advance: Callable[[int], None]
) -> tuple[np.ndarray, np.ndarray]:
    """Their rows and their distances, `[examples, count]`, nearest first.

    Where there are too few, the distance is infinite.
    """
    x, count = unit(features), min(count, len(features))
    rows, cosines = np.empty((len(x), count), int), np.empty((len(x), count), np.float32)
    step = max(1, _BLOCK_VALUES // len(x))
    for start in range(0, len(x), step):
        own = slice(start, start + step)
        block = x[own] @ x.T
        places = np.arange(len(block))
        block[places, start + places] = -np.inf
        for k in range(count):  # for so few, this is quicker than a partition
            rows[own, k] = best = block.argmax(axis=1)
            cosines[own, k], block[places, best] = block[places, best], -np.inf
        advance(len(block))
    return rows, np.sqrt(np.maximum(2 - 2 * cosines, 0))
