"""From prepared inputs to a body's features."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_selcurr.inputs.base import Input
from keras_selcurr.progress import Progress
from keras_selcurr.speed.folding import folded

Tensor = Any


@contextlib.contextmanager
def without_tf32() -> Iterator[None]:
    """GPUs since Ampere multiply with 10 bits by default, which gives other scores than a CPU."""
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


@dataclass
class Encoder:
    """`flips` adds each mirror image, and `folding` folds batch norm into the layer before it."""

    body: keras.Model
    reader: Input
    flips: bool = False
    folding: bool = True

    @cached_property
    def run(self) -> Any:
        """A traced function of one batch. It holds the weights as they are at its first call."""
        like = self.body.inputs[0]

        def features(x: Tensor) -> Tensor:
            x = tf.concat([x, x[:, :, ::-1]], axis=0) if self.flips else x
            with folded(self.body) if self.folding else contextlib.nullcontext():
                y = self.body(tf.cast(x, like.dtype), training=False)
            # The prediction head is linear, so this is also the mean of the logits.
            return tf.add_n(tf.split(y, 2)) / 2 if self.flips else y

        signature = [tf.TensorSpec(like.shape, self.reader.dtype)]
        return tf.function(features, input_signature=signature, autograph=False)

    def batches(self, prepared: Any, stage: str) -> Iterator[Tensor]:
        size = self.reader.batch_size
        with Progress(stage, len(prepared)) as progress:
            for start in range(0, len(prepared), size):
                x = self.reader.trimmed(prepared[start : start + size])
                with without_tf32():
                    features = self.run(x)
                yield features
                progress.advance(len(x))

    def features(self, prepared: Any, stage: str) -> np.ndarray:
        return np.concatenate([features.numpy() for features in self.batches(prepared, stage)])
