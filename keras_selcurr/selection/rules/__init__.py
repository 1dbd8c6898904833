"""Fit the rule that accepts or abstains, for a goal, on ranked held-out predictions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from keras_selcurr.arrays import ceil_share
from keras_selcurr.errors import InputError, NotCertifiedError
from keras_selcurr.selection.decisions.cheapest import Cheapest
from keras_selcurr.selection.decisions.levels import Levels
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import ACCEPT_ALL, Curve
from keras_selcurr.selection.roles import NO_SAMPLE
from keras_selcurr.selection.rules.certificate import ThresholdCounts, refusal
from keras_selcurr.selection.rules.levels import LevelCounts
from keras_selcurr.selection.rules.misses import check_members
from keras_selcurr.selection.rules.rule import Goal, Rule

# In standard errors. The best of many thresholds always looks somewhat cheaper than it is.
_CLEARLY = 2


def counts_for(held_out: Predictions, goal: Goal) -> ThresholdCounts | LevelCounts:
    """Count what a certificate for any overall risk is tested on."""
    if isinstance(held_out.decision, Levels):
        return LevelCounts.of(held_out, held_out.decision, goal)
    return ThresholdCounts.of(held_out, goal)


def certified_rule(held_out: Predictions, goal: Goal) -> Rule | None:
    if goal.max_risk is None:
        return None
    counts = counts_for(held_out, goal)
    if not counts.examples:
        raise InputError(
            "No example is left to certify with: all trained or tuned the model, are like or in a "
            f"group with those that did, or were picked by people or by a threshold. {NO_SAMPLE}"
        )
    check_members(held_out, goal)
    if (found := counts.certified(goal.max_risk)) is None:
        refused = refusal(goal.max_risk, goal.delta, counts.examples)
        raise NotCertifiedError(f"{refused} {counts.advice(goal.max_risk)}")
    return found


def coverage_rule(held_out: Predictions, goal: Goal) -> Rule | None:
    """Return the strictest threshold that accepts the goal's share. It needs no labels.

    Below a coverage of 1, what a gate refuses stays refused.
    """
    if goal.coverage is None:
        return None
    p = held_out.sample()
    threshold = coverage_threshold(p.decision.best_scores(p.logits, p.confidence), goal.coverage)
    loosest = held_out.decision.least_threshold if goal.coverage == 1 else held_out.loosest
    return Rule(max(threshold, loosest), goal.coverage)


def coverage_threshold(confidence: np.ndarray, coverage: float) -> float:
    curve = Curve.of(confidence, np.zeros(len(confidence), bool))
    return curve.threshold(int(curve.reaching(ceil_share(len(confidence), coverage))))


def cheapest_rule(held_out: Predictions, goal: Goal) -> Rule | None:
    """Answer where the probabilities say that it is cheaper than a review, at a threshold of 0.

    Where the held-out labels show another threshold to be clearly cheaper, that is taken.
    """
    if not isinstance(decision := held_out.decision, Cheapest):
        return None
    if not len(p := held_out.take(held_out.roles.drawn & ~held_out.foreign)):
        return Rule(0.0)
    extra = decision.incurred(p.predicted, p.labels) - decision.costs.review
    curve, squares = Curve.of(p.confidence, extra), Curve.of(p.confidence, extra**2).errors
    now, costs = np.sum(curve.scores >= 0), np.append(0, curve.errors)
    # The spread of what changes, with room for one mistake that the sample happens to lack.
    squares = np.append(0, squares)
    spread = np.sqrt(np.abs(squares - squares[now]) + decision.highest**2)
    best = int(costs.argmin())
    if costs[now] - costs[best] <= _CLEARLY * spread[best]:
        return Rule(0.0)
    return Rule(max(curve.threshold(best - 1), p.loosest) if best else -ACCEPT_ALL)


# Each gives None if the goal does not suit it. The first rule that is given is used.
RULES: list[Callable[[Predictions, Goal], Rule | None]] = [
    certified_rule,
    coverage_rule,
    cheapest_rule,
]


def fit_rule(held_out: Predictions, goal: Goal) -> Rule:
    """Fit the rule on predictions whose decision is the one that the goal needs."""
    goal, decision = goal.among(held_out.classes), held_out.decision
    is_partial = held_out.unasked is not None and held_out.unasked.any()
    if is_partial and (goal.max_misses or goal.costs):
        raise InputError(
            "A labelling project checks only its surest inputs, and misses and costs depend on "
            "all. Give --data with a random sample of labelled inputs."
        )
    rule = next(rule for fit in RULES if (rule := fit(held_out, goal)))
    return replace(rule, costs=decision.costs, accept=decision.accept)
