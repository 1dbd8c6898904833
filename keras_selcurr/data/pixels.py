"""Arrays as pixels from 0 to 255, and their resizing without TensorFlow."""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from keras_selcurr import limits
from keras_selcurr.data.examples import Shape
from keras_selcurr.errors import InputError
from keras_selcurr.progress import warn

# Fractions below this were scaled to about 1, and would be rounded to a few shades of black.
_SCALED = 8
_DARK = 32
_HALF = np.float32(0.5)
_ONE = np.float32(1)


def check_image_shape(shape: tuple[int, ...], name: str) -> Shape:
    """Check one image's shape, and return it with 1 or 3 channels."""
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
    """Yield the images as uint8 with 1 or 3 channels.

    A wrong range that only all the images together show is refused at the end.
    """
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
    """Warn if all the decoded images of a source are nearly black."""
    if any(image.max() >= _DARK for image in pixels):
        return
    warn(
        f"The pixels of {source} run only from 0 to {pixels.max()} of 255, so the pictures are "
        "nearly black. If they have another range, or use only part of 16 bits, scale them up."
    )


def over_white(pixels: Any) -> Any:
    """Lay 32-bit pixels, whose last channel is alpha, over a white background."""
    colour, alpha = pixels[..., :-1], pixels[..., -1:]
    return (colour * alpha + 255 * (255 - alpha) + 127) // 255


def without_alpha(image: np.ndarray) -> np.ndarray:
    """Turn `[height, width]` with 0 to 4 channels into `[height, width, 1 or 3]`."""
    if image.ndim == 2:
        return image[..., None]
    has_alpha = image.shape[2] in (2, 4)
    return over_white(image.astype(np.int32)).astype(np.uint8) if has_alpha else image


def fit_in_numpy(image: np.ndarray, shape: Shape) -> np.ndarray:
    """Resize an image exactly as the SavedModel does, but without TensorFlow.

    Pillow has the same filter, but rounds some pixels the other way, and that can change a label.
    So this does TensorFlow's float32 arithmetic, in the same order.
    """
    if image.shape[:2] != shape[:2]:
        for size in shape[:2]:
            image = np.ascontiguousarray(_resized_rows(image, size).swapaxes(0, 1))
        image = np.rint(image).clip(0, 255).astype(np.uint8)
    if image.shape[2] == shape[2]:
        return image
    if shape[2] == 3:
        return image.repeat(3, axis=2)
    return ((image @ np.array([[299], [587], [114]]) + 500) // 1000).astype(np.uint8)


def _resized_rows(image: np.ndarray, size: int) -> np.ndarray:
    result = np.zeros((size, *image.shape[1:]), np.float32)
    for rows, weights in zip(*_taps(len(image), size), strict=True):
        result += image[rows] * weights[:, None, None]
    return result


@functools.lru_cache(64)
def _taps(before: int, after: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the old rows that each new row reads, and their weights, as `[taps, after]`."""
    step = _ONE / (np.float32(after) / np.float32(before))
    radius, centres = max(step, _ONE), (np.arange(after, dtype=np.float32) + _HALF) * step
    first = np.ceil(centres - radius - _HALF).clip(0, before - 1)
    rows = first + np.arange(2 * math.ceil(radius) + 1, dtype=np.float32)[:, None]
    distances = np.abs((rows + _HALF - centres) * (_ONE / radius))
    last = np.floor(centres + radius - _HALF).clip(0, before - 1)
    weights = np.maximum(_ONE - distances, 0) * (rows <= last)
    return np.minimum(rows, last).astype(int), weights * (_ONE / weights.cumsum(axis=0)[-1])
