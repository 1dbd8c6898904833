"""Everything that is reported about a set of predictions. None of it depends on row order."""

import math
from typing import Any

import numpy as np
from scipy.special import bdtrc, betaincinv

from keras_selcurr.arrays import exact_mean
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.records import Confusion, Counts, Metrics, Rates
from keras_selcurr.selection.rules.rule import Rule
from keras_selcurr.selection.tasks import Task

BINS, CONFUSIONS = 15, 10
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
    unscaled = p.probabilities
    if p.temperature != 1:
        unscaled = p.task.probabilities(p.logits.astype(np.float64) * p.temperature)
    head = p.head_accepts
    if head is None and "head" in p.scores:
        head = p.scores["head"] >= 0
    by_label, by_answer = _tally(p, p.labels, accept), _tally(p, p.predicted, accept)

    def by_class(tallies: np.ndarray) -> dict[str, Rates]:
        rates = (_rates(cells, accept is not None) for cells in tallies)
        return dict(zip(p.classes, rates, strict=True))

    return Metrics(
        **dict(_rates(by_label.sum(axis=0), accept is not None)),
        aurc=curve.aurc,
        e_aurc=curve.e_aurc,
        augrc=curve.augrc,
        auroc=curve.auroc,
        ece=calibration_error(p.probabilities.max(axis=1), p.wrong),
        ece_unscaled=calibration_error(unscaled.max(axis=1), p.wrong),
        nll=p.task.log_loss(p.logits, p.labels),
        brier=p.task.brier(p.probabilities, p.labels),
        head_coverage=None if head is None else exact_mean(head),
        foreign_share=None if p.refused is None else float(p.refused.mean()),
        per_class=by_class(by_label),
        per_predicted_class=by_class(by_answer),
        confusions=None if accept is None else _confusions(p, accept),
    )


def counts(p: Predictions, rule: Rule) -> Counts:
    accept = rule.accepts(p)
    return Counts(
        examples=len(p),
        accepted=accept.sum(),
        accepted_errors=np.sum(accept & p.wrong),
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


def _confusions(p: Predictions, accept: np.ndarray) -> list[Confusion]:
    """Return the most frequent confusions among the accepted answers."""
    mistaken, width = accept & p.wrong, len(p.classes)
    pairs, times = np.unique(p.labels[mistaken] * width + p.predicted[mistaken], return_counts=True)
    return [
        Confusion(
            label=p.classes[pairs[place] // width],
            predicted=p.classes[pairs[place] % width],
            count=times[place],
        )
        for place in np.argsort(-times, kind="stable")[:CONFUSIONS]
    ]


def _tally(p: Predictions, classes: np.ndarray, accept: np.ndarray | None) -> np.ndarray:
    """Count the examples by [class, accepted, wrong]."""
    cell = 4 * classes + p.wrong + (0 if accept is None else 2 * accept)
    return np.bincount(cell, minlength=4 * len(p.classes)).reshape(-1, 2, 2)


def _rates(cells: np.ndarray, decided: bool) -> Rates:
    examples, accepted, errors = int(cells.sum()), int(cells[1].sum()), int(cells[1, 1])
    selective: dict[str, Any] = {
        "coverage": _ratio(accepted, examples),
        "selective_risk": _ratio(errors, accepted),
        "accepted": accepted,
        "accepted_errors": errors,
        "coverage_interval": interval(accepted, examples),
        "selective_risk_interval": interval(errors, accepted),
    }
    accuracy = _ratio(int(cells[:, 0].sum()), examples)
    return Rates(
        examples=examples, accuracy=accuracy, **(selective if decided else dict.fromkeys(selective))
    )


def _ratio(count: int, total: int) -> float | None:
    return count / total if total else None


def interval(count: float, total: float, tail: float = 0.025) -> list[float] | None:
    """Return the exact (Clopper-Pearson) interval of a rate, by default at 95%."""
    if not total:
        return None
    low = betaincinv(count, total - count + 1, tail) if count else 0
    high = betaincinv(count + 1, total - count, 1 - tail) if count < total else 1
    return [float(low), float(high)]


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
    overall, answers = metrics.selective_risk or 0, metrics.per_predicted_class
    idle = {name for name, rates in answers.items() if rates.examples and not rates.accepted}
    level = 0.05 / len(metrics.per_class)  # of many classes, one looks bad by chance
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
    if not (expected.coverage_interval and seen.coverage_interval):
        return False
    (low, high), (seen_low, seen_high) = expected.coverage_interval, seen.coverage_interval
    gap = abs((seen.coverage or 0) - (expected.coverage or 0))
    return (seen_high < low or seen_low > high) and gap > 0.05


def fit_temperature(logits: np.ndarray, labels: np.ndarray, task: Task) -> float:
    """Return the temperature with the lowest log loss, which is never worse than 1."""
    if not task.wrong(task.answers(logits), labels).any():
        # Without an error the loss falls for ever as the temperature does.
        return 1.0
    from scipy.optimize import minimize_scalar  # slow to import

    def loss(log_temperature: float) -> float:
        return task.log_loss(logits / math.exp(log_temperature), labels)

    best = minimize_scalar(loss, bounds=_TEMPERATURES, method="bounded")
    return float(np.float32(math.exp(best.x))) if best.fun < loss(0) else 1.0
