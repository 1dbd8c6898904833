"""Thresholds for anyone's predictions, which their owner applies. No TensorFlow."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import expit

from keras_selcurr.arrays import Arrays, whole_labels
from keras_selcurr.data.sources.arrays import label_vector
from keras_selcurr.errors import InputError, check_rate
from keras_selcurr.names import find_classes, spelling
from keras_selcurr.progress import quietly, warn
from keras_selcurr.report import text
from keras_selcurr.report.promises import promises
from keras_selcurr.runs.predictions_file import checked_predictions
from keras_selcurr.selection.decisions import Decision
from keras_selcurr.selection.decisions.sure_tags import EACH
from keras_selcurr.selection.metrics import evaluate
from keras_selcurr.selection.predictions import ANSWERS_ALONE, Predictions
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.selection.ranking import as_float32, centred, tied_within_rounding
from keras_selcurr.selection.records import CalibrationResult, Metrics
from keras_selcurr.selection.rules.rule import (
    DELTA,
    Goal,
    Rule,
    checked_way,
    parse_goal,
    require_goal,
)
from keras_selcurr.selection.selectors import (
    Selector,
    fit_selectors,
    fitted_values,
    needs_labels,
    restore_selectors,
)
from keras_selcurr.selection.targets import (
    TAGS,
    Classes,
    Numbers,
    Tags,
    Target,
)
from keras_selcurr.tag_sets import array_tags
from keras_selcurr.workflows.thresholds import calibration_result, rule_for

_NOTICEABLE = 0.01


@dataclass(frozen=True)
class Certificate:
    """Accept an answer whose largest probability is at least `threshold`.

    With probability `1 - delta`, at most the share `max_risk` of the accepted answers is then
    wrong, on inputs like the `examples` that certified. `coverage` and `selective_risk` are the
    accepted share of those examples, and the error that was seen among it.

    With class risks or misses, `thresholds` has one for each column's answer, in place of
    `threshold`. For tags, `tags` is the way to accept them: the "whole" set, if the product of
    every tag's likelier side reaches the threshold, or each of the "tags" that reaches it.
    `promises` says in words what is certified.
    """

    threshold: float
    coverage: float
    selective_risk: float
    max_risk: float
    delta: float
    examples: int
    thresholds: tuple[float, ...] | None = field(default=None, repr=False)
    tags: str | None = field(default=None, repr=False)
    promises: tuple[str, ...] = field(default=(), repr=False, compare=False)

    def accept(self, probabilities: Any) -> np.ndarray:
        """Return whether the answer of each row of new probabilities may be used.

        Where each sure tag is accepted, the result has a column for each tag.

        Args:
            probabilities: `[examples, classes]`, from the model that was certified.
        """
        values = _numbers("probabilities", probabilities)
        if self.tags == EACH:
            return values.astype(np.float64) >= self.threshold
        if self.thresholds is None:
            return _surest(values, Tags() if self.tags else Classes()) >= self.threshold
        if values.shape[-1:] != (len(self.thresholds),):
            raise InputError(
                f"probabilities must have {len(self.thresholds)} columns, got shape {values.shape}."
            )
        own = np.array(self.thresholds, values.dtype)[values.argmax(axis=-1)]
        return values.max(axis=-1) >= own


def certify(
    probabilities: Any,
    labels: Any,
    max_risk: float,
    *,
    delta: float = DELTA,
    classes: Any = None,
    class_risk: Mapping[Any, float] | None = None,
    max_miss: Mapping[Any, float] | None = None,
    tags: bool | None = None,
    accept: str | None = None,
) -> Certificate:
    """Find the loosest threshold on the largest probability that certifies the risk.

    Args:
        probabilities: `[examples, classes]`, from any model, for independent examples that had no
            part in making or choosing it.
        labels: Each example's true class: its column's number, its name, or a one-hot row. For
            tags, its list of them, or a row with a 0 or a 1 for each.
        max_risk: The highest share of wrong answers among those accepted.
        delta: The chance that the certificate is false.
        classes: The class of each column, such as an estimator's `classes_`. Labels that are names
            need it, unless `probabilities` is a data frame with those names as its columns.
        class_risk: The error among the inputs accepted as each of some classes, by name or column.
        max_miss: The share of each of some classes that may be accepted as another.
        tags: Whether each column is a tag. By default the labels show it.
        accept: For tags, "whole" sets, as by default, or each of the sure "tags".

    Raises:
        InputError: An argument is wrong.
        NotCertifiedError: No threshold can be certified. The message says what would work.

    Example:
    >>> sure, unsure = [[0.99, 0.01]] * 800, [[0.6, 0.4]] * 200
    >>> labels = [0] * 800 + [0, 1] * 100
    >>> certificate = certify(sure + unsure, labels, max_risk=0.02)
    >>> certificate.coverage, certificate.accept([[0.01, 0.99], [0.5, 0.5]]).tolist()
    (0.8, [True, False])
    """
    check_rate(max_risk, "max_risk")
    with quietly():
        p = _predictions("certify", probabilities, labels, classes, bool(accept) or tags)
        class_risk, max_miss = (_by_name(limits, p.classes) for limits in (class_risk, max_miss))
        goal = require_goal(parse_goal(None, max_risk, delta, class_risk, False, max_miss=max_miss))
        goal = replace(goal, accept=checked_way(accept))
        rule, figures = portable_rule(p, goal, is_computed=False)
    assert rule.threshold is not None and figures.coverage and figures.selective_risk is not None
    return Certificate(
        float(expit(rule.threshold)) if rule.accept == EACH else rule.threshold,
        figures.coverage,
        figures.selective_risk,
        max_risk,
        delta,
        len(p),
        tuple(rule.thresholds(p.classes).tolist()) if rule.class_thresholds else None,
        rule.accept,
        tuple(promises(rule, goal.decision(p.target, p.classes))),
    )


def _by_name(limits: Any, classes: list[str]) -> Any:
    """Name each class that is given by its column's number, unless a class is called that."""

    def name(key: Any) -> Any:
        is_column = isinstance(key, numbers.Integral) and key in range(len(classes))
        return classes[key] if is_column and find_classes([str(key)], classes)[0] < 0 else key

    return {name(k): v for k, v in limits.items()} if isinstance(limits, Mapping) else limits


def _surest(probabilities: np.ndarray, target: Target) -> np.ndarray:
    """Return the probability of each row's likeliest answer, as the owner will compute it."""
    if isinstance(target, Tags):
        return np.maximum(probabilities, 1 - probabilities).prod(axis=-1, dtype=np.float64)
    return probabilities.max(axis=-1)


def _predictions(
    source: str, probabilities: Any, labels: Any, classes: Any, has_tags: bool | None
) -> Predictions:
    values = _numbers(f"{source}: probabilities", probabilities)
    if values.ndim == 2 and (tags := array_tags(f"{source}: labels", labels, has_tags)):
        for frame in (probabilities, labels):
            classes = getattr(frame, "columns", None) if classes is None else classes
        return _of_tags(source, values, *tags, classes)
    arrays = {"probabilities": values, "labels": whole_labels(f"{source}: labels", labels)}
    if (given := arrays["labels"]).shape == values.shape and values.ndim == 2:
        is_binary = np.isin(given, (0, 1)).all()
        sums_to_one = is_binary and np.allclose(values.sum(axis=1), 1, atol=0.05)
        if has_tags is None and is_binary and not sums_to_one and (given.sum(axis=1) != 1).any():
            return _predictions(source, probabilities, labels, classes, has_tags=True)
        arrays["labels"] = label_vector(f"{source}: labels", given, len(values))
    if classes is None and arrays["labels"].dtype.kind in "US":
        classes = getattr(probabilities, "columns", None)
        if classes is None and not all(map(str.isdigit, arrays["labels"].astype(str).ravel())):
            raise InputError(
                f"{source}: the labels are names, and nothing says which column each one has. Give "
                "classes, such as the estimator's classes_."
            )
    if classes is not None:
        arrays["classes"] = whole_labels("classes", classes)
    # In their own precision, so that a threshold divides them here as it will for the caller.
    return checked_predictions(source, arrays).ranked_by(values.max(axis=1))


def _of_tags(
    source: str, values: np.ndarray, tags: list[str], labels: np.ndarray, classes: Any
) -> Predictions:
    numbered = list(map(str, range(values.shape[1])))
    columns = numbered if classes is None else list(map(spelling, classes))
    if (len(labels), len(columns)) != values.shape:
        raise InputError(
            f"{source}: probabilities of shape {values.shape} need as many labels and classes, got "
            f"{len(labels):,} and {len(columns):,}."
        )
    if (places := find_classes(tags, columns)).min(initial=0) < 0:
        unknown, places = tags[places.argmin()], find_classes(tags, numbered)
        if places.min() < 0:
            raise InputError(
                f"{source}: nothing says which column the tag {unknown} has. Give classes, with "
                "the tag of each column."
            )
    labels = Tags().renumbered(labels, places, len(numbered))
    arrays = {"probabilities": values, "labels": labels, "classes": np.array(columns)}
    arrays["task"] = np.array(TAGS)
    return checked_predictions(source, arrays).ranked_by(_surest(values, Tags()))


def _numbers(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values)
        return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be rows of numbers, all of one length: {error}") from error


def calibrate_given(
    p: Predictions, goal: Goal, selector: str | None
) -> tuple[CalibrationResult, list[str]]:
    """Find the threshold for anyone's predictions, and say in sentences how to apply it.

    With no selector, their own confidence ranks the answers.
    """
    fix = "Calibrate the run itself."
    p.target.require_flat("calibrate --predictions", fix)
    if isinstance(p.target, Numbers):
        p.target.require_one_class("calibrate --predictions", fix)
    is_computed, fitted = not p.given & {"confidence", "probabilities"}, {}
    goal = replace(goal, accept=goal.accept or p.decision.accept)
    decision = goal.decision(p.target, p.classes)
    if ANSWERS_ALONE in p.given and (selector or goal.costs):
        raise InputError(
            f"{'Costs need' if goal.costs else 'A selector needs'} each class's probability, and "
            "these predictions have only a confidence. Add a column p_CLASS for each class."
        )
    decision.check_selector(selector is not None)
    if p.decision.has_own_score:  # the file's confidence is no selector's
        p = p.under(Decision(p.target))
        selector = selector or (None if decision.has_own_score else "softmax")
    if selector is not None:
        selectors = restore_selectors({})
        if needs_labels(selector):
            p = replace(p, roles=p.roles.with_tuning(p.hashes))
            tune = p.take(p.roles.tune)
            selectors = fit_selectors(p.target.for_selectors(HeadOutputs(tune.logits)), tune.wrong)
        fitted = fitted_values(selectors)
        # Whoever computes such a score has no gate.
        p = replace(p, scores=p.scores | _plain_scores(p, selectors), refused=None).by(selector)
        is_computed = p.selector != "softmax" or "probabilities" not in p.given
    rule, figures = portable_rule(p, goal, is_computed)
    result = calibration_result(p.selector, rule, figures, **fitted)
    misses = [text.misses(name, counts) for name, counts in result.misses.items()]
    measured = text.calibration(result, decision)
    return result, [measured, *promises(rule, decision), *misses, *decision.instructions(result)]


def portable_rule(predictions: Predictions, goal: Goal, is_computed: bool) -> tuple[Rule, Metrics]:
    """Fit and measure a rule that the owner of the predictions will apply in float32.

    With `is_computed`, the owner computes the scores too, so those within rounding are tied.
    """
    predictions = predictions.under(goal.decision(predictions.target, predictions.classes))
    if predictions.decision.has_own_score:
        return (rule := rule_for(predictions, goal)), evaluate(predictions, rule)
    exact = predictions.confidence
    rounded = as_float32(exact)
    tied = tied_within_rounding(rounded) if is_computed else rounded
    rule = rule_for(predictions.ranked_by(tied), goal)
    assert rule.threshold is not None
    if any(cut is not None for cut in rule.class_thresholds.values()):  # each has its own gap
        return rule, evaluate(predictions.ranked_by(rounded), rule)
    accepted = tied >= rule.threshold
    top = tied == tied[accepted].min()
    if top.mean() > _NOTICEABLE and len(np.unique(exact[top])) > _NOTICEABLE * len(exact) + 1:
        warn(
            f"float32 cannot tell apart the scores of the last {top.mean():.0%} of rows accepted, "
            "so they are accepted together. For a finer cut, add a confidence that does not round "
            "to 1, such as the gap between the two largest logits."
        )
    rule = replace(rule, threshold=centred(rule.threshold, rounded, accepted))
    return rule, evaluate(predictions.ranked_by(rounded), rule)


def _plain_scores(predictions: Predictions, selectors: Mapping[str, Selector]) -> Arrays:
    """Score as the owner would from probabilities, where the selectors read those directly."""
    given = HeadOutputs(predictions.logits.astype(np.float64))
    outputs = predictions.target.for_selectors(given)
    return {
        name: selector.plain_score(outputs, predictions.probabilities)
        if outputs is given
        else selector.score(outputs)
        for name, selector in selectors.items()
        if selector.suits(outputs)
    }
