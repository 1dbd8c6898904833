"""From prepared inputs to a body's features."""

import collections
import contextlib
import hashlib
import itertools
import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_selcurr import files
from keras_selcurr.config import bodies
from keras_selcurr.inputs.base import Input
from keras_selcurr.progress import Progress
from keras_selcurr.speed.folding import folded

Tensor = Any

# Raise this when a body's pooling or preprocessing changes, so that no stale features are read.
_VERSION = 1
_AT_ONCE = 2


@contextlib.contextmanager
def without_tf32() -> Iterator[None]:
    """GPUs since Ampere multiply with 10 bits by default, which gives other scores than a CPU."""
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


@dataclass(frozen=True)
class Batch:
    """`passes` is its work in average examples. The first has 0 `seconds`, as it also warms up."""

    rows: np.ndarray
    features: np.ndarray
    passes: float
    seconds: float


@dataclass
class Encoder:
    """`flips` adds each mirror image, and `folding` folds batch norm into the layer before it.

    `frozen_as` is the name of a body whose weights never change.
    """

    body: keras.Model
    reader: Input
    flips: bool = False
    folding: bool = True
    frozen_as: str | None = None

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

    @property
    def width(self) -> int:
        return self.body.output.shape[-1]

    @property
    def is_cached(self) -> bool:
        """Whether its features are worth keeping across runs."""
        return self.frozen_as is not None and self.frozen_as not in bodies.BUILT_IN

    @cached_property
    def identity(self) -> str:
        """A digest of all that the features of a prepared input depend on."""
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            weights = hashlib.sha256(b"".join(pool.map(_digest, self.body.weights)))
        shape, parts = self.body.inputs[0].shape[1:], []
        if bodies.is_custom(self.frozen_as):  # its code may have changed, and its weights not
            probe = np.random.default_rng(0).integers(0, 256, (1, *shape))
            weights.update(self.run(probe.astype(self.reader.dtype)).numpy().data)
        else:
            parts = [_settings(layer) for layer in self.body.layers]
        return files.digest([_VERSION, weights.hexdigest(), parts, shape, self.width, self.flips])

    def batches(self, prepared: Any, rows: np.ndarray) -> Iterator[Batch]:
        """The features of these rows, in the order that is quickest.

        Two batches run at once, so that cores which one leaves idle between its products have work.
        """
        if not len(rows):
            return
        run, waiting = self.run.get_concrete_function(), collections.deque[Any]()
        plan, last = self.reader.batches(prepared, rows, self.body), None
        with without_tf32(), ThreadPoolExecutor(_AT_ONCE) as pool:
            while True:
                for chosen, passes in itertools.islice(plan, _AT_ONCE + 1 - len(waiting)):
                    x = tf.constant(self.reader.trimmed(prepared[chosen]), self.reader.dtype)
                    waiting.append((chosen, pool.submit(run, x), passes))
                if not waiting:
                    return
                chosen, running, passes = waiting.popleft()
                features, now = running.result().numpy(), time.perf_counter()
                yield Batch(chosen, features, passes, now - (last or now))
                last = now

    def features(self, prepared: Any, stage: str) -> np.ndarray:
        features = np.empty((len(prepared), self.width), np.float32)
        with Progress(stage, len(prepared)) as progress:
            for batch in self.batches(prepared, np.arange(len(prepared))):
                features[batch.rows] = batch.features
                progress.advance(len(batch.rows))
        return features


def _digest(weight: keras.Variable) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(weight.value).data).digest()


def _settings(layer: keras.Layer) -> Any:
    """Those of its arithmetic. Names differ between two builds of one body."""
    settings = {} if type(layer).__name__ == "Functional" else layer.get_config()
    kept = {k: v for k, v in settings.items() if k not in ("name", "trainable", "dtype")}
    return type(layer).__name__, json.dumps(kept, sort_keys=True, default=str)
