"""A threshold whose true selective risk is at most R, with probability 1 − δ.

The fallback procedure over a grid of thresholds that is fixed without labels. Walking from strict
to loose, δ/5 joins the test level at each of five coverages; a pass carries the level on and a
failure spends it. Starts that lie too early to pass alone pool their shares. The chance of any
false pass is at most δ, monotone risk or not.
"""

import numpy as np
from scipy.special import bdtr

from keras_selcurr.errors import NotCertifiedError
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.rules.certificate import GRID, certified, examples_needed, refusal
from keras_selcurr.selection.rules.rule import Goal, Rule

# The first start is for models of which only the top tenth is safe.
_STARTS = (0.0625, 0.125, 0.25, 0.5, 0.75)


def rule(held_out: Predictions, goal: Goal, guide: Predictions | None) -> Rule | None:
    if (risk := goal.max_risk) is None:
        return None
    return certified(
        held_out,
        goal,
        lambda p: certified_threshold(Curve.of(p.confidence, p.wrong), risk, goal.delta),
    )


def certified_threshold(curve: Curve, max_risk: float, delta: float) -> float:
    point = _loosest_pass(curve, max_risk, delta)
    if point is None:
        raise NotCertifiedError(_what_would_work(curve, max_risk, delta))
    return curve.threshold(point)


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
    added = delta * joining / len(_STARTS)
    p_values = bdtr(curve.errors[points], accepted, max_risk)
    if p_values.min() > delta:
        return None
    level, loosest = 0.0, None
    for point, p_value, more in zip(points, p_values, added, strict=True):
        level += more
        if level and p_value <= level:
            loosest = int(point)
        else:
            level = 0.0
    return loosest


def _what_would_work(curve: Curve, max_risk: float, delta: float) -> str:
    total = int(curve.accepted[-1])
    advice = [refusal(max_risk, delta, total)]
    larger = (float(f"{max_risk * 1.05**step:.2g}") for step in range(1, 600))
    for risk in dict.fromkeys(risk for risk in larger if max_risk < risk < 1):
        if (point := _loosest_pass(curve, risk, delta)) is not None:
            advice.append(f"--max-risk {risk:g} would accept {curve.coverage[point]:.1%}.")
            break
    for factor in 1.1 ** np.arange(1, 120):
        grown = Curve(
            curve.scores,
            np.ceil(curve.accepted * factor).astype(int),
            np.ceil(curve.errors * factor).astype(int),
        )
        if _loosest_pass(grown, max_risk, delta) is not None:
            more = int(grown.accepted[-1]) - total
            advice.append(f"At the error rates seen, about {more:,} more examples would do.")
            break
    else:
        advice.append(
            "At the error rates seen, more examples would not do: the model must improve."
        )
    return " ".join(advice)
