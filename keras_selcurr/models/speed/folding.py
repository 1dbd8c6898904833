"""A body for inference: each batch norm folded into the layer that feeds it.

The folded weights are constants of the graph. TensorFlow can then fuse a convolution with its bias
and activation, and oneDNN lays out each kernel once. With a kernel that is a variable, or that
passes into a `tf.cond`, oneDNN can fall back on code a hundred times slower for small batches.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import activations, layers

from keras_selcurr.arrays import Tensor
from keras_selcurr.models.speed.layers import convolution

Calls = dict[keras.Layer, Callable[..., Tensor]]


@contextlib.contextmanager
def calling(calls: Calls) -> Iterator[None]:
    """Put these calls in place of the layers' own, inside the block."""
    for layer, call in calls.items():
        object.__setattr__(layer, "call", call)
    try:
        yield
    finally:
        for layer in calls:
            object.__delattr__(layer, "call")


@contextlib.contextmanager
def folded(model: keras.Model) -> Iterator[None]:
    """Make what is traced inside the block compute the model with fewer operations."""
    with tf.init_scope():  # where the weights can be read
        calls = _folded_calls(model._flatten_layers())
    with calling({k: functools.partial(_with_input_alone, call) for k, call in calls.items()}):
        yield


def _folded_calls(everything: list[keras.Layer]) -> Calls:
    calls: Calls = {}
    # What a model puts out is read by more than its own graph shows.
    models = [layer for layer in everything if isinstance(layer, keras.Function)]
    ends = {output._keras_history.operation for model in models for output in model.outputs}
    for layer in everything:
        if type(layer) is layers.BatchNormalization and layer.axis == -1:
            calls |= _fold(layer, ends)
    for layer in everything:
        if type(layer) is layers.Conv2D and layer not in calls and _is_plain(layer):
            calls[layer] = _linear(layer, 1, 0)
    return calls


def _with_input_alone(call: Callable[[Tensor], Tensor], x: Tensor, *_: Any, **__: Any) -> Tensor:
    return call(x)


def _fold(norm: layers.BatchNormalization, ends: set[keras.Layer]) -> Calls:
    if norm.compute_dtype != "float32":
        return {}
    scale = 1 / np.sqrt(norm.moving_variance.numpy().astype(np.float64) + norm.epsilon)
    scale *= norm.gamma.numpy() if norm.scale else 1
    offset = (norm.beta.numpy() if norm.center else 0) - norm.moving_mean.numpy() * scale
    source = _only_source(norm, ends)
    # A maximum, and so also a ReLU, commutes with a scale only where that is positive.
    positive = bool((scale > 0).all())
    if type(source) is layers.MaxPooling2D and positive:
        source = _only_source(source, ends)
    if type(source) in (layers.Conv2D, layers.Dense) and _is_plain(source):
        if source.activation is activations.linear:
            return {source: _linear(source, scale, offset), norm: lambda x: x}
        if source.activation is activations.relu and positive:
            return {source: _linear(source, scale, 0), norm: lambda x: x + np.float32(offset)}
    return {norm: lambda x: x * np.float32(scale) + np.float32(offset)}


def _only_source(layer: keras.Layer, ends: set[keras.Layer]) -> Any:
    """Return the layer that feeds this one and nothing else, if each is used once."""
    if len(layer._inbound_nodes) != 1:
        return None
    source = layer._inbound_nodes[0].input_tensors[0]._keras_history.operation
    once = len(source._inbound_nodes) == len(source._outbound_nodes) == 1
    return source if once and source not in ends else None


def _is_plain(layer: keras.Layer) -> bool:
    layout = getattr(layer, "data_format", "channels_last"), getattr(layer, "groups", 1)
    return layer.dtype_policy.name == "float32" and layout == ("channels_last", 1)


def _linear(layer: keras.Layer, scale: Any, offset: Any) -> Callable[[Tensor], Tensor]:
    """Return the function `activation(scale * (x · kernel + bias) + offset)`."""
    kernel = (keras.ops.convert_to_numpy(layer.kernel) * scale).astype(np.float32)
    own = layer.bias.numpy() if layer.use_bias else np.zeros(kernel.shape[-1])
    bias = (own * scale + offset).astype(np.float32)
    product = functools.partial(convolution, layer) if kernel.ndim == 4 else tf.matmul
    return lambda x: layer.activation(tf.nn.bias_add(product(x, tf.constant(kernel)), bias))
