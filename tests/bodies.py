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


def transformers(shape):
    """The three kinds of layer that ONNX gets as fused operators, and a GELU outside them."""
    import keras_hub

    sizes = {"num_layers": 1, "hidden_dim": 16, "num_heads": 2, "image_shape": shape}
    dino = keras_hub.models.DINOV2Backbone(
        4, intermediate_dim=32, layer_scale_init_value=0.5, **sizes
    )
    vit = keras_hub.models.ViTBackbone(patch_size=4, mlp_dim=32, **sizes)
    x = keras.Input(shape)
    tokens = layers.Add()([dino(keras.tree.pack_sequence_as(dino.input, [x])), vit(x)])
    tokens = keras_hub.layers.TransformerEncoder(32, 2, activation="gelu")(tokens)
    return keras.Model(x, layers.Dense(16, "gelu")(layers.Flatten()(tokens)))


def enlarging(shape):
    """As DINOv2 takes small pictures."""
    resize = layers.Resizing(21, 14, "bicubic")
    return keras.Sequential([keras.Input(shape), resize, layers.Flatten(), layers.Dense(8)])


def with_eigenvalues(shape):
    """No converter has this operation."""
    import tensorflow as tf

    spectrum = layers.Lambda(lambda x: tf.linalg.eigvalsh(x[..., 0]), output_shape=shape[:1])
    return keras.Sequential([keras.Input(shape), spectrum])


def identity(shape):
    return keras.Sequential([keras.Input(shape), keras.layers.Identity()])
