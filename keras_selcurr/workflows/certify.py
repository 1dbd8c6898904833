"""Thresholds for anyone's predictions, which their owner applies. No TensorFlow."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from keras_selcurr.arrays import Arrays, whole_labels
from keras_selcurr.data.sources.arrays import label_vector
from keras_selcurr.errors import InputError, check_rate
from keras_selcurr.progress import quietly, warn
from keras_selcurr.runs.predictions_file import checked_predictions
from keras_selcurr.selection.metrics import evaluate
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.selection.ranking import as_float32, centred, tied_within_rounding
from keras_selcurr.selection.records import Metrics
from keras_selcurr.selection.rules.rule import DELTA, Goal, Rule
from keras_selcurr.selection.selectors import (
    Selector,
    fit_selectors,
    fitted_values,
    needs_labels,
    restore_selectors,
)
from keras_selcurr.workflows.thresholds import CalibrationResult, rule_for

_NOTICEABLE = 0.01


@dataclass(frozen=True)
class Certificate:
    """Accept an answer whose largest probability is at least `threshold`.

    With probability `1 - delta`, at most the share `max_risk` of the accepted answers is then
    wrong, on inputs like the `examples` that certified. `coverage` and `selective_risk` are the
    accepted share of those examples, and the error that was seen among it.
    """

    threshold: float
    coverage: float
    selective_risk: float
    max_risk: float
    delta: float
    examples: int

    def accept(self, probabilities: Any) -> np.ndarray:
        """Return whether the answer of each row of new probabilities may be used.

        Args:
            probabilities: `[examples, classes]`, from the model that was certified.
        """
        return _numbers("probabilities", probabilities).max(axis=-1) >= self.threshold


def certify(
    probabilities: Any,
    labels: Any,
    max_risk: float,
    *,
    delta: float = DELTA,
    classes: Any = None,
    guide: tuple[Any, Any] | None = None,
) -> Certificate:
    """Find the loosest threshold on the largest probability that certifies the risk.

    Args:
        probabilities: `[examples, classes]`, from any model, for independent examples that had no
            part in making or choosing it.
        labels: Each example's true class: its column's number, its name, or a one-hot row.
        max_risk: The highest share of wrong answers among those accepted.
        delta: The chance that the certificate is false.
        classes: The class of each column, such as an estimator's `classes_`. Labels that are names
            need it, unless `probabilities` is a data frame with those names as its columns.
        guide: `(probabilities, labels)` of other examples. It is checked, but does not change the
            result. Examples that the model has not seen do more among those that certify.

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
    goal = Goal(None, check_rate(max_risk, "max_risk"), check_rate(delta, "delta"))
    with quietly():
        held_out = _predictions("certify", probabilities, labels, classes)
        if guide is not None:
            _check_guide(guide, classes, held_out)
        rule, figures = portable_rule(held_out, goal, is_computed=False)
    assert rule.threshold is not None and figures.coverage and figures.selective_risk is not None
    seen = figures.coverage, figures.selective_risk
    return Certificate(rule.threshold, *seen, max_risk, delta, len(held_out))


def _check_guide(guide: Any, classes: Any, held_out: Predictions) -> None:
    if not (isinstance(guide, tuple | list) and len(guide) == 2):
        raise InputError(f"guide must be (probabilities, labels), got a {type(guide).__name__}.")
    other, count = _predictions("The guide", guide[0], guide[1], classes), len(held_out.classes)
    if len(other.classes) != count:
        raise InputError(f"The guide must have the same {count} classes, got {len(other.classes)}.")


def _predictions(source: str, probabilities: Any, labels: Any, classes: Any) -> Predictions:
    values = _numbers(f"{source}: probabilities", probabilities)
    arrays = {"probabilities": values, "labels": whole_labels(f"{source}: labels", labels)}
    if arrays["labels"].shape == values.shape:
        arrays["labels"] = label_vector(f"{source}: labels", arrays["labels"], len(values))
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


def _numbers(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values)
        return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be rows of numbers, all of one length: {error}") from error


def calibrate_given(p: Predictions, goal: Goal, selector: str | None) -> CalibrationResult:
    """Find the threshold for anyone's predictions. With no selector, their own confidence ranks."""
    is_computed, fitted = not p.given & {"confidence", "probabilities"}, {}
    if selector is not None:
        selectors = restore_selectors({})
        if needs_labels(selector):
            p = replace(p, roles=p.roles.with_tuning(p.hashes))
            tune = p.take(p.roles.tune)
            selectors = fit_selectors(HeadOutputs(tune.logits), tune.wrong)
        fitted = fitted_values(selectors)
        # Whoever computes such a score has no gate.
        p = replace(p, scores=p.scores | _plain_scores(p, selectors), refused=None).by(selector)
        is_computed = p.selector != "softmax" or "probabilities" not in p.given
    return CalibrationResult.of(p.selector, *portable_rule(p, goal, is_computed), **fitted)


def portable_rule(predictions: Predictions, goal: Goal, is_computed: bool) -> tuple[Rule, Metrics]:
    """Fit and measure a rule that the owner of the predictions will apply in float32.

    With `is_computed`, the owner computes the scores too, so those within rounding are tied.
    """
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
    outputs = HeadOutputs(predictions.logits.astype(np.float64))
    return {
        name: selector.plain_score(outputs, predictions.probabilities)
        for name, selector in selectors.items()
        if selector.suits(outputs)
    }
