"""Each example's nearest others, by the cosine of their features."""

from collections.abc import Callable

import numpy as np

from keras_selcurr.solving.ridge import unit

_BLOCK_VALUES = 2**24


def nearest(features: np.ndarray, count: int, advance: Callable[[int], None]) -> np.ndarray:
    """The distances to them, `[examples, count]`, nearest first, and infinite if there are few."""
    x, count = unit(features), min(count, len(features))
    cosines = np.empty((len(x), count), np.float32)
    step = max(1, _BLOCK_VALUES // len(x))
    for start in range(0, len(x), step):
        own = slice(start, start + step)
        block = x[own] @ x.T
        places = np.arange(len(block))
        block[places, start + places] = -np.inf
        for k in range(count):  # for so few, this is quicker than a partition
            best = block.argmax(axis=1)
            cosines[own, k], block[places, best] = block[places, best], -np.inf
        advance(len(block))
    return np.sqrt(np.maximum(2 - 2 * cosines, 0))
