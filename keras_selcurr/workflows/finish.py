"""The second half of training, in memory: selectors, gate, threshold and test predictions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from keras_selcurr.arrays import concatenated
from keras_selcurr.data.job import Job, SplitInputs
from keras_selcurr.data.readers import reader_of
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.errors import diverged
from keras_selcurr.privacy import blurred, first_of_each
from keras_selcurr.runs.changes import Store
from keras_selcurr.runs.config.bodies import KINDS
from keras_selcurr.selection.decisions import Decision
from keras_selcurr.selection.gate import (
    FOR_BLENDED_COLUMNS,
    FOR_BLENDED_TEXTS,
    Distance,
    Gate,
    GateExamples,
    fit_gate,
    gate_sample,
)
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.predictor import HeadOutputs, Predictor, joined
from keras_selcurr.selection.roles import Roles
from keras_selcurr.selection.selectors import AUTO, best_selector
from keras_selcurr.workflows.blanks import misleading_blanks
from keras_selcurr.workflows.thresholds import Result, first_rule, predicted, selector_for, tuned

_STAGES = {"validation": "Validating", "test": "Testing"}


def train_in_memory(job: Job) -> Result:
    """Fit and finish a job, and store nothing."""
    start_tensorflow()
    from keras_selcurr.training.fitters import fitter_for

    fitted = fitter_for(job).fit(Store())
    return finish(job, fitted.network, fitted.out_of_fold, fitted.features)


def finish(
    job: Job,
    predictor: Predictor,
    out_of_fold: Predictions | None = None,
    features: SplitInputs | None = None,
) -> Result:
    """Make a selective model of a fitted predictor. Pass the splits' `features` if at hand.

    Predictions `out_of_fold` do the work of validation's `tune` rows, and it then has none.
    """
    known = features or SplitInputs(None)
    held_out, roles = job.splits.validation, job.data.validation_roles
    model, batches = fit_without_threshold(job, predictor, out_of_fold, known, roles)
    validation = predicted(model, held_out, roles, batches)
    selector = selector_for(job.config.selector, validation, out_of_fold)
    model, refusal = first_rule(model, validation, selector, job.config.goal)
    if not len(test := job.splits.test):
        return Result(model, validation, refusal=refusal)
    # The test examples get roles too, for anyone who gives their file to calibrate --predictions.
    test_roles = test.roles(job.data.trained + held_out.all_hashes.take(roles.tune))
    tested = predicted(model, test, test_roles, _outputs(job, predictor, known, "test"))
    return Result(model, validation, tested, refusal=refusal)


def fit_without_threshold(
    job: Job,
    predictor: Predictor,
    out_of_fold: Predictions | None,
    known: SplitInputs,
    roles: Roles,
) -> tuple[SelectiveModel[Any], list[HeadOutputs]]:
    """Fit all but the threshold, and return that model with its outputs for validation.

    Of validation's labels, it reads only those of the `tune` rows.
    """
    batches = list(_outputs(job, predictor, known, "validation"))
    model = SelectiveModel(predictor, decision=Decision(job.target))
    model = replace(model, segment_column=job.config.data.column_for("segment"))
    if out_of_fold:
        model = model.tuned(HeadOutputs(out_of_fold.logits), out_of_fold.labels, scale=False)
    model = tuned(model, batches, job.splits.validation.labels, roles.tune)
    if job.config.gate.share:
        model = replace(model, gate=_gate(job, model, batches, roles, out_of_fold, known.train))
    return model, batches


def _outputs(
    job: Job, predictor: Predictor, known: SplitInputs, split: str
) -> Iterator[HeadOutputs]:
    inputs = getattr(job.splits, split).inputs
    for batch in predictor.outputs(inputs, _STAGES[split], getattr(known, split)):
        selection = batch.select(batch.features) if batch.select else 0
        if not (np.isfinite(batch.logits).all() and np.isfinite(selection).all()):
            raise diverged("The trained model's outputs are NaN or infinite")
        yield batch


def _gate(
    job: Job,
    model: SelectiveModel[Predictor],
    validation: Sequence[HeadOutputs],
    roles: Roles,
    out_of_fold: Predictions | None,
    features: np.ndarray | None,
) -> Gate:
    """Fit the gate on training examples, and weigh its parts on examples that never certify."""
    encoder, train = model.predictor.encoder, job.splits.train
    if out_of_fold:
        if features is None:
            features = encoder.features(train.inputs, "Fitting the gate")
        related = job.related(features)
        # Extra examples are ordinary too, but say nothing of how often such inputs come.
        judged = out_of_fold.training_rows
        assert judged is not None
        rows = np.append(judged, np.setdiff1d(np.arange(job.facts.sampled, len(train)), judged))
    else:
        rows = gate_sample(job.target.strata(train.labels), len(job.facts.classes))
    inputs, labels = train.take(rows).inputs, job.target.strata(train.labels)[rows]
    known = encoder.features(inputs, "Fitting the gate") if features is None else features[rows]
    known = known[:, : validation[0].features.shape[-1]]  # the part that the head passes on
    copies = train.copies[rows]
    examples = GateExamples(known, labels, copies, hides_rows=bool(out_of_fold))
    distance, statistics = Distance.fit(examples), encoder.statistics(inputs)
    if statistics is not None:  # those of the blanks get no limits
        statistics = statistics[:, : statistics.shape[1] - len(reader_of(job.facts).blanks)]
    if out_of_fold:
        own = None if statistics is None else statistics[: len(out_of_fold)]
        held_out = job.target.tempered(HeadOutputs(out_of_fold.logits, statistics=own), 1)
        ranked = out_of_fold.by(AUTO)
        distances = Distance.out_of_fold(examples, related[rows])[: len(out_of_fold)]
        if statistics is not None:  # a limit would otherwise be the statistic of one extreme row
            statistics = blurred(statistics[first_of_each(copies)])
    else:
        tune = joined(validation, roles.tune)
        ranked = model.predictions([tune], job.splits.validation.labels[roles.tune])
        ranked = ranked.by(best_selector(ranked.scores, ranked.wrong))
        held_out, distances = model.tempered(tune), distance(tune.features)
    blended = FOR_BLENDED_TEXTS if KINDS[job.facts.kind].form == "text" else FOR_BLENDED_COLUMNS
    tradeoff = blended if job.config.objective.reads_input else None
    gate = fit_gate(
        job.config.gate.share, distance, statistics, held_out, distances, ranked, tradeoff
    )
    certifying = model.tempered(joined(validation, roles.certify))
    gate = replace(gate, blanks=misleading_blanks(job, model, len(gate.limits)))
    return gate.for_validation(concatenated([gate.signs(certifying)]))
