"""Read long texts in pieces. Importing this registers the two layers with Keras."""

from typing import Any

import keras
from keras import ops

from keras_selcurr.arrays import Tensor

_registered = keras.saving.register_keras_serializable("keras_selcurr")


@_registered
class Pieces(keras.layers.Layer):
    """Cuts texts into `most` pieces of `length` tokens, each with a start and the `end` token.

    It gives the pieces, `[texts · pieces, tokens]`, and their shares of each text, `[texts,
    pieces]`. A batch gets no more pieces than its longest text needs.
    """

    def __init__(self, length: int, most: int, end: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.length, self.most, self.end = length, most, end

    def call(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        room, padded = self.length - 2, ops.pad(tokens, [[0, 0], [0, 1]], constant_values=-1)
        is_last = ops.logical_and(tokens >= 0, padded[:, 1:] < 0)
        longest = ops.maximum(ops.shape(tokens)[1] - 2, 1)
        count, width = (
            ops.minimum((longest + room - 1) // room, self.most),
            ops.minimum(longest, room),
        )
        inner = ops.pad(ops.where(is_last, -1, tokens), [[0, 0], [0, room]], constant_values=-1)
        inner = ops.reshape(inner[:, 1 : 1 + count * width], (-1, count, width))
        sizes = ops.sum(ops.cast(inner >= 0, "int32"), axis=2, keepdims=True)
        rest = ops.pad(inner, [[0, 0], [0, 0], [0, 1]], constant_values=-1)
        rest = ops.where(ops.equal(ops.arange(width + 1, dtype="int32"), sizes), self.end, rest)
        start = ops.where(sizes >= 0, ops.reshape(tokens[:, :1], (-1, 1, 1)), -1)
        pieces = ops.concatenate([start, rest], axis=2)
        # An empty text is its first piece.
        shares = ops.cast(sizes[:, :, 0] + ops.cast(ops.arange(count) < 1, "int32"), "float32")
        return ops.reshape(pieces, (-1, width + 2)), shares / ops.sum(shares, axis=1, keepdims=True)

    def compute_output_spec(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        return keras.KerasTensor((None, None), tokens.dtype), keras.KerasTensor((None, None))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"length": self.length, "most": self.most, "end": self.end}


@_registered
class MeanOfPieces(keras.layers.Layer):
    """Averages the features of each text's pieces, by the shares that `Pieces` gives."""

    def call(self, features: Tensor, shares: Tensor) -> Tensor:
        by_text = ops.reshape(features, (-1, ops.shape(shares)[1], features.shape[-1]))
        return ops.sum(by_text * ops.expand_dims(shares, 2), axis=1)

    def compute_output_spec(self, features: Tensor, shares: Tensor) -> Tensor:
        return keras.KerasTensor(features.shape, features.dtype)
