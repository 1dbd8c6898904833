"""A run's SavedModel, called as a server would call it."""

import importlib
import itertools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_selcurr.data.listing import check_texts
from keras_selcurr.data.unlabelled import fitted_images
from keras_selcurr.errors import InputError
from keras_selcurr.progress import Progress
from keras_selcurr.runs.facts import Facts
from keras_selcurr.serving.encoder import batch_size


@dataclass(frozen=True)
class Answers:
    """The SavedModel's outputs, one row for each input."""

    label: np.ndarray
    probabilities: np.ndarray
    confidence: np.ndarray
    accept: np.ndarray


class Served:
    def __init__(self, folder: Path, facts: Facts) -> None:
        self.facts = facts
        if facts.kind == "text":
            importlib.import_module("tensorflow_text")  # registers the tokenizer's operations
        try:
            self._model = tf.saved_model.load(str(folder))
        except (OSError, ValueError, tf.errors.OpError) as error:
            raise InputError(
                f"{folder} cannot be loaded. Run calibrate to write it again."
            ) from error

    def answer(self, inputs: Any) -> Answers:
        """For a batch of texts, of image arrays, or of picture paths."""
        inputs = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        if not len(inputs):
            raise InputError(f"There are no {self.facts.kind}s to predict.")
        shape, signature = self.facts.image_shape, self._model.signatures["serving_default"]
        if shape is None:
            if not all(isinstance(text, str) for text in inputs):
                raise InputError("This model reads texts, so every input must be a str.")
            check_texts(inputs)
        items, parts = iter(inputs) if shape is None else fitted_images(inputs, shape), []
        with Progress("Predicting", len(inputs)) as progress:
            while batch := list(itertools.islice(items, batch_size(shape))):
                tensor = tf.constant(batch if shape is None else np.stack(batch))
                parts.append(signature(**{self.facts.kind: tensor}))
                progress.advance(len(batch))
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return Answers(np.array([label.decode() for label in joined.pop("label")]), **joined)
