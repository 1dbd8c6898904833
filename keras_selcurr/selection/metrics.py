"""Everything that is reported about a set of predictions. None of it depends on row order."""

import math
from typing import Any

import numpy as np
from scipy.special import bdtrc, betaincinv

from keras_selcurr.arrays import exact_mean
from keras_selcurr.selection.predictions import ANSWERS_ALONE, Predictions
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.records import Confusion, Counts, Metrics, Misses, Rates, TagCounts
from keras_selcurr.selection.rules.rule import Rule
from keras_selcurr.selection.tasks import HAS_TAG, UNSURE_TAG, Task, wrong_shares

BINS, CONFUSIONS, _DRAWS = 15, 10, 10_000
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
        unscaled = p.task.probabilities(p.logits.astype(np.float64) * p.temperature)
    head = p.head_accepts
    if head is None and "head" in p.scores:
        head = p.scores["head"] >= 0
    chance, has_probabilities = p.chance, ANSWERS_ALONE not in p.given
    unscaled = p.task.chance(unscaled, p.predicted) if has_probabilities else chance
    overall = _rates(_tally(p, np.zeros(len(p), int), accept)[0], accept is not None)
    figures = Metrics(
        **dict(overall),
        aurc=curve.aurc,
        e_aurc=curve.e_aurc,
        augrc=curve.augrc,
        auroc=curve.auroc,
        ece=None if chance is None else calibration_error(chance, p.wrong),
        ece_unscaled=None if unscaled is None else calibration_error(unscaled, p.wrong),
        nll=p.task.log_loss(p.logits, p.labels) if has_probabilities else None,
        brier=p.task.brier(p.probabilities, p.labels) if has_probabilities else None,
        head_coverage=None if head is None else exact_mean(head),
        foreign_share=None if p.refused is None else float(p.refused.mean()),
        per_class={},
    )
    return figures.updated(**(_of_tags if p.task.has_tags else _of_classes)(p, rule, accept))


def _of_classes(p: Predictions, rule: Rule, accept: np.ndarray | None) -> dict[str, Any]:
    """Return the figures by class, with any misses and costs that the rule is about."""

    def by_class(classes: np.ndarray) -> dict[str, Rates]:
        rates = (_rates(cells, accept is not None) for cells in _tally(p, classes, accept))
        return dict(zip(p.classes, rates, strict=True))

    figures: dict[str, Any] = {
        "per_class": by_class(p.labels),
        "per_predicted_class": by_class(p.predicted),
        "confusions": None if accept is None else _confusions(p, accept),
    }
    if accept is None:
        return figures
    for name in rule.certificate.max_misses if rule.certificate else ():
        members = p.labels == (place := p.classes.index(name))
        missed, examples = int(np.sum(members & accept & (p.predicted != place))), members.sum()
        own = Misses(examples=examples, missed=missed, interval=interval(missed, examples))
        figures.setdefault("misses", {})[name] = own
    if table := p.task.table:
        unchecked, review = table.incurred(p.predicted, p.labels), table.costs.review
        costs = np.where(accept, unchecked, review)
        figures["cost"] = exact_mean(costs)
        figures["cost_interval"] = mean_interval(costs, max(table.highest, review))
        figures["cost_automating_all"] = exact_mean(unchecked)
    return figures


def _of_tags(p: Predictions, rule: Rule, accept: np.ndarray | None) -> dict[str, Any]:
    """Return the figures by tag. Where each sure tag is given, the risk is counted by tag too."""
    true = p.labels.sum(axis=0)
    hits, both = (p.predicted & p.labels).sum(axis=0), p.predicted.sum(axis=0) + true
    figures: dict[str, Any] = {
        "micro_f1": _ratio(2 * int(hits.sum()), int(both.sum())),
        "macro_f1": exact_mean(2 * hits[both > 0] / both[both > 0]) if both.any() else None,
    }
    given = p.predicted
    if accept is not None:
        decided = decisions(p, rule)
        given = decided[HAS_TAG] & accept[:, None]
        figures["found"] = _ratio(int(np.sum(given & p.labels)), int(true.sum()))
    if accept is not None and p.task.each:
        shares, unsure = wrong_shares(given, p.labels)[accept], decided[UNSURE_TAG] & p.labels
        figures["unsure_found"] = _ratio(int(unsure.sum()), int(true.sum()))
        figures["accepted_errors"] = round(math.fsum(shares.tolist()))
        figures["selective_risk"] = exact_mean(shares) if len(shares) else None
        figures["selective_risk_interval"] = mean_interval(shares, 1)
    columns = zip(p.classes, true, given.sum(axis=0), (given & p.labels).sum(axis=0), strict=True)
    figures["per_tag"] = {
        name: TagCounts(examples=a, given=b, right=c) for name, a, b, c in columns
    }
    return figures


def decisions(p: Predictions, rule: Rule) -> dict[str, np.ndarray]:
    """Return the outputs with the answers, and `accept`, as an export with this rule gives them."""
    thresholds = rule.thresholds(p.classes).astype(p.confidence.dtype)
    return p.task.decided(p.logits, p.confidence, thresholds)


def mistakes(p: Predictions, rule: Rule) -> np.ndarray:
    """Return how wrong each answer is, from 0 to 1, as the rule's promise counts it."""
    return wrong_shares(decisions(p, rule)[HAS_TAG], p.labels) if p.task.each else p.wrong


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


def mean_interval(values: np.ndarray, highest: float) -> list[float] | None:
    """Return a 95% interval of the mean of values from 0 to `highest`, after Gaffke (2005).

    Each end is a quantile of the mean under random weights, with one more value at that end of the
    range. For values of 0 and 1 alone, this is the Clopper-Pearson interval.
    """
    if not len(values):
        return None
    levels, sizes = np.unique(values, return_counts=True)
    weights = np.random.default_rng(0).dirichlet([*sizes, 1], _DRAWS)
    low, high = (weights @ np.append(levels, end) for end in (0, highest))
    return [float(np.quantile(low, 0.025)), float(np.quantile(high, 0.975))]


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
