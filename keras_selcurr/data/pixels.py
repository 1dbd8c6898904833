"""The one resize and change of channels that training, `predict` and the export all use."""

from typing import Any

import numpy as np
import tensorflow as tf

from keras_selcurr.data.listing import Shape

Tensor = Any


def resize(images: Tensor, size: tuple[int, int]) -> Tensor:
    """uint8 to uint8, bilinear with antialiasing. The aspect ratio is not kept."""
    resized = tf.image.resize(images, size, antialias=True)
    return tf.saturate_cast(tf.round(resized), tf.uint8)


# Traced once for all sizes. Run eagerly, resizing a small image is mostly Python's overhead.
_resize_one = tf.function(
    resize,
    input_signature=[tf.TensorSpec([None, None, None], tf.uint8), tf.TensorSpec([2], tf.int32)],
    autograph=False,
)


def to_grey(images: Tensor) -> Tensor:
    """ITU-R 601 luma in integers, which leaves a grey pixel as it is."""
    weighted = tf.reduce_sum(tf.cast(images, tf.int32) * [299, 587, 114], axis=-1, keepdims=True)
    return tf.cast((weighted + 500) // 1000, tf.uint8)


def fit_image(image: np.ndarray, shape: Shape) -> np.ndarray:
    if image.shape[:2] != shape[:2]:
        image = _resize_one(image, np.array(shape[:2], np.int32)).numpy()
    if image.shape[2] == shape[2]:
        return image
    return to_grey(image).numpy() if shape[2] == 1 else image.repeat(3, axis=2)
