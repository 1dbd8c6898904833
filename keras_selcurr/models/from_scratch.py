"""The bodies that begin with random weights: ours, and the user's own."""

from collections.abc import Callable
from typing import Any

from keras import layers, ops

from keras_selcurr.models import convolutional
from keras_selcurr.models.convolutional import l2_penalty
from keras_selcurr.models.custom import check_features, custom_body

Tensor = Any


def dense(x: Tensor, l2: float) -> Tensor:
    """Two hidden layers, for standardised vectors."""
    x = layers.Dense(256, "relu", kernel_regularizer=l2_penalty(l2))(x)
    return layers.Dense(128, "relu", kernel_regularizer=l2_penalty(l2))(layers.Dropout(0.2)(x))


def identity(x: Tensor, l2: float) -> Tensor:
    """Standardised vectors or pixels as they are, and a constant of their usual length.

    A solved head compares directions. Beside the constant, those also tell a vector's length.
    """
    x = layers.Flatten()(x) if len(x.shape) > 2 else x
    return ops.pad(x, [[0, 0], [0, 1]], constant_values=x.shape[-1] ** 0.5)


BODIES: dict[str, Callable[[Tensor, float], Tensor]] = {
    "small-cnn": convolutional.small_cnn,
    "fast": convolutional.fast,
    "cnn": convolutional.cnn,
    "vgg16": convolutional.vgg16,
    "dense": dense,
    "identity": identity,
}


def own_features(body: str, x: Tensor, l2: float) -> Tensor:
    """Of inputs that have been normalised."""
    if body in BODIES:
        return BODIES[body](x, l2)
    return check_features(custom_body(body, tuple(x.shape[1:]))(x), body)
