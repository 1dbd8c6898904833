"""The augmentation's affine transform as one compiled kernel, for the CPU.

TensorFlow's own works out a pixel's source again for each channel, and is several times slower.
"""

from typing import Any

import keras
import tensorflow as tf

Tensor = Any


class Warp(keras.layers.Layer):
    """`affine_transform(images, transforms, fill_mode="nearest")`, without perspective."""

    def call(self, images: Tensor, transforms: Tensor) -> Tensor:
        return _warp(images, transforms)

    def compute_output_shape(self, images_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return images_shape


@tf.function(jit_compile=True, autograph=False)
def _warp(images: Tensor, transforms: Tensor) -> Tensor:
    _, height, width, channels = images.shape
    columns, rows = tf.range(width, dtype=tf.float32), tf.range(height, dtype=tf.float32)[:, None]

    def sources(coefficients: Tensor, side: int) -> tuple[Tensor, Tensor, Tensor]:
        """Along one axis: the pixels on either side, and the weight of the second."""
        a, b, c = tf.unstack(coefficients[:, :, None, None], num=3, axis=1)
        place = tf.clip_by_value(a * columns + b * rows + c, 0, side - 1)
        before = tf.cast(place, tf.int32)
        return before, tf.minimum(before + 1, side - 1), (place - tf.floor(place))[..., None]

    left, right, across = sources(transforms[:, :3], width)
    top, bottom, down = sources(transforms[:, 3:6], height)
    pixels = tf.reshape(images, [-1, channels])
    first_rows = height * tf.range(tf.shape(images)[0])[:, None, None]

    def along(row: Tensor) -> Tensor:
        a, b = (tf.gather(pixels, (first_rows + row) * width + x) for x in (left, right))
        return a + (b - a) * across

    upper = along(top)
    return upper + (along(bottom) - upper) * down
