"""Examples in the form that the trained layers read."""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from keras_selcurr.config.schema import Augmentation
from keras_selcurr.curricula.augmentation import draw_transforms
from keras_selcurr.data.examples import Examples
from keras_selcurr.data.job import Job
from keras_selcurr.predictors.encoder import Encoder
from keras_selcurr.predictors.frozen import frozen_features


@dataclass(frozen=True)
class Inputs:
    """Prepared inputs, or a frozen body's features and the `seconds` that training's first took."""

    train: Any
    validation: Any = None
    seconds: float = 0.0
    test: np.ndarray | None = None


@dataclass(frozen=True)
class WithCopies:
    """Pictures, and then one augmented copy of each, which is the same in every run."""

    pictures: Examples
    augmentation: Augmentation

    def __len__(self) -> int:
        return 2 * len(self.pictures)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        is_copy, own = np.divmod(rows, len(self.pictures))
        batch, moves = (
            self.pictures.inputs[own],
            self.augmentation.model_copy(update={"flip": False}),
        )
        for place in np.flatnonzero(is_copy):
            seed = int(self.pictures.hashes[own[place]])
            transform = draw_transforms(moves, 1, batch.shape[1:3], seed, 0)[0]
            picture = batch[place, :, ::-1] if self.augmentation.flip else batch[place]
            batch[place] = np.round(
                keras.ops.image.affine_transform(
                    picture.astype(np.float32), transform, fill_mode="nearest"
                )
            )
        return batch


def training_inputs(job: Job, encoder: Encoder) -> Inputs:
    """A frozen body encodes the test split now too, so that the forecast knows all its work."""
    config, splits, prepared = job.config, job.splits, encoder.reader.prepared
    train, validation = prepared(splits.train.inputs), prepared(splits.validation.inputs)
    if not config.model.frozen:
        return Inputs(train, validation)
    if config.augmentation.is_on:
        train = WithCopies(splits.train, config.augmentation)
    later = [prepared(splits.test.inputs)] if len(splits.test) and encoder.is_cached else []
    encoded = frozen_features(encoder, [train, validation, *later], "Computing features")
    test = encoded[2].features if later else None
    return Inputs(encoded[0].features, encoded[1].features, encoded[0].seconds, test)
