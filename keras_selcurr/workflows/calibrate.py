"""A new threshold or selector for a finished run."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_selcurr.config.load import source_name
from keras_selcurr.errors import InputError, NotCertifiedError
from keras_selcurr.progress import say, warn
from keras_selcurr.runs import held_out as stored
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.stats.certificate import refusal
from keras_selcurr.stats.decision import Decision, Goal, choose_selector, decide
from keras_selcurr.stats.metrics import evaluate
from keras_selcurr.stats.predictions import Predictions
from keras_selcurr.workflows import calibration_data, new_data
from keras_selcurr.workflows.calibrate_file import calibration_result
from keras_selcurr.workflows.goals import check_selector, require_goal, stored_goal
from keras_selcurr.workflows.publish import Outcome, publish

_KEPT_NOTES = ("versions", "devices", "workers", "speed")


@dataclass(frozen=True)
class Basis:
    """The data to calibrate on. With no `source`, it is what the run was last calibrated on."""

    source: str | os.PathLike[str] | None = None
    skip_trained: bool = False
    use_validation: bool = False


def calibrate_run(
    run: RunFolder, goal: Goal | None, selector: str | None, basis: Basis, body: str | None
) -> dict[str, Any]:
    if basis.source is not None and basis.use_validation:
        raise InputError("--data and --use-validation both name the data. Give one of them.")
    selector = check_selector(selector)
    with run.locked():
        metrics, validation, test = run.metrics(), stored.validation(run), run.predictions("test")
        changes_more = selector or basis.source is not None or basis.use_validation
        goal = require_goal(goal or (stored_goal(metrics) if changes_more else None))
        last = None if basis.use_validation or basis.source is not None else metrics["calibration"]
        source = last["source"] if last else basis.source
        if validation is None and (source is None or selector == "auto"):
            raise InputError(
                f"{run.path} was imported without data, so it has no validation predictions. Give "
                "--data with held-out examples, and a selector other than auto."
            )
        selector = selector or metrics["selector"]
        selector = choose_selector(validation, selector) if validation else selector
        network = functools.cache(lambda: new_data.load_network(run, body))
        bias = None
        if basis.source is not None:
            held_out = _predict(run, basis.source, basis.skip_trained, network)
            test = test and _without(test, held_out)
            bias = calibration_data.lopsided(metrics, held_out)
        elif last:
            held_out = run.predictions("calibration") or _predict_again(run, last, network)
        else:
            assert validation is not None
            held_out = validation
        say(_describe(held_out, goal, source, is_remembered=last is not None))
        held_out = held_out.ranked_by(held_out.scores[choose_selector(held_out, selector)])
        decision = _decide(held_out, selector, goal, bias, is_new=basis.source is not None)
        figures = evaluate(held_out, decision.threshold)
        notes = {key: value for key, value in metrics.items() if key in _KEPT_NOTES}
        if source is not None:
            notes["calibration"] = {"source": source_name(source), **figures}
        tuning, calibration = new_data.stored_tuning(metrics), None if source is None else held_out
        publish(run, network(), Outcome(tuning, decision, validation, test, notes, calibration))
    return calibration_result(decision, figures)


def _predict(
    run: RunFolder, source: str | os.PathLike[str], skip_trained: bool, network: Callable[[], Any]
) -> Predictions:
    examples, rows = calibration_data.read_unseen(run, source, skip_trained)
    return new_data.predict_new_data(run, network(), examples).with_rows(**rows)


def _predict_again(run: RunFolder, last: dict[str, Any], network: Callable[[], Any]) -> Predictions:
    """777e5f5 kept the figures of its calibration data, but not the predictions."""
    try:
        again = _predict(run, last["source"], True, network)
        figures = evaluate(again, None)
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


def _without(test: Predictions, calibrating: Predictions) -> Predictions:
    """Test examples that help to choose the threshold stop counting as test examples."""
    used = np.isin(test.rows["hashes"], calibrating.rows["hashes"])
    if not used.any():
        return test
    warn(f"{used.sum():,} of these are in the run's test split, and now leave its test figures.")
    return test.with_rows(spent=used | test.rows.get("spent", False))


def _describe(held_out: Predictions, goal: Goal, source: object, is_remembered: bool) -> str:
    line = f"Calibrating on {len(held_out):,} examples of {source or 'the validation split'}"
    line += ", as last time; --use-validation goes back to the run's own." if is_remembered else "."
    if goal.max_risk is None or held_out.rows["certify"].all():
        return line
    return (
        f"{line} {held_out.rows['certify'].sum():,} may certify: the others tuned the model, are "
        "copies, or share a group."
    )


def _decide(
    held_out: Predictions, selector: str, goal: Goal, bias: str | None, is_new: bool
) -> Decision:
    try:
        decision = decide(held_out, selector, goal)
    except NotCertifiedError as error:
        if bias and goal.max_risk:  # advice from such a sample would mislead
            examples = int(held_out.rows["certify"].sum())
            message = f"{refusal(goal.max_risk, goal.delta, examples)} {bias}"
        else:
            message = f"{error}{' The run is unchanged, so give --data again.' * is_new}"
        raise NotCertifiedError(message) from None
    if bias:
        warn(bias)
    return decision
