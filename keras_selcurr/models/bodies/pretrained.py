"""Bodies from KerasHub, each behind its own preprocessing."""

import contextlib
from dataclasses import dataclass
from typing import Any

import keras
import keras_hub
import numpy as np
from keras import layers, ops

from keras_selcurr.arrays import Tensor
from keras_selcurr.errors import InputError
from keras_selcurr.models.bodies.corrections import (
    densenet_as_in_pytorch,
    dinov2_at_side,
    dinov2_pooled,
)
from keras_selcurr.models.bodies.presets import loading, published, undrawn
from keras_selcurr.runs.config import bodies
from keras_selcurr.runs.config.recipes import check_kind
from keras_selcurr.runs.config.schema import ModelSettings

# KerasHub builds a transformer from its sizes alone, and takes these for granted.
_ASSUMED = {"hidden_act": "gelu", "activation": "gelu", "position_embedding_type": "absolute"}
_ENCODERS = ("bert", "distilbert", "roberta", "xlm-roberta", "vit", "deit", "dinov2")


def _backbone(body: str, kind: bodies.Form, pretrained: bool) -> keras.Model:
    settings = published(body, "config.json") or {}
    for key, assumed in _ASSUMED.items() if settings.get("model_type") in _ENCODERS else ():
        if not settings.get(key, assumed).startswith(assumed):
            raise InputError(
                f"The body {body} has the {key} {settings[key]}, but KerasHub would run it with "
                f"{assumed}, and its features would be wrong. Choose another body."
            )
    with loading(body) as preset, undrawn() if pretrained else contextlib.nullcontext():
        backbone = keras_hub.models.Backbone.from_preset(preset, load_weights=pretrained)
    names = set(backbone.input) if isinstance(backbone.input, dict) else set()
    check_kind(body, ["text" if "token_ids" in names else "image"], kind)
    if len(backbone.inputs) > 1 and not names <= {"token_ids", "padding_mask", "segment_ids"}:
        raise InputError(f"A body must read only images or only texts, but {body} needs {names}.")
    if kind == "text" and "padding_mask" not in names:
        raise InputError(
            f"The body {body} cannot be told what is padding, so its answer to a text would depend "
            "on the other texts in the batch. Choose another body."
        )
    return backbone


def image_features(body: str, x: Tensor, pretrained: bool, min_side: int) -> Tensor:
    """Apply a pretrained body to grey or colour pixels from 0 to 255."""
    backbone = _backbone(body, "image", pretrained)
    own = published_preprocessing(body) or (None if pretrained else PIXELS_AS_SHARES)
    if own is None:
        raise InputError(
            f"The body {body} does not say how its pictures were normalised: it has no image "
            "converter, and no preprocessor_config.json with image_mean and image_std. A guess "
            "would give wrong features. Add that file to a copy of the preset, or choose another."
        )
    size, interpolation = tuple(x.shape[1:3]), "bilinear"
    if is_dinov2 := isinstance(backbone, keras_hub.models.DINOV2Backbone):
        side = max(*size, min_side) if bodies.is_dinov2(body) else own.side
        backbone, interpolation = dinov2_at_side(backbone, side), "bicubic"
    fixed = tuple(backbone.inputs[0].shape[1:3])
    enlarged = tuple(round(side * max(1, min_side / max(size))) for side in size)
    wanted = fixed if all(fixed) else enlarged
    if wanted != size:
        x = layers.Resizing(*wanted, interpolation)(x)
    if x.shape[-1] == 1:
        x = layers.Concatenate()([x, x, x])
    x = layers.Rescaling(own.scale, own.offset)(x)
    is_timm = "architecture" in (published(body, "config.json") or {})
    if is_timm and isinstance(backbone, keras_hub.models.DenseNetBackbone):
        x = densenet_as_in_pytorch(backbone, x)
    else:
        x = backbone(keras.tree.pack_sequence_as(backbone.input, [x]))
    if isinstance(x, dict):
        raise InputError(f"A body must give one feature map, but {body} gives {sorted(x)}.")
    if is_dinov2:
        return dinov2_pooled(x, backbone)
    pooling = {4: layers.GlobalAveragePooling2D, 3: layers.GlobalAveragePooling1D}
    return pooling[len(x.shape)]()(x) if len(x.shape) > 2 else x


def text_features(body: str, tokens: Tensor, settings: ModelSettings) -> Tensor:
    """Apply a pretrained body, and average its last layer over the tokens that are not −1.

    With `middle_layer`, that of the middle layer follows it, and each has length 1.
    """
    backbone = _backbone(body, "text", settings.pretrained)
    most = getattr(backbone, "max_sequence_length", settings.max_tokens)
    if settings.max_tokens > most:
        raise InputError(f"model.max_tokens may be {most} for {body}, got {settings.max_tokens}.")
    if hasattr(backbone, "pooled_dense"):
        backbone.pooled_dense.trainable = False  # unused here, so it would get no gradient
    real = ops.cast(ops.greater_equal(tokens, 0), "int32")
    inputs = {
        "token_ids": ops.maximum(tokens, 0),
        "padding_mask": real,
        "segment_ids": ops.zeros_like(tokens),
    }
    weights = ops.expand_dims(ops.cast(real, "float32"), -1)

    def mean(x: Tensor) -> Tensor:
        return ops.sum(x * weights, axis=1) / ops.maximum(ops.sum(weights, axis=1), 1.0)

    def last(x: Tensor) -> Tensor:
        return x["sequence_output"] if isinstance(x, dict) else x

    given = {name: inputs[name] for name in backbone.input}
    blocks = getattr(backbone, "transformer_layers", [])
    if not settings.middle_layer or len(blocks) < 2:
        return mean(last(backbone(given)))
    both = keras.Model(backbone.input, [last(backbone.output), blocks[len(blocks) // 2 - 1].output])
    return layers.Concatenate()([layers.UnitNormalization()(mean(x)) for x in both(given)])


@dataclass(frozen=True)
class Preprocessing:
    """The body reads `pixels * scale + offset`, for pixels from 0 to 255."""

    scale: float | list[float]
    offset: float | list[float] = 0.0
    side: int | None = None


PIXELS_AS_SHARES = Preprocessing(1 / 255)


def published_preprocessing(body: str) -> Preprocessing | None:
    """Read the normalisation from KerasHub's converter or Hugging Face's processor."""
    with loading(body) as preset:
        try:
            converter = keras_hub.layers.ImageConverter.from_preset(preset)
        except FileNotFoundError:
            converter = None
    if converter is None:
        settings = published(body, "preprocessor_config.json")
        return from_processor(settings) if settings else None
    return Preprocessing(
        1.0 if converter.scale is None else converter.scale,
        0.0 if converter.offset is None else converter.offset,
        max(converter.image_size) if converter.image_size else None,
    )


def from_processor(settings: dict[str, Any]) -> Preprocessing | None:
    mean, deviation = settings.get("image_mean"), settings.get("image_std")
    if not settings.get("do_normalize", True):
        mean, deviation = 0.0, 1.0
    if mean is None or deviation is None:  # each processor's class has defaults of its own
        return None
    factor = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1.0
    size = settings.get("crop_size") if settings.get("do_center_crop") else settings.get("size")
    return Preprocessing(
        np.divide(factor, deviation).tolist(),
        (-np.divide(mean, deviation)).tolist(),
        max(size.values()) if isinstance(size, dict) else size,
    )
