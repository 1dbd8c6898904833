"""A body as other runtimes can take it. Exports to ONNX and LiteRT need this, as does int8."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from keras.src import backend

from keras_selcurr.arrays import Tensor
from keras_selcurr.models.speed import EXACT_TABLE
from keras_selcurr.models.speed.folding import Calls, calling

_EMBEDDINGS = ("Embedding", "ReversibleEmbedding")


@dataclass(frozen=True)
class Dense:
    kernel: np.ndarray
    bias: np.ndarray

    @classmethod
    def of(cls, layer: keras.Layer, inputs: int, scale: Any = 1) -> Self:
        """Read a dense layer's weights, merging the axes of attention's heads."""
        kernel = np.asarray(layer.kernel).reshape(inputs, -1)
        bias = np.zeros_like(kernel[0]) if layer.bias is None else np.ravel(layer.bias)
        return cls(kernel * np.asarray(scale, "float32"), bias * np.asarray(scale, "float32"))


@dataclass(frozen=True)
class Norm:
    gamma: np.ndarray
    beta: np.ndarray
    epsilon: float

    @classmethod
    def of(cls, layer: layers.LayerNormalization) -> Self:
        return cls(np.asarray(layer.gamma), np.asarray(layer.beta), layer.epsilon)


@dataclass(frozen=True)
class Block:
    """A transformer's layer: self-attention, then two dense layers with a GELU between them.

    Each half is added to its input, and has its norm before it or else after the sum.
    """

    heads: int
    query_key_value: tuple[Dense, ...]
    merge: Dense
    widen: Dense
    narrow: Dense
    norms: tuple[Norm, ...]
    norm_first: bool
    approximate: bool


class Pick:
    """`take_along_axis` on a matrix, which picks from each row by that row's own indices."""


Part = Block | Norm | Pick | np.ndarray


def parts_of(body: keras.Model) -> dict[keras.Layer, Part]:
    """Find the layers that ONNX has operators for, which tf2onnx would not recognise.

    The tables of embeddings are among them, as it would copy those dozens of times.
    """
    parts: dict[keras.Layer, Part] = {}
    for layer in body._flatten_layers():
        if type(layer).__name__ in _EMBEDDINGS:
            parts[layer] = np.asarray(layer.embeddings)
        elif type(layer) is layers.LayerNormalization:
            is_plain = layer.center and layer.scale and not layer.rms_scaling
            if is_plain and np.ravel(layer.axis).tolist() == [-1]:
                parts[layer] = Norm.of(layer)
        elif type(layer).__module__.startswith("keras_hub.") and (block := _block_of(layer)):
            parts[layer] = block
    return parts


def lookups_of(heads: keras.Model) -> dict[Any, Part]:
    """Find where trees look up single numbers, which tf2onnx writes with slow general gathers."""
    parts: dict[Any, Part] = {}
    for step in heads.operations:
        if type(step) is layers.Embedding and step.output_dim == 1:
            parts[step] = np.asarray(step.embeddings)
        elif type(step).__name__ == "TakeAlongAxis":
            are_batches = all(x.shape[:-1] == (None,) for x in step.input)
            if are_batches and step.axis == 1:
                parts[step] = Pick()
    return parts


def _block_of(layer: keras.Layer) -> Block | None:
    kind = type(layer).__name__
    if kind == "TransformerEncoder":
        dense = layer._feedforward_intermediate_dense, layer._feedforward_output_dense
        norms = layer._self_attention_layer_norm, layer._feedforward_layer_norm
        return _block(layer._self_attention_layer, dense, norms, layer.normalize_first)
    if kind == "ViTEncoderBlock":
        norms = layer.layer_norm_1, layer.layer_norm_2
        return _block(layer.mha, (layer.mlp.dense_1, layer.mlp.dense_2), norms, True)
    if kind == "DINOV2Layer" and hasattr(layer.mlp, "fc1"):
        dense, norms = (layer.mlp.fc1, layer.mlp.fc2), (layer.norm1, layer.norm2)
        scales = layer.layer_scale1.lambda1, layer.layer_scale2.lambda1
        return _block(layer.attention.attention, dense, norms, True, scales)
    return None


def _block(
    attention: layers.MultiHeadAttention, dense: Any, norms: Any, first: bool, scales: Any = (1, 1)
) -> Block | None:
    (width, wide), probe = dense[0].kernel.shape, tf.linspace(-3.0, 3.0, 7)
    for approximate in (False, True):  # KerasHub's activations have no names to tell them by
        if np.allclose(dense[0].activation(probe), tf.nn.gelu(probe, approximate), atol=1e-6):
            inputs = attention.query_dense, attention.key_dense, attention.value_dense
            return Block(
                attention.num_heads,
                tuple(Dense.of(each, width) for each in inputs),
                Dense.of(
                    attention.output_dense, attention.num_heads * attention.key_dim, scales[0]
                ),
                Dense.of(dense[0], width),
                Dense.of(dense[1], wide, scales[1]),
                tuple(map(Norm.of, norms)),
                first,
                approximate,
            )
    return None


def in_steps(weights: np.ndarray, axis: int, most: int = 127) -> tuple[np.ndarray, np.ndarray]:
    """Round weights to whole numbers up to `most`, with a step for each place along the axis."""
    others = tuple(each for each in range(weights.ndim) if each != axis)
    steps = np.maximum(np.abs(weights).max(axis=others, keepdims=True), 1e-20) / most
    return np.rint(weights / steps).astype(np.int8), steps.astype(np.float32)


def _scaled(layer: layers.EinsumDense, x: Tensor, **_: Any) -> Tensor:
    """Scale element by element, where a converter would make a matrix product of each."""
    return layer.activation(x * layer.kernel + (0 if layer.bias is None else layer.bias))


def _looked_up(table: np.ndarray, steps: np.ndarray, ids: Tensor, **_: Any) -> Tensor:
    return tf.cast(tf.gather(table, ids), tf.float32) * tf.gather(steps, ids)


def _resized(layer: layers.Resizing, x: Tensor, **_: Any) -> Tensor:
    """Resize by two matrix products, as LiteRT has no bicubic resize and ONNX's differs."""
    x = tf.transpose(x, [0, 3, 1, 2])
    for size in (layer.width, layer.height):
        with tf.init_scope():
            each_pixel = tf.eye(before := x.shape[-1])[..., None]
            weights = tf.image.resize(
                each_pixel, (before, size), "bicubic", antialias=layer.antialias
            )
            matrix = weights.numpy()[..., 0]
        rows = tf.reshape(x, [-1, before]) @ tf.constant(matrix)
        x = tf.transpose(tf.reshape(rows, [-1, *x.shape[1:3], size]), [0, 1, 3, 2])
    return tf.transpose(x, [0, 2, 3, 1])


def _own_calls(model: keras.Model, int8: bool) -> Calls:
    calls: Calls = {}
    for layer in model._flatten_layers():
        if type(layer) is layers.EinsumDense and layer.equation == "ab,b->ab":
            calls[layer] = functools.partial(_scaled, layer)
        elif type(layer) is layers.Resizing and layer.interpolation == "bicubic":
            if not (layer.crop_to_aspect_ratio or layer.pad_to_aspect_ratio):
                calls[layer] = functools.partial(_resized, layer)
        elif int8 and type(layer).__name__ in _EMBEDDINGS and EXACT_TABLE not in layer.name:
            calls[layer] = functools.partial(_looked_up, *in_steps(np.asarray(layer.embeddings), 0))
    return calls


@contextlib.contextmanager
def lowered(model: keras.Model, int8: bool, calls: Calls | None = None) -> Iterator[None]:
    """Put these calls in place of the layers' own, in what is traced inside the block.

    With `int8`, embeddings are tables of bytes.

    Two operations change too. Keras's argmax reads the sign bit of a zero, which neither converter
    can do. And neither has a log1p that keeps the digits of a tiny number.
    """

    def argmax(x: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
        if axis is None or keepdims:
            return stock(x, axis, keepdims)
        return tf.argmax(x, axis, tf.int32)

    def log1p(x: Tensor) -> Tensor:
        return tf.where(tf.abs(x) < 0.01, x * (1 - x * (1 / 2 - x / 3)), tf.math.log(1 + x))

    stock = backend.numpy.argmax
    with (
        calling(_own_calls(model, int8) | (calls or {})),
        mock.patch.multiple(backend.numpy, argmax=argmax, log1p=log1p),
    ):
        yield
