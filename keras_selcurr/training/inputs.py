"""Examples in the form that the trained layers read."""

from dataclasses import dataclass

import keras
import numpy as np

from keras_selcurr.data.examples import Examples
from keras_selcurr.data.job import Job, SplitInputs
from keras_selcurr.models.encoder import BodyEncoder, frozen_features
from keras_selcurr.runs.config.schema import AugmentationSettings
from keras_selcurr.training import workers
from keras_selcurr.training.feeds import draw_transforms


@dataclass(frozen=True)
class AugmentedPictures:
    """Pictures, and then one augmented copy of each, which is the same in every run."""

    pictures: Examples
    augmentation: AugmentationSettings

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


def training_inputs(job: Job, encoder: BodyEncoder, quick: bool = False) -> SplitInputs:
    """Prepare the splits' inputs or, for a frozen body, compute their features.

    A frozen body encodes the test split now too, so that one progress bar shows all its work. If
    `quick`, training examples may be encoded in int8. Validation and test always go through the
    function that is shipped.
    """
    config, splits, prepared = job.config, job.splits, encoder.encoding.prepared
    train, validation = prepared(splits.train.inputs), prepared(splits.validation.inputs)
    if not config.model.frozen:
        return SplitInputs(train, validation)
    if config.augmentation.is_on:
        train = AugmentedPictures(splits.train, config.augmentation)
    later = [prepared(splits.test.inputs)] if len(splits.test) and encoder.is_cached else []
    with workers.sharing():
        encoded = frozen_features(encoder, [train, validation, *later], "Computing features", quick)
    test = encoded[2].features if later else None
    return SplitInputs(
        encoded[0].features, encoded[1].features, encoded[0].seconds, test, encoded[0].is_int8
    )
