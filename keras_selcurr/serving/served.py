"""A run's SavedModel, called as a server would call it."""

import importlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from keras_selcurr.data.batch import as_batch, fitted_images
from keras_selcurr.data.checks import check_kind_is_supported
from keras_selcurr.data.listing import Broken, check_texts
from keras_selcurr.data.pictures import refuse_broken
from keras_selcurr.errors import InputError
from keras_selcurr.progress import Progress
from keras_selcurr.runs.damage import reading
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.serving.encoder import batch_size, without_tf32
from keras_selcurr.serving.soundness import check_saved_model


@dataclass(frozen=True)
class Answers:
    """The SavedModel's outputs, one row for each input."""

    label: np.ndarray
    probabilities: np.ndarray
    confidence: np.ndarray
    accept: np.ndarray


class Served:
    def __init__(self, run: RunFolder) -> None:
        self.run, self.facts = run, run.facts()
        check_kind_is_supported(self.facts.kind)
        if not run.verify_export():
            check_saved_model(run.saved_model, run.export_remedy)
        if self.facts.kind == "text":
            importlib.import_module("tensorflow_text")  # registers the tokenizer's operations
        with reading(run.saved_model, run.export_remedy):
            self._model = tf.saved_model.load(str(run.saved_model))

    def answer(self, inputs: Any, advice: str = "Mend or remove them.") -> Answers:
        """For a batch of texts or pictures. All that cannot be read are named, with the advice."""
        kind = self.facts.kind
        batch = as_batch(inputs, kind, lambda: getattr(self.run.config().data, f"{kind}_column"))
        answers, broken = self.answer_readable(batch, give_up=True)
        refuse_broken({str(batch[row]): reason for row, reason in broken.items()}, advice)
        assert answers is not None
        return answers

    @without_tf32()
    def answer_readable(
        self, inputs: Sequence[Any], give_up: bool = False
    ) -> tuple[Answers | None, dict[int, str]]:
        """Answers for the inputs that can be read, and by row, why each other one cannot."""
        if not len(inputs):
            raise InputError(f"There are no {self.facts.kind}s to predict.")
        shape, signature = self.facts.image_shape, self._model.signatures["serving_default"]
        broken: dict[int, str] = {}

        def readable() -> Iterator[Any]:
            for row, item in enumerate(fitted_images(inputs, shape) if shape else _texts(inputs)):
                if isinstance(item, Broken):
                    broken[row] = item.reason
                elif not (broken and give_up):
                    yield item

        items, parts = readable(), []
        with Progress("Predicting", len(inputs)) as progress:
            while batch := list(itertools.islice(items, batch_size(shape))):
                tensor = tf.constant(batch if shape is None else np.stack(batch))
                parts.append(signature(**{self.facts.kind: tensor}))
                progress.advance(len(batch))
        if not parts:
            return None, broken
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        labels = np.array([label.decode() for label in joined.pop("label")])
        return Answers(labels, **joined), broken


def _texts(inputs: Sequence[Any]) -> Sequence[str]:
    for row, text in enumerate(inputs):
        if not isinstance(text, str):
            raise InputError(
                f"This model reads texts, so every input must be a str, but input {row} is "
                f'{text!r:.40}. For a missing text, pass "".'
            )
    check_texts(inputs)
    return inputs
