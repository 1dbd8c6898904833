"""Whether two models differ beyond chance: over seeds, or on the same examples.

On the same examples, each measure is close to a sum of one term an example, its influence. The
difference of two such sums has a variance that the terms show, as in McNemar's test. A group's
terms count as one.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from keras_selcurr.research.arms import Trial
from keras_selcurr.selection.metrics import mistakes
from keras_selcurr.selection.ranking import Curve

_NORMAL_95 = 1.959964


def on_examples(ours: Trial, theirs: Trial) -> dict[str, Any] | None:
    """Return ours minus theirs for each measure, if both answered the same examples."""
    if ours.test_data != theirs.test_data:
        return None
    a, b = (trial.predictions().by(trial.record.selector) for trial in (ours, theirs))
    if not np.array_equal(a.hashes.content, b.hashes.content):
        return None
    named = a.hashes.groups
    groups = np.unique(named, return_inverse=True)[1] if named.all() else np.arange(len(a))
    terms = (
        influences(p.confidence, p.wrong, rule.accepts(p), mistakes(p, rule))
        for p, rule in ((a, ours.record.certified_rule), (b, theirs.record.certified_rule))
    )
    return differences(next(terms), next(terms), groups)


def influences(
    confidence: np.ndarray, wrong: np.ndarray, accept: np.ndarray, bad: np.ndarray | None = None
) -> dict[str, tuple[float, np.ndarray]]:
    """Return each measure's value, and its terms, which sum to 0.

    The risk counts what is `bad`, where that is not just whether an answer is `wrong`.
    """
    bad = wrong if bad is None else bad
    count, curve = len(wrong), Curve.of(confidence, wrong)
    found = {"coverage": (accept.mean(), (accept - accept.mean()) / count)}
    if accept.any():
        risk = bad[accept].mean()
        found["selective_risk"] = risk, accept * (bad - risk) / accept.sum()
    # An example is one point of the curve, and is accepted at that point and all later ones.
    point = np.searchsorted(-curve.scores, -confidence)
    weights = np.diff(curve.accepted, prepend=0) / curve.accepted
    later, later_risk = (np.cumsum(w[::-1])[::-1][point] for w in (weights, weights * curve.risk))
    terms = curve.risk[point] - curve.aurc + wrong * later - later_risk
    found["aurc"] = curve.aurc, terms / count
    return found | {"accuracy": (1 - wrong.mean(), (wrong.mean() - wrong) / count)}


def differences(ours: dict[str, Any], theirs: dict[str, Any], groups: np.ndarray) -> dict[str, Any]:
    found = {}
    for name in (name for name in ours if name in theirs):
        mean = float(ours[name][0] - theirs[name][0])
        terms = np.bincount(groups, ours[name][1] - theirs[name][1])
        # The largest term is a continuity correction: a few changed answers prove nothing.
        half = float(_NORMAL_95 * np.linalg.norm(terms) + np.abs(terms).max())
        found[name] = {"mean": mean, "interval": [mean - half, mean + half]}
    return found


def spread(values: Sequence[float]) -> dict[str, Any]:
    """Return the mean and the sample standard deviation, which one value does not have."""
    deviation = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return {
        "mean": float(np.mean(values)) if values else None,
        "deviation": deviation,
        "n": len(values),
    }


def paired_difference(ours: dict[Any, float], theirs: dict[Any, float]) -> dict[str, Any] | None:
    """Return the mean difference over the seeds that both have, with Student's 95% interval."""
    differences = [value - theirs[seed] for seed, value in ours.items() if seed in theirs]
    if not differences:
        return None
    summary, interval = spread(differences), None
    if summary["deviation"] is not None:
        half = stdtrit(len(differences) - 1, 0.975) * summary["deviation"] / len(differences) ** 0.5
        interval = [summary["mean"] - float(half), summary["mean"] + float(half)]
    return {"mean": summary["mean"], "interval": interval, "pairs": len(differences)}
