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
from keras_selcurr.selection.costs import ANY, checked_mistakes, costs_among, parse_costs
from keras_selcurr.selection.decisions import Decision, decision_for
from keras_selcurr.selection.decisions.sure_tags import EACH
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.records import Costs, Promise
from keras_selcurr.selection.rules.procedure import (
    FOR_MISSES,
    FOR_RISKS,
    class_delta,
    examples_needed,
)
from keras_selcurr.selection.targets import Target, target_of
from keras_selcurr.selection.targets.tags import WHOLE

ClassRisks = dict[str, float]
DELTA = 0.05
# The values of --accept.
WAYS = WHOLE, EACH


@dataclass(frozen=True)
class Goal:
    """A coverage to reach, a risk to certify, `costs` to keep low, or both of the last two.

    `class_risks` bound the error among the inputs that are accepted as each class, and `max_misses`
    the share of a class that is accepted as another. `accept` is the way to accept tags.
    """

    coverage: float | None = None
    max_risk: float | None = None
    delta: float = DELTA
    class_risks: ClassRisks = field(default_factory=dict)
    max_misses: ClassRisks = field(default_factory=dict)
    costs: Costs | None = None
    accept: str | None = None

    @property
    def tested_risks(self) -> ClassRisks:
        """The class risks above 0. A class with 0 is never accepted, and needs no test."""
        return {name: risk for name, risk in self.class_risks.items() if risk}

    @property
    def risk_delta(self) -> float:
        """The part of δ with which the risks are tested."""
        return self.delta * (FOR_RISKS if self.max_misses else 1)

    @property
    def class_delta(self) -> float:
        return class_delta(self.risk_delta, len(self.tested_risks))

    @property
    def miss_delta(self) -> float:
        return self.delta * FOR_MISSES / max(1, len(self.max_misses))

    @property
    def members_needed(self) -> dict[str, int]:
        """The fewest examples of each class with a limit on misses, if none of them is missed."""
        return {name: examples_needed(r, self.miss_delta) for name, r in self.max_misses.items()}

    def among(self, classes: Sequence[str]) -> Self:
        return dataclasses.replace(
            self,
            class_risks=spelt_as(self.class_risks, classes),
            max_misses=spelt_as(self.max_misses, classes, "limit on misses"),
            costs=self.costs and costs_among(self.costs, classes),
        )

    def decision(self, target: Target, classes: Sequence[str] | None = None) -> Decision:
        """Return the decision that serves this goal, or refuse a goal that the target cannot have.

        Without `classes`, the result only tells what kind of decision it will be.
        """
        if self.class_risks or self.max_misses or self.costs:
            fix = "Give --max-risk or --coverage alone."
            target.require_one_class(what := "A goal with --class-risk, --max-miss or costs", fix)
            target.require_flat(what, fix)
        costs = self.costs if classes is None else self.among(classes).costs
        return decision_for(target, classes or (), costs, self.accept)


@dataclass(frozen=True)
class Rule:
    """Accept where the confidence is at least the threshold. With none, nothing is accepted.

    An answer whose class is in `class_thresholds` takes that threshold instead. `costs` and
    `accept` are those of its goal.
    """

    threshold: float | None = None
    target_coverage: float | None = None
    certificate: Promise | None = None
    class_thresholds: dict[str, float | None] = field(default_factory=dict)
    costs: Costs | None = None
    accept: str | None = None

    def stored(self) -> dict[str, Any]:
        """Return the fields, but for `costs` and `accept` where they do not apply."""
        return {k: v for k, v in vars(self).items() if v or k not in ("costs", "accept")}

    @property
    def goal(self) -> Goal | None:
        """The goal that it was made for, if any."""
        own = Goal(self.target_coverage, costs=self.costs, accept=self.accept)
        if given := self.certificate:
            limits = given.max_risk, given.delta, given.class_risks, given.max_misses
            return Goal(None, *limits, self.costs, self.accept)
        return own if self.target_coverage or (self.costs and self.threshold is not None) else None

    def thresholds(self, names: Sequence[str]) -> np.ndarray:
        """Return the threshold for the answers of each of these names."""
        each = (self.class_thresholds.get(name, self.threshold) for name in names)
        return np.array([math.inf if value is None else value for value in each])

    def outputs(self, p: Predictions) -> dict[str, np.ndarray]:
        """Return the outputs with the answers, and `accept`, as an export with this rule does."""
        thresholds = self.thresholds(p.target.answer_names(p.classes)).astype(p.confidence.dtype)
        return p.decision.outputs(p.logits, p.confidence, thresholds)

    def accepts(self, p: Predictions) -> np.ndarray:
        return self.outputs(p)["accept"]

    def passes(self, scores: np.ndarray, answers: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Return which scores are accepted, compared in their own precision as a client would."""
        thresholds = self.thresholds(names).astype(scores.dtype)
        return scores >= target_of(answers).thresholds_for(answers, thresholds)


def parse_goal(
    coverage: float | None,
    max_risk: float | None,
    delta: float | None,
    class_risk: Mapping[Any, float] | None = None,
    flags: bool = True,
    *,
    max_miss: Mapping[Any, float] | None = None,
    review_cost: Any = None,
    mistake_cost: Any = None,
) -> Goal | None:
    """Make a goal of a user's values. Errors name the `flags`, or else Python's arguments."""

    def spelt(*names: str) -> list[str]:
        return [f"--{name.replace('_', '-')}" if flags else name for name in names]

    c, r, d, k, m = spelt("coverage", "max_risk", "delta", "class_risk", "max_miss")
    v, w = spelt("review_cost", "mistake_cost")
    costs = parse_costs(review_cost, mistake_cost, (v, w))
    if coverage is not None and (max_risk is not None or costs):
        other = v if max_risk is None else r
        raise InputError(f"A threshold follows from {c} or from {other}. Give one of them.")
    if max_risk is not None:
        delta = DELTA if delta is None else check_rate(delta, d)
        limits = checked_risks(class_risk, k), checked_risks(max_miss, m, zero_allowed=False)
        return Goal(None, check_rate(max_risk, r), delta, *limits, costs)
    if delta is not None:
        raise InputError(f"{d} is the chance that a certificate fails, so it needs {r}.")
    if class_risk or max_miss:
        own = k if class_risk else m
        raise InputError(f"{own} is certified together with the overall risk, so it needs {r}.")
    if costs:
        return Goal(costs=costs)
    return None if coverage is None else Goal(check_rate(coverage, c, one_allowed=True))


def checked_way(accept: str | None) -> str | None:
    """Return a way to accept tags as it is stored."""
    if accept is not None and str(accept).lower() not in WAYS:
        raise InputError(f"--accept must be {' or '.join(WAYS)}, got {accept!r:.40}.")
    return accept and accept.lower()


def require_goal(goal: Goal | None) -> Goal:
    if goal is None:
        raise InputError("Say where to cut: give --coverage 0.8, for example, or --max-risk 0.01.")
    return goal


def typed_flags(
    class_risk: Iterable[str], max_miss: Iterable[str], mistake_cost: Iterable[str]
) -> dict[str, Any]:
    """Split the repeatable flags of these names into names and values, as typed."""
    return {
        "class_risk": _assigned(class_risk, "--class-risk"),
        "max_miss": _assigned(max_miss, "--max-miss"),
        "mistake_cost": _assigned(mistake_cost, "--mistake-cost", ANY),
    }


def parse_flags(
    class_risk: Iterable[str], max_miss: Iterable[str], mistake_cost: Iterable[str]
) -> dict[str, Any]:
    """Read the same flags. One that is not given becomes None."""
    typed = typed_flags(class_risk, max_miss, mistake_cost)
    parsed = {
        "class_risk": checked_risks(typed["class_risk"], "--class-risk"),
        "max_miss": checked_risks(typed["max_miss"], "--max-miss", False),
        "mistake_cost": checked_mistakes(typed["mistake_cost"], "--mistake-cost"),
    }
    return {name: values or None for name, values in parsed.items()}


def _assigned(assignments: Iterable[str], flag: str, unnamed: str = "") -> dict[str, str]:
    """Read flags of the form NAME=VALUE. A name may have an = of its own."""
    values: dict[str, str] = {}
    for assignment in assignments:
        name, _, value = (part.strip() for part in assignment.rpartition("="))
        if not (name := name or unnamed):
            raise InputError(
                f"{flag} takes CLASS=R, got {assignment}. Example: {flag} fraud=0.005."
            )
        if name in values and unnamed:
            raise InputError(
                f"{flag} gives a mistake two costs, {values[name]} and {value}. Keep one."
            )
        if name in values:
            raise _twice(name)
        values[name] = value
    return values


def checked_risks(given: Any, option: str, zero_allowed: bool = True) -> ClassRisks:
    if not isinstance(given, Mapping | None):
        raise InputError(
            f"{option} must map classes to risks, as {{'a': 0.01}}, got {given!r:.60}."
        )
    risks = {}
    for name, typed in (given or {}).items():
        risk = typed_rate(typed) if isinstance(typed, str) else typed
        if not isinstance(risk, numbers.Real):
            raise InputError(f"{option} of {name} must be a number such as 0.01, got {typed!r}.")
        if risk or not zero_allowed:
            check_rate(float(risk), f"{option} of {name}")
        risks[names.spelling(name)] = float(risk) or 0
    return risks


def spelt_as(risks: ClassRisks, classes: Sequence[str], noun: str = "class risk") -> ClassRisks:
    """Put the class risks under the model's own class names, and in its order."""
    found: dict[int, float] = {}
    for name, place in zip(risks, names.find_classes(risks, classes).tolist(), strict=True):
        if place < 0:
            raise InputError(
                f"A {noun} names {name}, which is no class. {suggestion(name, classes)}"
            )
        if place in found:
            raise _twice(classes[place])
        found[place] = risks[name]
    if len(found) == len(classes) and not any(found.values()):
        raise InputError("A risk of 0 for every class leaves nothing to automate. Leave some out.")
    return {classes[place]: found[place] for place in sorted(found)}


def _twice(name: str) -> InputError:
    return InputError(f"The class {name} is given two risks. Keep one.")
