"""The inputs of one call to `predict`, in whatever form a Python caller has them."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set, Sized
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from keras_selcurr.arrays import by_position
from keras_selcurr.config.bodies import Kind
from keras_selcurr.data.listing import Broken, Shape
from keras_selcurr.data.pictures import picture_files, read_picture
from keras_selcurr.data.pixels import fit_image
from keras_selcurr.data.values import as_pixels, check_image_shape
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import plain


def as_batch(inputs: Any, kind: Kind, column: Callable[[], str]) -> Sequence[Any]:
    """One item an input, in order. A data frame or a dictionary gives its `column()`."""
    if isinstance(inputs, str | os.PathLike | Image.Image):
        return [inputs]
    if isinstance(inputs, Mapping) or hasattr(inputs, "columns"):
        headers = {plain(str(name).strip()): name for name in getattr(inputs, "columns", inputs)}
        name = next((name for name in (plain(column()), kind) if name in headers), None)
        if name is None:
            raise InputError(
                f"The inputs need the column {column()}, but have {listed(headers.values())}. Pass "
                "the column itself."
            )
        return as_batch(inputs[headers[name]], kind, column)
    if isinstance(inputs, Set) or not isinstance(inputs, Iterable):
        raise InputError(f"predict takes {kind}s in order, got a {type(inputs).__name__}.")
    if isinstance(inputs, list | tuple) or not isinstance(inputs, Sized):
        return list(inputs)  # images may differ in size, so they make no array
    return by_position(inputs)


def fitted_images(inputs: Sequence[Any], shape: Shape) -> Iterator[np.ndarray | Broken]:
    """From paths, opened pictures and arrays, in any mix."""
    whole = list(getattr(inputs, "shape", []))
    if len(whole) == 3 and whole[2] <= 4 and whole[2] != shape[1]:
        raise InputError(
            f"predict takes a batch, but shape {whole} looks like one image. Pass [image]."
        )
    for form, items in itertools.groupby(inputs, _form):
        if form is Path:
            paths = [os.fspath(path) for path in items]
            yield from picture_files(Path(), paths).read(lambda image: fit_image(image, shape))
            continue
        arrays = as_pixels(map(_checked, items), "The batch")
        for image in map(read_picture, items) if form is Image.Image else arrays:
            yield image if isinstance(image, Broken) else fit_image(image, shape)


def _form(item: Any) -> type:
    if isinstance(item, str | os.PathLike):
        return Path
    return Image.Image if isinstance(item, Image.Image) else np.ndarray


def _checked(item: Any) -> np.ndarray:
    image = np.asarray(item)
    check_image_shape(image.shape, "the batch")
    return image
