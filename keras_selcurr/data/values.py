"""Arrays as pixels from 0 to 255, and the ranges that are a mistake. No TensorFlow."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from keras_selcurr import limits
from keras_selcurr.data.listing import Shape
from keras_selcurr.errors import InputError
from keras_selcurr.progress import warn

# Fractions below this were scaled to about 1, and would be rounded to a few shades of black.
_SCALED = 8
_DARK = 32


def check_image_shape(shape: tuple[int, ...], name: str) -> Shape:
    """Of one image; the result has 1 or 3 channels."""
    height, width, channels = (*shape, 1)[:3] if len(shape) in (2, 3) else (0, 0, 0)
    if not (height and width and 1 <= channels <= 4):
        raise InputError(
            f"An image of {name} must be [height, width] or [height, width, 1 to 4 channels], got "
            f"{shape}. Move channels last."
        )
    if height * width > limits.PICTURE_PIXELS:
        raise InputError(
            f"An image may have {limits.PICTURE_PIXELS:,} pixels, but those of {name} have "
            f"{height * width:,}."
        )
    return height, width, 1 if channels < 3 else 3


def as_pixels(images: Iterable[np.ndarray], name: str) -> Iterator[np.ndarray]:
    """uint8 with 1 or 3 channels. A range that only all the images show is refused at the end."""
    brightest, floats, fractions = 0.0, False, False
    for image in images:
        if image.dtype.kind not in "fiu":
            raise InputError(f"{name} must be numbers from 0 to 255, got {image.dtype}.")
        if not 0 <= image.min() <= (most := image.max()) <= 255:
            raise InputError(
                f"{name} must hold pixels from 0 to 255, got {image.min():g} to {image.max():g}. "
                "Leave out any normalisation: the model does its own."
            )
        brightest = max(brightest, float(most))
        if image.dtype.kind == "f":
            floats, fractions = True, fractions or (brightest < _SCALED and (image % 1).any())
            image = np.round(image)
        yield without_alpha(image.astype(np.uint8, copy=False))
    if (floats and brightest == 1) or (fractions and brightest < _SCALED):
        raise InputError(
            f"{name} must hold pixels from 0 to 255, but they run from 0 to {brightest:g}. "
            f"Multiply by 255{', and clip at 255' if brightest > 1 else ''}."
        )


def check_brightness(pixels: np.ndarray, source: str) -> None:
    """Of all the decoded images of a source."""
    if any(image.max() >= _DARK for image in pixels):
        return
    warn(
        f"The pixels of {source} run only from 0 to {pixels.max()} of 255, so the pictures are "
        "nearly black. If they have another range, or use only part of 16 bits, scale them up."
    )


def over_white(pixels: Any) -> Any:
    """Colours and then alpha, as integers of 32 bits, laid over a white background."""
    colour, alpha = pixels[..., :-1], pixels[..., -1:]
    return (colour * alpha + 255 * (255 - alpha) + 127) // 255


def without_alpha(image: np.ndarray) -> np.ndarray:
    """`[height, width]` with 0 to 4 channels, as `[height, width, 1 or 3]`."""
    if image.ndim == 2:
        return image[..., None]
    has_alpha = image.shape[2] in (2, 4)
    return over_white(image.astype(np.int32)).astype(np.uint8) if has_alpha else image
