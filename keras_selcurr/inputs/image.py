"""Pictures, as uint8 of one shape."""

import base64
import io
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from PIL import Image

from keras_selcurr import tables
from keras_selcurr.config import bodies
from keras_selcurr.config.recipes import choose_image_shape
from keras_selcurr.config.resolved import ResolvedModel
from keras_selcurr.config.schema import Config, Data
from keras_selcurr.data import cache
from keras_selcurr.data.copies import COMPARED_SIDE, shrunk
from keras_selcurr.data.examples import Examples
from keras_selcurr.data.listing import Listing, Shape
from keras_selcurr.data.picture_objects import picture_objects
from keras_selcurr.data.pictures import find_pictures, refuse_broken
from keras_selcurr.data.resizing import fit_in_numpy
from keras_selcurr.data.sources import unread
from keras_selcurr.data.table_source import picture_path
from keras_selcurr.data.values import check_brightness
from keras_selcurr.errors import InputError, listed
from keras_selcurr.inputs.base import (
    Answer,
    Entry,
    Input,
    Preparation,
    Reading,
    Signatures,
    Tensor,
    in_turn,
)
from keras_selcurr.inputs.columns import broken_row, column_parts, in_order, with_kept
from keras_selcurr.progress import warn

if TYPE_CHECKING:
    import keras

_MEND = "Mend or remove them. To train without, --set data.skip_broken=true."
_BATCH, _BATCH_VALUES, _CHUNK_BYTES = 128, 2**22, 2**22
_BATCH_PIXELS, _PREVIEW_SIDE, _MEASURED_ROWS = 2**19, 96, 32


class ImageInput(Input):
    name, dtype, hint, is_slow_to_read = "image", "uint8", "PICTURES", True
    files, prepared_name = "picture files, folders, or a table", name

    @property
    def shape(self) -> Shape:
        assert self.facts.image_shape is not None
        return self.facts.image_shape

    def measured(self, listing: Listing, config: Config, body: str) -> Self:
        shape = choose_image_shape(
            config.data, body, listing.content.shapes(), config.model.min_side
        )
        return self._knowing(image_shape=shape)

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
        examples = unread(listing).holding(images.pixels, images.hashes)
        return examples.take(np.setdiff1d(np.arange(count), list(images.broken)))

    def standardised(self, train: Examples, body: str) -> Self:
        """One mean and one standard deviation over all pixels and channels."""
        if bodies.is_preset(body):  # it has its own
            return self
        step = max(1, _CHUNK_BYTES // math.prod(self.shape))
        counts, values = np.zeros(256), np.arange(256)
        for start in range(0, len(train), step):
            counts += np.bincount(train.inputs[start : start + step].ravel(), minlength=256)
        mean = np.average(values, weights=counts)
        deviation = np.sqrt(np.average((values - mean) ** 2, weights=counts))
        return self._knowing(pixel_mean=float(mean), pixel_std=float(deviation))

    def describe(self) -> str:
        height, width, channels = self.shape
        return f"{height}×{width} {'grey' if channels == 1 else 'colour'} images"

    def preview(self, example: np.ndarray) -> dict[str, str]:
        picture = Image.fromarray(example[..., 0] if example.shape[2] == 1 else example)
        picture.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
        encoded = io.BytesIO()
        picture.save(encoded, "PNG")
        return {"png": base64.b64encode(encoded.getvalue()).decode()}

    @property
    def has_own_features(self) -> bool:
        return math.prod(self.shape) <= COMPARED_SIDE**2

    def own_features(self, inputs: Any) -> np.ndarray:
        x = np.stack([shrunk(inputs[row]).ravel() for row in range(len(inputs))])
        return x - x.mean(axis=0)

    def entries(self, path: Path, how: Reading) -> Iterator[Entry]:
        if path.suffix.lower() == ".txt":
            raise InputError(f"This model reads images, got {path}. Give {self.files}.")
        if not tables.is_table(path):
            found = (path / name for name in find_pictures(path)) if path.is_dir() else [path]
            yield from (Entry(str(picture), str(picture)) for picture in found)
            return
        for table, header in column_parts(path, how.settings.image_column, self.name, how):
            names = [picture_path(cell) for cell in table.texts[header]]
            problem = f"{header} is empty. Fill it in, or delete the row."
            items = (
                str(path.parent / name) if name else broken_row(table, row, problem, how)
                for row, name in enumerate(names)
            )
            yield from with_kept(table, names, items, how)

    def from_python(self, inputs: Any, settings: Callable[[], Data]) -> Sequence[Any]:
        batch = in_order(inputs, self.name, lambda: settings().image_column)
        whole = list(getattr(batch, "shape", []))
        if len(whole) == 3 and whole[2] <= 4 and whole[2] != self.shape[1]:
            raise InputError(
                f"predict takes a batch, but shape {whole} looks like one image. Pass [image]."
            )
        return batch

    def for_signature(self, items: Sequence[Any]) -> Iterable[Any]:
        from keras_selcurr.data.pixels import fit_image

        return picture_objects(items, "The batch").read(lambda image: fit_image(image, self.shape))

    @property
    def batch_size(self) -> int:
        return max(1, min(_BATCH, _BATCH_VALUES // math.prod(self.shape)))

    def batches(
        self, prepared: Any, rows: np.ndarray, body: "keras.Model"
    ) -> Iterator[tuple[np.ndarray, float]]:
        """A pretrained body may enlarge small pictures, and its work goes by their new size."""
        sides = [layer.height for layer in body.layers if type(layer).__name__ == "Resizing"]
        side = max(*self.shape, *sides)
        return in_turn(rows, max(1, min(self.batch_size, _BATCH_PIXELS // side**2)))

    def placeholder(self) -> Tensor:
        import keras

        return keras.Input(self.shape, name="image")

    def features(self, x: Tensor, body: str, settings: ResolvedModel) -> Tensor:
        if bodies.is_preset(body):
            from keras_selcurr.models import pretrained  # KerasHub takes seconds to import

            return pretrained.image_features(body, x, settings.pretrained, settings.min_side or 1)
        from keras import layers

        from keras_selcurr.models.from_scratch import own_features

        scale = 1 / (self.facts.pixel_std + 1e-7)
        x = layers.Rescaling(scale, -self.facts.pixel_mean * scale)(x)
        return own_features(body, x, settings.l2)

    def statistics(self, prepared: Tensor, xp: Any) -> Tensor:
        """Blanks have no contrast, and in noise a pixel is unlike both of its neighbours."""
        every = math.ceil(self.shape[0] / _MEASURED_ROWS)
        parts = prepared[:, ::every], prepared[:, :-1:every], prepared[:, 1::every]
        x, upper, lower = (xp.array(part, "float32") for part in parts)

        def power(values: Tensor) -> Tensor:
            count = max(1, math.prod(values.shape[1:]))
            return xp.sum(xp.square(values), axis=(1, 2, 3)) / count + 0.01

        variance = power(x - xp.mean(x, axis=(1, 2), keepdims=True))
        steps = xp.minimum(power(x[:, :, 1:] - x[:, :, :-1]), power(lower - upper))
        return xp.stack([-xp.log(variance), xp.log(steps / variance)], axis=-1)

    def signatures(self, answer: Answer) -> Signatures:
        import tensorflow as tf

        from keras_selcurr.data import pixels

        any_size = tf.TensorSpec([None, None, None, self.shape[2]], tf.uint8, self.name)
        files = tf.TensorSpec([None], tf.string, "image_bytes")
        return {
            "serving_default": (
                lambda image: answer(pixels.fit_batch(image, self.shape)),
                any_size,
            ),
            "encoded": (
                lambda image_bytes: answer(pixels.decode_batch(image_bytes, self.shape)),
                files,
            ),
        }

    def write_preparation(self, folder: Path) -> dict[str, Any]:
        return {
            "prepare": "Turn the picture upright, lay it over white, and resize it to the height "
            "and width of shape: bilinear with antialiasing, not keeping its proportions. Give "
            "pixels from 0 to 255, as RGB, or as ITU-R 601 luma where shape ends in 1."
        }

    def read_preparation(self, folder: Path) -> Preparation:
        return lambda items: picture_objects(items, "The batch").read(
            lambda image: fit_in_numpy(image, self.shape)
        )

    def probes(self, previews: Sequence[dict[str, str]]) -> Sequence[Any]:
        shown = [Image.open(io.BytesIO(base64.b64decode(each["png"]))) for each in previews]
        noise = np.random.default_rng(0).integers(0, 256, self.shape, np.uint8)
        fitted = self.read_preparation(Path())(shown)
        return [*fitted, noise, np.sort(noise, axis=0), np.zeros_like(noise)]
