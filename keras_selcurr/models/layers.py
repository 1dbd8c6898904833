"""The Keras layers of ours that a stored model may have. Importing this registers them."""

import dataclasses
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from keras_selcurr.arrays import Tensor
from keras_selcurr.models.views.blend import Logarithm
from keras_selcurr.models.views.columns import ColumnSpace
from keras_selcurr.models.views.trees import Forest, TreeInputs
from keras_selcurr.models.views.words import Words

# Stored models name these functions by their keys, and their weights by their fields.
_FUNCTIONS = {
    "columns": ColumnSpace,
    "tree_inputs": TreeInputs,
    "forest": Forest,
    "words": Words,
    "logarithm": Logarithm,
}
_registered = keras.saving.register_keras_serializable("keras_selcurr")


class _Operations:
    """`keras.ops`, with a `take` that is quicker, as it allows no negative index."""

    def __getattr__(self, name: str) -> Any:
        return getattr(ops, name)

    def take(self, values: Tensor, places: Tensor, axis: int) -> Tensor:
        return tf.gather(values, places, axis=axis)


@_registered
class Fitted(keras.layers.Layer):
    """Runs a function that was fitted in NumPy, with its arrays as weights that are not trained.

    `fields` has each array's shape, and any other value as it is. All weights are float32, which
    holds an index exactly up to 2²⁴ and, unlike int32, can live on any device.
    """

    def __init__(self, function: str, fields: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.function, self.fields = function, fields
        for name, shape in fields.items():
            if not isinstance(shape, int) and np.prod(shape):
                self.add_weight(tuple(shape), "zeros", trainable=False, name=name)
        self.built = True

    @classmethod
    def of(cls, function: Any) -> Self:
        given = {
            field.name: getattr(function, field.name) for field in dataclasses.fields(function)
        }
        fields = {k: v if isinstance(v, int) else list(v.shape) for k, v in given.items()}
        layer = cls(next(k for k, kind in _FUNCTIONS.items() if type(function) is kind), fields)
        for weight in layer.weights:
            weight.assign(given[weight.name].astype(np.float32))
        return layer

    def call(self, x: Tensor) -> Tensor:
        given = {k: v if isinstance(v, int) else np.empty(0) for k, v in self.fields.items()}
        given |= {weight.name: ops.convert_to_tensor(weight) for weight in self.weights}
        return _FUNCTIONS[self.function](**given)(x, _Operations())

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"function": self.function, "fields": dict(self.fields)}


@_registered
class Pieces(keras.layers.Layer):
    """Cuts texts into `most` pieces of `length` tokens, each with a start and an end token.

    It gives the pieces, `[texts · pieces, tokens]`, and their shares of each text, `[texts,
    pieces]`. A batch gets no more pieces than its longest text needs.
    """

    def __init__(self, length: int, most: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.length, self.most = length, most

    def call(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        room, padded = self.length - 2, ops.pad(tokens, [[0, 0], [0, 1]], constant_values=-1)
        is_last = ops.logical_and(tokens >= 0, padded[:, 1:] < 0)
        end = ops.reshape(ops.max(ops.where(is_last, tokens, -1), axis=1), (-1, 1, 1))
        longest = ops.maximum(ops.shape(tokens)[1] - 2, 1)
        count, width = (
            ops.minimum((longest + room - 1) // room, self.most),
            ops.minimum(longest, room),
        )
        inner = ops.pad(ops.where(is_last, -1, tokens), [[0, 0], [0, room]], constant_values=-1)
        inner = ops.reshape(inner[:, 1 : 1 + count * width], (-1, count, width))
        sizes = ops.sum(ops.cast(inner >= 0, "int32"), axis=2, keepdims=True)
        rest = ops.pad(inner, [[0, 0], [0, 0], [0, 1]], constant_values=-1)
        rest = ops.where(ops.equal(ops.arange(width + 1, dtype="int32"), sizes), end, rest)
        start = ops.where(sizes >= 0, ops.reshape(tokens[:, :1], (-1, 1, 1)), -1)
        pieces = ops.concatenate([start, rest], axis=2)
        # An empty text is its first piece.
        shares = ops.cast(sizes[:, :, 0] + ops.cast(ops.arange(count) < 1, "int32"), "float32")
        return ops.reshape(pieces, (-1, width + 2)), shares / ops.sum(shares, axis=1, keepdims=True)

    def compute_output_spec(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        return keras.KerasTensor((None, None), tokens.dtype), keras.KerasTensor((None, None))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"length": self.length, "most": self.most}


@_registered
class MeanOfPieces(keras.layers.Layer):
    """Averages the features of each text's pieces, by the shares that `Pieces` gives."""

    def call(self, features: Tensor, shares: Tensor) -> Tensor:
        by_text = ops.reshape(features, (-1, ops.shape(shares)[1], features.shape[-1]))
        return ops.sum(by_text * ops.expand_dims(shares, 2), axis=1)

    def compute_output_spec(self, features: Tensor, shares: Tensor) -> Tensor:
        return keras.KerasTensor(features.shape, features.dtype)
