"""Rates with their confidence intervals, and how they are written."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import betaincinv

from keras_selcurr.selection.records import Rates

_INTERVAL_DRAWS = 10_000


def ratio(count: int, total: int) -> float | None:
    return count / total if total else None


def interval(count: float, total: float, tail: float = 0.025) -> list[float] | None:
    """Return the exact (Clopper-Pearson) interval of a rate, by default at 95%."""
    if not total:
        return None
    low = betaincinv(count, total - count + 1, tail) if count else 0
    high = betaincinv(count + 1, total - count, 1 - tail) if count < total else 1
    return [float(low), float(high)]


def are_apart(first: Sequence[float] | None, second: Sequence[float] | None) -> bool:
    """Return whether two intervals are known, and do not overlap."""
    return bool(first and second and (first[1] < second[0] or second[1] < first[0]))


def mean_interval(values: np.ndarray, highest: float) -> list[float] | None:
    """Return a 95% interval of the mean of values from 0 to `highest`, after Gaffke (2005).

    Each end is a quantile of the mean under random weights, with one more value at that end of the
    range. For values of 0 and 1 alone, this is the Clopper-Pearson interval.
    """
    if not len(values):
        return None
    levels, sizes = np.unique(values, return_counts=True)
    weights = np.random.default_rng(0).dirichlet([*sizes, 1], _INTERVAL_DRAWS)
    low, high = (weights @ np.append(levels, end) for end in (0, highest))
    return [float(np.quantile(low, 0.025)), float(np.quantile(high, 0.975))]


def rates_by(
    parts: np.ndarray, count: int, wrong: np.ndarray, accept: np.ndarray | None
) -> list[Rates]:
    """Return the rates within each of `count` parts, where `parts` has each example's part.

    If there is no threshold, `accept` is None, and so are the rates that depend on it.
    """
    cell = 4 * parts + wrong + (0 if accept is None else 2 * accept)
    tables = np.bincount(cell, minlength=4 * count).reshape(-1, 2, 2)
    return [_rates(table, accept is not None) for table in tables]


def _rates(table: np.ndarray, has_threshold: bool) -> Rates:
    """Compute rates from a table of counts, which is indexed by [accepted, wrong]."""
    examples, accepted, errors = int(table.sum()), int(table[1].sum()), int(table[1, 1])
    selective: dict[str, Any] = {
        "coverage": ratio(accepted, examples),
        "selective_risk": ratio(errors, accepted),
        "accepted": accepted,
        "accepted_errors": errors,
        "coverage_interval": interval(accepted, examples),
        "selective_risk_interval": interval(errors, accepted),
    }
    return Rates(
        examples=examples,
        accuracy=ratio(int(table[:, 0].sum()), examples),
        **(selective if has_threshold else dict.fromkeys(selective)),
    )


def percent(rate: float | None, digits: int = 1) -> str:
    return "–" if rate is None else f"{rate:.{digits}%}"


def span(interval: Sequence[float] | None, digits: int = 1) -> str:
    return "–" if interval is None else " to ".join(percent(end, digits) for end in interval)
