"""The bodies that begin with random weights: ours, and the user's own."""

from collections.abc import Callable
from typing import Any

from keras import layers

from keras_selcurr.models import convolutional
from keras_selcurr.models.convolutional import l2_penalty
from keras_selcurr.models.custom import check_features, custom_body

Tensor = Any


def dense(x: Tensor, l2: float) -> Tensor:
    """Two hidden layers, for standardised vectors."""
    x = layers.Dense(256, "relu", kernel_regularizer=l2_penalty(l2))(x)
    return layers.Dense(128, "relu", kernel_regularizer=l2_penalty(l2))(layers.Dropout(0.2)(x))


BODIES: dict[str, Callable[[Tensor, float], Tensor]] = {
    "small-cnn": convolutional.small_cnn,
    "fast": convolutional.fast,
    "cnn": convolutional.cnn,
    "vgg16": convolutional.vgg16,
    "dense": dense,
}


def own_features(body: str, x: Tensor, l2: float) -> Tensor:
    """Of inputs that have been normalised."""
    if body in BODIES:
        return BODIES[body](x, l2)
    return check_features(custom_body(body, tuple(x.shape[1:]))(x), body)
