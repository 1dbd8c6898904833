"""Encodings, which bring each kind of raw input to a body, in training and inside the exports."""

import json
import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import keras
import numpy as np
from keras import layers, ops

from keras_selcurr import files, limits
from keras_selcurr.arrays import Tensor
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.readers.base import DEFAULT_SIGNATURE
from keras_selcurr.data.readers.image import ImageReader
from keras_selcurr.data.readers.tokens import TOKENIZER_FILE
from keras_selcurr.data.readers.vectors import VectorReader
from keras_selcurr.errors import InputError
from keras_selcurr.models.blend.columns import LARGEST, ColumnSpace, is_finite
from keras_selcurr.models.blend.stock import as_layers
from keras_selcurr.models.blend.view import GuessCells, Layout
from keras_selcurr.models.bodies.built_in import own_features
from keras_selcurr.models.pieces import MeanOfPieces, Pieces
from keras_selcurr.models.placement import on_gpu
from keras_selcurr.runs import migrations
from keras_selcurr.runs.config import bodies
from keras_selcurr.runs.config.bodies import KINDS
from keras_selcurr.runs.config.resolved import Resolved, ResolvedModel
from keras_selcurr.runs.damage import CHECKSUMS, reading, seal
from keras_selcurr.runs.facts import Facts
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.answers import refusing_unreadable

Answer = Callable[..., dict[str, Tensor]]
# The two models inside a body that joins the features of a text to others.
TEXT_BODY = "text"
JOIN = "join"
# A CPU is quickest with batches that stay in its cache. A GPU gets larger ones, by a factor.
_BATCH_PIXELS = 2**17
_BATCH_TOKENS = 1024
_ON_GPU = 4
_MEASURED_ROWS = 32


@dataclass(frozen=True)
class Encoding(ABC):
    """The way from the raw inputs that `reader` gives, through prepared inputs, to features."""

    reader: Any

    # Whether fewer bits would blur the inputs, and whether they are token ids padded with −1.
    needs_float32: ClassVar[bool] = False
    is_padded: ClassVar[bool] = False

    @property
    def text(self) -> "TextEncoding | None":
        """The encoding of the tokens with which a prepared input ends, if it has any."""
        return None

    @property
    def cell_count(self) -> int:
        """How many cells of a table a prepared input begins with."""
        return 0

    @property
    def space(self) -> ColumnSpace | None:
        """What turns those cells into smooth features, if there are any."""
        return None

    def fetched(self, config: Resolved, train: Any = ()) -> Self:
        """Fetch what else the body needs, such as a tokenizer that suits the inputs `train`."""
        return self

    def save(self, run: RunFolder) -> None:  # noqa: B027
        """Store in the run what `fetched` got."""

    def restored(self, run: RunFolder, body: keras.Model) -> Self:
        """Read back what `save` stored."""
        return self

    def prepared(self, raw: Any) -> Any:
        """Return what the body reads for these raw inputs. Both are taken by index."""
        return raw

    def batches(self, prepared: Any, rows: np.ndarray, body: keras.Model) -> Iterator[np.ndarray]:
        """Yield the rows in batches for inference."""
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

    def for_views(self, x: Tensor, body: str, settings: ResolvedModel) -> Tensor:
        """Return the features of a blend, in the order of its Layout."""
        width = self.cell_count + (settings.tokens if self.text else 0)

        def others(row: Tensor) -> list[Tensor]:
            padded = ops.pad(ops.cast(row, "float32"), [[0, 0], [0, width]], constant_values=-1)
            return [*self.smooth_features(row), layers.Reshape((width,))(padded[:, :width])]

        if self.text:
            return self.beside_text(x, body, settings, others)
        return layers.Concatenate()([*self.smooth_features(x), x])

    def layout(self, config: Resolved, width: int) -> Layout:
        """Return the parts of a blend's features, which are `width` wide in all."""
        if not config.objective.reads_input:
            return Layout(width)
        rest = Layout(0, self.space, self.cell_count, config.model.tokens if self.text else 0)
        columns = config.data.guess_column, config.data.confidence_column
        guess = GuessCells.among(self.reader.facts, *columns)
        return replace(rest, body_width=width - rest.tokens.stop, guess=guess)

    def beside_text(
        self,
        x: Tensor,
        body: str,
        settings: ResolvedModel,
        others: Callable[[Tensor], list[Tensor]],
    ) -> Tensor:
        """Join a text body's features and `others`, in two models, so that it can run alone."""
        assert self.text is not None
        tokens, row = self.text.placeholder(), self.placeholder()
        text = keras.Model(tokens, self.text.features(tokens, body, settings), name=TEXT_BODY)
        features = keras.Input(text.output.shape[1:])
        parts = [features, *others(row)]
        joined = layers.Concatenate()(parts) if parts[1:] else layers.Identity()(features)
        read = x[:, self.cell_count : self.cell_count + settings.body_tokens]
        own = text(ops.cast(read, "int32"))
        return keras.Model([row, features], joined, name=JOIN)([x, own])

    def tokens(self, prepared: np.ndarray) -> np.ndarray:
        """Return the tokens of prepared inputs that the text's body reads."""
        assert self.text is not None
        return prepared[:, self.cell_count :][:, : self.text.body_tokens].astype(np.int32)

    def smooth_features(self, x: Tensor) -> list[Tensor]:
        """Return the cells' smooth features, if any, at about the length of a text body's."""
        if not (space := self.space):
            return []
        return [layers.Rescaling(space.shrinking.tolist())(as_layers(space, x))]

    def own_features(self, x: Tensor, body: str, settings: ResolvedModel) -> Tensor:
        """Apply a body for vectors to the cells' smooth features."""
        assert self.space is not None
        return own_features(body, as_layers(self.space, x)[:, :-1], settings.l2)

    def measured(self, raw: Any) -> Any:
        """Return as much of the prepared inputs as `statistics` reads."""
        return raw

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


def in_turn(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    for start in range(0, len(rows), size):
        yield rows[start : start + size]


class ImageEncoding(Encoding):
    reader: ImageReader

    def batches(self, prepared: Any, rows: np.ndarray, body: keras.Model) -> Iterator[np.ndarray]:
        """Size the batches by the pictures as the body sees them, since it may enlarge them."""
        sides = [layer.height for layer in body.layers if type(layer).__name__ == "Resizing"]
        side = max(*self.reader.shape, *sides)
        size = _BATCH_PIXELS * _ON_GPU ** on_gpu() // side**2
        return in_turn(rows, max(1, min(self.reader.batch_size, size)))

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
    """Prepares a text as its tokens, of which the body reads the first `body_tokens`."""

    tokenizer: Any = None
    body_tokens: int = limits.TEXT_TOKENS

    is_padded = True

    @property
    def text(self) -> Self:
        return self

    def fetched(self, config: Resolved, train: Any = ()) -> Self:
        from keras_selcurr.models.bodies.tokenizer import Tokenizer  # KerasHub takes seconds

        tokenizer = Tokenizer.of_body(config.at_revision(config.body), config.tokens)
        if config.objective.reads_input:
            tokenizer = tokenizer.for_words(train[:], migrations.min_rows(config.data.migrated))
        return replace(self, tokenizer=tokenizer, body_tokens=config.model.body_tokens)

    def save(self, run: RunFolder) -> None:
        files.remove(run.tokenizer)
        with files.atomic(run.tokenizer) as folder:
            self.tokenizer.save(folder)
            seal(folder, folder / CHECKSUMS)

    def restored(self, run: RunFolder, body: keras.Model) -> Self:
        from keras_selcurr.models.bodies.tokenizer import Tokenizer

        folder, config = run.tokenizer, run.config()
        with reading(settings := folder / "tokenizer.json", run.retrain):
            files.read_json(settings)
        with reading(min(folder.glob("vocab*"), default=folder / "vocabulary.txt"), run.retrain):
            tokenizer = Tokenizer.load(folder, config.tokens)
            if not (folder / CHECKSUMS).exists():
                migrations.check_vocabulary(tokenizer.pieces.vocabulary_size(), body)
        return replace(self, tokenizer=tokenizer, body_tokens=config.model.body_tokens)

    def prepared(self, raw: Any) -> Any:
        return self.tokenizer.encode(raw)

    def batches(self, prepared: Any, rows: np.ndarray, body: keras.Model) -> Iterator[np.ndarray]:
        """Batch texts of like length, in random order so that the first few show the speed."""
        lengths = np.maximum(1, (prepared >= 0).sum(axis=1)[rows])
        order, size = np.argsort(lengths, kind="stable"), _BATCH_TOKENS * _ON_GPU ** on_gpu()
        ends = np.flatnonzero(np.diff(np.cumsum(lengths[order]) // size)) + 1
        parts = np.split(order, ends) if len(rows) else []
        for place in np.random.default_rng(0).permutation(len(parts)):
            yield rows[parts[place]]

    def trimmed(self, batch: Any) -> Any:
        return batch[:, : max(1, (batch >= 0).sum(axis=1).max())]

    def placeholder(self) -> Tensor:
        return keras.Input((None,), dtype=self.reader.dtype, name="tokens")

    def features(self, x: Tensor, body: str, settings: ResolvedModel) -> Tensor:
        from keras_selcurr.models.bodies import pretrained

        if settings.pieces == 1:
            return pretrained.text_features(body, x, settings)
        pieces, shares = Pieces(settings.max_tokens, settings.pieces, self.tokenizer.end)(x)
        return MeanOfPieces()(pretrained.text_features(body, pieces, settings), shares)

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

    @property
    def cell_count(self) -> int:
        return self.reader.known.count

    @cached_property
    def space(self) -> ColumnSpace:
        return ColumnSpace.of_features(self.reader.known)

    def placeholder(self) -> Tensor:
        return keras.Input((self.reader.known.count,), name="vector")

    def features(self, x: Tensor, body: str, settings: ResolvedModel) -> Tensor:
        if self.reader.known.has_gaps:
            return self.own_features(x, body, settings)
        # Keras's Normalization would floor a small deviation at 1e-7.
        centred = layers.Rescaling(1.0, [-mean for mean in self.reader.known.means])(x)
        return own_features(
            body, layers.Rescaling(self.reader.rescaling.tolist())(centred), settings.l2
        )

    def statistics(self, prepared: Tensor, xp: Any) -> Tensor:
        """Measure how far a row lies from the mean, and whether it is one number throughout."""
        if self.reader.known.has_gaps:
            own, end = self.space.statistics(prepared, xp), -len(self.reader.blanks)
            is_constant = xp.all(xp.equal(prepared, prepared[:, :1]), axis=1, keepdims=True)
            return xp.concatenate([own[:, :end], xp.array(is_constant, "float32"), own[:, end:]], 1)
        x = (
            prepared - np.array(self.reader.known.means, "float32")
        ) * self.reader.rescaling.astype("float32")
        is_blank = xp.max(prepared, axis=-1) == xp.min(prepared, axis=-1)
        length = xp.log1p(xp.mean(xp.abs(x), axis=-1))
        return xp.stack([length, xp.array(is_blank, "float32")], axis=-1)

    def about(self) -> dict[str, Any]:
        known = self.reader.known
        more = {"unread_features": known.unread, "takes_gaps": known.has_gaps}
        more["feature_columns"] = [column.described() for column in known.columns]
        return {"features": known.names} | {key: value for key, value in more.items() if value}

    def write_preparation(self, folder: Path) -> dict[str, Any]:
        return {"prepare": "Give the raw numbers, in the order of features if that lists names."}

    def guarded(self, answer: Answer) -> Answer:
        import tensorflow as tf

        known, is_read = self.reader.known, np.ones(self.reader.known.count, bool)
        is_read[known.unread] = False

        def on_read(features: Tensor) -> dict[str, Tensor]:
            return answer(tf.where(is_read, features, 0.0) if known.unread else features)

        def from_numbers(features: Tensor) -> dict[str, Tensor]:
            # A ReLU can turn NaN into 0, and a row with gaps would then get a confident answer.
            finite = is_finite(features, tf)
            answers = on_read(tf.where(finite, features, np.array(known.means, np.float32)))
            return refusing_unreadable(answers, tf.reduce_all(finite, axis=1), -math.inf, tf)

        return refusing_infinite(on_read) if known.has_gaps else from_numbers


def refusing_infinite(answer: Answer) -> Answer:
    """Wrap `answer` so that a row may have gaps, but is foreign if a number in it is infinite."""
    import tensorflow as tf

    def from_numbers(row: Tensor) -> dict[str, Tensor]:
        readable = ~tf.reduce_any(tf.abs(row) > LARGEST, axis=1)
        return refusing_unreadable(answer(row), readable, -math.inf, tf)

    return from_numbers
