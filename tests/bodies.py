"""Bodies that tests name as `tests.bodies:NAME`."""

import keras
from keras import layers


def tiny(input_shape):
    return keras.Sequential([keras.Input(input_shape), layers.Flatten(), layers.Dense(32, "relu")])


def stateful(input_shape):
    """With every kind of state that a checkpoint has to keep."""
    norm = layers.BatchNormalization(momentum=0.5)
    rest = [layers.Dropout(0.2), layers.Flatten(), layers.Dense(32, "relu")]
    return keras.Sequential([keras.Input(input_shape), layers.Conv2D(4, 3), norm, *rest])


def convolved(input_shape):
    return keras.Sequential([keras.Input(input_shape), layers.Conv2D(4, 3), layers.Flatten()])


def with_code(input_shape):
    """Keras's safe mode refuses to load this from a file."""
    double = layers.Lambda(lambda x: 2 * x)
    return keras.Sequential([keras.Input(input_shape), layers.Flatten(), double, layers.Dense(16)])


def unflattened(input_shape):
    return keras.Sequential([keras.Input(input_shape), layers.Conv2D(2, 3)])


def identity(shape):
    return keras.Sequential([keras.Input(shape), keras.layers.Identity()])
