"""What `calibrate` would certify at each of a few error targets, so that a user can choose one."""

from typing import Any

from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules.certificate import Tallies
from keras_selcurr.selection.rules.procedure import examples_needed
from keras_selcurr.selection.rules.rule import Goal, Rule

Target = dict[str, Any]

RISKS = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3)
# Outside these, a target is listed only for a model that is very good, or very poor.
_USUAL_LEAST, _USUAL_MOST = 0.01, 0.1
_NEARLY_ALL, _HALF = 0.97, 0.5


def targets(held_out: Predictions, goal: Goal, rule: Rule) -> list[Target]:
    """From strict to loose. `rule` is what the run's own `goal` gave, and is one of them.

    All have that goal's δ and class risks. One that cannot be certified has no threshold. `more`
    has the rule that more examples would certify, where they are the limit.
    """
    tallies, own = Tallies.of(held_out, goal.among(held_out.classes)), goal.max_risk
    found, is_enough = list[Target](), False
    for risk in sorted({*RISKS, own or RISKS[0]}):
        if is_enough and risk != own:
            continue
        made = rule if risk == own else tallies.certified(risk) or Rule()
        if made.threshold is None and risk < _USUAL_LEAST and risk != own:
            continue
        more = tallies.prospect(risk, None if made.threshold is None else made)
        found.append(
            {
                "max_risk": risk,
                **_cuts(made),
                "too_few_examples": tallies.examples < examples_needed(risk, goal.delta),
                "more": more and {"examples": more.examples, **_cuts(more.rule)},
            }
        )
        share = made.accepts(held_out).mean()
        is_enough |= share >= (_HALF if risk >= _USUAL_MOST else _NEARLY_ALL)
    return found


def _cuts(rule: Rule) -> Target:
    return {"threshold": rule.threshold, "class_thresholds": rule.class_thresholds}


def with_coverage(found: list[Target], inputs: Predictions) -> list[Target]:
    """No label of the `inputs` is read, so choosing by these shares does not spend a test split."""

    def measured(target: Target) -> Target:
        rule = Rule.restore(target)
        share = None if rule.threshold is None else float(rule.accepts(inputs).mean())
        more = {"more": measured(target["more"])} if target.get("more") else {}
        return target | more | {"coverage": share}

    return list(map(measured, found))
