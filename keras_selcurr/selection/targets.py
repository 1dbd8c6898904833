"""What `calibrate` would certify at each of a few error targets, so that a user can choose one."""

from dataclasses import replace
from typing import Any

from keras_selcurr.errors import NotCertifiedError
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules import fit_rule
from keras_selcurr.selection.rules.certificate import examples_needed
from keras_selcurr.selection.rules.rule import Goal, Rule

Target = dict[str, Any]

RISKS = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3)
# Outside these, a target is listed only for a model that is very good, or very poor.
_USUAL_LEAST, _USUAL_MOST = 0.01, 0.1
_NEARLY_ALL, _HALF = 0.97, 0.5


def targets(
    held_out: Predictions, goal: Goal, rule: Rule, guide: Predictions | None = None
) -> list[Target]:
    """From strict to loose. `rule` is what the run's own `goal` gave, and is one of them.

    All have that goal's δ and class risks. One that cannot be certified has no threshold.
    """
    examples, own, is_enough = len(held_out.certifying()), goal.max_risk, False
    found: list[Target] = []
    for risk in sorted({*RISKS, own or RISKS[0]}):
        if is_enough and risk != own:
            continue
        too_few, made = examples < examples_needed(risk, goal.delta), rule
        if risk != own:
            other = replace(goal, coverage=None, max_risk=risk, guided=True, explained=False)
            made = Rule() if too_few else _certified(held_out, other, guide)
        if made.threshold is None and risk < _USUAL_LEAST and risk != own:
            continue
        cuts = {"threshold": made.threshold, "class_thresholds": made.class_thresholds}
        found.append({"max_risk": risk, **cuts, "too_few_examples": too_few})
        share = made.accepts(held_out).mean()
        is_enough |= share >= (_HALF if risk >= _USUAL_MOST else _NEARLY_ALL)
    return found


def _certified(held_out: Predictions, goal: Goal, guide: Predictions | None) -> Rule:
    try:
        return fit_rule(held_out, goal, guide)
    except NotCertifiedError:
        return Rule()


def with_coverage(found: list[Target], inputs: Predictions) -> list[Target]:
    """No label of the `inputs` is read, so choosing by these shares does not spend a test split."""

    def share(rule: Rule) -> float | None:
        return None if rule.threshold is None else float(rule.accepts(inputs).mean())

    return [target | {"coverage": share(Rule.restore(target))} for target in found]
