"""What a user decides by: error targets, what abstaining gains, the promise and its test."""

from collections.abc import Sequence

from scipy.special import betainc

from keras_selcurr.report import text
from keras_selcurr.report.text import Figures, percent, span
from keras_selcurr.selection.repeats import describe_repeated
from keras_selcurr.selection.rules.certificate import describe_prospect

_CHANCE = 0.05


def target_rows(about: Figures) -> list[tuple[str, str, bool]]:
    """Each target, its share automated, and whether the run's threshold is the one for it."""
    own = (about["certificate"] or {}).get("max_risk")

    def share(target: Figures) -> str:
        if target["coverage"] is not None:
            return percent(target["coverage"])
        return "too few examples" if target["too_few_examples"] else "not certified"

    return [
        (f"{100 * target['max_risk']:g}%", share(target), target["max_risk"] == own)
        for target in about.get("targets", [])
    ]


def target_lines(about: Figures) -> list[str]:
    rows = [("Error target", "Share automated", False), *target_rows(about)]
    lines = [f"{risk:>12}  {share:>16}{'  <- this run' * own}" for risk, share, own in rows]
    return [*lines, *filter(None, [more_labels(about)]), ""] if rows[1:] else []


def more_labels(about: Figures) -> str | None:
    """What more examples would buy at the run's own target, or else where it takes the fewest."""
    own = (about["certificate"] or {}).get("max_risk")
    limited = [
        t for t in about.get("targets", []) if t.get("more") and own in (None, t["max_risk"])
    ]
    limited = [t for t in limited if t["more"]["coverage"] > (t["coverage"] or 0)]
    if not limited:
        return None
    target = min(limited, key=lambda target: target["more"]["examples"])
    outlook = describe_prospect(target["more"]["examples"], target["more"]["coverage"])
    return f"At {100 * target['max_risk']:g}%, {outlook}, at the error rates seen."


def suggested_risk(about: Figures) -> float | None:
    """The strictest target that automates half of the inputs, or else the one that does most."""
    possible = [target for target in about.get("targets", []) if target["coverage"]]
    best = max(possible, key=lambda target: min(target["coverage"], 0.5), default=None)
    return best["max_risk"] if best else None


def gain(figures: Figures | None) -> str | None:
    """What becomes of the examples that are not accepted."""
    if not figures or not figures["accepted"]:
        return None
    accepted, missed = figures["accepted"], figures["accepted_errors"]
    passed = figures["examples"] - accepted
    caught = round(figures["examples"] * (1 - figures["accuracy"])) - missed
    if not passed:
        return "Abstaining buys nothing here: every example is accepted."
    if not caught:
        return f"Abstaining buys nothing here: it passes on {passed:,}, and prevents no mistake."
    # Whether mistakes fall among those passed on more than their share. This is the binomial
    # approximation to Fisher's one-sided test, and slightly more cautious.
    if betainc(caught, missed + 1, passed / figures["examples"]) > _CHANCE:
        return (
            f"Abstaining buys little here: it passes on {passed:,} and prevents {caught:,} of "
            f"{caught + missed:,} mistakes, which chance could do."
        )
    some = f"{caught:,} of the model's {caught + missed:,} mistakes" if missed else "every mistake"
    return f"Passing the other {passed:,} to a person prevents {some}."


def promised(about: Figures) -> list[str]:
    if about["certificate"]:
        return text.promises(about)
    if about["threshold"] is None:
        return ["None. The model accepts nothing until calibrate gives it a threshold."]
    share = about.get("target_coverage")
    aim = f"aims to accept {100 * share:g}%" if share else "was not set for a risk"
    return [f"None, as the threshold {aim}. For a promise, run calibrate --max-risk."]


def tested(about: Figures, figures: Figures | None) -> list[str]:
    """The intervals measure the model. They are no promise, and may reach past one."""
    if not figures or not figures["accepted"]:
        return []
    low, high = errors = figures["selective_risk_interval"]
    lines = [
        f"The 95% intervals are {span(figures['coverage_interval'])} accepted, and "
        f"{span(errors, 2)} error."
    ]
    limit = about["certificate"]["max_risk"] if about["certificate"] else 1
    if low > limit:
        lines.append(
            "That is above the promise: these examples may differ from the certifying ones."
        )
    elif high > limit:
        lines.append("A sample's interval can reach past the promise without breaking it.")
    return lines


def cautions(about: Figures, figures: Figures | None, worst: str | None) -> list[str]:
    weak = text.weak_spot(figures, worst) if figures and worst is not None else None
    repeated = about.get("repeated_input") and describe_repeated(about["repeated_input"])
    return list(filter(None, [weak, repeated, text.unmeasured(about)]))


def labelled(label: str, lines: Sequence[str]) -> list[str]:
    return [("" if place else f"{label}:").ljust(9) + line for place, line in enumerate(lines)]


def summary(about: Figures, figures: Figures | None, worst: str | None, noun: str) -> list[str]:
    """All but the table of targets."""
    gated = [text.gate(about, figures)] if figures and figures.get("foreign_share") else []
    return [
        *filter(None, [text.answer(figures, noun), gain(figures)]),
        "",
        *labelled("Promise", promised(about)),
        *labelled("Test", tested(about, figures) + gated),
        *labelled("Caution", cautions(about, figures, worst)),
    ]
