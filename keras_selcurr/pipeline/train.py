"""Score difficulty → fit → choose selector → set threshold → evaluate."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from keras_selcurr.data.job import Job
from keras_selcurr.difficulty.scoring import Scorer
from keras_selcurr.errors import diverged
from keras_selcurr.inputs import input_of
from keras_selcurr.pipeline.calibrate import first_rule, named, validated
from keras_selcurr.pipeline.result import Result
from keras_selcurr.predictors.network import Network
from keras_selcurr.runs.difficulty_file import Scores
from keras_selcurr.runs.folder import History
from keras_selcurr.runs.store import Store
from keras_selcurr.selection.eligibility import Marks, calibration_roles
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.outputs import Outputs
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.training import workers
from keras_selcurr.training.fit import fit, new_network
from keras_selcurr.training.inputs import frozen_features, training_inputs

_STAGES = {"validation": "Validating", "test": "Testing"}
_BATCH = 128


@dataclass(frozen=True)
class Learner:
    """A network and its scorer. Making them fetches any weights, so that mistakes show early."""

    job: Job
    network: Network
    scorer: Scorer

    @classmethod
    def of(cls, job: Job) -> Self:
        reader = input_of(job.facts).fetched(job.config.body, job.config.model.max_tokens)
        scorer = Scorer(job)
        return cls(job, new_network(job, reader), scorer)


@dataclass(frozen=True)
class Learnt:
    """`seconds` is the time of the fit, with that of a frozen body's features."""

    network: Network
    scores: Scores
    history: History
    seconds: float


def train(job: Job) -> Result:
    """All of it in memory. The command stores the network between the two halves."""
    return finish(job, learn(Learner.of(job), Store()).network)


def learn(
    learner: Learner,
    store: Store,
    checkpoint: Path | None = None,
    on_epoch: Callable[[History], None] = lambda _: None,
) -> Learnt:
    """Every worker does this half."""
    job, network = learner.job, learner.network
    inputs = training_inputs(job, network.encoder, store)
    scores = workers.chiefs_scores(learner.scorer.score(network, inputs, store))
    history = fit(job, network, inputs, scores, checkpoint, on_epoch)
    return Learnt(network, scores, history, inputs.seconds + sum(r["seconds"] for r in history))


def finish(job: Job, network: Network, shared: Store | None = None) -> Result:
    """`shared` holds a sweep's frozen features."""
    outputs = functools.partial(_outputs, job, network, shared)
    held_out, roles = job.splits.validation, job.data.validation_rows
    model, validation = validated(network, list(outputs("validation")), held_out.labels, roles)
    model, refusal = first_rule(model, validation, job.config.selector, job.config.goal)
    test = _tested(job, model, outputs("test")) if len(job.splits.test) else None
    return Result(model, named(validation, held_out), test, refusal=refusal)


def _outputs(job: Job, network: Network, shared: Store | None, split: str) -> Iterator[Outputs]:
    if shared and job.config.model.frozen:
        features = frozen_features(job, network.encoder, split, shared)["features"]
        batches: Iterable[Outputs] = map(
            network.outputs_of, np.array_split(features, 1 + len(features) // _BATCH)
        )
    else:
        batches = network.outputs(getattr(job.splits, split).inputs, _STAGES[split])
    for batch in batches:
        selection = batch.select(batch.features) if batch.select else 0
        if not (np.isfinite(batch.logits).all() and np.isfinite(selection).all()):
            raise diverged("The trained model's outputs are NaN or infinite")
        yield batch


def _tested(job: Job, model: SelectiveModel, batches: Iterable[Outputs]) -> Predictions:
    """With marks and roles, for anyone who gives the file to `calibrate --predictions`."""
    test, roles = job.splits.test, job.data.validation_rows
    marks, used = test.marks(), job.data.trained + Marks.of(roles).take(roles["tune"])
    predictions = named(model.predictions(batches, test.labels), test)
    return predictions.with_rows(**vars(marks), **calibration_roles(marks, test.groups, used))
