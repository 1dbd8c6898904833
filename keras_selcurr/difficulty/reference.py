"""The plainly trained model behind MCD difficulty and model confidence."""

import dataclasses
from typing import Any

import numpy as np
from scipy.special import softmax

from keras_selcurr.arrays import ceil_share
from keras_selcurr.config.presets import METHODS
from keras_selcurr.data.job import Job
from keras_selcurr.difficulty.mcd import project
from keras_selcurr.errors import diverged
from keras_selcurr.predictors.network import Network
from keras_selcurr.runs.difficulty_file import Scores
from keras_selcurr.runs.store import Arrays, Store
from keras_selcurr.training.fit import fit, new_network
from keras_selcurr.training.inputs import Inputs

_DEPENDS_ON = ("body", "batch_size", "seed", "model", "training", "augmentation", "speed")


def reference_job(job: Job) -> Job:
    """The same body and recipe, with cross-entropy, uniform batches and fewer steps."""
    config = job.config
    plain: dict[str, Any] = {
        "selector": "auto",
        "model.head": "paper",
        "objective.entropy": 0,
        "objective.teaching": 0,
        "objective.distillation": 0,
        "curriculum.delay": 0,
        "training.averaging": 0,
        "inference.flips": False,
        "training.max_steps": ceil_share(job.steps, config.difficulty.reference_share),
    }
    return dataclasses.replace(job, config=config.updated(METHODS["plain"] | plain))


def reference_key(job: Job) -> Any:
    """All that the reference model's outputs depend on; not the method or the coverage."""
    config = reference_job(job).config
    settings = config.model_dump(mode="json", include=set(_DEPENDS_ON))
    settings["body"] = config.at_revision(config.body)
    if not settings["model"]["middle_layer"]:
        del settings["model"]["middle_layer"]  # so that the stages of 777e5f5 are still found
    rest = [config.objective.class_weights, config.difficulty.dimensions]
    return [settings, rest, job.facts.stored()]


def reference_outputs(job: Job, like: Network, inputs: Inputs, store: Store) -> Arrays:
    """Each training example's projected `features`, and the true label's `confidence`.

    It reads its inputs as `like` does, and shares its body if that is frozen.
    """
    key = reference_key(job)
    checkpoint = store.file("checkpoint", key)

    def compute() -> Arrays:
        plain, frozen, features = reference_job(job), job.config.model.frozen, inputs.train
        network = new_network(plain, like.reader, like.body if frozen else None)
        history = fit(
            plain, network, Inputs(features), Scores(), checkpoint, stage="Reference model"
        )
        if not frozen:
            features = network.encoder.features(features, "Scoring examples")
        kernel, bias = network.heads.get_layer("prediction").get_weights()
        logits = (features @ kernel + bias).astype(np.float64)
        if not np.isfinite(logits).all():
            raise diverged("The reference model's outputs are not finite")
        return {
            "features": project(features, job.config.difficulty.dimensions).astype(np.float32),
            "confidence": softmax(logits, axis=1)[np.arange(len(logits)), job.splits.train.labels],
            "seconds": np.array(sum(row["seconds"] for row in history)),
        }

    outputs = store.once("reference", key, compute)
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    return outputs
