"""The encoder that runs a Keras body, on every device, and a frozen body's features."""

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
from queue import SimpleQueue
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_selcurr import files
from keras_selcurr.arrays import Tensor
from keras_selcurr.environment import cores
from keras_selcurr.models.encodings import JOIN, TEXT_BODY, Encoding, in_turn
from keras_selcurr.models.heads import build_body
from keras_selcurr.models.passes import Encoded, EncodedBatch, Pass, completed, on_any_worker
from keras_selcurr.models.placement import devices, lanes, on_gpu
from keras_selcurr.models.precision import without_tf32
from keras_selcurr.models.speed.folding import Calls, calling, folded
from keras_selcurr.progress import Progress, say
from keras_selcurr.runs.config import bodies
from keras_selcurr.runs.config.resolved import Resolved

# Raise these when a body's pooling, preprocessing or rounding changes, so that no stale features
# are read.
_VERSION = 1
_INT8_VERSION = 1
_JOINED_ROWS = 4096
# With fewer examples than this, int8 does not repay its preparation.
_MIN_FOR_INT8 = 1000
# int8 is tried on a few examples, where its squared error may be this share of the variance.
_PROBES = 16
_MAX_ERROR = 0.05


@dataclass
class BodyEncoder:
    """An encoder that runs a Keras body on the inputs that `encoding` prepares.

    `flips` adds each mirror image, and `folding` folds batch norm into the layer before it.

    `frozen_as` is the name of a body whose weights never change. `in_int8` sets `int8_layers`.
    """

    body: keras.Model
    encoding: Encoding
    flips: bool = False
    folding: bool = True
    frozen_as: str | None = None
    has_gate: bool = False
    int8_layers: Calls | None = None

    @classmethod
    def of(cls, config: Resolved, encoding: Encoding, body: keras.Model) -> "BodyEncoder":
        return cls(
            body,
            encoding,
            flips=config.inference.flips and bool(config.augmentation.flip),
            folding=config.speed.tuned_layers,
            frozen_as=config.body if config.model.frozen else None,
            has_gate=bool(config.gate.share),
        )

    @cached_property
    def run(self) -> Any:
        """A traced function of one batch. It holds the weights as they are at its first call."""
        return self._traced()

    def _traced(self) -> Any:
        like = self.body.inputs[0]

        def features(x: Tensor) -> Tensor:
            x = tf.concat([x, x[:, :, ::-1]], axis=0) if self.flips else x
            folding = folded(self.body) if self.folding else contextlib.nullcontext()
            with folding, calling(self.int8_layers or {}):
                y = self.body(tf.cast(x, like.dtype), training=False)
            # The prediction head is linear, so this is also the mean of the logits.
            return tf.add_n(tf.split(y, 2)) / 2 if self.flips else y

        signature = [tf.TensorSpec(like.shape, self.encoding.reader.dtype)]
        return tf.function(features, input_signature=signature, autograph=False)

    @cached_property
    def _on_devices(self) -> dict[str, Any]:
        """The function for each device. All but the first read their own copy of the weights."""
        first, *others = devices()
        functions = {first: self.run.get_concrete_function()}
        for device in others:
            with tf.device(device):
                copies = [(weight, tf.identity(weight.value)) for weight in self.body.weights]
            with keras.StatelessScope(copies):
                functions[device] = self._traced().get_concrete_function()
        return functions

    def in_int8(self) -> "BodyEncoder | None":
        """Return this encoder with int8 products, if it is a pretrained transformer."""
        if not (self.frozen_as and bodies.is_preset(self.frozen_as)):
            return None
        from keras_selcurr.models.speed.int8 import int8_calls  # ONNX is slow to import

        if not (calls := int8_calls(self.body)):
            return None
        rounded = replace(self, int8_layers=calls)
        rounded.identity = files.digest([self.identity, "int8", _INT8_VERSION])
        return rounded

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
        for rows in in_turn(np.arange(len(prepared)), _JOINED_ROWS):
            features[rows] = join([prepared[rows], of_texts[rows]], training=False)
        return features

    @cached_property
    def identity(self) -> str:
        """A digest of all that the features of a prepared input depend on."""
        with ThreadPoolExecutor(cores()) as pool:
            weights = hashlib.sha256(b"".join(pool.map(_digest, self.body.weights)))
        shape, parts = self.body.inputs[0].shape[1:], []
        if bodies.is_custom(self.frozen_as):  # its code may have changed, and its weights not
            probe = np.random.default_rng(0).integers(0, 256, (1, *shape))
            weights.update(self.run(probe.astype(self.encoding.reader.dtype)).numpy().data)
        else:
            parts = [_settings(layer) for layer in self.body.layers]
        return files.digest([_VERSION, weights.hexdigest(), parts, shape, self.width, self.flips])

    def keys(self, prepared: Any) -> Iterator[bytes]:
        """Yield each input's key in the cache, from the very pixels or tokens that are read."""
        for rows in in_turn(np.arange(len(prepared)), self.encoding.reader.batch_size):
            for one in prepared[rows][:, None]:
                yield hashlib.sha256(self.encoding.trimmed(one).tobytes()).digest()[:16]

    def batches(self, prepared: Any, rows: np.ndarray) -> Iterator[EncodedBatch]:
        """Yield the features of these rows from all devices, in the order that is quickest."""
        if not len(rows):
            return
        functions, free, waiting = self._on_devices, SimpleQueue[str](), collections.deque[Any]()
        for device in lanes():
            free.put(device)

        def run(batch: np.ndarray) -> np.ndarray:
            try:
                with tf.device(device := free.get()):
                    return functions[device](tf.constant(batch, self.encoding.reader.dtype)).numpy()
            finally:
                free.put(device)

        plan, last = self.encoding.batches(prepared, rows, self.body), None
        with without_tf32(), ThreadPoolExecutor(at_once := free.qsize()) as pool:
            while True:
                for chosen in itertools.islice(plan, 2 * at_once - len(waiting)):
                    batch = self.encoding.trimmed(prepared[chosen])
                    waiting.append((chosen, pool.submit(run, batch)))
                if not waiting:
                    return
                chosen, running = waiting.popleft()
                features, now = running.result(), time.perf_counter()
                yield EncodedBatch(chosen, features, now - (last or now))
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
        for rows in in_turn(np.arange(len(inputs)), self.encoding.reader.batch_size):
            if (part := self.encoding.statistics(self.encoding.measured(inputs[rows]), np)) is None:
                return None
            parts.append(part)
        return np.concatenate(parts)


def pretrained_encoder(config: Resolved, encoding: Encoding) -> BodyEncoder:
    """Build an encoder of the config's body as it is before training."""
    keras.utils.set_random_seed(config.seed)
    return BodyEncoder.of(config, encoding, build_body(encoding, config))


def _digest(weight: keras.Variable) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(weight.value).data).digest()


def _settings(layer: keras.Layer) -> Any:
    """Return the settings of a layer's arithmetic, without names, which differ between builds."""
    settings = {} if type(layer).__name__ == "Functional" else layer.get_config()
    kept = {k: v for k, v in settings.items() if k not in ("name", "trainable", "dtype")}
    return type(layer).__name__, json.dumps(kept, sort_keys=True, default=str)


def frozen_features(
    encoder: BodyEncoder, parts: Sequence[Any], stage: str, quick: bool = False
) -> list[Encoded]:
    """Return the features of several sets of prepared inputs.

    If `quick`, the first set may be encoded in int8. No promise may then rest on it.
    """
    if not encoder.is_cached:
        return [Encoded(encoder.encode(part, stage)) for part in parts]
    if inner := encoder.text_part:  # so a text is found again beside any other cells
        texts = frozen_features(inner, list(map(encoder.encoding.tokens, parts)), stage, quick)
        pairs = zip(parts, texts, strict=True)
        return [replace(own, features=encoder.joined(part, own.features)) for part, own in pairs]
    if not (quick and (rounded := _in_int8(encoder, parts[0]))):
        return completed([Pass(encoder, parts)], stage)
    *others, first = completed([Pass(encoder, parts[1:]), Pass(rounded, parts[:1])], stage)
    return [replace(first, is_int8=True), *others]


def _in_int8(encoder: BodyEncoder, prepared: Any) -> BodyEncoder | None:
    """Return the encoder in int8, where that pays and is close enough."""
    if len(prepared) < _MIN_FOR_INT8 or on_any_worker(on_gpu()):
        return None
    if (rounded := encoder.in_int8()) is None:
        return None
    probes = [prepared[np.linspace(0, len(prepared) - 1, _PROBES, dtype=int)]]
    exact, near = completed([Pass(encoder, probes), Pass(rounded, probes)], "Trying int8")
    error = np.mean((exact.features - near.features) ** 2)
    if error <= _MAX_ERROR * exact.features.var(axis=0, ddof=1).mean():
        return rounded
    say("In int8 the body's features would be too far off, so it stays in float32.")
    return None
