"""A new threshold or selector for a finished run."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_selcurr.commands.new_data import name_of, read_unseen, with_near_copies
from keras_selcurr.commands.opening import open_model
from keras_selcurr.commands.results import publish
from keras_selcurr.errors import InputError, NotCertifiedError, listed
from keras_selcurr.pipeline.calibrate import predicted, selector_for, spending, vetted
from keras_selcurr.pipeline.given import calibration_result
from keras_selcurr.pipeline.result import Result
from keras_selcurr.progress import say, warn
from keras_selcurr.runs import held_out as stored
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.metrics import evaluate
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules.certificate import refusal
from keras_selcurr.selection.rules.rule import Goal, Rule, require_goal
from keras_selcurr.selection.selectors import AUTO, selector_named

_KEPT_NOTES = ("versions", "devices", "workers", "speed")


@dataclass(frozen=True)
class Basis:
    """The data to calibrate on. With no `source`, it is what the run was last calibrated on."""

    source: Any = None
    skip_trained: bool = False
    use_validation: bool = False


def calibrate_run(
    run: RunFolder, goal: Goal | None, selector: str | None, basis: Basis, body: str | None
) -> dict[str, Any]:
    is_new = basis.source is not None
    if is_new and basis.use_validation:
        raise InputError("--data and --use-validation both name the data. Give one of them.")
    selector = None if selector is None else selector_named(selector)
    with run.locked():
        metrics, validation, test = run.metrics(), stored.validation(run), run.predictions("test")
        model, bias = open_model(run, body), None
        changes_more = selector or is_new or basis.use_validation
        is_same = not (goal or is_new or basis.use_validation)
        goal = require_goal(goal or (model.rule.goal if changes_more else None))
        last = None if basis.use_validation or is_new else metrics["calibration"]
        source = name_of(basis.source) if is_new else last and last["source"]
        selector = _selector(run, selector or model.selector, validation, source)
        if is_new:
            held_out = _predict(run, model, basis.source, goal, basis.skip_trained)
            test = test and spending(test, held_out)
            expected = metrics["calibration"] or metrics["validation"]
            held_out, bias = vetted(model, expected, held_out, goal)
        elif last:
            held_out = stored.calibration(run) or _predict_again(run, model, last, goal)
            held_out = with_near_copies(run, held_out, source)
        else:
            assert validation is not None
            held_out = validation = with_near_copies(run, validation, None)
        earlier = model.rule.goal
        if is_same and selector == model.selector:  # only its files are written again
            model = model.with_rule(held_out, model.rule)
        else:
            say(_describe(held_out, goal, source, is_remembered=last is not None))
            model = _calibrated(model.selecting(selector, held_out), held_out, goal, bias, is_new)
        figures = evaluate(held_out.sample().by(selector), model.rule)
        _warn_of_dropped(earlier, goal.among(held_out.classes))
        notes = {key: value for key, value in metrics.items() if key in _KEPT_NOTES}
        if source:
            notes["calibration"] = {"source": source, **figures}
        calibration = held_out if source else None
        publish(run, Result(model, validation, test, calibration), notes)
    return calibration_result(selector, model.rule, figures)


def _selector(run: RunFolder, wanted: str, validation: Predictions | None, source: object) -> str:
    """Only the run's own validation split, or its out-of-fold predictions, may choose it."""
    if validation is not None:
        return selector_for(wanted, validation, run.out_of_fold() if wanted == AUTO else None)
    if source is None or wanted == AUTO:
        raise InputError(
            f"{run.path} was imported without data, so it has no validation predictions. Give "
            "--data with held-out examples, and a selector other than auto."
        )
    return wanted


def _predict(
    run: RunFolder, model: SelectiveModel, data: Any, goal: Goal, skip_trained: bool
) -> Predictions:
    examples, rows = read_unseen(run, data, goal, skip_trained)
    return predicted(model, examples).with_rows(**rows)


def _predict_again(
    run: RunFolder, model: SelectiveModel, last: dict[str, Any], goal: Goal
) -> Predictions:
    """777e5f5 kept the figures of its calibration data, but not the predictions."""
    try:
        again = _predict(run, model, last["source"], goal, skip_trained=True)
        figures = evaluate(again.sample(), Rule())
        if all(np.isclose(figures[key], last[key], 1e-3) for key in ("examples", "nll")):
            return again
        cause = "It has other usable examples now."
    except InputError as error:
        cause = str(error)
    raise InputError(
        f"{run.predictions_file('calibration')} is missing, and cannot be made again from "
        f"{last['source']}, on which the run was last calibrated. {cause} Give --data SOURCE, or "
        "--use-validation for the run's own validation split."
    )


def _warn_of_dropped(earlier: Goal | None, goal: Goal) -> None:
    risks = earlier.class_risks if earlier else {}
    if lost := [f"{name}={r:g}" for name, r in risks.items() if name not in goal.class_risks]:
        warn(f"The class risks {listed(lost)} no longer apply. To keep them, give them again.")


def _describe(held_out: Predictions, goal: Goal, source: object, is_remembered: bool) -> str:
    line = f"Calibrating on {len(held_out):,} examples of {source or 'the validation split'}"
    line += ", as last time; --use-validation goes back to the run's own." if is_remembered else "."
    if goal.max_risk is None or held_out.rows["certify"].all():
        return line
    return (
        f"{line} {held_out.rows['certify'].sum():,} may certify: the others tuned the model, are "
        "copies, or share a group."
    )


def _calibrated(
    model: SelectiveModel,
    held_out: Predictions,
    goal: Goal,
    bias: str | None,
    is_new: bool,
) -> SelectiveModel:
    try:
        model = model.calibrated(held_out, goal)
    except NotCertifiedError as error:
        if bias and goal.max_risk:  # advice from such a sample would mislead
            examples = int(held_out.rows["certify"].sum())
            message = f"{refusal(goal.max_risk, goal.delta, examples)} {bias}"
        else:
            message = f"{error}{' The run is unchanged, so give --data again.' * is_new}"
        raise NotCertifiedError(message) from None
    if bias:
        warn(bias)
    return model
