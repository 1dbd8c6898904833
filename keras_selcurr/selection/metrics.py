"""Everything that is reported about a set of predictions. None of it depends on row order."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import bdtrc

from keras_selcurr.arrays import exact_mean
from keras_selcurr.selection.predictions import ANSWERS_ALONE, Predictions
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.rates import are_apart, interval, rates_by
from keras_selcurr.selection.records import Counts, Metrics, Misses, Period, Rates
from keras_selcurr.selection.rules.rule import Rule
from keras_selcurr.selection.targets import Target

BINS = 15
_MIN_PERIOD = 100  # examples
_MAX_PERIODS = 5
_TEMPERATURES = (math.log(0.05), math.log(20))


def evaluate(p: Predictions, rule: Rule) -> Metrics:
    """Measure the predictions under a rule. With no threshold, figures that need one are None.

    Where some were not checked, all figures but the coverage are of the others.
    """
    if p.unasked is not None and p.unasked.any():
        figures = evaluate(p.take(~p.unasked), rule).updated(unasked=int(p.unasked.sum()))
        if rule.threshold is None:
            return figures
        accepted = int(rule.accepts(p).sum())
        spread = interval(accepted, len(p))
        return figures.updated(coverage=accepted / len(p), coverage_interval=spread)
    curve = Curve.of(p.confidence, p.wrong)
    accept = None if rule.threshold is None else rule.accepts(p)
    unscaled: Any = p.probabilities
    if p.temperature != 1:
        unscaled = p.target.probabilities(p.logits.astype(np.float64) * p.temperature)
    head = p.head_accepts
    if head is None and "head" in p.scores:
        head = p.scores["head"] >= 0
    chance, has_probabilities = p.chance, ANSWERS_ALONE not in p.given
    unscaled = p.target.chance(unscaled, p.predicted) if has_probabilities else chance
    overall = rates_by(np.zeros(len(p), int), 1, p.wrong, accept)[0]
    figures = Metrics(
        **dict(overall),
        aurc=curve.aurc,
        e_aurc=curve.e_aurc,
        augrc=curve.augrc,
        auroc=curve.auroc,
        ece=None if chance is None else calibration_error(chance, p.wrong),
        ece_unscaled=None if unscaled is None else calibration_error(unscaled, p.wrong),
        nll=p.target.log_loss(p.logits, p.labels) if has_probabilities else None,
        brier=p.target.brier(p.probabilities, p.labels) if has_probabilities else None,
        head_coverage=None if head is None else exact_mean(head),
        foreign_share=None if p.refused is None else float(p.refused.mean()),
        per_class={},
    )
    given, more = p.predicted, {}
    if accept is not None:
        outputs = rule.outputs(p)
        given, more = outputs[p.target.output], p.decision.figures(outputs, p.labels)
        if misses := _misses(p, rule, accept):
            more["misses"] = misses
    by_class = p.target.figures(p.classes, p.labels, p.predicted, given, accept)
    if p.segments is not None:
        names = np.unique(p.segments).tolist()
        more["per_segment"] = {name: _rates(p.take(p.segments == name), rule) for name in names}
    if p.times is not None:
        more["over_time"] = list(_periods(p, p.times, rule))
    return figures.updated(**by_class, **more)


def _rates(p: Predictions, rule: Rule) -> Rates:
    """Return the rates of some examples, with the risk as the rule's promise counts it."""
    if rule.threshold is None:
        return rates_by(np.zeros(len(p), int), 1, p.wrong, None)[0]
    outputs = rule.outputs(p)
    own = p.decision.figures(outputs, p.labels).items()
    rates = rates_by(np.zeros(len(p), int), 1, p.wrong, outputs["accept"])[0]
    return rates.updated(**{key: value for key, value in own if key in Rates.model_fields})


def _periods(p: Predictions, times: np.ndarray, rule: Rule) -> Iterator[Period]:
    """Cut the examples into a few periods of about equal size. Those of one time stay together."""
    known = np.sort(times[~np.isnan(times)])
    count = np.clip(len(known) // _MIN_PERIOD, 1, _MAX_PERIODS)
    starts = np.unique(known[len(known) * np.arange(count) // count]) if len(known) else known
    periods = np.where(np.isnan(times), -1, np.searchsorted(starts, times, "right") - 1)
    for period in range(len(starts)):
        own = times[rows := periods == period]
        first, last = (_written(time, known[-1] - known[0]) for time in (own.min(), own.max()))
        yield Period(**dict(_rates(p.take(rows), rule)), first=first, last=last)


def _written(time: Any, span: Any) -> str:
    if not isinstance(time, np.datetime64):
        return f"{time:.12g}"
    return str(time.astype("datetime64[D]" if span > np.timedelta64(7, "D") else "datetime64[m]"))


def _misses(p: Predictions, rule: Rule, accept: np.ndarray) -> dict[str, Misses]:
    """Count the misses of each class for which the rule limits them."""
    found = {}
    for name in rule.certificate.max_misses if rule.certificate else ():
        members = p.labels == (place := p.classes.index(name))
        missed, examples = int(np.sum(members & accept & (p.predicted != place))), members.sum()
        found[name] = Misses(examples=examples, missed=missed, interval=interval(missed, examples))
    return found


def mistakes(p: Predictions, rule: Rule) -> np.ndarray:
    """Return how wrong each answer is, from 0 to 1, as the rule's promise counts it."""
    return p.decision.errors(rule.outputs(p)[p.target.output], p.labels)


def counts(p: Predictions, rule: Rule) -> Counts:
    accept = rule.accepts(p)
    return Counts(
        examples=len(p),
        accepted=accept.sum(),
        accepted_errors=round(float(np.sum(accept * mistakes(p, rule)))),
        foreign=p.foreign.sum(),
    )


def expectation(held_out: Predictions, rule: Rule) -> Counts:
    """Return the counts at calibration, against which `monitor` holds later answers."""
    roles = held_out.roles
    p = held_out.take(~roles.surplus | roles.drawn)
    if not (roles.grouped.any() and p.hashes.groups.any()):
        return counts(p, rule)
    sizes = np.unique(p.hashes.groups, return_counts=True)[1]
    return counts(p, rule).updated(independent=round(len(p) ** 2 / np.sum(sizes**2.0)))


def reliability(largest: np.ndarray, wrong: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the size, mean probability and accuracy of each bin (low, high] in use."""
    bins = np.searchsorted(np.arange(1, BINS) / BINS, largest)
    sizes = np.bincount(bins)
    used = np.flatnonzero(sizes)
    claimed = np.array([exact_mean(largest[bins == each]) for each in used])
    return sizes[used], claimed, np.bincount(bins, ~wrong)[used] / sizes[used]


def calibration_error(largest: np.ndarray, wrong: np.ndarray) -> float:
    sizes, claimed, accuracy = reliability(largest, wrong)
    return float(np.average(np.abs(claimed - accuracy), weights=sizes))


def worst_class(metrics: Metrics) -> str | None:
    """Return the class with the highest risk, if that is 1.5 times the overall risk beyond chance.

    A class that is never accepted as an answer is left out, as all its accepted examples are wrong.
    """
    if metrics.levels:  # no goal could be set for that class
        return None
    overall, answers = metrics.selective_risk or 0, metrics.per_predicted_class
    idle = {name for name, rates in answers.items() if rates.examples and not rates.accepted}
    level = 0.05 / max(1, len(metrics.per_class))  # of many classes, one looks bad by chance
    risks = {
        name: rates.selective_risk
        for name, rates in metrics.per_class.items()
        if rates.selective_risk
        and rates.accepted_errors
        and name not in idle
        and rates.selective_risk >= 1.5 * overall
        and bdtrc(rates.accepted_errors - 1, rates.accepted, overall) < level
    }
    return max(risks, key=risks.__getitem__, default=None)


def coverage_drifted(expected: Rates, seen: Rates) -> bool:
    """Return whether two coverages differ by more than 5 points, and by more than chance."""
    gap = abs((seen.coverage or 0) - (expected.coverage or 0))
    return are_apart(expected.coverage_interval, seen.coverage_interval) and gap > 0.05


def fit_temperature(logits: np.ndarray, labels: np.ndarray, target: Target) -> float:
    """Return the temperature with the lowest log loss, which is never worse than 1."""
    if not target.wrong(target.answers(logits), labels).any():
        # Without an error the loss falls for ever as the temperature does.
        return 1.0
    from scipy.optimize import minimize_scalar  # slow to import

    def loss(log_temperature: float) -> float:
        scaled = target.tempered(HeadOutputs(logits), math.exp(log_temperature))
        return target.log_loss(scaled.logits, labels)

    best = minimize_scalar(loss, bounds=_TEMPERATURES, method="bounded")
    return float(np.float32(math.exp(best.x))) if best.fun < loss(0) else 1.0
