"""A threshold whose true selective risk is at most R, with probability 1 − δ.

This is the fallback procedure, on thresholds that are fixed without labels. They are tested from
strict to loose, and share δ as a budget. A fifth of it is released at each of five coverages, and a
test uses all that was released since the last failure. Fifths that come too early to pass alone are
pooled. The chance of any false pass is at most δ, whether or not the risk is monotone.
"""

import functools

import numpy as np
from scipy.special import bdtr

from keras_selcurr.errors import NotCertifiedError
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.rules.certificate import (
    GRID,
    acceptable,
    certifying,
    examples_needed,
    last_pass,
    refusal,
    what_would_work,
)
from keras_selcurr.selection.rules.rule import Goal, Rule

# The first start is for models of which only the top tenth is safe.
_STARTS = (0.0625, 0.125, 0.25, 0.5, 0.75)


def rule(held_out: Predictions, goal: Goal, guide: Predictions | None) -> Rule | None:
    """Any class risks are 0, as others are always guided."""
    if (risk := goal.max_risk) is None:
        return None
    examples, certificate = certifying(held_out, goal)
    if not len(p := acceptable(examples, goal)):
        cause = "All are foreign, or of classes that are never automated."
        raise NotCertifiedError(f"{refusal(risk, goal.delta, len(examples))} {cause}")
    curve = Curve.of(p.confidence, p.wrong)
    if not (goal.explained or would_accept(curve, goal.delta, risk, 1)):
        raise NotCertifiedError
    threshold = max(certified_threshold(curve, risk, goal.delta, len(examples)), p.loosest)
    return Rule(threshold, None, certificate, dict.fromkeys(goal.class_risks))


def certified_threshold(curve: Curve, max_risk: float, delta: float, examples: int = 0) -> float:
    """`examples` also counts any that are not on the curve, as they cannot be accepted."""
    point = _loosest_pass(curve, max_risk, delta)
    if point is None:
        total = examples or int(curve.accepted[-1])
        attempt = functools.partial(would_accept, curve, delta)
        raise NotCertifiedError(what_would_work(max_risk, delta, total, attempt))
    return curve.threshold(point)


def would_accept(curve: Curve, delta: float, risk: float, factor: float) -> int:
    """How many of these examples, if each counted `factor` times."""
    counts = (np.ceil(each * factor).astype(int) for each in (curve.accepted, curve.errors))
    point = _loosest_pass(Curve(curve.scores, *counts), risk, delta)
    return 0 if point is None else curve.accepted[point]


def _starts(total: int, max_risk: float, delta: float) -> np.ndarray:
    """The number of accepted examples at which each share of δ joins. It depends on no label."""
    share = delta / len(_STARTS)
    alone, starts = examples_needed(max_risk, share), np.array(_STARTS) * total
    if pooled := int(np.sum(starts < alone)):
        # The pool begins where its sum can first pass, but at no smaller a coverage than it will
        # once more examples take a share from it. Otherwise more data could lose a certificate.
        later = examples_needed(max_risk, max(1, pooled - 1) * share) / alone * starts[pooled - 1]
        starts[:pooled] = max(examples_needed(max_risk, pooled * share), later)
    return np.ceil(starts - 1e-9)


def _loosest_pass(curve: Curve, max_risk: float, delta: float) -> int | None:
    total = curve.accepted[-1]
    starts = _starts(total, max_risk, delta)
    if starts[0] > total:
        return None
    points = np.unique(curve.reaching(np.append(np.ceil(GRID * total - 1e-9), starts)))
    accepted = curve.accepted[points]
    joining = np.bincount(np.searchsorted(accepted, starts), minlength=len(points))
    p_values = bdtr(curve.errors[points], accepted, max_risk)
    if p_values.min() > delta:
        return None
    last = last_pass(p_values, delta * joining / len(_STARTS))
    return None if last is None else int(points[last])
