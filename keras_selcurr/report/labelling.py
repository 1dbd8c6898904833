"""What a labelling project says of its plan and its result, in the terminal and on its page."""

from keras_selcurr.errors import listed
from keras_selcurr.report.decision import labelled
from keras_selcurr.report.text import percent
from keras_selcurr.runs.projects import Plan, Status

_MIN_USEFUL_COVERAGE = 0.05
_MIN_NAMED_GAIN = 0.005  # A smaller gain is "under a point".


def progress(status: Status) -> str:
    of = f" of {status.budget:,}" if status.budget else ""
    done, plan = f"{status.answers:,}{of} answers given.", status.plan
    if status.phase == "teaching" and plan:
        steps = f"{_about(plan.teaching)} more to teach, and then " if plan.teaching else ""
        return f"{done} The plan is {steps}{_about(plan.checks)} checks."
    if status.phase == "checking" and plan:
        return f"{done} {plan.checks:,} of {status.attempts[-1].checks:,} checks are left."
    if status.phase == "certified":
        return f"{status.answers:,} answers given. {status.labels.open:,} inputs are open."
    if status.phase == "ready":
        return f"{done} All checks are answered, and can be corrected until the result is shown."
    return done


def _about(count: int) -> str:
    return f"about {round(count, -1) if count > 20 else count:,}"


def outlook(status: Status) -> list[str]:
    """Say roughly how much could be automated, and what more answers would buy."""
    plan, target = status.plan, f"{100 * status.max_risk:g}% error"
    if status.phase in ("certified", "spent"):
        return []
    if plan is None or plan.coverage is None:
        return ["It is too early to say how much could be automated."]
    if plan.coverage < _MIN_USEFUL_COVERAGE:
        fix = "a larger budget" if status.budget else "clearer classes"
        return [
            f"As things stand, next to nothing could be automated at {target}. It may take {fix} "
            "or a higher error target.",
            _hundred_more(plan, status),
        ]
    lines = [f"Roughly {percent(plan.coverage, 0)} of the inputs could be automated at {target}."]
    if plan.teaching:
        lines.append(f"With the checks now, it would be {percent(plan.coverage_now, 0)}.")
    return [*lines, _hundred_more(plan, status)]


def _hundred_more(plan: Plan, status: Status) -> str:
    gain = (plan.coverage_after or 0) - (plan.coverage or 0)
    points = round(100 * gain)
    buys = (
        f"about {points} point{'s' if points > 1 else ''}"
        if gain > _MIN_NAMED_GAIN
        else "under a point"
    )
    line = f"Another hundred answers would add {buys}"
    if status.budget is None and not plan.teaching:
        return f"{line}, so more are not worth it."
    return f"{line}."


def promise(status: Status) -> list[str]:
    if status.best is None or (outcome := status.best.outcome) is None:
        return []
    like = "the pool's unlabelled ones" if status.had_labels else "the pool's"
    lines = [
        f"With {100 * (1 - status.delta):g}% confidence over all attempts, at most "
        f"{100 * status.max_risk:g}% of {status.target.mistakes}"
        + (", when each group counts the same." if status.has_groups else "."),
        f"That covers new inputs like {like}, and the part that was set aside.",
        f"The model accepts about {percent(outcome.coverage, 0)} of such inputs.",
    ]
    if status.stock:
        lines.append(
            f"A few repeated inputs are {percent(status.stock, 0)} of the pool, and must be as "
            "frequent among new ones."
        )
    if status.reads:
        lines.append(
            f"It reads {listed(status.reads)} too, so new inputs must bring their guesses."
        )
    return lines


def labels(status: Status) -> list[str]:
    counts = status.labels
    if status.best is None or (outcome := status.best.outcome) is None:
        return []
    lines = [
        f"{counts.person:,} by people, {counts.model:,} by the model, and {counts.open:,} open."
    ]
    if rest := counts.model - counts.aside:
        lines += [
            f"The promise covers the {counts.aside:,} of the model's that were set aside.",
            f"The other {rest:,} were picked over, so their error is only an estimate: about "
            f"{percent(outcome.wrong / outcome.accepted)}, as among the checks.",
        ]
    return lines


def setback(status: Status) -> list[str]:
    """Say why the last attempt gave no certificate, and why there can be no other."""
    last = status.attempts[-1] if status.attempts else None
    failed = last and last.outcome and last.outcome.reason
    lines = [f"Attempt {last.number}: {failed}"] if last and failed else []
    return lines + ([status.obstacle] if status.phase == "spent" and status.obstacle else [])


def summary(status: Status) -> list[str]:
    return [
        *labelled("Answers", [progress(status)]),
        *labelled("Result", setback(status)),
        *labelled("Outlook", outlook(status)),
        *labelled("Promise", promise(status)),
        *labelled("Labels", labels(status)),
    ]
