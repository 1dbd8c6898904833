"""A 3×3 convolution with a quarter of the multiplications, for small feature maps on a CPU.

This is Winograd's algorithm, as Lavin and Gray (2016) apply it to networks. Along each axis, pixels
and kernel are mixed linearly, multiplied in pairs, and mixed again into outputs. Every step is a
matrix product, so TensorFlow derives the gradients, and they gain as much.
"""

import numpy as np
import tensorflow as tf

from keras_selcurr.arrays import Tensor

_TILE = 4
_POINTS = np.array([0, 1, -1, 2, -2])


def _values(terms: int) -> np.ndarray:
    """Return the matrix that evaluates a polynomial at the points, and at infinity."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


def _mixes(side: int) -> tuple[np.ndarray, ...]:
    """Return the mixes of pixels, of the kernel and of the products, along an axis of this length.

    Their shapes are (products, tiles, side), (products, 3) and (products, tiles, side).
    """
    if side == 2:  # the two outputs share the product of the middle weight and both pixels
        pixels, outputs = [[[1, 1]], [[0, 1]], [[1, 0]]], [[[1, 1]], [[1, 0]], [[0, 1]]]
        return np.array(pixels), np.array([[0, 1, 0], [0, -1, 1], [1, -1, 0]]), np.array(outputs)
    starts = range(0, side, _TILE)
    reads = np.stack([np.eye(_TILE + 2, side, start - 1) for start in starts], axis=1)
    writes = np.stack([np.eye(_TILE, side, start) for start in starts], axis=1)
    into = np.tensordot(np.linalg.inv(_values(_TILE + 2)).T, reads, 1)
    return into, _values(3), np.tensordot(_values(_TILE), writes, 1)


def winograd(inputs: Tensor, kernel: Tensor) -> Tensor:
    """Convolve square maps with "same" padding, in float32. It magnifies rounding errors."""
    _, side, _, channels = inputs.shape
    filters = kernel.shape[-1]
    into, of_kernel, back = _mixes(side)
    products, tiles, _ = into.shape
    into, back, of_kernel = (
        tf.constant(matrix, tf.float32)
        for matrix in (into.reshape(-1, side), back.reshape(-1, side).T, np.kron(*[of_kernel] * 2))
    )
    pixels = tf.transpose(tf.reshape(inputs, [-1, side * side, channels]), [1, 0, 2])
    mixed = into @ tf.reshape(into @ tf.reshape(pixels, [side, -1]), [products * tiles, side, -1])
    weights = of_kernel @ tf.reshape(kernel, [9, -1])
    mixed = tf.reshape(mixed, [products, tiles, products, -1, channels])
    mixed @= tf.reshape(weights, [products, 1, products, channels, filters])
    rows = back @ tf.reshape(mixed, [products * tiles, -1])
    outputs = back @ tf.reshape(rows, [side, products * tiles, -1])
    outputs = tf.transpose(tf.reshape(outputs, [side * side, -1, filters]), [1, 0, 2])
    return tf.reshape(outputs, [-1, side, side, filters])
