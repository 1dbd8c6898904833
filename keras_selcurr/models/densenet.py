"""DenseNet's first layers as PyTorch pads them."""

from typing import Any

import keras
from keras import layers

Tensor = Any


def as_in_pytorch(backbone: keras.Model, x: Tensor) -> Tensor:
    """KerasHub pads its two strided layers on one side more, which shifts every later map."""
    convolution, norm, pool = (backbone.get_layer(n) for n in ("conv1_conv", "conv1_bn", "pool1"))
    x = layers.ZeroPadding2D(3)(x)
    for layer, changes in ((convolution, {"padding": "valid"}), (norm, {})):
        copy = type(layer).from_config(layer.get_config() | changes)
        x = copy(x)
        copy.set_weights(layer.get_weights())
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(layers.ReLU()(x)))
    return keras.Model(pool.output, backbone.output)(x)
