"""The encoder that runs a Keras body, with its cache of a frozen body's features."""

import collections
import contextlib
import hashlib
import itertools
import json
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_selcurr import files, forecast
from keras_selcurr.arrays import Tensor
from keras_selcurr.data.cache import feature_cache
from keras_selcurr.models.encodings import JOIN, TEXT_BODY, Encoding, in_turn
from keras_selcurr.models.heads import build_body, without_tf32
from keras_selcurr.models.speed.folding import folded
from keras_selcurr.progress import Progress
from keras_selcurr.runs.config import bodies
from keras_selcurr.runs.config.resolved import Resolved

# Raise this when a body's pooling or preprocessing changes, so that no stale features are read.
_VERSION = 1
_AT_ONCE, _JOINED_ROWS = 2, 4096


@dataclass(frozen=True)
class EncodedBatch:
    """The features of some rows, and the time that they took.

    `passes` is its work in average examples. The first has 0 `seconds`, as it also warms up.
    """

    rows: np.ndarray
    features: np.ndarray
    passes: float
    seconds: float


@dataclass
class BodyEncoder:
    """An encoder that runs a Keras body on the inputs that `encoding` prepares.

    `flips` adds each mirror image, and `folding` folds batch norm into the layer before it.

    `frozen_as` is the name of a body whose weights never change.
    """

    body: keras.Model
    encoding: Encoding
    flips: bool = False
    folding: bool = True
    frozen_as: str | None = None
    has_gate: bool = False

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

        signature = [tf.TensorSpec(like.shape, self.encoding.reader.dtype)]
        return tf.function(features, input_signature=signature, autograph=False)

    @property
    def width(self) -> int:
        return self.body.output.shape[-1]

    @property
    def is_cached(self) -> bool:
        """Whether its features are worth keeping across runs."""
        return self.frozen_as is not None and self.frozen_as not in bodies.BUILT_IN

    @cached_property
    def text_part(self) -> "BodyEncoder | None":
        """The encoder of the texts alone, where the body joins their features to others."""
        if not any(layer.name == JOIN for layer in self.body.layers):
            return None
        assert self.encoding.text is not None
        return replace(self, body=self.body.get_layer(TEXT_BODY), encoding=self.encoding.text)

    def joined(self, prepared: np.ndarray, of_texts: np.ndarray) -> np.ndarray:
        """Return the body's features, given those of its `text_part`."""
        join = self.body.get_layer(JOIN)
        features = np.empty((len(prepared), self.width), np.float32)
        for rows, _ in in_turn(np.arange(len(prepared)), _JOINED_ROWS):
            features[rows] = join([prepared[rows], of_texts[rows]], training=False)
        return features

    @cached_property
    def identity(self) -> str:
        """A digest of all that the features of a prepared input depend on."""
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            weights = hashlib.sha256(b"".join(pool.map(_digest, self.body.weights)))
        shape, parts = self.body.inputs[0].shape[1:], []
        if bodies.is_custom(self.frozen_as):  # its code may have changed, and its weights not
            probe = np.random.default_rng(0).integers(0, 256, (1, *shape))
            weights.update(self.run(probe.astype(self.encoding.reader.dtype)).numpy().data)
        else:
            parts = [_settings(layer) for layer in self.body.layers]
        return files.digest([_VERSION, weights.hexdigest(), parts, shape, self.width, self.flips])

    def batches(self, prepared: Any, rows: np.ndarray) -> Iterator[EncodedBatch]:
        """Yield the features of these rows, in the order that is quickest.

        Two batches run at once, so that cores which one leaves idle between its products have work.
        """
        if not len(rows):
            return
        run, waiting = self.run.get_concrete_function(), collections.deque[Any]()
        plan, last = self.encoding.batches(prepared, rows, self.body), None
        with without_tf32(), ThreadPoolExecutor(_AT_ONCE) as pool:
            while True:
                for chosen, passes in itertools.islice(plan, _AT_ONCE + 1 - len(waiting)):
                    x = tf.constant(
                        self.encoding.trimmed(prepared[chosen]), self.encoding.reader.dtype
                    )
                    waiting.append((chosen, pool.submit(run, x), passes))
                if not waiting:
                    return
                chosen, running, passes = waiting.popleft()
                features, now = running.result().numpy(), time.perf_counter()
                yield EncodedBatch(chosen, features, passes, now - (last or now))
                last = now

    def encode(self, prepared: Any, stage: str) -> np.ndarray:
        """Compute the features of prepared inputs, with no cache."""
        features = np.empty((len(prepared), self.width), np.float32)
        with Progress(stage, len(prepared)) as progress:
            for batch in self.batches(prepared, np.arange(len(prepared))):
                features[batch.rows] = batch.features
                progress.advance(len(batch.rows))
        return features

    def features(self, inputs: Any, stage: str) -> np.ndarray:
        """Return the features of raw inputs, from the cache where it has them."""
        return frozen_features(self, [self.encoding.prepared(inputs)], stage)[0].features

    def statistics(self, inputs: Any) -> np.ndarray | None:
        """Return the gate's statistics of raw inputs."""
        if not self.has_gate:
            return None
        parts = []
        for rows, _ in in_turn(np.arange(len(inputs)), self.encoding.reader.batch_size):
            if (part := self.encoding.statistics(self.encoding.measured(inputs[rows]), np)) is None:
                return None
            parts.append(part)
        return np.concatenate(parts)


def pretrained_encoder(config: Resolved, encoding: Encoding) -> BodyEncoder:
    """Build an encoder of the config's body as it is before training."""
    keras.utils.set_random_seed(config.seed)
    body = build_body(encoding, config)
    return BodyEncoder(body, encoding, folding=config.speed.tuned_layers, frozen_as=config.body)


def _digest(weight: keras.Variable) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(weight.value).data).digest()


def _settings(layer: keras.Layer) -> Any:
    """Return the settings of a layer's arithmetic, without names, which differ between builds."""
    settings = {} if type(layer).__name__ == "Functional" else layer.get_config()
    kept = {k: v for k, v in settings.items() if k not in ("name", "trainable", "dtype")}
    return type(layer).__name__, json.dumps(kept, sort_keys=True, default=str)


@dataclass(frozen=True)
class Encoded:
    """Features, and the `seconds` that they took when they were first computed."""

    features: np.ndarray
    seconds: float = 0.0


def frozen_features(encoder: BodyEncoder, parts: Sequence[Any], stage: str) -> list[Encoded]:
    """Return the features of several sets of prepared inputs, computing each only once."""
    if not encoder.is_cached:
        return [Encoded(encoder.encode(part, stage)) for part in parts]
    if inner := encoder.text_part:  # so a text is found again beside any other cells
        texts = frozen_features(inner, list(map(encoder.encoding.tokens, parts)), stage)
        pairs = zip(parts, texts, strict=True)
        return [Encoded(encoder.joined(part, own.features), own.seconds) for part, own in pairs]
    keys = [_keys(encoder, part) for part in parts]
    features = [np.empty((len(part), encoder.width), np.float32) for part in parts]
    seconds = [np.zeros(len(part)) for part in parts]
    with feature_cache(encoder.identity) as cache:
        missing = list(map(cache.fill, keys, features, seconds))
        # Where an input comes again, its first place, as a part and a row.
        first: dict[bytes, tuple[int, int]] = {}
        new = [
            np.array([r for r in rows if first.setdefault(keys[p][r], (p, r)) == (p, r)], int)
            for p, rows in enumerate(missing)
        ]
        forecast.skip(sum(map(len, parts)) - len(first))
        with Progress(stage, len(first)) as progress:
            for p, part in enumerate(parts):
                for batch in encoder.batches(part, new[p]):
                    rows, took = batch.rows, batch.seconds / len(batch.rows)
                    features[p][rows], seconds[p][rows] = batch.features, took
                    for row in rows:
                        cache.add(keys[p][row], features[p][row], took)
                    forecast.observe(batch.passes, batch.seconds)
                    progress.advance(len(rows))
    for p, rows in enumerate(missing):
        for row in np.setdiff1d(rows, new[p]):
            part, place = first[keys[p][row]]
            features[p][row] = features[part][place]
    return [Encoded(each, float(took.sum())) for each, took in zip(features, seconds, strict=True)]


def _keys(encoder: BodyEncoder, prepared: Any) -> list[bytes]:
    """Return each input's key in the cache, from the very pixels or tokens that the body reads."""
    keys = []
    for start in range(0, len(prepared), encoder.encoding.reader.batch_size):
        batch = prepared[
            np.arange(start, min(start + encoder.encoding.reader.batch_size, len(prepared)))
        ]
        for one in batch[:, None]:
            keys.append(hashlib.sha256(encoder.encoding.trimmed(one).tobytes()).digest()[:16])
    return keys
