"""From raw inputs to a body's features."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from keras_selcurr.config.schema import Config, resolved
from keras_selcurr.models.classifier import build_body
from keras_selcurr.progress import Progress
from keras_selcurr.runs.facts import Facts
from keras_selcurr.serving.folding import folded

Tensor = Any

_BATCH, _BATCH_VALUES, _TEXT_BATCH = 128, 2**22, 32


def load_tokenizer(config: Config, facts: Facts, saved: Path | None = None) -> Any:
    """The one that a run saved, or else the body's own. None for images."""
    if facts.kind != "text":
        return None
    from keras_selcurr.models.tokenizer import Tokenizer  # KerasHub takes seconds to import

    most = config.model.max_tokens
    return Tokenizer.load(saved, most) if saved else Tokenizer.of_body(resolved(config.body), most)


@contextlib.contextmanager
def without_tf32() -> Iterator[None]:
    """GPUs since Ampere multiply with 10 bits by default, which gives other scores than a CPU."""
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


def batch_size(image_shape: tuple[int, ...] | None) -> int:
    if image_shape is None:
        return _TEXT_BATCH
    return max(1, min(_BATCH, _BATCH_VALUES // math.prod(image_shape)))


class Encoder:
    """`run` holds the weights as they are at its first call. `flips` adds each mirror image."""

    def __init__(self, body: keras.Model, tokenizer: Any = None, flips: bool = False) -> None:
        self.body, self.tokenizer = body, tokenizer
        like = body.inputs[0]
        self._is_text = like.dtype == "int32"

        def features(x: Tensor) -> Tensor:
            x = tf.concat([x, x[:, :, ::-1]], axis=0) if flips else x
            with folded(body):
                y = body(tf.cast(x, like.dtype), training=False)
            # The prediction head is linear, so this is also the mean of the logits.
            return tf.add_n(tf.split(y, 2)) / 2 if flips else y

        self.run = tf.function(
            features,
            input_signature=[tf.TensorSpec(like.shape, tf.int32 if self._is_text else tf.uint8)],
            autograph=False,
        )

    @classmethod
    def untrained(cls, config: Config, facts: Facts) -> Self:
        """The config's body as it is before training. This fetches any pretrained weights."""
        keras.utils.set_random_seed(config.seed)
        return cls(build_body(config, facts), load_tokenizer(config, facts))

    def prepared(self, raw: Any) -> Any:
        """Token ids for texts; images as they are."""
        return raw if self.tokenizer is None else self.tokenizer.encode(raw)

    def batches(self, inputs: Any, stage: str) -> Iterator[Tensor]:
        """The features of prepared inputs, a batch at a time."""
        size = batch_size(None if self._is_text else self.body.inputs[0].shape[1:])
        with Progress(stage, len(inputs)) as progress:
            for start in range(0, len(inputs), size):
                x = inputs[start : start + size]
                yield self.run(x[:, : max(1, (x >= 0).sum(axis=1).max())] if self._is_text else x)
                progress.advance(len(x))

    @without_tf32()
    def features(self, inputs: Any, stage: str) -> np.ndarray:
        return np.concatenate([features.numpy() for features in self.batches(inputs, stage)])
