"""Examples in the form that the trained layers read."""

import numpy as np

from keras_selcurr.config.bodies import is_custom
from keras_selcurr.data.prepare import Job
from keras_selcurr.runs.store import Arrays, Store
from keras_selcurr.serving.encoder import Encoder, load_tokenizer
from keras_selcurr.training.fit import Inputs

_SPLITS = ("train", "validation")


class InputMaker:
    """Making one fetches the tokenizer and any frozen body, so that mistakes show early."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.frozen = Encoder.untrained(job.config, job.facts) if job.config.model.frozen else None
        self.frozen_body = self.frozen and self.frozen.body
        self.tokenizer = (
            self.frozen.tokenizer if self.frozen else load_tokenizer(job.config, job.facts)
        )

    def make(self, store: Store) -> tuple[Inputs, float]:
        """The inputs, and the seconds that a frozen body took over them."""
        if self.frozen:
            train, validation = (frozen_features(self.job, self.frozen, s, store) for s in _SPLITS)
            inputs = Inputs(train["features"], validation["features"], self.frozen_body)
            return inputs, float(train["seconds"])
        raw = (getattr(self.job.splits, split).inputs for split in _SPLITS)
        return Inputs(*(raw if self.tokenizer is None else map(self.tokenizer.encode, raw))), 0.0


def frozen_features(job: Job, encoder: Encoder, split: str, store: Store) -> Arrays:
    def compute() -> dict[str, np.ndarray]:
        inputs = encoder.prepared(getattr(job.splits, split).inputs)
        return {"features": encoder.features(inputs, f"Computing {split} features")}

    config = job.config
    # A user's function may draw its weights at random; a preset's are the same for every seed.
    seed = config.seed if is_custom(config.body) else None
    body = [config.body, config.model.min_side, config.model.max_tokens, seed]
    return store.once("features", [body, job.facts.model_dump(), split], compute)
