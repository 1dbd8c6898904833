"""Images that come as arrays: an `.npz`, and scikit-learn's digits."""

import math
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr import files, limits
from keras_selcurr.data.listing import Images, Listing, Shape, row_names
from keras_selcurr.data.pictures import file_stamp
from keras_selcurr.data.pixels import without_alpha
from keras_selcurr.errors import InputError, listed

_PARTS = {"train": "train", "val": "validation", "test": "test"}


def list_digits() -> Listing:
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = np.round(digits.images[..., None] * (255 / 16)).astype(np.uint8)
    images = Images("digits", lambda: [(8, 8, 1)], lambda use: map(use, pixels))
    return Listing("digits", images, row_names(len(pixels)), row_names(10), digits.target)


def list_npz(path: Path) -> Listing:
    with files.open_npz(path) as archive:
        present = files.array_names(archive)
        parts = [part for part in _PARTS if {f"x_{part}", f"y_{part}"} & set(present)]
        if not parts or any(f"{xy}_{part}" not in present for xy in "xy" for part in parts):
            raise InputError(
                f"{path} must hold x_train and y_train, and may hold x_val with y_val and x_test "
                f"with y_test, but has {listed(present) or 'no arrays'}."
            )
        shapes = [_header(archive, f"x_{part}") for part in parts]
        ys = [_labels(archive, f"y_{part}", n) for part, (n, _) in zip(parts, shapes, strict=True)]
    values, labels = np.unique(np.concatenate(ys), return_inverse=True)
    splits = [_PARTS[part] for part, y in zip(parts, ys, strict=True) for _ in y]

    def read(use: Callable[[np.ndarray], Any]) -> Iterator[Any]:
        for part in parts:
            yield from map(use, _stream(path, f"x_{part}"))

    images = Images(files.digest(file_stamp(path)), lambda: [shape for _, shape in shapes], read)
    classes = values.astype(str).tolist()
    return Listing(str(path), images, row_names(len(labels)), classes, labels, splits)


def check_image_shape(shape: tuple[int, ...], name: str) -> Shape:
    """Of one image; the result has 1 or 3 channels."""
    height, width, channels = (*shape, 1)[:3] if len(shape) in (2, 3) else (0, 0, 0)
    if not (height and width and 1 <= channels <= 4):
        raise InputError(
            f"An image of {name} must be [height, width] or [height, width, 1 to 4 channels], got "
            f"{shape}. Reshape flat rows, and move channels last."
        )
    if height * width > limits.PICTURE_PIXELS:
        raise InputError(
            f"An image may have {limits.PICTURE_PIXELS:,} pixels, but those of {name} have "
            f"{height * width:,}."
        )
    return height, width, 1 if channels < 3 else 3


def as_pixels(image: np.ndarray, name: str) -> np.ndarray:
    if image.dtype != np.uint8:
        if image.dtype.kind not in "fiu":
            raise InputError(f"{name} must be numbers from 0 to 255, got {image.dtype}.")
        if not 0 <= image.min() <= image.max() <= 255:
            raise InputError(
                f"{name} must hold pixels from 0 to 255, got {image.min():g} to {image.max():g}. "
                "Leave out any normalisation: the model does its own."
            )
        image = np.round(image).astype(np.uint8)
    return without_alpha(image)


def check_not_unit_range(brightest: float, dtype: np.dtype, name: str) -> None:
    if dtype.kind == "f" and 0 < brightest <= 1:
        raise InputError(
            f"{name} must hold pixels from 0 to 255, but its largest is {brightest:g}. "
            "Multiply by 255."
        )


def _header(archive: zipfile.ZipFile, name: str) -> tuple[int, Shape]:
    with archive.open(f"{name}.npy") as stream:
        shape = files.array_header(stream)[0]
    image = check_image_shape(shape[1:], f"{name} in {archive.filename}")
    return shape[0], image


def _labels(archive: zipfile.ZipFile, name: str, count: int) -> np.ndarray:
    y = files.read_array(archive, name)
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        y = y.argmax(axis=1)
    if y.shape != (count,) or not count:
        raise InputError(
            f"{name} in {archive.filename} must have one label for each of its {count:,} images, "
            f"and at least one, got shape {y.shape}."
        )
    if y.dtype.kind == "f" and (odd := y[y % 1 != 0]).size:
        raise InputError(f"{name} must hold whole numbers or names, got {odd[0]:g}.")
    return y.astype(np.int64) if y.dtype.kind == "f" else y


def _stream(path: Path, name: str) -> Iterator[np.ndarray]:
    """One image at a time, so that the file may be larger than the memory."""
    with files.open_npz(path) as archive, archive.open(f"{name}.npy") as stream:
        shape, fortran, dtype = files.array_header(stream)
        size = math.prod(shape[1:]) * dtype.itemsize
        images = (
            files.read_array(archive, name)
            if fortran
            else (
                np.frombuffer(stream.read(size), dtype).reshape(shape[1:]) for _ in range(shape[0])
            )
        )
        brightest = 0.0
        for image in images:
            yield as_pixels(image, f"{name} in {path}")
            brightest = max(brightest, float(image.max()))
        check_not_unit_range(brightest, dtype, f"{name} in {path}")
