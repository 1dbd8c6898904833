"""Turn a view's function of arrays into stock Keras layers, so that Keras alone can load it."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from keras_selcurr.arrays import Tensor
from keras_selcurr.models.speed import EXACT_TABLE


def as_layers(function: Callable[[Tensor, Any], Tensor], x: keras.KerasTensor) -> keras.KerasTensor:
    return function(x, _Operations())


class _Operations:
    """`keras.ops`, in which `take` and `matmul` turn a NumPy table into a layer's weights.

    Those are float32, which holds an index exactly up to 2²⁴.
    """

    def __init__(self) -> None:
        self._tables: dict[int, layers.Embedding] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(ops, name)

    def array(self, values: Tensor, dtype: str) -> Tensor:
        return values.astype(dtype) if isinstance(values, np.ndarray) else ops.cast(values, dtype)

    def take(self, values: Tensor, places: Tensor, axis: int) -> Tensor:
        if not isinstance(values, np.ndarray):
            return ops.take(values, places, axis=axis)
        if id(values) not in self._tables:
            table = values.reshape(len(values), -1).astype(np.float32)
            is_exact = values.ndim == 1 or table.min() >= 0  # indices, thresholds or shares
            name = f"{EXACT_TABLE}_{keras.backend.get_uid(EXACT_TABLE)}" if is_exact else None
            layer = layers.Embedding(*table.shape, "zeros", trainable=False, name=name)
            layer.build()
            layer.set_weights([table])
            self._tables[id(values)] = layer
        found = self._tables[id(values)](places)
        return found if values.ndim > 1 else ops.squeeze(found, -1)

    def matmul(self, x: Tensor, matrix: np.ndarray) -> Tensor:
        return product(x, matrix)


def product(x: keras.KerasTensor, matrix: np.ndarray, name: str | None = None) -> keras.KerasTensor:
    """Multiply by a fixed matrix, which becomes the kernel of a Dense layer."""
    layer = layers.Dense(matrix.shape[1], use_bias=False, kernel_initializer="zeros", name=name)
    y = layer(x)
    layer.set_weights([matrix])
    return y
