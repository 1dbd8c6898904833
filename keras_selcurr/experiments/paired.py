"""Whether two trained models differ beyond chance, from their answers to the same examples.

Each measure is close to a sum of one term an example, its influence. The difference of two such
sums has a variance that the terms show, as in McNemar's test. A group's terms count as one.
"""

from typing import Any

import numpy as np

from keras_selcurr.experiments.arms import Trial
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.rules.rule import Rule

_NORMAL_95 = 1.959964


def on_examples(ours: Trial, theirs: Trial) -> dict[str, Any] | None:
    """For each measure, ours minus theirs. None unless both answered the same examples."""
    if ours.test_data != theirs.test_data:
        return None
    a, b = (trial.predictions().by(trial.metrics["selector"]) for trial in (ours, theirs))
    if not np.array_equal(a.rows.get("hashes", a.labels), b.rows.get("hashes", b.labels)):
        return None
    named = a.rows.get("group_hashes", np.zeros(len(a)))
    groups = np.unique(named, return_inverse=True)[1] if named.all() else np.arange(len(a))
    terms = (
        influences(p.confidence, p.wrong, Rule.restore(trial.metrics).accepts(p))
        for p, trial in ((a, ours), (b, theirs))
    )
    return differences(next(terms), next(terms), groups)


def influences(
    confidence: np.ndarray, wrong: np.ndarray, accept: np.ndarray
) -> dict[str, tuple[float, np.ndarray]]:
    """Each measure's value, and its terms, which sum to 0."""
    count, curve = len(wrong), Curve.of(confidence, wrong)
    found = {"coverage": (accept.mean(), (accept - accept.mean()) / count)}
    if accept.any():
        risk = wrong[accept].mean()
        found["selective_risk"] = risk, accept * (wrong - risk) / accept.sum()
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
