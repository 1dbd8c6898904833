"""What `calibrate` would certify at each of a few error targets, so that a user can choose one."""

from keras_selcurr.selection.metrics import evaluate
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.records import Cut, Target
from keras_selcurr.selection.rules.certificate import ThresholdCounts
from keras_selcurr.selection.rules.procedure import examples_needed
from keras_selcurr.selection.rules.rule import Goal, Rule

RISKS = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3)
# Outside these, a target is listed only for a model that is very good, or very poor.
_USUAL_LEAST, _USUAL_MOST = 0.01, 0.1
_NEARLY_ALL, _HALF = 0.97, 0.5


def targets(held_out: Predictions, goal: Goal, rule: Rule) -> list[Target]:
    """List error targets from strict to loose, with the run's own `goal` and `rule` among them.

    All have that goal's δ and class risks. One that cannot be certified has no threshold.
    """
    counts, own = ThresholdCounts.of(held_out, goal.among(held_out.classes)), goal.max_risk
    found, is_enough = list[Target](), False
    for risk in sorted({*RISKS, own or RISKS[0]}):
        if is_enough and risk != own:
            continue
        made = rule if risk == own else counts.certified(risk) or Rule()
        if made.threshold is None and risk < _USUAL_LEAST and risk != own:
            continue
        is_cut, by_tag = made.threshold is not None, held_out.task.each
        target = Target(
            max_risk=risk,
            threshold=made.threshold,
            class_thresholds=made.class_thresholds,
            too_few_examples=counts.examples < examples_needed(risk, goal.risk_delta),
            more=None if by_tag else counts.projection(risk, made if is_cut else None),
        )
        if by_tag and is_cut:
            target = target.updated(found=evaluate(held_out.sample(), made).found)
        found.append(target)
        share = (target.found or 0) if by_tag else made.accepts(held_out).mean()
        is_enough |= share >= (_HALF if risk >= _USUAL_MOST else _NEARLY_ALL)
        is_enough |= held_out.task.has_own_score and made.threshold == 0 == max(
            made.thresholds(held_out.classes)
        )
    return found


def with_coverage(found: list[Target], inputs: Predictions) -> list[Target]:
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
