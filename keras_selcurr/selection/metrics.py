"""Everything that is reported about a set of predictions. None of it depends on row order."""

import math
from typing import Any

import numpy as np
from scipy.special import bdtrc, betaincinv, softmax

from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.rules.rule import Rule

BINS, CONFUSIONS = 15, 10
Metrics = dict[str, Any]


def evaluate(predictions: Predictions, rule: Rule) -> Metrics:
    """With no threshold, the figures that need one are None."""
    p = predictions
    curve = Curve.of(p.confidence, p.wrong)
    accept = None if rule.threshold is None else rule.accepts(p)
    own = np.arange(len(p)), p.labels
    unscaled = p.probabilities
    if p.temperature != 1:
        unscaled = softmax(p.logits.astype(np.float64) * p.temperature, axis=1)
    squares = np.einsum("ij,ij->i", p.probabilities, p.probabilities)
    cells, answered = _tally(p, p.labels, accept), _tally(p, p.predicted, accept)
    head = p.rows.get("g_accepts", p.scores["head"] >= 0) if "head" in p.scores else None
    return {
        **_rates(cells.sum(axis=0), accept is not None),
        "aurc": curve.aurc,
        "e_aurc": curve.e_aurc,
        "augrc": curve.augrc,
        "auroc": curve.auroc,
        "ece": calibration_error(p.probabilities.max(axis=1), p.wrong),
        "ece_unscaled": calibration_error(unscaled.max(axis=1), p.wrong),
        "nll": negative_log_likelihood(p.logits, p.labels),
        "brier": _mean(squares - 2 * p.probabilities[own] + 1),
        "head_coverage": None if head is None else _mean(head),
        "foreign_share": float(p.foreign.mean()) if "foreign" in p.rows else None,
        **{
            key: {
                name: _rates(own, accept is not None)
                for name, own in zip(p.classes, table, strict=True)
            }
            for key, table in (("per_class", cells), ("per_predicted_class", answered))
        },
        "confusions": None if accept is None else _confusions(p, accept),
    }


def counts(p: Predictions, rule: Rule) -> dict[str, int]:
    accept = rule.accepts(p)
    masks = {"accepted": accept, "accepted_errors": accept & p.wrong, "foreign": p.foreign}
    return {"examples": len(p)} | {name: int(mask.sum()) for name, mask in masks.items()}


def expectation(held_out: Predictions, rule: Rule) -> dict[str, int]:
    """The counts that later answers are held against.

    Where there are groups, `independent` is the number of independent examples that they are worth.
    """
    rows = held_out.rows
    p = held_out.take(~rows["surplus"] | rows["drawn"]) if "surplus" in rows else held_out
    if "group_hashes" not in rows or not np.any(rows.get("grouped", False)):
        return counts(p, rule)
    sizes = np.unique(p.rows["group_hashes"], return_counts=True)[1]
    return counts(p, rule) | {"independent": round(len(p) ** 2 / np.sum(sizes**2.0))}


def _confusions(p: Predictions, accept: np.ndarray) -> list[Metrics]:
    """Among accepted answers, the most frequent first."""
    mistaken, width = accept & p.wrong, len(p.classes)
    pairs, times = np.unique(p.labels[mistaken] * width + p.predicted[mistaken], return_counts=True)
    return [
        {
            "label": p.classes[pairs[place] // width],
            "predicted": p.classes[pairs[place] % width],
            "count": int(times[place]),
        }
        for place in np.argsort(-times, kind="stable")[:CONFUSIONS]
    ]


def _tally(p: Predictions, classes: np.ndarray, accept: np.ndarray | None) -> np.ndarray:
    """Counts by [class, accepted, wrong]."""
    cell = 4 * classes + p.wrong + (0 if accept is None else 2 * accept)
    return np.bincount(cell, minlength=4 * len(p.classes)).reshape(-1, 2, 2)


def _rates(cells: np.ndarray, decided: bool) -> Metrics:
    examples, accepted, errors = int(cells.sum()), int(cells[1].sum()), int(cells[1, 1])
    selective = {
        "coverage": _ratio(accepted, examples),
        "selective_risk": _ratio(errors, accepted),
        "accepted": accepted,
        "accepted_errors": errors,
        "coverage_interval": interval(accepted, examples),
        "selective_risk_interval": interval(errors, accepted),
    }
    return {
        "examples": examples,
        "accuracy": _ratio(int(cells[:, 0].sum()), examples),
        **(selective if decided else dict.fromkeys(selective)),
    }


def _ratio(count: int, total: int) -> float | None:
    return count / total if total else None


def _mean(values: np.ndarray) -> float:
    return math.fsum(values.tolist()) / len(values)


def interval(count: float, total: float, tail: float = 0.025) -> list[float] | None:
    """The exact (Clopper-Pearson) interval of a rate, by default at 95%."""
    if not total:
        return None
    low = betaincinv(count, total - count + 1, tail) if count else 0
    high = betaincinv(count + 1, total - count, 1 - tail) if count < total else 1
    return [float(low), float(high)]


def negative_log_likelihood(logits: np.ndarray, labels: np.ndarray) -> float:
    shifted = logits.astype(np.float64)
    shifted -= shifted.max(axis=1, keepdims=True)
    own = shifted[np.arange(len(labels)), labels]
    return _mean(np.log(np.exp(shifted, out=shifted).sum(axis=1)) - own)


def reliability(largest: np.ndarray, wrong: np.ndarray) -> tuple[np.ndarray, ...]:
    """Size, mean probability and accuracy of each bin (low, high] that is not empty."""
    bins = np.searchsorted(np.arange(1, BINS) / BINS, largest)
    sizes = np.bincount(bins)
    used = np.flatnonzero(sizes)
    claimed = np.array([_mean(largest[bins == each]) for each in used])
    return sizes[used], claimed, np.bincount(bins, ~wrong)[used] / sizes[used]


def calibration_error(largest: np.ndarray, wrong: np.ndarray) -> float:
    sizes, claimed, accuracy = reliability(largest, wrong)
    return float(np.average(np.abs(claimed - accuracy), weights=sizes))


def worst_class(metrics: Metrics) -> str | None:
    """The class with the highest risk, of those at 1.5 times the overall risk beyond chance.

    One that is never accepted as an answer is left out, as all its accepted examples must be wrong.
    """
    overall, answers = metrics["selective_risk"], metrics.get("per_predicted_class", {})
    idle = {name for name, rates in answers.items() if rates["examples"] and not rates["accepted"]}
    level = 0.05 / len(metrics["per_class"])  # of many classes, one looks bad by chance
    risks = {
        name: rates["selective_risk"]
        for name, rates in metrics["per_class"].items()
        if rates["selective_risk"]
        and name not in idle
        and rates["selective_risk"] >= 1.5 * overall
        and bdtrc(rates["accepted_errors"] - 1, rates["accepted"], overall) < level
    }
    return max(risks, key=risks.__getitem__, default=None)


def coverage_drifted(expected: Metrics, seen: Metrics) -> bool:
    """Whether two coverages differ by more than 5 points, and by more than chance explains."""
    (low, high), (seen_low, seen_high) = expected["coverage_interval"], seen["coverage_interval"]
    apart = seen_high < low or seen_low > high
    return bool(apart and abs(seen["coverage"] - expected["coverage"]) > 0.05)
