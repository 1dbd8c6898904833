"""Encodings, which bring each kind of raw input to a body, in training and inside the exports."""

import json
import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import keras
import numpy as np
from keras import layers

from keras_selcurr import files
from keras_selcurr.arrays import Tensor
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.readers.base import DEFAULT_SIGNATURE
from keras_selcurr.data.readers.image import ImageReader
from keras_selcurr.data.readers.text import TOKENIZER_FILE
from keras_selcurr.data.readers.vectors import VectorReader
from keras_selcurr.errors import InputError
from keras_selcurr.models.bodies.built_in import own_features
from keras_selcurr.runs import migrations
from keras_selcurr.runs.config import bodies
from keras_selcurr.runs.config.bodies import KINDS
from keras_selcurr.runs.config.resolved import ResolvedModel
from keras_selcurr.runs.damage import CHECKSUMS, reading, seal
from keras_selcurr.runs.facts import Facts
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.answers import refusing_unreadable

Answer = Callable[[Tensor], dict[str, Tensor]]
_BATCH_PIXELS, _MEASURED_ROWS, _BATCH_TOKENS = 2**19, 32, 1536


@dataclass(frozen=True)
class Encoding(ABC):
    """The way from the raw inputs that `reader` gives, through prepared inputs, to features."""

    reader: Any

    # Whether fewer bits would blur the inputs, and whether they are token ids padded with −1.
    needs_float32: ClassVar[bool] = False
    is_padded: ClassVar[bool] = False

    def fetched(self, body: str, max_tokens: int) -> Self:
        """Fetch whatever else the body needs to prepare raw inputs, such as its tokenizer."""
        return self

    def save(self, run: RunFolder) -> None:  # noqa: B027
        """Store in the run what `fetched` got."""

    def restored(self, run: RunFolder, body: keras.Model) -> Self:
        """Read back what `save` stored."""
        return self

    def prepared(self, raw: Any) -> Any:
        """Return what the body reads for these raw inputs. Both are taken by index."""
        return raw

    def batches(
        self, prepared: Any, rows: np.ndarray, body: keras.Model
    ) -> Iterator[tuple[np.ndarray, float]]:
        """Yield the rows in batches for inference, each with its work in average examples."""
        return in_turn(rows, self.reader.batch_size)

    def trimmed(self, batch: Any) -> Any:
        """Cut off any padding that no input of the batch needs."""
        return batch

    @abstractmethod
    def placeholder(self) -> Tensor:
        """Return the `keras.Input` for prepared inputs."""

    def features(self, x: Tensor, body: str, settings: ResolvedModel) -> Tensor:
        """Apply the named body, behind the normalisation that it needs."""
        return own_features(body, x, settings.l2)

    def statistics(self, prepared: Tensor, xp: Any) -> Tensor | None:
        """Return `[batch, count]` statistics by which a gate knows what a body may overlook.

        Larger is stranger. `xp` is NumPy or `keras.ops`.
        """
        return None

    def signatures(self, answer: Answer) -> dict[str, Answer]:
        """Return, for each of the reader's signatures, its function from raw inputs to `answer`."""
        return {DEFAULT_SIGNATURE: self.guarded(answer)}

    def guarded(self, answer: Answer) -> Answer:
        """Wrap `answer` so that it accepts no prepared input that the body cannot read."""
        return answer

    def for_export(self) -> Self:
        """Return a copy with no trace of the inputs that it has prepared."""
        return self

    def assets(self) -> dict[str, Any]:
        """Return the TensorFlow objects that the signatures use."""
        return {}

    def about(self) -> dict[str, Any]:
        """Return the keys of selcurr.json that only this kind has."""
        return {}

    def write_preparation(self, folder: Path) -> dict[str, Any]:
        """Write what a program without TensorFlow needs to prepare inputs, and describe that."""
        kind = self.reader.facts.kind
        raise InputError(f"A model of {kind}s can be exported only as a saved-model.")


def encoding_of(facts: Facts) -> Encoding:
    return pkgutil.resolve_name(KINDS[facts.kind].encoding)(reader_of(facts))


def in_turn(rows: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, float]]:
    for start in range(0, len(rows), size):
        yield rows[start : start + size], min(size, len(rows) - start)


class ImageEncoding(Encoding):
    reader: ImageReader

    def batches(
        self, prepared: Any, rows: np.ndarray, body: keras.Model
    ) -> Iterator[tuple[np.ndarray, float]]:
        """Size the batches by the pictures as the body sees them, since it may enlarge them."""
        sides = [layer.height for layer in body.layers if type(layer).__name__ == "Resizing"]
        side = max(*self.reader.shape, *sides)
        return in_turn(rows, max(1, min(self.reader.batch_size, _BATCH_PIXELS // side**2)))

    def placeholder(self) -> Tensor:
        return keras.Input(self.reader.shape, name="image")

    def features(self, x: Tensor, body: str, settings: ResolvedModel) -> Tensor:
        if bodies.is_preset(body):
            from keras_selcurr.models.bodies import pretrained

            return pretrained.image_features(body, x, settings.pretrained, settings.min_side or 1)
        scale = 1 / (self.reader.facts.pixel_std + 1e-7)
        x = layers.Rescaling(scale, -self.reader.facts.pixel_mean * scale)(x)
        return own_features(body, x, settings.l2)

    def statistics(self, prepared: Tensor, xp: Any) -> Tensor:
        """Measure lack of contrast, and noise.

        Blanks have no contrast, and in noise a pixel is unlike both of its neighbours.
        """
        every = math.ceil(self.reader.shape[0] / _MEASURED_ROWS)
        parts = prepared[:, ::every], prepared[:, :-1:every], prepared[:, 1::every]
        x, upper, lower = (xp.array(part, "float32") for part in parts)

        def power(values: Tensor) -> Tensor:
            count = max(1, math.prod(values.shape[1:]))
            return xp.sum(xp.square(values), axis=(1, 2, 3)) / count + 0.01

        variance = power(x - xp.mean(x, axis=(1, 2), keepdims=True))
        steps = xp.minimum(power(x[:, :, 1:] - x[:, :, :-1]), power(lower - upper))
        return xp.stack([-xp.log(variance), xp.log(steps / variance)], axis=-1)

    def write_preparation(self, folder: Path) -> dict[str, Any]:
        return {
            "prepare": "Turn the picture upright, lay it over white, and resize it to the height "
            "and width of shape: bilinear with antialiasing, not keeping its proportions. Give "
            "pixels from 0 to 255, as RGB, or as ITU-R 601 luma where shape ends in 1."
        }

    def signatures(self, answer: Answer) -> dict[str, Answer]:
        from keras_selcurr.data.graph_pixels import decode_batch, fit_batch

        shape = self.reader.shape
        return {
            DEFAULT_SIGNATURE: lambda image: answer(fit_batch(image, shape)),
            "encoded": lambda image_bytes: answer(decode_batch(image_bytes, shape)),
        }


@dataclass(frozen=True)
class TextEncoding(Encoding):
    tokenizer: Any = None

    is_padded = True

    def fetched(self, body: str, max_tokens: int) -> Self:
        from keras_selcurr.models.bodies.tokenizer import Tokenizer  # KerasHub takes seconds

        return replace(self, tokenizer=Tokenizer.of_body(body, max_tokens))

    def save(self, run: RunFolder) -> None:
        files.remove(run.tokenizer)
        with files.atomic(run.tokenizer) as folder:
            self.tokenizer.save(folder)
            seal(folder, folder / CHECKSUMS)

    def restored(self, run: RunFolder, body: keras.Model) -> Self:
        from keras_selcurr.models.bodies.tokenizer import Tokenizer

        folder, max_tokens = run.tokenizer, run.config().model.max_tokens
        with reading(settings := folder / "tokenizer.json", run.retrain):
            files.read_json(settings)
        with reading(min(folder.glob("vocab*"), default=folder / "vocabulary.txt"), run.retrain):
            tokenizer = Tokenizer.load(folder, max_tokens)
            if not (folder / CHECKSUMS).exists():
                migrations.check_vocabulary(tokenizer.pieces.vocabulary_size(), body)
        return replace(self, tokenizer=tokenizer)

    def prepared(self, raw: Any) -> Any:
        return self.tokenizer.encode(raw)

    def batches(
        self, prepared: Any, rows: np.ndarray, body: keras.Model
    ) -> Iterator[tuple[np.ndarray, float]]:
        """Batch texts of like length, in random order so that the first few show the speed."""
        lengths = np.maximum(1, (prepared >= 0).sum(axis=1)[rows])
        order = np.argsort(lengths, kind="stable")
        ends = np.flatnonzero(np.diff(np.cumsum(lengths[order]) // _BATCH_TOKENS)) + 1
        parts, usual = np.split(order, ends) if len(rows) else [], lengths.sum() / max(1, len(rows))
        for place in np.random.default_rng(0).permutation(len(parts)):
            yield rows[parts[place]], lengths[parts[place]].sum() / usual

    def trimmed(self, batch: Any) -> Any:
        return batch[:, : max(1, (batch >= 0).sum(axis=1).max())]

    def placeholder(self) -> Tensor:
        return keras.Input((None,), dtype=self.reader.dtype, name="tokens")

    def features(self, x: Tensor, body: str, settings: ResolvedModel) -> Tensor:
        from keras_selcurr.models.bodies import pretrained

        return pretrained.text_features(body, x, settings)

    def for_export(self) -> Self:
        return replace(self, tokenizer=self.tokenizer.unused())

    def assets(self) -> dict[str, Any]:
        """Return the tokenizer only if it has tables. WordPiece's vocabulary is in the graph."""
        return {"tokenizer": self.tokenizer} if self.tokenizer.has_tables else {}

    def write_preparation(self, folder: Path) -> dict[str, Any]:
        from keras_selcurr.models.bodies.tokenizer_file import as_hugging_face

        files.write_text(folder / TOKENIZER_FILE, json.dumps(as_hugging_face(self.tokenizer)))
        return {
            "max_tokens": self.tokenizer.max_tokens,
            "prepare": f"Encode each text with {TOKENIZER_FILE}, which also cuts it to max_tokens. "
            "Pad the rows of a batch at their ends with -1.",
        }

    def signatures(self, answer: Answer) -> dict[str, Answer]:
        tokens = self.tokenizer.traced
        return {DEFAULT_SIGNATURE: lambda text: answer(tokens(text))}


class VectorEncoding(Encoding):
    reader: VectorReader

    needs_float32 = True  # a raw number may be large beside its spread

    def placeholder(self) -> Tensor:
        return keras.Input((self.reader.known.count,), name="vector")

    def features(self, x: Tensor, body: str, settings: ResolvedModel) -> Tensor:
        # Keras's Normalization would floor a small deviation at 1e-7.
        centred = layers.Rescaling(1.0, [-mean for mean in self.reader.known.means])(x)
        return own_features(
            body, layers.Rescaling(self.reader.rescaling.tolist())(centred), settings.l2
        )

    def statistics(self, prepared: Tensor, xp: Any) -> Tensor:
        """Measure how far a row lies from the mean, and whether it is one number throughout."""
        x = (
            prepared - np.array(self.reader.known.means, "float32")
        ) * self.reader.rescaling.astype("float32")
        is_blank = xp.max(prepared, axis=-1) == xp.min(prepared, axis=-1)
        length = xp.log1p(xp.mean(xp.abs(x), axis=-1))
        return xp.stack([length, xp.array(is_blank, "float32")], axis=-1)

    def about(self) -> dict[str, Any]:
        return {"features": self.reader.known.names}

    def write_preparation(self, folder: Path) -> dict[str, Any]:
        return {"prepare": "Give the raw numbers, in the order of features if that lists names."}

    def guarded(self, answer: Answer) -> Answer:
        import tensorflow as tf

        def from_numbers(features: Tensor) -> dict[str, Tensor]:
            # A ReLU can turn NaN into 0, and a row with gaps would then get a confident answer.
            finite = tf.abs(features) <= np.finfo(np.float32).max  # LiteRT has no is_finite
            means = np.array(self.reader.known.means, np.float32)
            answers = answer(tf.where(finite, features, means))
            return refusing_unreadable(answers, tf.reduce_all(finite, axis=1), -math.inf, tf)

        return from_numbers
