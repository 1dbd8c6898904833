"""How to divide the answers between teaching and checks, and what they may automate.

This is a forecast from the model's own probabilities. The promise never rests on it.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit
from scipy.stats import binom

from keras_selcurr.errors import InputError
from keras_selcurr.progress import warn
from keras_selcurr.runs.projects import Plan
from keras_selcurr.selection.records import Record
from keras_selcurr.selection.rules.procedure import PLANNED_STARTS, examples_needed

# The coverages that are tried, and the shares of the surest inputs that checks may be asked about.
_COVERAGES = np.linspace(0.02, 1, 50)
_ASKED = _COVERAGES[4::3]
# How far off the model's probabilities may be, in log-odds, and the chance of each shift.
_SHIFTS = np.array([-0.8, -0.45, -0.1, 0.25, 0.6])
_CHANCES = np.array([1, 2, 3, 2, 1]) / 9
# A forecast from few labels may be far off. With this many, passing at all counts as much as the
# whole coverage when the share to ask about is chosen. With many more, a near tie goes to the wider
# share, as the forecast tends to be low.
_CAUTIOUS_LABELS = 50
_WIDER = 0.1
# The test is played this many times for each shift, at this many thresholds.
_PLAYS = 64
_STEPS = 24
# Teaching and checks each get a minimum share of a budget, in case the forecast is wrong.
_MIN_TEACHING_SHARE = 1 / 3
_MIN_CHECK_SHARE = 1 / 4
# A model that starts from guesses needs half the labels, and only this share of a budget.
_MIN_GUESSED_SHARE = 1 / 8
# With no budget, each answer must automate one more input of the pool, whose size is capped here.
_MAX_WORTH = 10_000
# The plan also says what this number of further answers would buy.
_EXTRA_ANSWERS = 100
_UNSEEN_MISTAKES = 1  # Confident mistakes that the labels so far may have missed.
# This multiple of the minimum number of checks leaves room for a mistake or two.
_ROOMY = 2
_TEACHING = np.array([0, 25, 50, 100, 150, 200, 300, 400, 600, 800, 1200, 1600, 2400, 3200])


def attempt_deltas(delta: float, attempt: int) -> tuple[float, float]:
    """Return an attempt's parts of δ: for its test, and for the bounds that serve other targets.

    The first part has four fifths, and each later one half of what is left. The first two tests
    come first, and then bounds and tests take turns. A part that goes unused is not passed on, as
    whether it is used depends on the checks.
    """
    turns = max(attempt, 2 * attempt - 2), 2 * attempt + 1
    test, bounds = (float(f"{delta * (0.8 if n == 1 else 0.4 / 2**n):.12g}") for n in turns)
    return test, bounds


def least_teaching(classes: int) -> int:
    """Return how many labels a model needs before its forecast means much."""
    return max(80, 4 * classes)


def check_budget(budget: int | None, max_risk: float, delta: float, classes: int) -> None:
    """Refuse a budget that cannot reach the target, and warn of one that hardly can."""
    needed = examples_needed(max_risk, attempt_deltas(delta, 1)[0])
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
        has_guesses: Whether the model starts from guesses at the labels.
    """

    max_risk: float
    delta: float
    budget: int | None
    left: int | None
    checkable: int
    distinct: float
    pool: int
    teachable: int = 0
    has_guesses: bool = False

    @property
    def needed(self) -> int:
        """The fewest checks that can certify."""
        return int(np.ceil(examples_needed(self.max_risk, self.delta) / self.distinct))

    @property
    def obstacle(self) -> str | None:
        """Why no attempt fits into this room, if none does."""
        takes = f"At {100 * self.max_risk:g}% error, an attempt takes {self.needed:,} fresh checks"
        if self.checkable < self.needed:
            return f"{takes} or more, and only {self.checkable:,} inputs are left to check."
        if self.left is not None and self.left < self.needed:
            return f"{takes} or more, and the budget has {max(self.left, 0):,} answers left."
        return None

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


class Forecast(Record):
    """How well a model of some `labels` in some `classes` does, before an `attempt`.

    `doubts` are quantiles of its chance of a mistake, rising, one for each coverage. There are
    none before there is a model. The last doubling of the labels lowered the log-odds by
    `slope` · log 2. `teachable` counts the inputs that can still teach.
    """

    attempt: int
    labels: int
    classes: int
    teachable: int
    doubts: list[float] = []
    slope: float = 0


def plan_for(room: Room, forecast: Forecast, out: int = 0) -> Plan:
    """Plan an attempt, while people hold `out` further teaching questions."""
    labels, usual = forecast.labels + out, least_teaching(forecast.classes)
    least = usual // 2 if room.has_guesses else usual
    if not forecast.doubts or (room.most_teaching and forecast.labels < least / 2):
        return _first_plan(room, max(least - labels, least // 2))

    def teaching_at_least(count: int, share: float) -> Plan:
        lacking = max(0, max(count, int(share * (room.budget or 0))) - labels)
        return best_plan(room, np.array(forecast.doubts), max(1, labels), forecast.slope, lacking)

    if room.has_guesses and not (plan := teaching_at_least(least, _MIN_GUESSED_SHARE)).is_hopeless:
        return plan
    return teaching_at_least(usual, _MIN_TEACHING_SHARE)


def _first_plan(room: Room, lacking: int) -> Plan:
    """Plan before a model can be trusted, when `lacking` labels are still wanted for that."""
    most = room.most_teaching if room.left is None else min(room.most_teaching, room.left // 2)
    teaching = min(most, lacking) if room.left is None or room.has_guesses else most
    checks = 5 * room.needed if room.left is None else room.left - teaching
    return Plan(teaching=teaching, checks=min(checks, room.checkable))


def best_plan(room: Room, doubts: np.ndarray, labels: int, slope: float, lacking: int) -> Plan:
    """Find the plan that automates most within the budget, or that is most worth its answers.

    `doubts`, `labels` and `slope` are a `Forecast`'s. What is still to be gained is taken to shrink
    with the square root of the labels. At least `lacking` more are taught, if there is room.
    """

    def forecast(teaching: np.ndarray, checks: np.ndarray) -> tuple[np.ndarray, ...]:
        to_come = slope * math.log(2) / (math.sqrt(2) - 1)
        shifts = to_come * ((1 + teaching / labels) ** -0.5 - 1)
        coverage, chance = _played(room, doubts, shifts, checks)
        worth = (_CAUTIOUS_LABELS / (labels + teaching[:, None])) ** 2 + _WIDER * _ASKED
        value = np.where(coverage < 0, -1, coverage + worth * chance)
        best = np.arange(len(checks)), value.argmax(axis=1)
        return coverage[best], chance[best], _ASKED[best[1]]

    most, top = room.most_teaching, room.checkable
    teaching = np.unique(np.clip(_TEACHING, min(lacking, most), most))
    if room.left is None:
        counts = np.unique(np.minimum(room.needed * 1.4 ** np.arange(2, 12), top).astype(int))
        teaching, checks = (each.ravel() for each in np.meshgrid(teaching, counts))
        price = 1 / min(room.pool, _MAX_WORTH)
    else:
        checks, price = np.clip(room.left - teaching, 0, top), 0
    coverage, chance, asked = forecast(teaching, checks)
    best = int(np.argmax(coverage - price * (teaching + checks)))
    t, c = int(teaching[best]), int(checks[best])
    now = c if room.left is None else np.clip(room.left, 0, top)
    more = np.array([0, _EXTRA_ANSWERS // 2, _EXTRA_ANSWERS])
    others = forecast(
        np.append(0, np.minimum(t + more, room.teachable)),
        np.append(now, np.minimum(c + _EXTRA_ANSWERS - more, top)),
    )[0]
    return Plan(
        teaching=t,
        checks=c,
        asked=float(asked[best]),
        coverage=float(coverage[best]),
        coverage_now=float(others[0]),
        coverage_after=float(max(coverage[best], *others[1:])),
        chance=float(chance[best]),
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


def _played(
    room: Room, doubts: np.ndarray, shifts: np.ndarray, checks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the certified coverage to expect, and the chance of any, `[plans, asked shares]`.

    It plays the certificate's test through on simulated checks. Their mistakes come as in one set
    of Poisson processes for all plans, so that luck does not decide between those.
    """
    shares = np.arange(1, _STEPS + 1) / _STEPS
    chances = expit(logit(doubts) + shifts[:, None, None] + _SHIFTS[:, None])
    risks = np.cumsum(chances, axis=-1) / np.arange(1, len(doubts) + 1)
    risks = risks[..., np.searchsorted(_COVERAGES, shares[:, None] * _ASKED - 1e-9)]
    accepted = (room.distinct * shares[:, None] * checks).astype(int)
    levels = room.delta * np.arange(1, len(PLANNED_STARTS) + 1) / len(PLANNED_STARTS)
    # With this many mistakes a test fails, by the shares of δ in hand, the step and the plan.
    failing = binom.ppf(levels[:, None, None], accepted, room.max_risk).astype(int)
    failing = np.concatenate([np.zeros_like(failing[:1]), failing])
    waits = np.random.default_rng(0).exponential(size=(1 + failing.max(), _PLAYS))
    arrivals = np.vstack([np.zeros(_PLAYS), waits.cumsum(axis=0)])

    plays, plans = np.arange(_PLAYS)[:, None, None, None], np.arange(len(checks))[:, None, None]
    in_hand = np.zeros((_PLAYS, len(checks), len(_SHIFTS), len(_ASKED)), np.int8)
    reached = np.zeros(in_hand.shape, np.float32)
    for step, share in enumerate(shares):
        in_hand += share in PLANNED_STARTS
        expected = accepted[step, plans] * risks[:, :, step]
        passes = expected < arrivals[failing[in_hand, step, plans], plays]
        in_hand *= passes | (expected < arrivals[1, plays])  # with no mistake, nothing is spent
        reached[passes] = share
    coverage, chance = (_CHANCES @ each.mean(axis=0) for each in (reached * _ASKED, reached > 0))
    is_drawable = (checks[:, None] / _ASKED <= room.checkable) | (_ASKED == 1)
    return np.where(is_drawable, coverage, -1), chance
