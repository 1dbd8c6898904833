"""What a user asks of a cut, and the cut that results."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from keras_selcurr.errors import InputError, check_rate
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules.class_risks import ClassRisks, checked_risks, spelt_as
from keras_selcurr.selection.rules.procedure import class_delta

DELTA = 0.05


@dataclass(frozen=True)
class Goal:
    """A coverage to reach or, where `max_risk` is set, a risk to certify.

    `class_risks` bound the error among the inputs that are accepted as each class.
    """

    coverage: float | None = None
    max_risk: float | None = None
    delta: float = DELTA
    class_risks: ClassRisks = field(default_factory=dict)

    @property
    def tested_risks(self) -> ClassRisks:
        """The class risks above 0. A class with 0 is never accepted, and needs no test."""
        return {name: risk for name, risk in self.class_risks.items() if risk}

    @property
    def class_delta(self) -> float:
        return class_delta(self.delta, len(self.tested_risks))

    def among(self, classes: Sequence[str]) -> Self:
        return dataclasses.replace(self, class_risks=spelt_as(self.class_risks, classes))


@dataclass(frozen=True)
class Rule:
    """Accept where the confidence is at least the threshold. With none, nothing is accepted.

    An answer whose class is in `class_thresholds` takes that threshold instead.
    `guide_examples` is set only in rules of 39711f9, where other examples guided the certificate.
    """

    threshold: float | None = None
    target_coverage: float | None = None
    certificate: dict[str, Any] | None = None
    class_thresholds: dict[str, float | None] = field(default_factory=dict)
    guide_examples: int | None = None

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> Self:
        """Runs of 777e5f5 have only the first three fields."""
        keys = [each.name for each in dataclasses.fields(cls)]
        return cls(**{key: stored[key] for key in keys if key in stored})

    @property
    def goal(self) -> Goal | None:
        """The goal that it was made for, if any."""
        if given := self.certificate:
            return Goal(None, given["max_risk"], given["delta"], given.get("class_risks", {}))
        return Goal(self.target_coverage) if self.target_coverage else None

    def thresholds(self, classes: Sequence[str]) -> np.ndarray:
        """For the answers of each class."""
        each = (self.class_thresholds.get(name, self.threshold) for name in classes)
        return np.array([math.inf if value is None else value for value in each])

    def accepts(self, p: Predictions) -> np.ndarray:
        return self.passes(p.confidence, p.predicted, p.classes)

    def passes(self, scores: np.ndarray, answers: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        """In the precision of the scores, as whoever computes them will compare."""
        return scores >= self.thresholds(classes).astype(scores.dtype)[answers]


def parse_goal(
    coverage: float | None,
    max_risk: float | None,
    delta: float | None,
    class_risk: Mapping[Any, float] | None = None,
    flags: bool = True,
) -> Goal | None:
    """From a user's values. Errors name the command's `flags`, or else Python's arguments."""
    names = ("coverage", "max_risk", "delta", "class_risk")
    c, r, d, k = (f"--{name.replace('_', '-')}" if flags else name for name in names)
    if coverage is not None and max_risk is not None:
        raise InputError(f"A threshold follows from {c} or from {r}. Give one of them.")
    if max_risk is not None:
        delta = DELTA if delta is None else check_rate(delta, d)
        return Goal(None, check_rate(max_risk, r), delta, checked_risks(class_risk, k))
    if delta is not None:
        raise InputError(f"{d} is the chance that a certificate fails, so it needs {r}.")
    if class_risk:
        raise InputError(f"{k} is certified together with the overall risk, so it needs {r}.")
    return None if coverage is None else Goal(check_rate(coverage, c, one_allowed=True))


def require_goal(goal: Goal | None) -> Goal:
    if goal is None:
        raise InputError("Say where to cut: give --coverage 0.8, for example, or --max-risk 0.01.")
    return goal
