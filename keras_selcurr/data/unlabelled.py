"""The inputs of `predict`: files that name pictures or texts, or the things themselves."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr import tables
from keras_selcurr.config.bodies import Kind
from keras_selcurr.config.schema import Data
from keras_selcurr.data.array_sources import as_pixels, check_image_shape, check_not_unit_range
from keras_selcurr.data.listing import Broken, Shape
from keras_selcurr.data.pictures import find_pictures, picture_files, refuse_broken
from keras_selcurr.data.pixels import fit_image
from keras_selcurr.data.table_source import picture_paths
from keras_selcurr.errors import InputError


def expand(path: Path, kind: Kind, settings: Data) -> list[tuple[str, str]]:
    """Each input's name for the output, and its text or its picture's path."""
    suffix = path.suffix.lower()
    if not path.exists():
        hint = " Put texts in a .txt, one a line." if kind == "text" else ""
        raise InputError(f"The input {path} does not exist.{hint}")
    if suffix in tables.SUFFIXES:
        column = settings.text_column if kind == "text" else settings.image_column
        wanted = {tables.plain(column), kind}
        table = tables.read_table(path, f"the column {column}", lambda names: bool(wanted & names))
        header = table.header(column) or table.header(kind) or ""
        if kind == "text":
            return [(text, text) for text in table.texts[header]]
        return [(name, str(path.parent / name)) for name in picture_paths(table, header)]
    if (suffix == ".txt") != (kind == "text"):
        forms = "a .txt with one a line" if kind == "text" else "picture files, folders"
        raise InputError(f"This model reads {kind}s, got {path}. Give {forms}, or a CSV.")
    if kind == "text":
        return [(line.rstrip("\r\n"),) * 2 for line in tables.read_lines(path) if line.strip()]
    found = [path / name for name in find_pictures(path)] if path.is_dir() else [path]
    return [(str(picture), str(picture)) for picture in found]


def fitted_images(inputs: Sequence[Any], shape: Shape) -> Iterator[np.ndarray]:
    """From paths or from arrays. Broken pictures are all named at the end."""
    if isinstance(inputs[0], str | os.PathLike):
        names, problems = [os.fspath(path) for path in inputs], {}
        images = picture_files(Path(), names).read(lambda image: fit_image(image, shape))
        for name, image in zip(names, images, strict=True):
            if isinstance(image, Broken):
                problems[name] = image.reason
            elif not problems:
                yield image
        refuse_broken(problems, "Mend or remove them.")
        return
    whole = list(getattr(inputs, "shape", []))
    if len(whole) == 3 and whole[2] <= 4 and whole[2] != shape[1]:
        raise InputError(
            f"predict takes a batch, but shape {whole} looks like one image. Pass [image]."
        )
    brightest = 0.0
    for image in map(np.asarray, inputs):
        check_image_shape(image.shape, "the batch")
        yield fit_image(as_pixels(image, "The batch"), shape)
        brightest = max(brightest, float(image.max()))
    check_not_unit_range(brightest, image.dtype, "The batch")
