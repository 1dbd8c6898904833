"""What a user decides by: error targets, what abstaining gains, the promise and its test."""

from collections.abc import Sequence
from typing import NamedTuple

from keras_selcurr.arrays import ceil_share
from keras_selcurr.errors import listed
from keras_selcurr.names import group_identity
from keras_selcurr.report import text
from keras_selcurr.report.promises import promises
from keras_selcurr.report.text import percent, span
from keras_selcurr.runs.records import RunRecord
from keras_selcurr.selection.decisions import Decision
from keras_selcurr.selection.metrics import coverage_drifted
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rates import are_apart, interval
from keras_selcurr.selection.records import Interval, Metrics, Promise, RiskOption
from keras_selcurr.selection.rules.certificate import describe_projection, describe_repeated
from keras_selcurr.selection.rules.procedure import examples_needed
from keras_selcurr.selection.rules.rule import Goal, Rule

_ABOVE = "That is above the promise, beyond chance: it does not hold for inputs like these."


def target_share(target: RiskOption) -> float | None:
    return target.coverage if target.found is None else target.found


class TargetRow(NamedTuple):
    """An error target, with its share automated as a number and in words."""

    target: str
    share: float | None
    text: str
    is_own: bool


def target_rows(about: RunRecord, shown: Metrics | None = None) -> list[TargetRow]:
    """Return a row for each target, on the examples that are `shown` or else on the test.

    A run whose threshold was set for no target gets a row of its own.
    """
    own, rows = about.certificate.max_risk if about.certificate else None, []
    for target in about.targets:
        lack = "too few examples" if target.too_few_examples else "not certified"
        share = None if target.coverage is None else target_share(target)
        text = lack if share is None else percent(share)
        rows.append(TargetRow(f"{100 * target.max_risk:g}%", share, text, target.max_risk == own))
    is_by_inputs = about.decision.share_field == "coverage"
    figures = (shown or about.test if is_by_inputs else None) or about.held_out
    if rows and own is None and about.threshold is not None and figures:
        rows.append(TargetRow("None", share := about.decision.share(figures), percent(share), True))
    return rows


def target_lines(about: RunRecord, shown: Metrics | None = None) -> list[str]:
    rows = [
        TargetRow("Error target", None, about.decision.share_header, False),
        *target_rows(about, shown),
    ]
    lines = [f"{r.target:>12}  {r.text:>16}{'  <- this run' if r.is_own else ''}" for r in rows]
    return [*lines, *target_notes(about), ""] if rows[1:] else []


def target_notes(about: RunRecord) -> list[str]:
    """Say why the table's shares differ from the test's, if so, and what more labels would buy."""
    notes = list(filter(None, [more_labels(about)]))
    if about.targets and about.held_out and about.decision.share_field != "coverage":
        notes.append(
            f"The table is measured on the {about.held_out.examples:,} examples that set the "
            "threshold, so that the test chooses nothing. The test's figure differs by chance."
        )
    return notes


def more_labels(about: RunRecord) -> str | None:
    """Say what more labels would buy at the run's own target, or where it takes the fewest."""
    own = about.certificate.max_risk if about.certificate else None
    limited = [
        (target.max_risk, more)
        for target in about.targets
        if (more := target.more)
        and own in (None, target.max_risk)
        and (more.coverage or 0) > (target.coverage or 0)
    ]
    if not limited:
        return None
    risk, cheapest = min(limited, key=lambda each: each[1].examples)
    return f"At {100 * risk:g}%, {describe_projection(cheapest)}, at the error rates seen."


def suggested_risk(about: RunRecord) -> float | None:
    """Return the strictest target that automates half the inputs, or the one that does most."""
    possible = [target for target in about.targets if target.coverage]
    best = max(possible, key=lambda target: min(target_share(target) or 0, 0.5), default=None)
    return best.max_risk if best else None


def outcome(about: RunRecord, figures: Metrics | None) -> list[str]:
    """Say what abstaining gains, and whatever else the target has measured."""
    if figures is None:
        return []
    decision = about.decision
    lines = decision.describe_gain(figures) + decision.target.describe_figures(figures)
    if about.without_guesses and figures == about.test:
        lines.append(text.guesses_gain(figures, about.without_guesses, about.target_coverage))
    return lines


def promised(about: RunRecord) -> list[str]:
    if about.certificate:
        return promises(about.rule, about.decision)
    if about.threshold is None:
        return ["None. The model accepts nothing until calibrate gives it a threshold."]
    if aim := promises(about.rule, about.decision):
        return [
            *aim,
            "The cost is measured, and not certified. For a limit on errors, add --max-risk.",
        ]
    share = about.target_coverage
    cause = f"aims to accept {100 * share:g}%" if share else "was not set for a risk"
    return [f"None, as the threshold {cause}. For a promise, calibrate it with --max-risk."]


def tested(about: RunRecord, figures: Metrics | None) -> list[str]:
    """State the test's intervals, which measure the model and may reach past a promise."""
    if not figures or not figures.selective_risk_interval:
        return []
    accepted = about.decision.accepted_inputs
    errors = figures.selective_risk_interval
    lines = [
        f"The 95% intervals are {span(figures.coverage_interval)} {accepted}, and "
        f"{span(errors, 2)} error."
    ]
    limit = about.certificate.max_risk if about.certificate else 1
    spans = list(filter(None, about.decision.risk_intervals(figures)))
    if (
        any(low > limit for low, _ in spans)
        and about.certificate
        and about.certificate.unit != "group"
    ):
        lines.append(_ABOVE)
    elif any(low <= limit < high for low, high in spans):
        lines.append("A sample's interval can reach past the promise without breaking it.")
    for name, counts in figures.misses.items():
        lines.append(text.misses(name, counts))
        if (
            counts.interval
            and about.certificate
            and counts.interval[0] > about.certificate.max_misses[name]
        ):
            lines.append(_ABOVE)
    return lines


def broken(
    promise: Promise, decision: Decision, figures: Metrics, spans: list[Interval] | None = None
) -> list[str]:
    """State each part of a promise that the figures exceed beyond chance.

    Any `spans` stand for the figures' intervals of the decision's own promises.
    """
    own = zip(spans or decision.risk_intervals(figures), decision.promises, strict=False)
    parts = [(promise.max_risk, seen, what) for seen, what in own]
    for name, risk in promise.class_risks.items():
        seen = figures.per_predicted_class[name].selective_risk_interval
        parts.append((risk, seen, f"the inputs accepted as {name} are wrong"))
    covered = set(map(group_identity, promise.segments))
    for name, rates in figures.per_segment.items():
        if group_identity(name) in covered:
            what = f"{decision.mistakes} in the segment {name}"
            parts.append((promise.max_risk, rates.selective_risk_interval, what))
    for name, limit in promise.max_misses.items():
        seen = figures.misses[name].interval
        parts.append((limit, seen, f"the inputs that are truly {name} are accepted as another"))
    return [
        f"The promise is broken: {span(seen)} of {what}, against at most {100 * limit:g}%."
        for limit, seen, what in parts
        if seen and seen[0] > limit
    ]


def alarm(reasons: Sequence[str]) -> list[str]:
    advice = (
        "Have people check the accepted answers, until calibrate --data has certified the run on a "
        "random sample of such inputs."
    )
    return labelled("Alarm", [*reasons, advice] if reasons else [])


def cautions(about: RunRecord, figures: Metrics | None, worst: str | None) -> list[str]:
    # Where costs or misses are named, the user has said which mistakes matter.
    worst = None if about.decision.weighs_mistakes or (figures and figures.misses) else worst
    weak = text.weak_spot(figures, worst) if figures and worst is not None else None
    repeated = describe_repeated(about.repeated_input) if about.repeated_input else None
    moved = moving(about) if figures == about.test else None
    found = [text.steered(about), moved, uncovered(about, figures), weak, repeated]
    return list(filter(None, [*found, text.unmeasured(about)]))


def moving(about: RunRecord) -> str | None:
    """Say so if the error or the coverage changes beyond chance from validation to the test."""
    before, after = about.validation, about.test
    if about.calibration or not (about.time_column and before and after):
        return None
    # The errors need no threshold, so they also show why none could be certified.
    errors = [interval(own.errors, own.examples) for own in (before, after)]
    risks = [own.selective_risk_interval for own in (before, after)]
    if are_apart(*risks):
        what, values = "error among accepted answers", (before.selective_risk, after.selective_risk)
    elif coverage_drifted(before, after):
        what, values = "accepted share", (before.coverage, after.coverage)
    elif are_apart(*errors):
        what, values = "error with no abstention", (1 - before.accuracy, 1 - after.accuracy)
    else:
        return None
    return (
        f"The data is already moving: the {what} went from {percent(values[0])} in validation to "
        f"{percent(values[1])} in the later test rows. A fixed threshold may not keep a promise. "
        "Have --check-share 0.1 mark some of its answers and people check those, so that monitor's "
        "--steer can move it."
    )


def uncovered(about: RunRecord, figures: Metrics | None) -> str | None:
    """Name the segments among some examples of which the promise knows nothing."""
    if not (figures and (promise := about.certificate) and promise.segments):
        return None
    known = set(map(group_identity, promise.segments + promise.small_segments))
    new = [name for name in figures.per_segment if group_identity(name) not in known]
    return f"The promise does not cover {listed(new)}, with too few examples." if new else None


def labelled(label: str, lines: Sequence[str]) -> list[str]:
    return [("" if place else f"{label}:").ljust(9) + line for place, line in enumerate(lines)]


def summary(about: RunRecord, figures: Metrics | None, worst: str | None, noun: str) -> list[str]:
    """Return the lines of a run's summary that follow the table of targets."""
    gated = [text.gate(about, figures)] if figures and figures.foreign_share else []
    has_segments = figures and figures.per_segment and about.segment_column
    return [
        text.answer(about, figures, noun),
        *outcome(about, figures),
        "",
        *([text.table(text.level_rows(figures)), ""] if figures and figures.levels else []),
        *([text.table(text.segment_rows(figures)), ""] if figures and has_segments else []),
        *labelled("Promise", promised(about)),
        *labelled("Test", tested(about, figures) + gated),
        *labelled("Caution", cautions(about, figures, worst)),
    ]


def shortfalls(rule: Rule, held_out: Predictions, goal: Goal) -> list[str]:
    """Say where a new rule gives less than its goal: in coverage, or by shutting out a class."""
    if goal.coverage:
        p = held_out.sample()
        accepted = rule.accepts(p)
        if accepted.sum() >= ceil_share(len(p), goal.coverage):
            return []
        return p.decision.describe_shortfall(accepted.mean(), goal.coverage, p.foreign.mean())
    goal, p = goal.among(held_out.classes), held_out.take(held_out.roles.certify)

    def described(name: str, risk: float) -> str:
        wrong = p.wrong[p.predicted == p.classes.index(name)]
        return (
            f"{name} ({len(wrong):,} answers, {wrong.sum():,} of them wrong, where {100 * risk:g}% "
            f"takes {examples_needed(risk, goal.class_delta):,} with no error)"
        )

    idle = [
        described(n, r) for n, r in goal.tested_risks.items() if rule.class_thresholds[n] is None
    ]
    if not idle:
        return []
    return [
        f"Nothing is accepted as {listed(idle, 3)}, as that risk cannot be certified together with "
        "the overall one. Add examples of the class, or change its risk."
    ]
