"""Steps from a predictor's held-out outputs to a selective model with a threshold, in memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from keras_selcurr.data.examples import Examples
from keras_selcurr.errors import NotCertifiedError
from keras_selcurr.progress import warn
from keras_selcurr.report.decision import shortfalls
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.predictor import HeadOutputs, joined
from keras_selcurr.selection.records import CalibrationResult, Metrics
from keras_selcurr.selection.roles import Roles
from keras_selcurr.selection.rules import fit_rule
from keras_selcurr.selection.rules.rule import Goal, Rule
from keras_selcurr.selection.selectors import AUTO

# The figures that a calibration reports where its goal has them.
_OF_THE_GOAL = ("misses", "cost", "cost_interval", "cost_automating_all", "found", "levels")


@dataclass(frozen=True)
class Result:
    """A selective model, with the predictions from which it was made and by which it is measured.

    `calibration` is data that replaced validation. `refusal` says why there is no threshold.
    """

    model: SelectiveModel[Any]
    validation: Predictions | None = None
    test: Predictions | None = None
    calibration: Predictions | None = None
    refusal: str | None = None


def tuned(
    model: SelectiveModel[Any],
    batches: Sequence[HeadOutputs],
    labels: np.ndarray,
    tune: np.ndarray,
    scale: bool = True,
) -> SelectiveModel[Any]:
    """Fit the model's temperature and selectors on the `tune` rows, if there are any."""
    return model.tuned(joined(batches, tune), labels[tune], scale) if tune.any() else model


def selector_for(wanted: str, validation: Predictions, out_of_fold: Predictions | None) -> str:
    """Resolve `auto` on predictions that never certify. Another name must have a score."""
    return (out_of_fold if out_of_fold and wanted == AUTO else validation).by(wanted).selector


def rule_for(held_out: Predictions, goal: Goal) -> Rule:
    """Fit the rule for a goal, and warn of whatever it falls short of."""
    rule = fit_rule(held_out, goal)
    for shortfall in shortfalls(rule, held_out, goal):
        warn(shortfall)
    return rule


def calibrated(
    model: SelectiveModel[Any], held_out: Predictions, goal: Goal
) -> SelectiveModel[Any]:
    """Give the model the rule for a goal."""
    model = model.aiming(goal)
    return model.with_rule(held_out, rule_for(model.ranked(held_out), goal))


def first_rule(
    model: SelectiveModel[Any], validation: Predictions, selector: str, goal: Goal
) -> tuple[SelectiveModel[Any], str | None]:
    """Calibrate a new model. If nothing can be certified, return it with no threshold, and why."""
    model = model.selecting(selector, validation)
    try:
        return calibrated(model, validation, goal), None
    except NotCertifiedError as error:
        model = model.aiming(goal)
        return replace(model, rule=Rule(costs=model.decision.costs, accept=goal.accept)), str(error)


def predicted(
    model: SelectiveModel[Any],
    examples: Examples,
    roles: Roles | None = None,
    batches: Iterable[HeadOutputs] | None = None,
) -> Predictions:
    """Predict labelled examples. Pass the predictor's `batches` for them if those are at hand."""
    if batches is None:
        batches = model.predictor.outputs(examples.inputs, "Predicting")
    return of_examples(model.predictions(batches, examples.labels), examples, roles)


def of_examples(p: Predictions, examples: Examples, roles: Roles | None = None) -> Predictions:
    """Add to predictions what is known of their examples."""
    names = examples.names.astype(str)
    p = replace(p, times=examples.times, segments=examples.segments)
    return replace(p, names=names, hashes=examples.all_hashes, roles=roles or p.roles)


def calibration_result(
    selector: str, rule: Rule, figures: Metrics, **fitted: Any
) -> CalibrationResult:
    """Report a new rule with its figures. `fitted` has any values that the selectors fitted."""
    of_goal = {k: v for k, v in figures if k in figures.model_fields_set and k in _OF_THE_GOAL}
    of_rule = {key: value for key, value in rule.stored().items() if key != "target_coverage"}
    return CalibrationResult(
        coverage=figures.coverage,
        selective_risk=figures.selective_risk,
        selector=selector,
        examples=figures.examples,
        **of_rule,
        **of_goal,
        **fitted,
    )
