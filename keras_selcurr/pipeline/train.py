"""Score difficulty → fit → choose selector → set threshold → evaluate."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from keras_selcurr import forecast
from keras_selcurr.data.job import Job
from keras_selcurr.difficulty.scoring import Scorer
from keras_selcurr.errors import diverged
from keras_selcurr.inputs import input_of
from keras_selcurr.pipeline.calibrate import first_rule, named, selector_for, tuned
from keras_selcurr.pipeline.gating import with_gate
from keras_selcurr.pipeline.result import Result
from keras_selcurr.predictors.network import Network
from keras_selcurr.runs.difficulty_file import Scores
from keras_selcurr.runs.folder import History
from keras_selcurr.runs.store import Store
from keras_selcurr.selection.eligibility import Marks
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.outputs import Outputs
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.training import workers
from keras_selcurr.training.fit import fit, new_network
from keras_selcurr.training.inputs import Inputs, training_inputs
from keras_selcurr.training.solved import solve_heads

_STAGES = {"validation": "Validating", "test": "Testing"}


@dataclass(frozen=True)
class Learner:
    """A network and its scorer. Making them fetches any weights, so that mistakes show early."""

    job: Job
    network: Network
    scorer: Scorer

    @classmethod
    def of(cls, job: Job) -> Self:
        body = job.config.at_revision(job.config.body)
        reader = input_of(job.facts).fetched(body, job.config.model.max_tokens)
        scorer = Scorer(job)
        return cls(job, new_network(job, reader), scorer)


@dataclass(frozen=True)
class Learnt:
    """`seconds` is the time of the fit, with that of a frozen body's `features`.

    A solved head has predictions `out_of_fold`, and the settings that those have `chosen`.
    """

    network: Network
    scores: Scores
    history: History
    seconds: float
    features: Inputs | None = None
    out_of_fold: Predictions | None = None
    chosen: dict[str, float] | None = None


def train(job: Job) -> Result:
    """All of it in memory. The command stores the network between the two halves."""
    learnt = learn(Learner.of(job), Store())
    return finish(job, learnt.network, learnt.out_of_fold, learnt.features)


def learn(
    learner: Learner,
    store: Store,
    checkpoint: Path | None = None,
    on_epoch: Callable[[History], None] = lambda _: None,
) -> Learnt:
    """Every worker does this half."""
    job, network = learner.job, learner.network
    inputs = training_inputs(job, network.encoder)
    if job.config.objective.traits.is_solved:
        solved = solve_heads(job, network, inputs)
        seconds, more = inputs.seconds + solved.seconds, (inputs, solved.out_of_fold, solved.chosen)
        return Learnt(network, solved.scores, solved.history, seconds, *more)
    if job.config.model.frozen:
        forecast.tell()  # if the body had too little to do for that
    scores = workers.chiefs_scores(learner.scorer.score(network, inputs, store))
    learnt: list[Scores] = []
    history = fit(job, network, inputs, scores, checkpoint, on_epoch, on_scores=learnt.append)
    if learnt and scores.difficulty is None:
        scores = replace(learnt[0], seconds=scores.seconds, features=scores.features)
    seconds = inputs.seconds + sum(row["seconds"] for row in history)
    return Learnt(network, scores, history, seconds, inputs if job.config.model.frozen else None)


def finish(
    job: Job,
    network: Network,
    out_of_fold: Predictions | None = None,
    features: Inputs | None = None,
) -> Result:
    """Predictions `out_of_fold` do the work of validation's `tune` rows, and it then has none."""
    known = features or Inputs(None)
    outputs = functools.partial(_outputs, job, network, known)
    held_out, roles = job.splits.validation, job.data.validation_rows
    batches, model = list(outputs("validation")), SelectiveModel(network)
    if out_of_fold:
        model = model.tuned(Outputs(out_of_fold.logits), out_of_fold.labels, scale=False)
    model = tuned(model, batches, held_out.labels, roles["tune"])
    model = with_gate(job, model, batches, out_of_fold, known.train)
    validation = named(model.predictions(batches, held_out.labels), held_out).with_rows(**roles)
    selector = selector_for(job.config.selector, validation, out_of_fold)
    model, refusal = first_rule(model, validation, selector, job.config.goal)
    test = _tested(job, model, outputs("test")) if len(job.splits.test) else None
    return Result(model, validation, test, None, refusal)


def _outputs(job: Job, network: Network, known: Inputs, split: str) -> Iterator[Outputs]:
    inputs = getattr(job.splits, split).inputs
    for batch in network.outputs(inputs, _STAGES[split], getattr(known, split)):
        selection = batch.select(batch.features) if batch.select else 0
        if not (np.isfinite(batch.logits).all() and np.isfinite(selection).all()):
            raise diverged("The trained model's outputs are NaN or infinite")
        yield batch


def _tested(job: Job, model: SelectiveModel, batches: Iterable[Outputs]) -> Predictions:
    """With marks and roles, for anyone who gives the file to `calibrate --predictions`."""
    test, roles = job.splits.test, job.data.validation_rows
    used = job.data.trained + Marks.of(roles).take(roles["tune"])
    return named(model.predictions(batches, test.labels), test).with_rows(**test.roles(used))
