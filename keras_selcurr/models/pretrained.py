"""Bodies from KerasHub, each behind its own preprocessing."""

import contextlib
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import keras_hub
from keras import layers, ops

from keras_selcurr.config import bodies
from keras_selcurr.config.recipes import check_kind
from keras_selcurr.errors import InputError, out_of_memory

Tensor = Any


@contextlib.contextmanager
def loading(body: str) -> Iterator[str]:
    """Yield the body's preset, and turn any failure to fetch it into a clear error."""
    preset = bodies.preset_of(body)
    known = keras_hub.models.Backbone.presets
    if "://" not in preset and preset not in known and not Path(preset).is_dir():
        raise bodies.unknown(body)
    try:
        yield preset
    except Exception as error:
        if out_of_memory(error):
            raise
        # Hugging Face gives the status first, and tells a gated model from a wrong name later.
        cause = textwrap.shorten(str(error), 700) or type(error).__name__
        raise InputError(
            f"The pretrained body {preset} could not be downloaded or loaded: {cause}\nCheck the "
            "name and the network, or pass a folder that holds the preset as --body."
        ) from error


def _backbone(body: str, kind: bodies.Kind, pretrained: bool) -> keras.Model:
    with loading(body) as preset:
        backbone = keras_hub.models.Backbone.from_preset(preset, load_weights=pretrained)
    names = set(backbone.input) if isinstance(backbone.input, dict) else set()
    check_kind(body, ["text" if "token_ids" in names else "image"], kind)
    if len(backbone.inputs) > 1 and not names <= {"token_ids", "padding_mask", "segment_ids"}:
        raise InputError(f"A body must read only images or only texts, but {body} needs {names}.")
    return backbone


def image_features(body: str, x: Tensor, pretrained: bool, min_side: int) -> Tensor:
    """From pixels of 0 to 255, grey or colour."""
    backbone = _backbone(body, "image", pretrained)
    with loading(body) as preset:
        converter = keras_hub.layers.ImageConverter.from_preset(preset)
    size, fixed = tuple(x.shape[1:3]), tuple(backbone.inputs[0].shape[1:3])
    enlarged = tuple(round(side * max(1, min_side / max(size))) for side in size)
    wanted = fixed if all(fixed) else enlarged
    if wanted != size:
        x = layers.Resizing(*wanted)(x)
    if x.shape[-1] == 1:
        x = layers.Concatenate()([x, x, x])
    scale, offset = getattr(converter, "scale", 1 / 255), getattr(converter, "offset", None)
    x = layers.Rescaling(1.0 if scale is None else scale, 0.0 if offset is None else offset)(x)
    x = backbone(keras.tree.pack_sequence_as(backbone.input, [x]))
    if isinstance(x, dict):
        raise InputError(f"A body must give one feature map, but {body} gives {sorted(x)}.")
    pooling = {4: layers.GlobalAveragePooling2D, 3: layers.GlobalAveragePooling1D}
    return pooling[len(x.shape)]()(x) if len(x.shape) > 2 else x


def text_features(body: str, tokens: Tensor, pretrained: bool, max_tokens: int) -> Tensor:
    """The mean of the last layer over a text's tokens. Padding is any negative id."""
    backbone = _backbone(body, "text", pretrained)
    most = getattr(backbone, "max_sequence_length", max_tokens)
    if max_tokens > most:
        raise InputError(f"model.max_tokens may be {most} for {body}, got {max_tokens}.")
    if hasattr(backbone, "pooled_dense"):
        backbone.pooled_dense.trainable = False  # unused here, so it would get no gradient
    real = ops.cast(ops.greater_equal(tokens, 0), "int32")
    inputs = {
        "token_ids": ops.maximum(tokens, 0),
        "padding_mask": real,
        "segment_ids": ops.zeros_like(tokens),
    }
    x = backbone({name: inputs[name] for name in backbone.input})
    x = x["sequence_output"] if isinstance(x, dict) else x
    weights = ops.expand_dims(ops.cast(real, "float32"), -1)
    return ops.sum(x * weights, axis=1) / ops.maximum(ops.sum(weights, axis=1), 1.0)
