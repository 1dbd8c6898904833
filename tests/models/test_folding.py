import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from keras_selcurr.models.bodies.built_in import own_features
from keras_selcurr.models.encoder import BodyEncoder
from tests.helpers import image_encoding

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 16, 16, 3), np.uint8)
ENCODING = image_encoding(PIXELS.shape[1:])


def trained_looking(body, lowest_scale=0.5):
    inputs = keras.Input(PIXELS.shape[1:])
    model, random = (
        keras.Model(inputs, body(layers.Rescaling(1 / 128, -1)(inputs))),
        np.random.default_rng(1),
    )
    for weight in model.weights:
        if weight.ndim == 1:
            low = {"gamma": lowest_scale, "moving_variance": 0.5}.get(weight.name, -0.5)
            weight.assign(random.uniform(low, 1, weight.shape))
    return model


def operations(encoder):
    return [op.type for op in encoder.run.get_concrete_function().graph.get_operations()]


def after_relu(x):
    x = layers.BatchNormalization()(layers.Conv2D(8, 3, activation="relu")(x))
    return layers.BatchNormalization()(layers.Dense(8, "relu")(layers.Flatten()(x)))


def with_a_shortcut(x):
    x = layers.Conv2D(8, 3)(x)
    return layers.Flatten()(x + layers.BatchNormalization()(x))


def with_a_shared_layer(x):
    shared = layers.Conv2D(3, 3, padding="same")
    return layers.Flatten()(layers.BatchNormalization()(shared(shared(x))))


def as_output_too(x):
    inner = keras.Input(x.shape[1:])
    convolved = layers.Conv2D(4, 3)(inner)
    both = keras.Model(inner, [convolved, layers.BatchNormalization()(convolved)])(x)
    return layers.Flatten()(both[0] + both[1])


CASES = {
    name: lambda x, name=name: own_features(name, x, 0) for name in ("small-cnn", "fast", "cnn")
}
CASES |= {f.__name__: f for f in (after_relu, with_a_shortcut, with_a_shared_layer, as_output_too)}


@pytest.mark.slow
@pytest.mark.parametrize("lowest_scale", [0.5, -1])
@pytest.mark.parametrize("name", CASES)
def test_folding_keeps_the_function(name, lowest_scale):
    model = trained_looking(CASES[name], lowest_scale)
    expected = model(PIXELS.astype(np.float32))
    np.testing.assert_allclose(
        BodyEncoder(model, ENCODING).run(PIXELS), expected, rtol=1e-4, atol=1e-4
    )
    assert not any("call" in vars(layer) for layer in model._flatten_layers())


def test_no_trace_of_batch_norm_is_left():
    encoder = BodyEncoder(trained_looking(CASES["cnn"]), ENCODING)
    assert not {"Rsqrt", "ReadVariableOp"} & set(operations(encoder))
    assert operations(encoder).count("Mul") == 1  # the pixels' scale


def test_flips_average_each_image_with_its_mirror_image():
    model = trained_looking(after_relu)
    x = PIXELS.astype(np.float32)
    expected = (model(x) + model(np.flip(x, 2))) / 2
    assert not np.allclose(expected, model(x), atol=1e-3)
    np.testing.assert_allclose(
        BodyEncoder(model, ENCODING, flips=True).run(tf.constant(PIXELS)), expected, atol=1e-4
    )
