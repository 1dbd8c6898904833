"""`pixels.fit_image` without TensorFlow.

Pillow has the same filter, but rounds some pixels the other way, and that can change
a label. So this does TensorFlow's float32 arithmetic, in the same order.
"""

import functools
import math

import numpy as np

from keras_selcurr.data.listing import Shape

_HALF, _ONE = np.float32(0.5), np.float32(1)


def fit_in_numpy(image: np.ndarray, shape: Shape) -> np.ndarray:
    if image.shape[:2] != shape[:2]:
        for size in shape[:2]:
            image = np.ascontiguousarray(_resized_rows(image, size).swapaxes(0, 1))
        image = np.rint(image).clip(0, 255).astype(np.uint8)
    if image.shape[2] == shape[2]:
        return image
    if shape[2] == 3:
        return image.repeat(3, axis=2)
    return ((image @ np.array([[299], [587], [114]]) + 500) // 1000).astype(np.uint8)


def _resized_rows(image: np.ndarray, size: int) -> np.ndarray:
    result = np.zeros((size, *image.shape[1:]), np.float32)
    for rows, weights in zip(*_taps(len(image), size), strict=True):
        result += image[rows] * weights[:, None, None]
    return result


@functools.lru_cache(64)
def _taps(before: int, after: int) -> tuple[np.ndarray, np.ndarray]:
    """The old rows that each new one reads, and their weights under a triangle: [taps, after]."""
    step = _ONE / (np.float32(after) / np.float32(before))
    radius, centres = max(step, _ONE), (np.arange(after, dtype=np.float32) + _HALF) * step
    first = np.ceil(centres - radius - _HALF).clip(0, before - 1)
    rows = first + np.arange(2 * math.ceil(radius) + 1, dtype=np.float32)[:, None]
    distances = np.abs((rows + _HALF - centres) * (_ONE / radius))
    last = np.floor(centres + radius - _HALF).clip(0, before - 1)
    weights = np.maximum(_ONE - distances, 0) * (rows <= last)
    return np.minimum(rows, last).astype(int), weights * (_ONE / weights.cumsum(axis=0)[-1])
