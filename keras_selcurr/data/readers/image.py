"""Pictures, as uint8 of one shape."""

import base64
import io
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from keras_selcurr.data import cache
from keras_selcurr.data.copies import COMPARED_SIDE, picture_similarity, shrunk
from keras_selcurr.data.examples import Examples, Images, Listing, Shape, unread_examples
from keras_selcurr.data.pictures import (
    PREVIEW_SIDE,
    files_below,
    is_picture,
    only,
    picture_files,
    picture_objects,
    picture_path,
    refuse_broken,
    thumbnail,
)
from keras_selcurr.data.pixels import check_brightness, fit_in_numpy
from keras_selcurr.data.readers.base import (
    DEFAULT_SIGNATURE,
    Entries,
    Reader,
    ReadOptions,
    SignatureInput,
    broken_row,
    column_parts,
    in_order,
    with_kept,
)
from keras_selcurr.data.tables.table import Table
from keras_selcurr.errors import InputError, listed
from keras_selcurr.files import is_table
from keras_selcurr.progress import warn
from keras_selcurr.runs.config import bodies
from keras_selcurr.runs.config.recipes import choose_image_shape
from keras_selcurr.runs.config.schema import Config, DataSettings

_MEND = "Mend or remove them. To train without, --set data.skip_broken=true."
_BATCH_SIZE = 128
_MAX_BATCH_VALUES = 2**22
_CHUNK_BYTES = 2**22


class ImageReader(Reader):
    prepared_name, dtype = "image", "uint8"
    on_page = "image"
    hint, files = "PICTURES", "picture files, folders, or a table"
    similarity, is_slow_to_read = staticmethod(picture_similarity), True

    @staticmethod
    def from_column(table: Table, header: str) -> tuple[Images, list[str]]:
        paths = [picture_path(cell) for cell in table.filled(header) or []]
        return picture_files(table.folder, paths), paths

    @property
    def shape(self) -> Shape:
        assert self.facts.image_shape is not None
        return self.facts.image_shape

    def measured(self, listing: Listing, config: Config, body: str) -> Self:
        shape = choose_image_shape(
            config.data, body, listing.content.shapes(), config.model.min_side
        )
        return self._with_facts(image_shape=shape)

    def check_present(self, listing: Listing) -> None:
        refuse_broken(listing.content.missing, _MEND)

    def read(self, listing: Listing, skip_broken: bool = False) -> Examples:
        if not skip_broken:
            self.check_present(listing)
        count = len(listing.labels)
        images = cache.decoded(listing.source, listing.content, count, self.shape)
        problems = {listing.names[row]: reason for row, reason in images.broken.items()}
        if not skip_broken or len(images.broken) == count:
            refuse_broken(problems, _MEND)
        elif problems:
            warn(f"Pictures that cannot be read are left out: {listed(problems)}.")
        check_brightness(images.pixels, listing.source)
        examples = unread_examples(listing).holding(images.pixels, images.hashes)
        return examples.take(np.setdiff1d(np.arange(count), list(images.broken)))

    def standardised(self, train: Examples, body: str) -> Self:
        """Measure one mean and one standard deviation over all pixels and channels."""
        if bodies.is_preset(body):  # it has its own
            return self
        step = max(1, _CHUNK_BYTES // math.prod(self.shape))
        counts, values = np.zeros(256), np.arange(256)
        for start in range(0, len(train), step):
            counts += np.bincount(train.inputs[start : start + step].ravel(), minlength=256)
        mean = np.average(values, weights=counts)
        deviation = np.sqrt(np.average((values - mean) ** 2, weights=counts))
        return self._with_facts(pixel_mean=float(mean), pixel_std=float(deviation))

    def describe(self) -> str:
        height, width, channels = self.shape
        return f"{height}×{width} {'grey' if channels == 1 else 'colour'} images"

    def preview(self, example: np.ndarray) -> dict[str, str]:
        return {"png": thumbnail(example, PREVIEW_SIDE, "PNG")}

    @property
    def has_own_features(self) -> bool:
        return math.prod(self.shape) <= COMPARED_SIDE**2

    def own_features(self, inputs: Any) -> np.ndarray:
        x = np.stack([shrunk(inputs[row]).ravel() for row in range(len(inputs))])
        return x - x.mean(axis=0)

    def entries(self, path: Path, how: ReadOptions) -> Iterator[Entries]:
        if path.suffix.lower() == ".txt":
            raise InputError(f"This model reads images, got {path}. Give {self.files}.")
        if not is_table(path):
            below = only(files_below(path), is_picture, "pictures", path) if path.is_dir() else [""]
            found = (str(path / name) for name in below)
            yield from Entries.gathered((picture, picture) for picture in found)
            return
        for table, header in column_parts(path, how.settings.image_column, "image", how):
            names = [picture_path(cell) for cell in table.cells(header).texts]
            problem = f"{header} is empty. Fill it in, or delete the row."
            items = [
                str(path.parent / name) if name else broken_row(table, row, problem, how)
                for row, name in enumerate(names)
            ]
            yield with_kept(table, names, items, how)

    def from_python(self, inputs: Any, settings: Callable[[], DataSettings]) -> Sequence[Any]:
        batch = in_order(inputs, "image", lambda: settings().image_column)
        whole = list(getattr(batch, "shape", []))
        if len(whole) == 3 and whole[2] <= 4 and whole[2] != self.shape[1]:
            raise InputError(
                f"predict takes a batch, but shape {whole} looks like one image. Pass [image]."
            )
        return batch

    def for_signature(self, items: Sequence[Any]) -> Iterable[Any]:
        pictures = picture_objects(items, "The batch")
        return pictures.read(lambda image: fit_in_numpy(image, self.shape))

    @property
    def batch_size(self) -> int:
        return max(1, min(_BATCH_SIZE, _MAX_BATCH_VALUES // math.prod(self.shape)))

    @property
    def signatures(self) -> dict[str, list[SignatureInput]]:
        return {
            DEFAULT_SIGNATURE: [SignatureInput("image", "uint8", (None, None, self.shape[2]))],
            "encoded": [SignatureInput("image_bytes", "string")],
        }

    def blank(self) -> np.ndarray:
        return np.zeros(self.shape, np.uint8)

    def probes(self, previews: Sequence[dict[str, str]]) -> Sequence[Any]:
        shown = [Image.open(io.BytesIO(base64.b64decode(each["png"]))) for each in previews]
        noise = np.random.default_rng(0).integers(0, 256, self.shape, np.uint8)
        fitted = self.for_signature(shown)
        return [*fitted, noise, np.sort(noise, axis=0), np.zeros_like(noise)]
