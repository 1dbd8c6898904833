"""A new threshold or selector for a finished run."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from keras_selcurr.errors import InputError, NotCertifiedError
from keras_selcurr.models.network import Network, load_selective
from keras_selcurr.names import plain
from keras_selcurr.progress import say, warn
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.metrics import evaluate
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.records import CalibrationResult, Metrics
from keras_selcurr.selection.rules.goal_change import NONE, GoalChange, removes
from keras_selcurr.selection.rules.rule import Goal, Rule, checked_way
from keras_selcurr.selection.selectors import AUTO, selector_named
from keras_selcurr.workflows.new_data import name_of, new_sample, read_unseen, stored_sample
from keras_selcurr.workflows.publish import publish
from keras_selcurr.workflows.thresholds import (
    Result,
    calibrated,
    calibration_result,
    predicted,
    selector_for,
)


@dataclass(frozen=True)
class CalibrationSource:
    """The data to calibrate on. With no `source`, it is what the run was last calibrated on.

    `segment_column` names its segments, or is "none". By default that stays as it is.
    """

    source: Any = None
    skip_trained: bool = False
    use_validation: bool = False
    segment_column: str | None = None


def calibrate_run(
    run: RunFolder,
    change: GoalChange,
    selector: str | None,
    data: CalibrationSource,
    body: str | None,
    accept: str | None = None,
) -> CalibrationResult:
    """Give the run a new goal, selector, way to accept tags or data, and store all that follows."""
    is_new = data.source is not None
    if is_new and data.use_validation:
        raise InputError("--data and --use-validation both name the data. Give one of them.")
    selector = None if selector is None else selector_named(selector)
    with run.locked():
        record, validation, test = (
            run.record(),
            run.predictions("validation"),
            run.predictions("test"),
        )
        model, has_other_data = load_selective(run, body), is_new or data.use_validation
        model = _with_segments(run, model, data)
        model.target.check_selector(selector or AUTO)
        is_changed = bool(change or has_other_data or accept or data.segment_column)
        is_same = model.rule.goal and not is_changed
        # A run that could not be certified has only what its training asked for.
        earlier = run.config().goal if model.rule.threshold is None else model.rule.goal
        goal = change.applied(earlier if is_changed or selector else None, record.classes)
        goal = replace(goal, accept=checked_way(accept) or model.rule.accept)
        model.aiming(goal).decision.check_selector(selector not in (None, model.selector))
        last = None if has_other_data else record.calibration
        source = name_of(data.source) if is_new else last.source if last else None
        selector = _selector(run, selector or model.selector, validation, source)
        if is_new:
            new = new_sample(run, model, data.source, goal, data.skip_trained)
            held_out, test = new.predictions, new.test
        elif last:
            held_out = stored_sample(run, source) or _predict_again(run, model, last, goal)
        else:
            validation = stored_sample(run, None)
            assert validation is not None
            held_out = validation
        if model.gate and has_other_data:
            signs = held_out.take(held_out.roles.certify).ungated if is_new else None
            model = replace(model, gate=(gate := model.gate.for_calibration(signs)))
            held_out, test = gate.applied(held_out), test and gate.applied(test)
            validation = validation and gate.applied(validation)
        if not model.segment_column:
            held_out = replace(held_out, segments=None)
        if is_same and selector == model.selector:  # only its files are written again
            model = model.with_rule(held_out, model.rule)
        else:
            say(_describe(held_out, goal, source, is_remembered=last is not None))
            try:
                model = calibrated(model.selecting(selector, held_out), held_out, goal)
            except NotCertifiedError as error:
                notes = ["The run is unchanged, so give --data again."] if is_new else []
                if change.review_cost is not None and change.max_risk is None:
                    notes.append("The run's error target stays, unless you add --max-risk none.")
                elif goal.costs and change.review_cost is None:
                    notes.append("The run's costs stay, unless you add --review-cost none.")
                raise NotCertifiedError(" ".join([str(error), *notes])) from None
        figures = evaluate(model.ranked(held_out.sample()), model.rule)
        result = Result(model, validation, test, held_out if source else None)
        if record.is_tightened:
            warn("This undoes what steering had tightened. Steer again once answers have come in.")
        publish(run, result, record.provenance, figures.updated(source=source) if source else None)
    return calibration_result(selector, model.rule, figures)


def _with_segments(
    run: RunFolder, model: SelectiveModel[Network], data: CalibrationSource
) -> SelectiveModel[Network]:
    """Give the model the segments that are asked for. Only new data can bring other ones."""
    wanted = (data.segment_column or model.segment_column or NONE).strip()
    if removes(wanted):
        return replace(model, segment_column=None)
    model.target.require_flat("--segment-column", "Train a model for each segment.")
    is_own = data.use_validation or not run.record().calibration
    stored = run.config().data.column_for("segment") if is_own else model.segment_column
    if data.source is None and plain(wanted) != plain(stored or ""):
        raise InputError(
            f"The run has not stored the column {wanted} of its held-out examples. Give --data "
            "with examples that have it, or --segment-column none."
        )
    return replace(model, segment_column=wanted)


def _selector(run: RunFolder, wanted: str, validation: Predictions | None, source: object) -> str:
    """Resolve the selector. Only validation, or out-of-fold predictions, may choose it."""
    if validation is not None:
        return selector_for(wanted, validation, run.out_of_fold() if wanted == AUTO else None)
    if source is None or wanted == AUTO:
        raise InputError(
            f"{run.path} was imported without data, so it has no validation predictions. Give "
            "--data with held-out examples, and a selector other than auto."
        )
    return wanted


def _predict_again(
    run: RunFolder, model: SelectiveModel[Network], last: Metrics, goal: Goal
) -> Predictions:
    """Predict the last calibration data again, where the run lacks its predictions."""
    try:
        again = predicted(model, *read_unseen(run, last.source, goal, True, model.segment_column))
        figures = evaluate(again.sample(), Rule())
        if figures.examples == last.examples and np.isclose(figures.nll or 0, last.nll or 0, 1e-3):
            return again
        cause = "It has other usable examples now."
    except InputError as error:
        cause = str(error)
    raise InputError(
        f"{run.predictions_file('calibration')} is missing, and cannot be made again from "
        f"{last.source}, on which the run was last calibrated. {cause} Give --data SOURCE, or "
        "--use-validation for the run's own validation split."
    )


def _describe(held_out: Predictions, goal: Goal, source: object, is_remembered: bool) -> str:
    line = f"Calibrating on {len(held_out):,} examples of {source or 'the validation split'}"
    line += ", as last time; --use-validation goes back to the run's own." if is_remembered else "."
    if goal.max_risk is None or held_out.roles.certify.all():
        return line
    return (
        f"{line} {held_out.roles.certify.sum():,} may certify: the others tuned the model, are "
        "copies, or share a group."
    )
