"""Random rotations, shifts and flips, drawn on the host and applied on the device."""

import numpy as np

from keras_selcurr.config.schema import Augmentation

IDENTITY = np.array([1, 0, 0, 0, 1, 0, 0, 0], np.float32)


def draw_transforms(
    settings: Augmentation, count: int, size: tuple[int, int], seed: int, step: int
) -> np.ndarray:
    """`[count, 8]` for `keras.ops.image.affine_transform`: from output to input positions."""
    height, width = size
    angle, right, down, side = np.random.default_rng([seed, step, 2]).uniform(-1, 1, (4, count))
    angle = np.radians(angle * (settings.rotation or 0))
    mirror = np.where(side < 0, -1, 1) if settings.flip else 1
    shift = settings.shift or 0
    if shift < 1:
        right, down = right * shift * width, down * shift * height
    else:
        # Whole pixels, which interpolation does not blur.
        right, down = (np.round(way * (shift + 0.5)).clip(-shift, shift) for way in (right, down))
    xx, xy, yx, yy = np.cos(angle) * mirror, -np.sin(angle), np.sin(angle) * mirror, np.cos(angle)
    x, y = (width - 1) / 2, (height - 1) / 2
    to_x = x - xx * x - xy * y + right
    to_y = y - yx * x - yy * y + down
    zero = np.zeros(count)
    return np.column_stack([xx, xy, to_x, yx, yy, to_y, zero, zero]).astype(np.float32)
