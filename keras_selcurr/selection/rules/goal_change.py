"""What `calibrate` is asked to change of a goal. All that it does not name stays."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from keras_selcurr.errors import InputError
from keras_selcurr.selection.costs import ANY, checked_mistakes, costs_among
from keras_selcurr.selection.records import Costs
from keras_selcurr.selection.rules.rule import (
    ClassRisks,
    Goal,
    checked_risks,
    parse_goal,
    require_goal,
    spelt_as,
)

NONE = "none"
# A risk, a limit and a cost alike, with which a removed entry has its name checked.
_ANY_VALID = 0.5


def removes(value: Any) -> bool:
    return isinstance(value, str) and value.strip().lower() == NONE


@dataclass(frozen=True)
class GoalChange:
    """A user's values, as `parse_goal` takes them. The value "none" removes a part of the goal.

    Errors name the `flags`, or else Python's arguments.
    """

    coverage: float | None = None
    max_risk: Any = None
    delta: float | None = None
    class_risk: Any = None
    max_miss: Any = None
    review_cost: Any = None
    mistake_cost: Any = None
    flags: bool = True

    def __bool__(self) -> bool:
        return any(value not in (None, {}) for key, value in vars(self).items() if key != "flags")

    def applied(self, earlier: Goal | None, classes: Sequence[str]) -> Goal:
        """Return the goal after the change. A coverage replaces the overall risk, and no more."""
        was = (earlier or Goal()).among(classes)
        risk = _changed(was.max_risk if self.coverage is None else None, self.max_risk)
        review = _changed(was.costs and was.costs.review, self.review_cost)
        risks = self._limits("class_risk", was.class_risks, classes)
        misses = self._limits("max_miss", was.max_misses, classes)
        has_costs = was.costs is not None and review is not None
        left = [] if risk is not None else self._removals(was, risks, misses)
        if self.coverage is not None and has_costs and self.review_cost is None:
            left.append(self._removal("review_cost"))
        if left:
            raise InputError(
                "The model's class risks, limits on misses and costs stay until they are removed "
                f"by name, and this goal cannot keep them. Give {self._name('max_risk')}, or add "
                f"{' '.join(left)}."
            )
        is_open = self.coverage is None and risk is None and review is None
        return require_goal(
            parse_goal(
                was.coverage if is_open else self.coverage,
                risk,
                _changed(None if risk is None else was.delta, self.delta),
                risks,
                self.flags,
                max_miss=misses,
                review_cost=review,
                mistake_cost=self._mistakes(was.costs if has_costs else None, classes),
            )
        )

    def _name(self, key: str) -> str:
        return f"--{key.replace('_', '-')}" if self.flags else key

    def _limits(self, key: str, was: ClassRisks, classes: Sequence[str]) -> ClassRisks:
        is_risk = key == "class_risk"

        def spelt(limits: Any) -> ClassRisks:
            checked = checked_risks(limits, self._name(key), zero_allowed=is_risk)
            return spelt_as(checked, classes, "class risk" if is_risk else "limit on misses")

        return _merged(was, getattr(self, key), spelt)

    def _mistakes(self, was: Costs | None, classes: Sequence[str]) -> dict[str, float]:
        def spelt(costs: Any) -> dict[str, float]:
            pairs = checked_mistakes(costs, self._name("mistake_cost"))
            others = {ANY: pairs.pop(ANY)} if ANY in pairs else {}
            return costs_among(Costs(review=0, mistake=1, pairs=pairs), classes).pairs | others

        given = {ANY: NONE} if removes(self.mistake_cost) else self.mistake_cost
        return _merged(was.pairs | {ANY: was.mistake} if was else {}, given, spelt)

    def _removals(self, was: Goal, risks: ClassRisks, misses: ClassRisks) -> list[str]:
        """Word the removal of each earlier limit that is still there."""
        kept = {
            "class_risk": [name for name in was.class_risks if name in risks],
            "max_miss": [name for name in was.max_misses if name in misses],
        }
        if self.flags:
            return [self._removal(key, name) for key, own in kept.items() for name in own]
        return [f"{key}={dict.fromkeys(own, NONE)}" for key, own in kept.items() if own]

    def _removal(self, key: str, name: str | None = None) -> str:
        if not self.flags:
            return f"{key}={NONE!r}"
        return f"{self._name(key)} {shlex.quote(f'{name}={NONE}' if name else NONE)}"


def _changed(was: Any, given: Any) -> Any:
    return was if given is None else None if removes(given) else given


def _merged(
    was: dict[str, float], given: Any, spelt: Callable[[Any], dict[str, float]]
) -> dict[str, float]:
    """Add, replace and remove entries. `spelt` checks some, and spells them as the model does."""
    if not isinstance(given, Mapping):
        return was | spelt(given)
    gone = [key for key, value in given.items() if value is None or removes(value)]
    removed = spelt(dict.fromkeys(gone, _ANY_VALID))
    kept = {key: value for key, value in was.items() if key not in removed}
    return kept | spelt({key: value for key, value in given.items() if key not in gone})
