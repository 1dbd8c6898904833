"""How to divide the answers between teaching and checks, and what they may automate.

This is a forecast from the model's own probabilities. The promise never rests on it.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtr, expit, logit
from scipy.stats import binom

from keras_selcurr.errors import InputError
from keras_selcurr.progress import warn
from keras_selcurr.runs.projects import Plan
from keras_selcurr.selection.rules.procedure import examples_needed

# The coverages that are tried, and the shares of the surest inputs that checks may be asked about.
_COVERAGES = np.linspace(0.02, 1, 50)
_ASKED = _COVERAGES[4::3]
# How far off the model's probabilities may be, in log-odds, and the chance of each shift.
_SHIFTS = np.array([-0.8, -0.45, -0.1, 0.25, 0.6])
_CHANCES = np.array([1, 2, 3, 2, 1]) / 9
# Asking about too few inputs costs far more than asking about too many.
_SPARE = 0.06
# The deciding test has about this part of δ in hand.
_LEVEL = 0.6
# Teaching and checks each get a minimum share of a budget, in case the forecast is wrong.
_MIN_TEACHING_SHARE = 1 / 3
_MIN_CHECK_SHARE = 1 / 4
# With no budget, each answer must automate one more input of the pool, whose size is capped here.
_MAX_WORTH = 10_000
# The plan also says what this number of further answers would buy.
_EXTRA_ANSWERS = 100
_UNSEEN_MISTAKES = 1  # Confident mistakes that the labels so far may have missed.
# This multiple of the minimum number of checks leaves room for a mistake or two.
_ROOMY = 2
_TEACHING = np.array([0, 25, 50, 100, 150, 200, 300, 400, 600, 800, 1200, 1600, 2400, 3200])


def attempt_delta(delta: float, attempt: int) -> float:
    """Return an attempt's part of δ: four fifths for the first, then half of what is left."""
    return float(f"{delta * (0.8 if attempt == 1 else 0.2 / 2 ** (attempt - 1)):.12g}")


def least_teaching(classes: int) -> int:
    """Return how many labels a model needs before its forecast means much."""
    return max(80, 4 * classes)


def check_budget(budget: int | None, max_risk: float, delta: float, classes: int) -> None:
    """Refuse a budget that cannot reach the target, and warn of one that hardly can."""
    needed = examples_needed(max_risk, attempt_delta(delta, 1))
    fair = least_teaching(classes) + _ROOMY * needed
    advice = (
        f"an error target of {100 * max_risk:g}% takes at least {needed:,} checks, even with no "
        f"mistake, and the model must be taught first. Plan on {fair:,} answers or more, or allow "
        "a higher --max-risk."
    )
    if budget is not None and budget < needed + classes:
        raise InputError(f"A budget of {budget:,} cannot reach the target: {advice}")
    if budget is not None and budget < fair:
        warn(f"A budget of {budget:,} is unlikely to reach the target: {advice}")


@dataclass(frozen=True)
class Room:
    """What an attempt may use.

    Attributes:
        left: The answers that remain of the `budget`.
        checkable: The number of inputs that may be checked.
        distinct: The share of those that are not copies.
        pool: The number of inputs in the whole pool.
        teachable: The number of inputs that may teach.
    """

    max_risk: float
    delta: float
    budget: int | None
    left: int | None
    checkable: int
    distinct: float
    pool: int
    teachable: int = 0

    @property
    def needed(self) -> int:
        """The fewest checks that can certify."""
        return int(np.ceil(examples_needed(self.max_risk, self.delta) / self.distinct))

    def sparing(self, share: float) -> "Room":
        """Leave a share of the checkable inputs to later attempts, unless there are few."""
        least = min(self.checkable, 2 * _ROOMY * self.needed)
        return replace(self, checkable=max(least, int((1 - share) * self.checkable)))

    @property
    def most_teaching(self) -> int:
        if self.left is None or self.budget is None:
            return self.teachable
        kept = min(self.checkable, max(self.needed, int(_MIN_CHECK_SHARE * self.budget)))
        return max(0, min(self.teachable, self.left - kept))


def first_plan(room: Room, lacking: int) -> Plan:
    """Plan before a model can be trusted, when `lacking` labels are still wanted for that."""
    most = room.most_teaching if room.left is None else min(room.most_teaching, room.left // 2)
    teaching = min(most, max(lacking, 0 if room.left is None else most))
    checks = 5 * room.needed if room.left is None else room.left - teaching
    return Plan(teaching=teaching, checks=min(checks, room.checkable))


def best_plan(room: Room, doubts: np.ndarray, labels: int, slope: float, lacking: int) -> Plan:
    """Find the plan that automates most within the budget, or that is most worth its answers.

    `doubts` are quantiles of the chance of a mistake, rising, one for each coverage. `labels`
    is the number so far. Their last doubling lowered the log-odds by `slope` · log 2. What is
    still to be gained is taken to shrink with the square root of their number.
    At least `lacking` more are taught, if there is room.
    """

    def forecast(teaching: np.ndarray, checks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        to_come = slope * math.log(2) / (math.sqrt(2) - 1)
        each = _coverage(room, doubts, to_come * ((1 + teaching / labels) ** -0.5 - 1), checks)
        return each.max(axis=1), _ASKED[each.argmax(axis=1)]

    most, top = room.most_teaching, room.checkable
    lacking = max(lacking, int(_MIN_TEACHING_SHARE * (room.budget or 0)) - labels)
    teaching = np.unique(np.clip(_TEACHING, min(lacking, most), most))
    if room.left is None:
        counts = np.unique(np.minimum(room.needed * 1.4 ** np.arange(2, 12), top).astype(int))
        teaching, checks = (each.ravel() for each in np.meshgrid(teaching, counts))
        price = 1 / min(room.pool, _MAX_WORTH)
    else:
        checks, price = np.minimum(room.left - teaching, top), 0
    coverage, asked = forecast(teaching, checks)
    best = int(np.argmax(coverage - price * (teaching + checks)))
    t, c = int(teaching[best]), int(checks[best])
    now = c if room.left is None else min(room.left, top)
    more = np.array([0, _EXTRA_ANSWERS // 2, _EXTRA_ANSWERS])
    others = forecast(
        np.append(0, np.minimum(t + more, room.teachable)),
        np.append(now, np.minimum(c + _EXTRA_ANSWERS - more, top)),
    )[0]
    return Plan(
        teaching=t,
        checks=c,
        asked=min(1.0, float(asked[best]) + _SPARE),
        coverage=float(coverage[best]),
        coverage_now=float(others[0]),
        coverage_after=float(max(coverage[best], *others[1:])),
    )


def doubt_quantiles(doubts: np.ndarray, counts: np.ndarray, gain: float, labels: int) -> np.ndarray:
    """Return the quantiles of inputs' chances of a mistake, less `gain` in log-odds.

    A limited number of `labels` cannot rule out a few confident mistakes, so those are added.
    """
    middles = _COVERAGES - _COVERAGES[0] / 2
    found = np.quantile(doubts, middles, weights=counts, method="inverted_cdf")
    seen = expit(logit(np.clip(found, 1e-4, 1 - 1e-4)) - gain)
    unseen = _UNSEEN_MISTAKES / (labels + 50)
    return seen + (1 - seen) * unseen


def _coverage(room: Room, doubts: np.ndarray, shifts: np.ndarray, checks: np.ndarray) -> np.ndarray:
    """Return the certified coverage to expect, `[plans, asked shares]`."""
    chances = expit(logit(doubts) + shifts[:, None, None] + _SHIFTS[:, None])
    risks = np.cumsum(chances, axis=-1) / np.arange(1, len(doubts) + 1)
    accepted = (room.distinct * checks[:, None, None] * _COVERAGES / _ASKED[:, None]).astype(int)
    sizes, places = np.unique(accepted, return_inverse=True)
    allowed = (binom.ppf(_LEVEL * room.delta, sizes, room.max_risk) - 1)[places]
    is_tried = (allowed >= 0) & (_ASKED[:, None] >= _COVERAGES)
    passes = bdtr(np.maximum(allowed, 0)[:, None], accepted[:, None], risks[:, :, None])
    # A coverage is reached about as often as the likeliest test at or above it passes.
    reached = np.maximum.accumulate((passes * is_tried[:, None])[..., ::-1], axis=-1)
    expected = np.einsum("psac,s->pa", reached, _CHANCES) / len(_COVERAGES)
    return np.where((checks[:, None] / _ASKED <= room.checkable) | (_ASKED == 1), expected, -1)
