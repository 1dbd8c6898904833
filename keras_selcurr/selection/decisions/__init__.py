"""Decisions, which turn a model's scores into an answer and say whether it is accepted."""

from collections.abc import Sequence

from keras_selcurr.selection.decisions.cheapest import Cheapest
from keras_selcurr.selection.decisions.levels import Levels
from keras_selcurr.selection.decisions.likeliest import Decision
from keras_selcurr.selection.decisions.sure_tags import SureTags
from keras_selcurr.selection.records import Costs
from keras_selcurr.selection.targets import Target

# The first one that the goal asks for is used.
DECISIONS: list[type[Decision]] = [
    SureTags,
    Levels,
    Cheapest,
    Decision,
]


def decision_for(
    target: Target, classes: Sequence[str], costs: Costs | None = None, accept: str | None = None
) -> Decision:
    """Return the decision for a goal with these costs and this value of `--accept`."""
    asked = (kind.if_asked(target, classes, costs, accept) for kind in DECISIONS)
    return next(filter(None, asked))
