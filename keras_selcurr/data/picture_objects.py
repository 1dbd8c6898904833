"""Pictures as a Python caller has them: paths, Pillow images and arrays, in any mix."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from keras_selcurr.data.listing import Broken, Images, Shape
from keras_selcurr.data.pictures import picture_files, read_picture
from keras_selcurr.data.values import as_pixels, check_image_shape

_SAMPLE = 1000


def picture_objects(items: Sequence[Any], name: str) -> Images:
    def read(use: Callable[[np.ndarray], Any], chosen: Iterable[Any] = items) -> Iterator[Any]:
        for form, alike in itertools.groupby(chosen, _form):
            if form is Path:
                while paths := [os.fspath(path) for path in itertools.islice(alike, _SAMPLE)]:
                    yield from picture_files(Path(), paths).read(use)
                continue
            arrays = as_pixels((_checked(item, name) for item in alike), name)
            for image in map(read_picture, alike) if form is Image.Image else arrays:
                yield image if isinstance(image, Broken) else use(image)

    def shapes() -> list[Shape]:
        sample = (items[row] for row in range(0, len(items), 1 + len(items) // _SAMPLE))
        found = [shape for shape in read(np.shape, sample) if not isinstance(shape, Broken)]
        return found or [(32, 32, 3)]  # decoding goes on to name what cannot be read

    return Images(None, shapes, read)


def _form(item: Any) -> type:
    if isinstance(item, str | os.PathLike):
        return Path
    return Image.Image if isinstance(item, Image.Image) else np.ndarray


def _checked(item: Any, name: str) -> np.ndarray:
    image = np.asarray(item)
    check_image_shape(image.shape, name)
    return image
