"""What a user asks of a cut, and the cut that results."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from keras_selcurr.errors import InputError, check_rate
from keras_selcurr.selection.outputs import Array

DELTA = 0.05


@dataclass(frozen=True)
class Goal:
    """A coverage to reach or, where `max_risk` is set, a risk to certify."""

    coverage: float | None = None
    max_risk: float | None = None
    delta: float = DELTA


@dataclass(frozen=True)
class Rule:
    """Accept where the confidence is at least the threshold. With none, nothing is accepted."""

    threshold: float | None = None
    target_coverage: float | None = None
    certificate: dict[str, Any] | None = None

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{each.name: stored[each.name] for each in dataclasses.fields(cls)})

    @property
    def goal(self) -> Goal | None:
        """The goal that it was made for, if any."""
        if self.certificate:
            return Goal(None, self.certificate["max_risk"], self.certificate["delta"])
        return Goal(self.target_coverage) if self.target_coverage else None

    def accepts(self, confidence: Array) -> Array:
        return confidence >= (math.inf if self.threshold is None else self.threshold)


def parse_goal(
    coverage: float | None, max_risk: float | None, delta: float | None, flags: bool = True
) -> Goal | None:
    """From a user's values. Errors name the command's `flags`, or else Python's arguments."""
    c, r, d = (
        ("--coverage", "--max-risk", "--delta") if flags else ("coverage", "max_risk", "delta")
    )
    if coverage is not None and max_risk is not None:
        raise InputError(f"A threshold follows from {c} or from {r}. Give one of them.")
    if max_risk is not None:
        return Goal(None, check_rate(max_risk, r), DELTA if delta is None else check_rate(delta, d))
    if delta is not None:
        raise InputError(f"{d} is the chance that a certificate fails, so it needs {r}.")
    return None if coverage is None else Goal(check_rate(coverage, c, one_allowed=True))


def require_goal(goal: Goal | None) -> Goal:
    if goal is None:
        raise InputError("Say where to cut: give --coverage 0.8, for example, or --max-risk 0.01.")
    return goal
