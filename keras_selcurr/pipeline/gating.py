"""A network's gate, fitted on examples that never certify."""

import numpy as np

from keras_selcurr.arrays import rank_in_class
from keras_selcurr.data.job import Job
from keras_selcurr.predictors.network import Network
from keras_selcurr.selection.gating.distance import Distance
from keras_selcurr.selection.gating.fitting import fit_gate
from keras_selcurr.selection.gating.gate import Gate
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.outputs import Outputs
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.selectors import AUTO

_EXAMPLES, _LEAST_PER_CLASS = 4000, 20


def gate_examples(examples: int, classes: int) -> int:
    """How many training examples go through a trained body once more, for its gate."""
    return min(examples, max(_EXAMPLES, _LEAST_PER_CLASS * classes))


def tuned_gate(
    job: Job, model: SelectiveModel, tune: Outputs, labels: np.ndarray, features: np.ndarray | None
) -> Gate:
    """From the `tune` rows of validation. `features` are the training split's, if at hand."""
    network, train = model.predictor, job.splits.train
    assert isinstance(network, Network)
    order = np.random.default_rng(0).permutation(len(train))
    # A random sample, but with some of every class.
    first = np.argsort(rank_in_class(train.labels[order]) >= _LEAST_PER_CLASS, kind="stable")
    rows = np.sort(order[first[: gate_examples(len(train), len(network.classes))]])
    sample = train.take(rows)
    known = (
        network.features(sample.inputs, "Fitting the gate") if features is None else features[rows]
    )
    distance = Distance.fit(known, sample.labels)
    ranked = model.predictions([tune], labels).with_rows(tune=np.ones(len(labels), bool)).by(AUTO)
    held_out = tune.tempered(model.temperature)
    statistics, distances = network.statistics(sample.inputs), distance(tune.features)
    return fit_gate(job.config.gate.share, distance, statistics, held_out, distances, ranked)


def solved_gate(
    job: Job, network: Network, out_of_fold: Predictions, features: np.ndarray | None
) -> tuple[Gate, np.ndarray]:
    """And the strangeness of each example `out_of_fold`."""
    train = job.splits.train
    rows = np.flatnonzero(np.isin(train.names.astype(str), out_of_fold.rows["examples"]))
    sample = train.take(rows)
    known = (
        network.features(sample.inputs, "Fitting the gate") if features is None else features[rows]
    )
    distances = Distance.out_of_fold(known, sample.labels, job.data.related[rows])
    held_out = Outputs(out_of_fold.logits, statistics=network.statistics(sample.inputs))
    distance, ranked = Distance.fit(known, sample.labels), out_of_fold.by(AUTO)
    gate = fit_gate(
        job.config.gate.share, distance, held_out.statistics, held_out, distances, ranked
    )
    return gate, gate.weighed(distances, held_out)
