"""What `calibrate` would certify at each of a few error targets, so that a user can choose one."""

from keras_selcurr.selection.metrics import evaluate
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.records import Cut, RiskOption
from keras_selcurr.selection.rules import counts_for
from keras_selcurr.selection.rules.procedure import examples_needed
from keras_selcurr.selection.rules.rule import Goal, Rule

RISKS = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3)
# Outside these, a target is listed only for a model that is very good, or very poor.
_STRICTEST_USUAL = 0.01
_LOOSEST_USUAL = 0.1
# The list ends at a target that automates this share. After the usual ones, half is enough.
_NEARLY_ALL = 0.97


def risk_options(held_out: Predictions, goal: Goal, rule: Rule) -> list[RiskOption]:
    """List error targets from strict to loose, with the run's own `goal` and `rule` among them.

    All have that goal's δ and class risks. One that cannot be certified has no threshold.
    """
    counts, own = counts_for(held_out, goal.among(held_out.classes)), goal.max_risk
    decision = held_out.decision
    delta = goal.risk_delta / len(decision.promises)
    found, is_enough = list[RiskOption](), False
    for risk in sorted({*RISKS, own or RISKS[0]}):
        if is_enough and risk != own:
            continue
        made = rule if risk == own else counts.certified(risk) or Rule()
        is_certified = made.threshold is not None
        if not is_certified and risk < _STRICTEST_USUAL and risk != own:
            continue
        option = RiskOption(
            max_risk=risk,
            threshold=made.threshold,
            class_thresholds=made.class_thresholds,
            too_few_examples=counts.examples < examples_needed(risk, delta),
        )
        share = made.accepts(held_out).mean()
        if decision.share_field == "coverage":
            option = option.updated(more=counts.projection(risk, made if is_certified else None))
        else:  # only labels can measure it, and projections are of the coverage alone
            measured = decision.share(evaluate(held_out.sample(), made)) if is_certified else None
            share = measured or 0
            option = option.updated(**{decision.share_field: measured} if is_certified else {})
        found.append(option)
        is_enough |= share >= (0.5 if risk >= _LOOSEST_USUAL else _NEARLY_ALL)
        is_enough |= decision.has_own_score and made.threshold == 0 == max(
            made.thresholds(held_out.classes)
        )
    return found


def with_coverage(found: list[RiskOption], inputs: Predictions) -> list[RiskOption]:
    """Measure the share of `inputs` that each target accepts.

    No label is read, so choosing by these shares does not spend a test split.
    """

    def coverage(cut: Cut) -> float | None:
        rule = Rule(cut.threshold, class_thresholds=cut.class_thresholds)
        return None if cut.threshold is None else float(rule.accepts(inputs).mean())

    return [
        each.updated(
            coverage=coverage(each),
            more=each.more and each.more.updated(coverage=coverage(each.more)),
        )
        for each in found
    ]
