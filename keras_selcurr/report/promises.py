"""What a rule promises, in the sentences that summaries, reports, exports and pages share."""

from keras_selcurr.errors import listed
from keras_selcurr.selection.records import Costs, Promise
from keras_selcurr.selection.rules.rule import Rule
from keras_selcurr.selection.tasks import EACH, WHOLE

# What a risk bounds, by the way to accept tags.
BOUNDED = {
    None: "the accepted answers are wrong",
    WHOLE: "the accepted answers have a wrong or a missing tag",
    EACH: "an input's given tags are wrong, on average over the inputs that get any",
}


def _overall(certificate: Promise) -> list[str]:
    count, risk = f"{certificate.examples:,}", f"{100 * certificate.max_risk:g}%"
    claim = (
        f"With {100 * (1 - certificate.delta):g}% confidence, at most {risk} of "
        f"{BOUNDED[certificate.accept]}"
    )
    if certificate.unit == "group":
        return [
            f"{claim}, when each group counts the same.",
            f"Certified on one example from each of {count} groups, for groups like them.",
            "Over all inputs the error can be higher, if large groups have more errors.",
        ]
    return [f"{claim}.", f"Certified on {count} examples, for inputs like them."]


def promises(rule: Rule) -> list[str]:
    """State a rule's overall promise, those for classes, and what it does about costs."""
    aim = [_least_cost(rule, rule.costs)] if rule.costs and not rule.target_coverage else []
    if rule.certificate is None:
        return aim if rule.threshold is not None else []
    lines, cuts = _overall(rule.certificate), rule.class_thresholds
    risks = rule.certificate.class_risks.items()
    if kept := [f"{100 * risk:g}% as {name}" for name, risk in risks if cuts[name] is not None]:
        lines.append(f"Together with that, the error is at most {listed(kept, 20)}.")
    lines += [
        f"Together with that, at most {100 * limit:g}% of the inputs that are truly {name} are "
        "accepted as another class."
        for name, limit in rule.certificate.max_misses.items()
    ]
    if idle := [name for name, cut in cuts.items() if cut is None]:
        lines.append(f"Nothing is accepted as {listed(idle, 20)}.")
    return lines + aim


def _least_cost(rule: Rule, costs: Costs) -> str:
    prices = [f"a review costs {costs.review:g}"]
    prices += [f"{_mistake(pair)} {cost:g}" for pair, cost in costs.pairs.items()]
    prices.append(f"{'any other' if costs.pairs else 'a'} mistake {costs.mistake:g}")
    limit = " or the promise needs it" if rule.certificate else ""
    *first, last = prices
    return (
        f"Each input gets the answer of least expected cost, or a review if that is "
        f"cheaper{limit}: {listed(first, 12)}, and {last}."
    )


def _mistake(pair: str) -> str:
    truth, *answers = pair.split(":")
    return f"taking {truth} for {answers[0]}" if len(answers) == 1 else f"the mistake {pair}"
