"""What a rule promises, in the sentences that summaries, reports, exports and pages share."""

from keras_selcurr.errors import listed
from keras_selcurr.selection.decisions import Decision
from keras_selcurr.selection.records import Promise
from keras_selcurr.selection.rules.rule import Rule


def _overall(certificate: Promise, decision: Decision) -> list[str]:
    count, risk = f"{certificate.examples:,}", f"{100 * certificate.max_risk:g}%"
    first, *others = decision.promises
    claim = f"With {100 * (1 - certificate.delta):g}% confidence, at most {risk} of {first}"
    more = [f"Together with that, at most {risk} of {words}." for words in others]
    if certificate.unit == "group":
        return [
            f"{claim}, when each group counts the same.",
            *more,
            f"Certified on one example from each of {count} groups, for groups like them.",
            "Over all inputs the error can be higher, if large groups have more errors.",
        ]
    return [f"{claim}.", *more, f"Certified on {count} examples, for inputs like them."]


def promises(rule: Rule, decision: Decision) -> list[str]:
    """State a rule's overall promise, those for classes, and anything else that it aims at."""
    aim = [] if rule.target_coverage else decision.describe_aim(rule.certificate is not None)
    if rule.certificate is None:
        return aim if rule.threshold is not None else []
    lines, cuts = _overall(rule.certificate, decision), rule.class_thresholds
    if segments := rule.certificate.segments:
        lines.append(f"That holds within each of the segments {listed(segments, 20)}.")
        small = listed(rule.certificate.small_segments, 20)
        lines.append(
            f"It does not cover {small}, with too few examples, or any other segment."
            if small
            else "It does not cover any other segment."
        )
    risks = rule.certificate.class_risks.items()
    if kept := [f"{100 * risk:g}% as {name}" for name, risk in risks if cuts[name] is not None]:
        lines.append(f"Together with that, the error is at most {listed(kept, 20)}.")
    lines += [
        f"Together with that, at most {100 * limit:g}% of the inputs that are truly {name} are "
        "accepted as another class."
        for name, limit in rule.certificate.max_misses.items()
    ]
    if idle := [name for name, cut in cuts.items() if cut is None]:
        lines.append(decision.describe_idle(idle))
    return lines + aim
