"""Images that come as arrays: an `.npz`, and scikit-learn's digits."""

import math
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr import files, names
from keras_selcurr.arrays import class_indices
from keras_selcurr.data.listing import Images, Listing, Shape, row_names
from keras_selcurr.data.pictures import file_stamp
from keras_selcurr.data.values import as_pixels, check_image_shape
from keras_selcurr.errors import InputError, listed
from keras_selcurr.progress import warn

_ROLES = {"x": "x|images?", "y": "y|labels?"}


def list_digits() -> Listing:
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = np.round(digits.images[..., None] * (255 / 16)).astype(np.uint8)
    images = Images("digits", lambda: [(8, 8, 1)], lambda use: map(use, pixels))
    return Listing("digits", images, row_names(len(pixels)), row_names(10), digits.target)


def list_npz(path: Path) -> Listing:
    with files.open_npz(path) as archive:
        parts = _parts(path, files.array_names(archive))
        shapes = [_header(archive, x) for x, _ in parts.values()]
        ys = [_labels(archive, y, n) for (_, y), (n, _) in zip(parts.values(), shapes, strict=True)]
    # Numbers stand in the order of their values, and not of their digits.
    values, places = np.unique(np.concatenate(ys), return_inverse=True)
    classes, labels = names.name_classes(path, values.tolist(), sort=False)
    splits = [split for split, y in zip(parts, ys, strict=True) for _ in y]

    def read(use: Callable[[np.ndarray], Any]) -> Iterator[Any]:
        for x, _ in parts.values():
            yield from map(use, as_pixels(_stream(path, x), f"{x} in {path}"))

    images = Images(files.digest(file_stamp(path)), lambda: [shape for _, shape in shapes], read)
    return Listing(str(path), images, row_names(len(places)), classes, labels[places], splits)


def _parts(path: Path, present: list[str]) -> dict[str, tuple[str, str]]:
    """For each split, the names of its images and of its labels."""
    found: dict[tuple[str, str], str] = {}
    for name in present:
        for role, word in _ROLES.items():
            rest, count = re.subn(rf"^({word})|({word})$", "", name.lower(), count=1)
            split = names.split_of(rest)
            if count and split and (first := found.setdefault((split, role), name)) != name:
                raise InputError(f"{path} has both {first} and {name}. Keep one of them.")
    splits = [s for s in ("train", "validation", "test") if (s, "x") in found or (s, "y") in found]
    if not splits or len(found) < 2 * len(splits):
        raise InputError(
            f"{path} must hold x_train and y_train, and may hold x_val with y_val and x_test "
            f"with y_test, but has {listed(present) or 'no arrays'}."
        )
    if others := [name for name in present if name not in found.values()]:
        warn(f"These arrays of {path} are not used: {listed(others)}.")
    return {split: (found[split, "x"], found[split, "y"]) for split in splits}


def _header(archive: zipfile.ZipFile, name: str) -> tuple[int, Shape]:
    with archive.open(f"{name}.npy") as stream:
        shape = files.array_header(stream)[0]
    image = check_image_shape(shape[1:], f"{name} in {archive.filename}")
    return shape[0], image


def _labels(archive: zipfile.ZipFile, name: str, count: int) -> np.ndarray:
    y = files.read_array(archive, name)
    if y.ndim == 2 and (y.shape[1] == 1 or (np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all())):
        y = class_indices(y)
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
        if fortran:
            yield from files.read_array(archive, name)
            return
        for _ in range(shape[0]):
            yield np.frombuffer(stream.read(size), dtype).reshape(shape[1:])
