"""Examples in the form that the trained layers read."""

from typing import Any

import numpy as np

from keras_selcurr.config.schema import Config
from keras_selcurr.data.prepare import Job
from keras_selcurr.runs.store import Arrays, Store
from keras_selcurr.serving.encoder import Encoder
from keras_selcurr.training.fit import Inputs


def model_inputs(job: Job, encoder: Encoder, store: Store) -> tuple[Inputs, float]:
    """The inputs, and the seconds that a frozen body took over them."""
    if job.config.model.frozen:
        train, validation = (frozen_features(job, encoder, split, store) for split in _SPLITS)
        return Inputs(train["features"], validation["features"]), float(train["seconds"])
    return Inputs(*(encoder.prepared(getattr(job.splits, s).inputs) for s in _SPLITS)), 0.0


_SPLITS = ("train", "validation")


def frozen_features(job: Job, encoder: Encoder, split: str, store: Store) -> Arrays:
    def compute() -> dict[str, np.ndarray]:
        inputs = encoder.prepared(getattr(job.splits, split).inputs)
        return {"features": encoder.features(inputs, f"Computing {split} features")}

    key = [_body_settings(job.config), job.facts.model_dump(), split]
    return store.once("features", key, compute)


def _body_settings(config: Config) -> list[Any]:
    return [config.body, config.model.min_side, config.model.max_tokens]
