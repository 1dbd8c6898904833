"""A certificate whose thresholds, and the first of them to try, come from other predictions.

The guide fixes a sequence of thresholds before the certifying examples are seen. They are tested
from strict to loose, each with all of δ, until one fails. A false pass needs the first unsafe
threshold of the sequence to pass, and that has a chance of at most δ. A poor guide therefore costs
coverage, and never the promise.
"""

import numpy as np
from scipy.special import bdtr

from keras_selcurr.errors import NotCertifiedError
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.rules.certificate import GRID, certified, examples_needed, refusal
from keras_selcurr.selection.rules.rule import Goal, Rule

# The start has the highest chance of a pass, times its coverage to this power.
_COVERAGE_POWER = 0.25
# Working out the chances takes time in proportion to the examples, and more hardly move the start.
_MOST_PLANNED = 100_000


def rule(held_out: Predictions, goal: Goal, guide: Predictions | None) -> Rule | None:
    if (risk := goal.max_risk) is None or guide is None:
        return None

    def search(p: Predictions) -> float:
        thresholds = sequence(Curve.of(guide.confidence, guide.wrong), len(p), risk, goal.delta)
        return last_pass(thresholds, p.confidence, p.wrong, risk, goal.delta)

    return certified(held_out, goal, search)


def sequence(guide: Curve, examples: int, max_risk: float, delta: float) -> list[float]:
    """The thresholds to try on so many certifying examples, from strict to loose."""
    points = np.unique(guide.reaching(np.ceil(GRID * guide.accepted[-1] - 1e-9)))
    chances = _chances(guide, points, min(examples, _MOST_PLANNED), max_risk, delta)
    start = np.argmax(chances * guide.coverage[points] ** _COVERAGE_POWER)
    return [guide.threshold(point) for point in points[start:]]


def last_pass(
    thresholds: list[float],
    confidence: np.ndarray,
    wrong: np.ndarray,
    max_risk: float,
    delta: float,
) -> float:
    loosest = None
    for threshold in thresholds:
        accept = confidence >= threshold
        accepted, errors = int(accept.sum()), int(wrong[accept].sum())
        if bdtr(errors, accepted, max_risk) > delta:
            break
        loosest = threshold
    if loosest is not None:
        return loosest
    raise NotCertifiedError(
        f"{refusal(max_risk, delta, len(confidence))} The first threshold that the guide chose "
        f"accepts {accepted:,} of them, and {errors:,} of those are wrong. Even with no error it "
        f"takes {examples_needed(max_risk, delta):,}. Add examples, or allow a higher risk."
    )


def _chances(
    guide: Curve, points: np.ndarray, examples: int, max_risk: float, delta: float
) -> np.ndarray:
    """For each point, the chance that it passes, as far as the guide can tell."""
    from scipy.stats import betabinom, binom  # slow to import

    errors, right = guide.errors[points], (guide.accepted - guide.errors)[points]
    chances = []
    # The number accepted is random too, and decides whether a pass is possible at all.
    for quantile in (np.arange(9) + 0.5) / 9:
        accepted = binom.ppf(quantile, examples, guide.coverage[points]).astype(int)
        allowed = binom.ppf(delta, accepted, max_risk).astype(int)
        allowed -= bdtr(allowed, accepted, max_risk) > delta
        chances.append(betabinom.cdf(allowed, accepted, errors + 0.5, right + 0.5))
    return np.mean(chances, axis=0)
