"""From ranked held-out predictions and a goal to the rule that accepts or abstains."""

from collections.abc import Callable

from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules import coverage, fallback, guided
from keras_selcurr.selection.rules.rule import Goal, Rule

# Each takes the held-out predictions, the goal and any guide, and gives None if they do not suit
# it. The first rule that is given is used.
RULES: list[Callable[[Predictions, Goal, Predictions | None], Rule | None]] = [
    guided.rule,
    fallback.rule,
    coverage.rule,
]


def fit_rule(held_out: Predictions, goal: Goal, guide: Predictions | None = None) -> Rule:
    """`guide` holds other predictions of the same model, on examples that do not certify."""
    goal = goal.among(held_out.classes)
    return next(rule for fit in RULES if (rule := fit(held_out, goal, guide)))


def ranked_guide(guide: Predictions | None, selector: str) -> Predictions | None:
    """None if it lacks that score, as out-of-fold predictions lack that of dropout."""
    return guide.by(selector) if guide and selector in guide.scores else None
