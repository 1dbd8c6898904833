"""Images and vectors that come as arrays: an `.npz`, and scikit-learn's digits."""

import math
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr import files, names
from keras_selcurr.arrays import class_indices, whole_labels
from keras_selcurr.data.examples import Images, Listing, row_names
from keras_selcurr.data.pictures import file_stamp
from keras_selcurr.data.pixels import as_pixels, check_image_shape
from keras_selcurr.data.sources.numbers import as_numbers
from keras_selcurr.data.vectors import Vectors, array_vectors, check_feature_count
from keras_selcurr.errors import InputError, listed
from keras_selcurr.progress import warn
from keras_selcurr.runs.config.bodies import Kind
from keras_selcurr.runs.config.schema import DataSettings
from keras_selcurr.tag_sets import array_tags

_ROLES = {"x": "x|images?", "y": "y|labels?"}


def list_digits() -> Listing:
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = np.round(digits.images[..., None] * (255 / 16)).astype(np.uint8)
    images = Images("digits", lambda: [(8, 8, 1)], lambda use: map(use, pixels))
    return Listing("digits", "image", images, row_names(len(pixels)), row_names(10), digits.target)


def list_npz(path: Path, settings: DataSettings) -> Listing:
    with files.open_npz(path) as archive:
        parts = _parts(path, files.array_names(archive))
        shapes = {x: _shape(archive, x) for x, _ in parts.values()}
        is_flat = len(next(iter(shapes.values()))) == 2
        content = _vectors(archive, shapes) if is_flat else _images(path, shapes)
        ys = [
            label_vector(
                f"{y} in {path}",
                files.read_array(archive, y),
                shapes[x][0],
                settings.tags,
                settings.is_number,
            )
            for x, y in parts.values()
        ]
    if len({y.shape[1:] for y in ys}) > 1:
        raise InputError(f"The labels of all splits in {path} need the same columns, one a tag.")
    y = np.concatenate(ys)
    tags = array_tags(str(path), y, bool(settings.tags), settings.tag_separator)
    classes, labels = tags or (as_numbers if settings.is_number else array_classes)(path, y)
    splits = [split for split, y in zip(parts, ys, strict=True) for _ in y]
    kind: Kind = "vector" if is_flat else "image"
    return Listing(str(path), kind, content, row_names(len(labels)), classes, labels, splits)


def array_labels(
    name: str, y: Any, count: int, settings: DataSettings
) -> tuple[list[str], np.ndarray]:
    """Return the classes or the tags of labels in memory, and the labels in their terms."""
    if settings.is_number:
        return as_numbers(name, label_vector(name, whole_labels(name, y), count, is_number=True))
    if tags := array_tags(name, y, settings.tags, settings.tag_separator):
        return tags[0], label_vector(name, tags[1], count, has_tags=True)
    return array_classes(name, label_vector(name, whole_labels(name, y), count))


def label_vector(
    name: str, y: np.ndarray, count: int, has_tags: bool | None = False, is_number: bool = False
) -> np.ndarray:
    """Return a whole number or a name for each example, from a vector, column or one-hot rows.

    If the data `has_tags`, rows of 0 and 1 stay as they are. If a label `is_number`, it may have a
    fraction.
    """
    is_binary = y.ndim == 2 and np.isin(y, (0, 1)).all()
    if has_tags and is_binary and len(y) == count:
        return y
    if y.ndim == 2 and (y.shape[1] == 1 or (is_binary and (y.sum(1) == 1).all())):
        y, is_binary = class_indices(y), False
    if y.shape != (count,) or not count:
        hint = " If its columns are tags, add --tags." if is_binary and not has_tags else ""
        raise InputError(
            f"{name} must have one label for each of its {count:,} examples, and at least one, "
            f"got shape {y.shape}.{hint}"
        )
    if is_number:
        return y
    if y.dtype.kind == "f" and (odd := y[y % 1 != 0]).size:
        raise InputError(
            f"{name} must hold whole numbers or names, got {odd[0]:g}. To train a model that "
            "predicts a number, add --tolerance."
        )
    return y.astype(np.int64) if y.dtype.kind == "f" else y


def array_classes(source: object, y: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return the classes, and each label's index. Numbers are ordered by their values."""
    values, places = np.unique(y, return_inverse=True)
    classes, labels = names.name_classes(source, values.tolist(), sort=False)
    return classes, labels[places]


def _images(path: Path, shapes: dict[str, tuple[int, ...]]) -> Images:
    each = [check_image_shape(shape[1:], f"{x} in {path}") for x, shape in shapes.items()]

    def read(use: Callable[[np.ndarray], Any]) -> Iterator[Any]:
        for x in shapes:
            yield from map(use, as_pixels(_stream(path, x), f"{x} in {path}"))

    return Images(files.digest(file_stamp(path)), lambda: each, read)


def _vectors(archive: zipfile.ZipFile, shapes: dict[str, tuple[int, ...]]) -> Vectors:
    if len({shape[1:] for shape in shapes.values()}) > 1:
        given = listed(f"{x} is {list(shape)}" for x, shape in shapes.items())
        raise InputError(f"All of {archive.filename} needs the same features, but {given}.")
    check_feature_count(archive.filename, next(iter(shapes.values()))[1])
    parts = [
        array_vectors(f"{x} in {archive.filename}", files.read_array(archive, x)) for x in shapes
    ]
    return Vectors(np.concatenate([part.values for part in parts]))


def _shape(archive: zipfile.ZipFile, name: str) -> tuple[int, ...]:
    with archive.open(f"{name}.npy") as stream:
        return files.array_header(stream)[0]


def _parts(path: Path, present: list[str]) -> dict[str, tuple[str, str]]:
    """Return the names of the arrays of inputs and of labels, for each split."""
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


def _stream(path: Path, name: str) -> Iterator[np.ndarray]:
    """Yield one image at a time, so that the file may be larger than the memory."""
    with files.open_npz(path) as archive, archive.open(f"{name}.npy") as stream:
        shape, fortran, dtype = files.array_header(stream)
        size = math.prod(shape[1:]) * dtype.itemsize
        if fortran:
            yield from files.read_array(archive, name)
            return
        for _ in range(shape[0]):
            yield np.frombuffer(stream.read(size), dtype).reshape(shape[1:])
