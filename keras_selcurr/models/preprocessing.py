"""How a pretrained body's pictures were prepared when it was trained."""

from dataclasses import dataclass
from typing import Any

import keras_hub
import numpy as np

from keras_selcurr.models.presets import loading, published


@dataclass(frozen=True)
class Preprocessing:
    """The body reads `pixels * scale + offset`, for pixels from 0 to 255."""

    scale: float | list[float]
    offset: float | list[float] = 0.0
    side: int | None = None


PIXELS_AS_SHARES = Preprocessing(1 / 255)


def published_preprocessing(body: str) -> Preprocessing | None:
    """From KerasHub's converter, or else from the settings of Hugging Face's image processor."""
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
