"""What a labelling project says of its plan and its result, in the terminal and on its page."""

from collections.abc import Sequence

from keras_selcurr.errors import listed
from keras_selcurr.report.decision import labelled
from keras_selcurr.report.text import percent
from keras_selcurr.runs.projects import Choice, Plan, Status

_NOTHING_HELPS = "No usual target or budget is forecast to pass. Clearer classes may help."
_MIN_NAMED_GAIN = 0.005  # A smaller gain is "under a point".


def progress(status: Status) -> str:
    of = f" of {status.budget:,}" if status.budget else ""
    done, plan = f"{status.answers:,}{of} answers given.", status.plan
    if status.phase in ("teaching", "paused") and plan:
        steps = f"{_about(plan.teaching)} more to teach, and then " if plan.teaching else ""
        return f"{done} The plan is {steps}{_about(plan.checks)} checks."
    if status.phase == "checking" and plan:
        return f"{done} {plan.checks:,} of {status.attempts[-1].checks:,} checks are left."
    if status.phase == "certified":
        return f"{status.answers:,} answers given. {status.labels.open:,} inputs are open."
    if status.phase == "ready":
        return f"{done} All checks are answered, and can be corrected until the result is shown."
    return done


def _target(max_risk: float) -> str:
    return f"{100 * max_risk:g}%"


def _about(count: int) -> str:
    return f"about {round(count, -1) if count > 20 else count:,}"


def outlook(status: Status) -> list[str]:
    """Say roughly how much could be automated, and what more answers would buy."""
    plan, target = status.plan, f"{_target(status.max_risk)} error"
    if status.phase in ("certified", "spent"):
        return []
    if plan is None or plan.coverage is None:
        return [_gain(None)]
    if plan.is_hopeless:
        return [
            f"As things stand, next to nothing could be automated at {target}. It may take a "
            "looser error target, more answers or clearer classes."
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
    if outcome.calibrated is not None:
        return [
            "The run has been calibrated since, and the labels follow it.",
            *(outcome.calibrated or ["It promises no error rate."]),
            "That was one more try, which the project's own confidence does not allow for.",
        ]
    like = "the pool's unlabelled ones" if status.had_labels else "the pool's"
    lines = [
        f"With {100 * (1 - status.delta):g}% confidence over all attempts, at most "
        f"{_target(status.best.max_risk)} of {status.target.mistakes}"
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
    if (rest := counts.model - counts.aside) and outcome.calibrated is None:
        lines += [
            f"The promise covers the {counts.aside:,} of the model's that were set aside.",
            f"The other {rest:,} were picked over, so their error is only an estimate: about "
            f"{percent(outcome.wrong / outcome.accepted)}, as among the checks.",
        ]
    return lines


def setback(status: Status) -> list[str]:
    """Say why the last attempt gave no certificate, and what stands in the way of another."""
    lines, last = [], status.attempts[-1] if status.attempts else None
    if last and (outcome := last.outcome) and outcome.reason:
        if not last.classes:
            lines.append(
                f"The model of attempt {last.number} was set aside, as the classes changed."
            )
        else:
            target = _target(last.max_risk)
            lines.append(f"The checks of attempt {last.number} could not certify {target} error.")
        if outcome.accepted:
            lines.append(f"The model was wrong on {outcome.wrong:,} of the {outcome.accepted:,}.")
    if status.phase == "paused" and status.plan:
        lines.append(
            f"The model is forecast to fail its {status.plan.checks:,} checks at "
            f"{_target(status.max_risk)} error, so none have been asked."
        )
    return lines + ([status.obstacle] if status.phase == "spent" and status.obstacle else [])


def offer(choice: Choice, status: Status) -> tuple[str, str]:
    """Name a choice, and say what it would cost and gain."""
    target = f"{_target(choice.max_risk)} error"
    if status.phase in ("checking", "ready"):
        cost = "That costs nothing, as no one has seen the result of the checks."
        return f"Aim for {target}", choice.obstacle or f"{cost} {_gain(choice.plan)}"
    if not choice.is_fresh:
        return f"Certify at {target} now", (
            f"The checks so far certify that {percent(choice.coverage, 0)} of the inputs can be "
            "automated. It takes no more answers."
        )
    steps = [f"aim for {target}"] if choice.max_risk != status.max_risk else []
    if choice.budget != status.budget and choice.budget:
        steps.append(f"set the budget to {choice.budget:,}")
    title = " and ".join(steps).capitalize() or "Go on"
    if choice.obstacle or not (plan := choice.plan):
        return title, choice.obstacle or _gain(None)
    teaching = f"{_about(plan.teaching)} answers to teach, and " if plan.teaching else ""
    checks = "fresh checks" if status.attempts else "checks"
    return title, f"It takes {teaching}{_about(plan.checks)} {checks}. {_gain(plan)}"


def _gain(plan: Plan | None) -> str:
    if plan is None or plan.coverage is None:
        return "It is too early to say how much could be automated."
    if plan.is_hopeless:
        return "The checks are forecast to fail."
    return f"Roughly {percent(plan.coverage, 0)} of the inputs could be automated."


def not_certified(status: Status, choices: Sequence[Choice], command: str) -> str:
    """Say why a project cannot be finished, and which commands lead on."""
    outcome = status.attempts[-1].outcome if status.attempts else None
    lines = [outcome.reason or ""] if outcome else ["Nothing is checked yet."]
    lines += setback(status)[bool(outcome) :]
    lines.append(
        "To go on, raise --budget or --max-risk." if status.is_stuck else "Go on answering."
    )
    return "\n".join([" ".join(lines), *next_steps(status, choices, command)])


def next_steps(status: Status, choices: Sequence[Choice], command: str) -> list[str]:
    """Give the commands by which a project with no result can go on."""
    lines = []
    for choice in choices:
        flags = (
            f" --max-risk {choice.max_risk:g}"
            if choice.max_risk != status.max_risk or not choice.is_fresh
            else ""
        )
        flags += f" --budget {choice.budget}" if choice.budget != status.budget else ""
        flags += " --again" if choice.is_fresh and status.attempts else ""
        lines += [f"{command}{flags}", f"  {offer(choice, status)[1]}"]
    if status.phase == "paused":
        lines += [f"{command} --check", "  Ask for the checks all the same."]
    if status.phase == "spent" and not choices:
        lines.append(_NOTHING_HELPS)
    if status.is_stuck:
        return lines
    return [*lines, f"{command}  (in a browser)", f"{command} --ask 50 --out questions.csv"]


def summary(status: Status) -> list[str]:
    return [
        *labelled("Answers", [progress(status)]),
        *labelled("Result", setback(status)),
        *labelled("Outlook", outlook(status)),
        *labelled("Promise", promise(status)),
        *labelled("Labels", labels(status)),
    ]
