"""The goal that a user asks for, with any class risks, and the rule that results."""

import dataclasses
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from keras_selcurr import names
from keras_selcurr.errors import InputError, check_rate, suggestion
from keras_selcurr.names import typed_rate
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.records import Promise
from keras_selcurr.selection.rules.procedure import class_delta

ClassRisks = dict[str, float]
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

    An answer whose class is in `class_thresholds` takes that threshold instead. No new rule sets
    `guide_examples`, which is only carried along for the stored format.
    """

    threshold: float | None = None
    target_coverage: float | None = None
    certificate: Promise | None = None
    class_thresholds: dict[str, float | None] = field(default_factory=dict)
    guide_examples: int | None = None

    @property
    def goal(self) -> Goal | None:
        """The goal that it was made for, if any."""
        if given := self.certificate:
            return Goal(None, given.max_risk, given.delta, given.class_risks)
        return Goal(self.target_coverage) if self.target_coverage else None

    def thresholds(self, classes: Sequence[str]) -> np.ndarray:
        """Return the threshold for the answers of each class."""
        each = (self.class_thresholds.get(name, self.threshold) for name in classes)
        return np.array([math.inf if value is None else value for value in each])

    def accepts(self, p: Predictions) -> np.ndarray:
        return self.passes(p.confidence, p.predicted, p.classes)

    def passes(self, scores: np.ndarray, answers: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        """Return which scores are accepted, compared in their own precision as a client would."""
        return scores >= self.thresholds(classes).astype(scores.dtype)[answers]


def parse_goal(
    coverage: float | None,
    max_risk: float | None,
    delta: float | None,
    class_risk: Mapping[Any, float] | None = None,
    flags: bool = True,
) -> Goal | None:
    """Make a goal of a user's values. Errors name the `flags`, or else Python's arguments."""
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


def parse_risks(assignments: Iterable[str]) -> ClassRisks:
    """Read flags of the form CLASS=R. A class's name may have an = of its own."""
    risks: dict[str, Any] = {}
    for assignment in assignments:
        name, _, value = (part.strip() for part in assignment.rpartition("="))
        if not name:
            raise InputError(
                f"--class-risk takes CLASS=R, got {assignment}. Example: --class-risk fraud=0.005."
            )
        if name in risks:
            raise _twice(name)
        risks[name] = value
    return checked_risks(risks, "--class-risk")


def checked_risks(given: Any, option: str) -> ClassRisks:
    if not isinstance(given, Mapping | None):
        raise InputError(
            f"{option} must map classes to risks, as {{'a': 0.01}}, got {given!r:.60}."
        )
    risks = {}
    for name, typed in (given or {}).items():
        risk = typed_rate(typed) if isinstance(typed, str) else typed
        if not isinstance(risk, numbers.Real):
            raise InputError(f"{option} of {name} must be a number such as 0.01, got {typed!r}.")
        risks[names.spelling(name)] = check_rate(float(risk), f"{option} of {name}") if risk else 0
    return risks


def spelt_as(risks: ClassRisks, classes: Sequence[str]) -> ClassRisks:
    """Put the class risks under the model's own class names, and in its order."""
    found: dict[int, float] = {}
    for name, place in zip(risks, names.find_classes(risks, classes).tolist(), strict=True):
        if place < 0:
            raise InputError(
                f"A class risk names {name}, which is no class. {suggestion(name, classes)}"
            )
        if place in found:
            raise _twice(classes[place])
        found[place] = risks[name]
    if len(found) == len(classes) and not any(found.values()):
        raise InputError("A risk of 0 for every class leaves nothing to automate. Leave some out.")
    return {classes[place]: found[place] for place in sorted(found)}


def _twice(name: str) -> InputError:
    return InputError(f"The class {name} is given two risks. Keep one.")
