"""From features to a dictionary of logits. The layer names are how the export finds them."""

from typing import Any

from keras import layers

from keras_selcurr.errors import InputError
from keras_selcurr.models.convolutional import l2_penalty

Tensor = Any


def selective_heads(features: Tensor, classes: int, style: str, l2: float) -> dict[str, Tensor]:
    """`selective` joins f's logits and g's, as a Keras loss sees one output; `auxiliary` is h."""
    if style not in ("paper", "original"):
        raise InputError(f"head must be 'paper' or 'original', got {style!r}.")
    x = layers.Dense(512, kernel_regularizer=l2_penalty(l2), name="selection_hidden")(features)
    if style == "paper":
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.9, name="selection_norm")(x))
    else:
        x = layers.BatchNormalization(name="selection_norm")(layers.ReLU()(x))
        x = layers.Rescaling(0.1)(x)
    joined = [
        layers.Dense(classes, name="prediction")(features),
        layers.Dense(1, name="selection")(x),
    ]
    return {
        "selective": layers.Concatenate(name="selective")(joined),
        "auxiliary": layers.Dense(classes, name="auxiliary")(features),
    }


def single_head(features: Tensor, width: int) -> dict[str, Tensor]:
    return {"prediction": layers.Dense(width, name="prediction")(features)}
