"""Examples in the form that the trained layers read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_selcurr.config.bodies import is_custom
from keras_selcurr.data.job import Job
from keras_selcurr.predictors.encoder import Encoder
from keras_selcurr.runs.store import Arrays, Store

_SPLITS = ("train", "validation")


@dataclass(frozen=True)
class Inputs:
    """Prepared inputs, or a frozen body's features and the `seconds` that training's took."""

    train: Any
    validation: Any = None
    seconds: float = 0.0


def training_inputs(job: Job, encoder: Encoder, store: Store) -> Inputs:
    if not job.config.model.frozen:
        prepared = encoder.reader.prepared
        return Inputs(prepared(job.splits.train.inputs), prepared(job.splits.validation.inputs))
    train, validation = (frozen_features(job, encoder, split, store) for split in _SPLITS)
    return Inputs(train["features"], validation["features"], float(train["seconds"]))


def frozen_features(job: Job, encoder: Encoder, split: str, store: Store) -> Arrays:
    def compute() -> dict[str, np.ndarray]:
        inputs = encoder.reader.prepared(getattr(job.splits, split).inputs)
        return {"features": encoder.features(inputs, f"Computing {split} features")}

    config = job.config
    # A user's function may draw its weights at random; a preset's are the same for every seed.
    seed = config.seed if is_custom(config.body) else None
    body = [config.body, config.model.min_side, config.model.max_tokens, seed]
    return store.once("features", [body, job.facts.stored(), split], compute)
