"""The built-in bodies for images: from normalised pixels to features, before their last dropout."""

import math
from typing import Any

import keras
import numpy as np
from keras import layers
from scipy.fft import dct

Tensor = Any

# Keras's 0.99 needs thousands of steps before inference statistics catch up with training.
_MOMENTUM = 0.9


def l2_penalty(l2: float) -> Any:
    return keras.regularizers.L2(l2) if l2 else None


def small_cnn(x: Tensor, l2: float) -> Tensor:
    """A quick network for any image size: a convolution for each halving down to a 4×4 map."""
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
    """Built for time to accuracy on small images, after airbench (Jordan, arXiv 2404.00498).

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
    """Each 2×2 patch in a cosine basis, with every component scaled to the same variance.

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
    """The curriculum paper's moderate-sized network. It names no activation; this uses ELU."""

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
    """The original SelectiveNet code's VGG-16, layer for layer."""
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
