"""Resizing and decoding in TensorFlow, as the SavedModel does them."""

import tensorflow as tf

from keras_selcurr.arrays import Tensor
from keras_selcurr.data.examples import Shape
from keras_selcurr.data.graph_orientation import upright
from keras_selcurr.data.pixels import over_white


def resize(images: Tensor, size: tuple[int, int]) -> Tensor:
    """Resize uint8 images, bilinearly with antialiasing. The aspect ratio is not kept."""
    resized = tf.image.resize(images, size, antialias=True)
    return tf.saturate_cast(tf.round(resized), tf.uint8)


def to_grey(images: Tensor) -> Tensor:
    """Convert to ITU-R 601 luma in integers, which leaves a grey pixel as it is."""
    weighted = tf.reduce_sum(tf.cast(images, tf.int32) * [299, 587, 114], axis=-1, keepdims=True)
    return tf.cast((weighted + 500) // 1000, tf.uint8)


def fit_batch(images: Tensor, shape: Shape) -> Tensor:
    """Resize a batch inside a graph. Its images have any one size, and the right channels."""
    fits = tf.reduce_all(tf.shape(images)[1:3] == shape[:2])
    sized = tf.cond(fits, lambda: images, lambda: resize(images, shape[:2]))
    return tf.ensure_shape(sized, [None, *shape])


def decode_batch(files: Tensor, shape: Shape) -> Tensor:
    """Decode the bytes of JPEG and PNG files, turn them upright and resize them, in a graph."""

    def decode(encoded: Tensor) -> Tensor:
        image = tf.cond(
            tf.io.is_jpeg(encoded),
            # The default, faster transform gives other pixels than training saw.
            lambda: tf.io.decode_jpeg(encoded, 3, dct_method="INTEGER_ACCURATE"),
            lambda: _decode_png(encoded),
        )
        image = resize(upright(image, encoded), shape[:2])
        return to_grey(image) if shape[2] == 1 else image

    return tf.map_fn(decode, files, fn_output_signature=tf.TensorSpec(shape, tf.uint8))


def _decode_png(file: Tensor) -> Tensor:
    # TensorFlow's decoder would also take some WebP files, whose orientation is not read.
    is_png = tf.strings.substr(file, 0, 4) == b"\x89PNG"
    with tf.control_dependencies([tf.Assert(is_png, ["A picture must be a JPEG or PNG file."])]):
        pixels = tf.io.decode_png(file, 4)
    return tf.cast(over_white(tf.cast(pixels, tf.int32)), tf.uint8)
