"""The built-in bodies: from normalised images to features, before their last dropout."""

import math
from collections.abc import Callable
from typing import Any

import keras
from keras import layers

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


BODIES: dict[str, Callable[[Tensor, float], Tensor]] = {
    "small-cnn": small_cnn,
    "cnn": cnn,
    "vgg16": vgg16,
}
