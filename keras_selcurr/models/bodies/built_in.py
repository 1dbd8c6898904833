"""The bodies that start from random weights or have none: ours, and the user's own."""

import importlib
import math
import pkgutil
import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers, ops
from scipy.fft import dct

from keras_selcurr.arrays import Tensor
from keras_selcurr.errors import InputError
from keras_selcurr.runs.config.bodies import BUILT_IN

# Keras's 0.99 needs thousands of steps before inference statistics catch up with training.
_MOMENTUM = 0.9


def l2_penalty(l2: float) -> Any:
    return keras.regularizers.L2(l2) if l2 else None


def small_cnn(x: Tensor, l2: float) -> Tensor:
    """Build a quick network for any image size, with a convolution for each halving to 4×4."""
    halvings = max(0, math.ceil(math.log2(max(x.shape[1:3]) / 4)))
    first_pool = int(halvings < 3)
    for stage in range(max(3, halvings)):
        filters = min(256, 32 * 2**stage)
        x = layers.Conv2D(
            filters, 3, padding="same", use_bias=False, kernel_regularizer=l2_penalty(l2)
        )(x)
        if first_pool <= stage < first_pool + halvings:
            x = layers.MaxPooling2D(padding="same")(x)
        x = layers.ReLU()(layers.BatchNormalization(momentum=_MOMENTUM)(x))
    x = layers.Dense(128, use_bias=False, kernel_regularizer=l2_penalty(l2))(layers.Flatten()(x))
    return layers.ReLU()(layers.BatchNormalization(momentum=_MOMENTUM)(x))


def fast(x: Tensor, l2: float) -> Tensor:
    """Build a network for time to accuracy, after airbench (Jordan, arXiv 2404.00498).

    A stride of 2 in the first layer keeps clear of large maps, where a CPU waits for its memory.
    """

    def convolved(x: Tensor, filters: int, halve: bool = False) -> Tensor:
        x = layers.Conv2D(
            filters, 3, padding="same", use_bias=False, kernel_regularizer=l2_penalty(l2)
        )(x)
        x = layers.MaxPooling2D(padding="same")(x) if halve else x
        return layers.ReLU()(layers.BatchNormalization(momentum=0.8)(x))

    x = _whitened_patches(x)
    for filters in (64, 128):
        x = convolved(convolved(x, filters, halve=True), filters)
    while max(x.shape[1:3]) > 4:
        x = convolved(x, 128, halve=True)
    return layers.GlobalAveragePooling2D()(convolved(x, 192))


def _whitened_patches(x: Tensor) -> Tensor:
    """Express each 2×2 patch in a cosine basis, with all components at one variance.

    That basis is close to the principal components of photographs' patches, and needs no data.
    """
    channels = x.shape[-1]
    space, colour = (dct(np.eye(size), norm="ortho") for size in (2, channels))
    basis = np.kron(np.kron(space, space), colour).reshape(2, 2, channels, -1)
    patches = layers.Conv2D(4 * channels, 2, strides=2, use_bias=False, trainable=False)
    x = patches(x)
    patches.set_weights([basis])
    return layers.BatchNormalization(momentum=0.8, center=False, scale=False)(x)


def cnn(x: Tensor, l2: float) -> Tensor:
    """Build the curriculum paper's moderate-sized network, with ELU, as it names no activation."""

    def normalised(x: Tensor) -> Tensor:
        return layers.Activation("elu")(layers.BatchNormalization(momentum=_MOMENTUM)(x))

    for filters, size in ((32, 3), (64, 3), (128, 3), (256, 2)):
        for _ in range(2):
            convolution = layers.Conv2D(
                filters, size, padding="same", use_bias=False, kernel_regularizer=l2_penalty(l2)
            )
            x = normalised(convolution(x))
        x = layers.Dropout(0.25)(layers.MaxPooling2D()(x))
    x = layers.Flatten()(x)
    return normalised(layers.Dense(512, use_bias=False, kernel_regularizer=l2_penalty(l2))(x))


def vgg16(x: Tensor, l2: float) -> Tensor:
    """Build the original SelectiveNet code's VGG-16, layer for layer."""
    for block, (filters, depth) in enumerate(((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))):
        for place in range(1, depth + 1):
            x = layers.Conv2D(
                filters, 3, padding="same", activation="relu", kernel_regularizer=l2_penalty(l2)
            )(x)
            x = layers.BatchNormalization()(x)
            if place < depth:
                x = layers.Dropout(0.4 if block else 0.3)(x)
        x = layers.MaxPooling2D()(x)
    x = layers.Flatten()(layers.Dropout(0.5)(x))
    x = layers.Dense(512, activation="relu", kernel_regularizer=l2_penalty(l2))(x)
    return layers.BatchNormalization()(x)


def dense(x: Tensor, l2: float) -> Tensor:
    """Build two hidden layers, for standardised vectors."""
    x = layers.Dense(256, "relu", kernel_regularizer=l2_penalty(l2))(x)
    return layers.Dense(128, "relu", kernel_regularizer=l2_penalty(l2))(layers.Dropout(0.2)(x))


def identity(x: Tensor, l2: float) -> Tensor:
    """Pass standardised vectors or pixels on, with a constant of their usual length.

    A kernel view compares directions. Beside the constant, those also tell a vector's length.
    """
    x = layers.Flatten()(x) if len(x.shape) > 2 else x
    return ops.pad(x, [[0, 0], [0, 1]], constant_values=x.shape[-1] ** 0.5)


def own_features(body: str, x: Tensor, l2: float) -> Tensor:
    """Apply a built-in body, or the user's own, to inputs that have been normalised."""
    if body in BUILT_IN:
        return pkgutil.resolve_name(BUILT_IN[body].function)(x, l2)
    return check_features(custom_body(body, tuple(x.shape[1:]))(x), body)


def custom_body(name: str, input_shape: tuple[int, ...]) -> keras.Model:
    """Import and call the function. Only for a name that the command line or a caller gave."""
    module, _, function = name.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        body = getattr(importlib.import_module(module), function)(input_shape)
    except Exception as error:
        raise InputError(
            f"The body {name} could not be built ({type(error).__name__}: {error}). It must be a "
            "function(input_shape) -> keras.Model, in a module that is installed or in this folder."
        ) from error
    if not isinstance(body, keras.Model):
        raise InputError(f"The body {name} must return a keras.Model, got {type(body).__name__}.")
    return body


def check_features(features: Any, body: str) -> Any:
    shape = getattr(features, "shape", None)
    if shape is None or len(shape) != 2:
        raise InputError(
            f"The body {body} must give one output of shape [batch, features], got "
            f"{shape or 'several outputs'}. End it with Flatten or GlobalAveragePooling2D."
        )
    return features
