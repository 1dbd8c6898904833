"""A network's gate, from its training examples and those that tune it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from keras_selcurr.arrays import rank_in_class
from keras_selcurr.data.job import Job
from keras_selcurr.predictors.network import Network
from keras_selcurr.selection.gating.distance import Distance
from keras_selcurr.selection.gating.fitting import fit_gate, loosened
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.outputs import Outputs, joined
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.selectors import AUTO

_EXAMPLES, _LEAST_PER_CLASS = 4000, 20


def gate_examples(examples: int, classes: int) -> int:
    """How many training examples the gate of a trained head learns from."""
    return min(examples, max(_EXAMPLES, _LEAST_PER_CLASS * classes))


def with_gate(
    job: Job,
    model: SelectiveModel,
    validation: Sequence[Outputs],
    out_of_fold: Predictions | None,
    features: np.ndarray | None,
) -> SelectiveModel:
    """The model with its gate, if it is to have one. `features` are training's, if at hand."""
    network, roles, train = model.predictor, job.data.validation_rows, job.splits.train
    assert isinstance(network, Network)
    if not (share := job.config.gate.share):
        return model
    classes = len(network.classes)
    if out_of_fold:  # extra examples are ordinary too, but say nothing of how often
        judged = out_of_fold.rows["training_rows"]
        rows = np.append(judged, np.setdiff1d(np.arange(job.facts.sampled, len(train)), judged))
    else:
        rows = _sample(train.labels, classes)
    inputs, labels = train.take(rows).inputs, train.labels[rows]
    known = network.features(inputs, "Fitting the gate") if features is None else features[rows]
    distance, statistics = Distance.fit(known, labels), network.statistics(inputs)
    if out_of_fold:
        own = None if statistics is None else statistics[: len(judged)]
        held_out, ranked = Outputs(out_of_fold.logits, statistics=own), out_of_fold
        distances = Distance.out_of_fold(known, labels, job.data.related[rows])[: len(judged)]
    else:
        tune, truth = joined(validation, roles["tune"]), job.splits.validation.labels[roles["tune"]]
        ranked = model.predictions([tune], truth).with_rows(tune=np.ones(len(truth), bool))
        held_out, distances = tune.tempered(model.temperature), distance(tune.features)
    gate = fit_gate(share, distance, statistics, held_out, distances, ranked.by(AUTO))
    certifying = joined(validation, roles["certify"]).tempered(model.temperature)
    gate = loosened(gate, gate.strangeness(certifying))
    return replace(model, gate=gate)


def _sample(labels: np.ndarray, classes: int) -> np.ndarray:
    """At random, but with some of every class."""
    order = np.random.default_rng(0).permutation(len(labels))
    first = np.argsort(rank_in_class(labels[order]) >= _LEAST_PER_CLASS, kind="stable")
    return np.sort(order[first[: gate_examples(len(labels), classes)]])
