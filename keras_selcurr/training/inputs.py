"""Examples in the form that the trained layers read."""

import numpy as np

from keras_selcurr.config.bodies import is_custom
from keras_selcurr.data.prepare import Job
from keras_selcurr.runs.store import Arrays, Store
from keras_selcurr.serving.encoder import Encoder
from keras_selcurr.training.fit import Inputs

_SPLITS = ("train", "validation")


def model_inputs(job: Job, encoder: Encoder, store: Store) -> tuple[Inputs, float]:
    """The inputs, and the seconds that a frozen body took over them."""
    if job.config.model.frozen:
        train, validation = (frozen_features(job, encoder, split, store) for split in _SPLITS)
        inputs = Inputs(train["features"], validation["features"], encoder.body)
        return inputs, float(train["seconds"])
    return Inputs(*(encoder.prepared(getattr(job.splits, s).inputs) for s in _SPLITS)), 0.0


def frozen_features(job: Job, encoder: Encoder, split: str, store: Store) -> Arrays:
    def compute() -> dict[str, np.ndarray]:
        inputs = encoder.prepared(getattr(job.splits, split).inputs)
        return {"features": encoder.features(inputs, f"Computing {split} features")}

    config = job.config
    # A user's function may draw its weights at random; a preset's are the same for every seed.
    seed = config.seed if is_custom(config.body) else None
    body = [config.body, config.model.min_side, config.model.max_tokens, seed]
    return store.once("features", [body, job.facts.model_dump(), split], compute)
