"""Corrections that make KerasHub's DenseNet and DINOv2 compute what the originals do."""

from typing import Any

import keras
import numpy as np
from keras import layers

from keras_selcurr.arrays import Tensor
from keras_selcurr.models.bodies.presets import undrawn

_SHARPNESS = -0.75  # PyTorch's bicubic kernel. TensorFlow's has -0.5


def densenet_as_in_pytorch(backbone: keras.Model, x: Tensor) -> Tensor:
    """Apply DenseNet with its first layers padded as in PyTorch.

    KerasHub pads its two strided layers on one side more, which shifts every later map.
    """
    convolution, norm, pool = (backbone.get_layer(n) for n in ("conv1_conv", "conv1_bn", "pool1"))
    x = layers.ZeroPadding2D(3)(x)
    for layer, changes in ((convolution, {"padding": "valid"}), (norm, {})):
        copy = type(layer).from_config(layer.get_config() | changes)
        x = copy(x)
        copy.set_weights(layer.get_weights())
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(layers.ReLU()(x)))
    return keras.Model(pool.output, backbone.output)(x)


def dinov2_at_side(backbone: keras.Model, side: int | None) -> keras.Model:
    """Copy DINOv2 for squares of about this side, with position embeddings of that size.

    KerasHub can resize them too, but with another kernel than DINOv2's own code, and it does so
    again at every load, which loses what fine-tuning has taught them.
    """
    patch, embeddings = backbone.patch_size, backbone.embeddings
    cells = max(1, round((side or backbone.image_shape[0]) / patch))
    shape = (cells * patch, cells * patch, 3)
    # Only pretraining masks patches, so that token would get no gradient.
    changes = {"image_shape": shape, "position_embedding_shape": shape, "use_mask_token": False}
    with undrawn():
        resized = type(backbone).from_config(backbone.get_config() | changes)
    if backbone.antialias_in_interpolation:  # there the two libraries have one kernel
        positions = _resized(embeddings.position_embeddings.numpy(), cells, _antialiased)
    else:
        positions = _resized(embeddings.position_embeddings.numpy(), cells, _bicubic)
    used = [weight for weight in backbone.weights if weight.name != "mask_token"]
    for new, old in zip(resized.weights, used, strict=True):
        new.assign(positions if new.name.endswith("position_embeddings") else old)
    return resized


def dinov2_pooled(tokens: Tensor, backbone: keras.Model) -> Tensor:
    """Join the class token with the mean of the patches, as the paper's linear probes do."""
    patches = tokens[:, 1 + backbone.num_register_tokens :]
    return layers.Concatenate()([tokens[:, 0], layers.GlobalAveragePooling1D()(patches)])


def _resized(positions: np.ndarray, cells: int, resize: Any) -> np.ndarray:
    before, width = round((positions.shape[1] - 1) ** 0.5), positions.shape[2]
    grid = resize(positions[0, 1:].reshape(before, before, width), cells)
    return np.concatenate([positions[:, :1], grid.reshape(1, -1, width)], axis=1, dtype=np.float32)


def _antialiased(grid: np.ndarray, cells: int) -> np.ndarray:
    return np.asarray(keras.ops.image.resize(grid, (cells, cells), "bicubic", antialias=True))


def _bicubic(grid: np.ndarray, cells: int) -> np.ndarray:
    """Resize by Keys's cubic convolution between the cells' centres, repeating the edge."""
    centres = (np.arange(cells)[:, None] + 0.5) * len(grid) / cells - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    t, a = np.abs(taps - centres), _SHARPNESS
    weights = np.where(t <= 1, ((a + 2) * t - (a + 3)) * t**2 + 1, a * (((t - 5) * t + 8) * t - 4))
    along = np.einsum("ot,oti->oi", weights, np.eye(len(grid))[taps.clip(0, len(grid) - 1)])
    return np.einsum("yi,xj,ijw->yxw", along, along, grid, optimize=True)
