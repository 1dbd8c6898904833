"""From ranked held-out predictions and a goal to the rule that accepts or abstains."""

from collections.abc import Callable

from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules import certificate, coverage
from keras_selcurr.selection.rules.rule import Goal, Rule

# Each gives None if the goal does not suit it. The first rule that is given is used.
RULES: list[Callable[[Predictions, Goal], Rule | None]] = [certificate.rule, coverage.rule]


def fit_rule(held_out: Predictions, goal: Goal) -> Rule:
    goal = goal.among(held_out.classes)
    return next(rule for fit in RULES if (rule := fit(held_out, goal)))
