"""Less padding in a batch of texts."""

from typing import Any

import keras
from keras import ops

Tensor = Any


class TrimPadding(keras.layers.Layer):
    """Cuts a batch of token ids to the length of its longest text."""

    def call(self, tokens: Tensor) -> Tensor:
        longest = ops.max(ops.sum(ops.cast(tokens >= 0, "int32"), axis=1), initial=1)
        return tokens[:, :longest]

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return shape[0], None


class ByLength(keras.layers.Layer):
    """A text body that reads the longest quarter of a batch apart, so the rest needs less padding.

    The batch, and so the gradient, stays the same.
    """

    def __init__(self, body: keras.Model) -> None:
        super().__init__()
        self.body, self.trim = body, TrimPadding()

    def call(self, tokens: Tensor, training: bool = False) -> Tensor:
        order = ops.argsort(ops.sum(ops.cast(tokens >= 0, "int32"), axis=1))
        ranked, cut = ops.take(tokens, order, axis=0), ops.shape(tokens)[0] * 3 // 4
        # A replica may get a single text, and the body is then spared an empty batch.
        parts = ranked[: ops.maximum(cut, 1)], ranked[cut:]
        short, long = (self.body(self.trim(part), training=training) for part in parts)
        return ops.take(ops.concatenate([short[:cut], long]), ops.argsort(order), axis=0)

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return shape[0], self.body.output.shape[-1]
