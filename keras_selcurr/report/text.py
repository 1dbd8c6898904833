"""Figures as sentences and rows, for the terminal and for reports."""

import shlex
from collections.abc import Iterable, Sequence

import numpy as np
from tabulate import tabulate

from keras_selcurr.errors import listed
from keras_selcurr.report.promises import promises
from keras_selcurr.runs.config.bodies import is_dinov2
from keras_selcurr.runs.config.resolved import Resolved, ResolvedModel
from keras_selcurr.runs.config.views import VIEWS
from keras_selcurr.runs.facts import Facts
from keras_selcurr.runs.records import ExportRecord, RunRecord
from keras_selcurr.selection.decisions import Decision
from keras_selcurr.selection.model import ModelRecord
from keras_selcurr.selection.ranking import ACCEPT_ALL, ACCEPT_NONE
from keras_selcurr.selection.rates import interval, percent, span
from keras_selcurr.selection.records import (
    CalibrationResult,
    ForeignRates,
    Metrics,
    Misses,
    Period,
    Rates,
    TagCounts,
)
from keras_selcurr.selection.targets.numbers import amount


def view_description(name: str) -> str:
    return VIEWS[name].description if name in VIEWS else ""


def answer(about: RunRecord, figures: Metrics | None, noun: str) -> str:
    if figures is None:
        return "There are no test examples, so nothing has been measured."
    examples, error = f"{figures.examples:,} {noun}", percent(1 - figures.accuracy, 2)
    if figures.coverage is None:
        return f"No threshold is set. With no abstention, {error} of {examples} are wrong."
    return about.decision.describe_result(figures, examples)


def calibration(result: CalibrationResult, decision: Decision) -> str:
    return (
        f"{decision.verb} {percent(result.coverage)} of {result.examples:,} calibration examples "
        f"at {percent(result.selective_risk, 2)} error."
    )


def misses(name: str, counts: Misses) -> str:
    if not counts.examples:
        return f"None of the examples is truly {name}, so its misses are not measured."
    return (
        f"Of {counts.examples:,} that are truly {name}, {counts.missed:,} are accepted as another "
        f"class: {percent(counts.missed / counts.examples)}, with an interval of "
        f"{span(counts.interval)}."
    )


def tag_rows(figures: Metrics) -> list[list[str]]:
    """Return a header and a row for each tag, the most often wrong first."""

    def cells(own: TagCounts) -> list[str]:
        wrong = own.given - own.right
        found = percent(own.right / own.examples if own.examples else None)
        error = percent(wrong / own.given if own.given else None)
        return [
            f"{own.examples:,}",
            found,
            f"{own.given:,}",
            error,
            span(interval(wrong, own.given)),
        ]

    ranked = sorted(
        figures.per_tag.items(), key=lambda t: (t[1].right - t[1].given, -t[1].examples)
    )
    header = ["Tag", "Examples", "Found", "Given", "Wrong if given", "95% interval"]
    return [header, *([name, *cells(own)] for name, own in ranked)]


def int8_cost(about: ExportRecord) -> str:
    """Compare an int8 export with its float32 model, at the same goal on the same examples."""
    cost, rows = about.int8_cost, []
    assert cost
    for name, counts in (("float32", cost.float32), ("int8", cost.int8)):
        risk = counts.accepted_errors / counts.accepted if counts.accepted else None
        rows.append([name, percent(counts.accepted / counts.examples), percent(risk, 2)])
    header = [
        f"On {cost.int8.examples:,} {cost.split} examples",
        "Coverage",
        "Error among accepted",
    ]
    lost = 100 * (cost.float32.accepted - cost.int8.accepted) / cost.int8.examples
    change = f"int8 {'gains' if lost < 0 else 'costs'} {abs(lost):.1f} points of coverage"
    goal = "risk" if about.certificate else "target coverage"
    lines = [tabulate(rows, header, colalign=("left", "right", "right"))]
    return "\n".join(
        [*lines, f"At the same {goal}, {change}.", *promises(about.rule, about.decision)]
    )


def gate(about: RunRecord, figures: Metrics) -> str:
    share = percent(figures.foreign_share)
    line = f"The gate takes {share} of the examples for foreign, or unlike the training data."
    if about.threshold == ACCEPT_ALL:
        line += " At this coverage they are accepted too."
    return line


def steered(about: ModelRecord) -> str | None:
    if not about.is_tightened:
        return None
    if about.threshold == ACCEPT_NONE:
        return "Steering has stopped the model from accepting anything, as too many checks failed."
    return "Steering has raised the threshold above the certified one, as too many checks failed."


def segment_rows(figures: Metrics) -> list[list[str]]:
    return _rate_rows("Segment", figures.per_segment.items())


def level_rows(figures: Metrics) -> list[list[str]]:
    rows = [["Level", "Answers that end here", "Reach it", "Wrong at it", "95% interval"]]
    for own in figures.levels:
        rates = percent(own.share), percent(own.coverage), percent(own.selective_risk, 2)
        rows.append([str(own.level), *rates, span(own.selective_risk_interval)])
    return rows


def guesses_gain(figures: Metrics, without: Metrics, coverage: float | None) -> str:
    """Compare a model with the one that does not read the guesses, at any target `coverage`."""
    own = "could not be certified"
    if without.coverage is not None:
        risk = percent(without.selective_risk, 2)
        own = f"would accept {percent(without.coverage)} at {risk} error"
    if without.cost is not None:
        own += f", and an input would cost {without.cost:.3g}"
    line = (
        f"Without the guesses, the model {own}. With no abstention, "
        f"{percent(1 - without.accuracy)} would be wrong, and not {percent(1 - figures.accuracy)}."
    )
    if coverage or figures.coverage is None:
        return line
    gain = round(1000 * (figures.coverage - (without.coverage or 0)))
    return (
        f"{line} So 1,000 guesses automate {abs(gain):,} {'fewer' if gain < 0 else 'more'} inputs."
    )


def period_rows(periods: Iterable[Period]) -> list[list[str]]:
    return _rate_rows("Period", ((f"{each.first} to {each.last}", each) for each in periods))


def _rate_rows(noun: str, parts: Iterable[tuple[str, Rates]]) -> list[list[str]]:
    rows = [[noun, "Examples", "Accepted", "Wrong if accepted", "95% interval"]]
    for name, own in parts:
        rates = percent(own.coverage), percent(own.selective_risk)
        rows.append([name, f"{own.examples:,}", *rates, span(own.selective_risk_interval)])
    return rows


def foreign_answer(figures: ForeignRates) -> str:
    share = figures.foreign_share
    gated = "The run has no gate." if share is None else f"The gate refuses {percent(share)}."
    return (
        f"Accepts {figures.accepted:,} of {figures.examples:,} foreign inputs "
        f"({percent(figures.coverage)}; 95% interval {span(figures.coverage_interval)}). "
        f"{gated}"
    )


def weak_spot(figures: Metrics, name: str) -> str:
    """Describe the class with the most errors, and the flag that would let fewer through."""
    rates = figures.per_class[name]
    found = (
        f"The class {name} is much worse: {rates.accepted_errors:,} of its "
        f"{rates.accepted:,} accepted examples are wrong ({percent(rates.selective_risk)})."
    )
    answers = [pair.predicted for pair in figures.confusions or () if pair.label == name]
    limits = "--class-risk limits the error of an answer, so"
    if not answers:
        return f"{found} {limits} give it for the classes that they are taken for."
    error = figures.per_predicted_class[answers[0]].selective_risk or 0
    flag = shlex.quote(f"{answers[0]}={error / 2:.1g}")
    return (
        f"{found} They are most often taken for {answers[0]}. {limits} --class-risk {flag} with "
        "--max-risk would let fewer through."
    )


def cut(about: RunRecord) -> str:
    if about.threshold is None:
        return f"Selector {about.selector}."
    return about.decision.describe_threshold(about.threshold, about.selector)


def unmeasured(about: RunRecord) -> str | None:
    if not (about.data and about.data.extra and (new := about.data.extra.new_classes)):
        return None
    return (
        f"Only the extra data has {listed(new, 20)}, so the run's own figures and certificate say "
        f"nothing about inputs of {'those classes' if new[1:] else 'that class'}."
    )


def table(rows: Sequence[Sequence[str]]) -> str:
    """Format a table with its first column to the left and the others to the right."""
    sides = ["left"] + ["right"] * (len(rows[0]) - 1)
    return tabulate(rows, tablefmt="plain", colalign=sides, disable_numparse=True)


def overall_rows(figures: Metrics) -> list[tuple[str, str, str]]:
    """Return each metric's name, value and meaning."""

    def number(value: float | None) -> str:
        return "–" if value is None else f"{value:.4f}"

    brier = "Brier", number(figures.brier), "Squared error of the probabilities"
    whose = "Of whole sets, with" if figures.per_tag else "With"
    squares = (
        ("MSE", figures.mse, "Mean squared error"),
        ("MAE", figures.mae, "Mean absolute error"),
    )
    return [
        *((name, amount(value), meaning) for name, value, meaning in squares if value is not None),
        ("Accuracy", percent(figures.accuracy, 2), f"{whose} no abstention"),
        ("AURC", percent(figures.aurc, 3), "Mean error over all coverages"),
        ("E-AURC", percent(figures.e_aurc, 3), "AURC above that of a perfect ranking"),
        ("AUGRC", percent(figures.augrc, 3), "Mean share of all examples accepted and wrong"),
        ("AUROC", number(figures.auroc), "How well the score tells right from wrong"),
        ("ECE", percent(figures.ece, 2), "Gap between probability and accuracy"),
        (
            "ECE unscaled",
            percent(figures.ece_unscaled, 2),
            "The same before temperature scaling",
        ),
        ("NLL", number(figures.nll), "Negative log-likelihood"),
        *([] if figures.mse is not None else [brier]),
    ]


def class_rows(figures: Metrics, key: str = "per_class") -> list[list[str]]:
    """Return a header and a row for each class, the highest error first.

    With no threshold, every answer counts.
    """
    is_cut = figures.coverage is not None

    def error(rates: Rates) -> float | None:
        overall = None if rates.accuracy is None else 1 - rates.accuracy
        return rates.selective_risk if is_cut else overall

    def cells(rates: Rates) -> list[str]:
        cut = [percent(rates.coverage), percent(error(rates))]
        cut.append(span(rates.selective_risk_interval))
        return [f"{rates.examples:,}", *(cut if is_cut else []), percent(rates.accuracy)]

    first = "True class" if key == "per_class" else "Answer"
    more = ["Accepted", "Wrong if accepted", "95% interval"] if is_cut else []
    classes = sorted(getattr(figures, key).items(), key=lambda item: -(error(item[1]) or 0))
    header = [first, "Examples", *more, "Right with no abstention"]
    return [header, *([name, *cells(rates)] for name, rates in classes)]


def confusion_rows(figures: Metrics) -> list[list[str]]:
    return [["True class", "Accepted as", "Times"]] + [
        [pair.label, pair.predicted, f"{pair.count:,}"] for pair in figures.confusions or ()
    ]


def describe_plan(config: Resolved, facts: Facts, inputs: str, devices: Sequence[str]) -> str:
    sizes = ", ".join(f"{count:,} {split}" for split, count in facts.examples.items())
    if facts.extra:
        sizes = sizes.replace(" train", f" train ({facts.extra.examples:,} of them extra)")
    changes = [name for name, value in config.augmentation if value]
    labelled = config.target.counted(len(facts.classes))
    learning = config.describe_fit(facts.examples["train"])
    body = f"{config.body} (frozen)" if config.model.frozen else config.body
    if facts.image_shape and is_dinov2(config.body):
        body += f" at {max(*facts.image_shape, config.model.min_side or 0)} pixels"
    return (
        f"Data: {inputs} {labelled}; {sizes}.\n"
        f"Plan: method {config.method}, body {body}, {learning}, augmentation "
        f"{' + '.join(changes) or 'none'}, on {', '.join(devices)}."
    )


def describe_reading(
    model: ResolvedModel, lengths: np.ndarray, has_words: bool, unknown: int
) -> str:
    """Say how much of the texts is read. Both `lengths` and `unknown` count tokens."""
    total = max(1, lengths.sum())

    def unread(tokens: int) -> str:
        rest = np.maximum(lengths - (tokens - 2), 0).sum()
        return f"leaves {rest / total:.1%} of the text unread" if rest else "leaves nothing unread"

    pieces = f"{model.pieces} pieces of " if model.pieces > 1 else ""
    line = (
        f"Texts: the body reads {pieces}{model.max_tokens} tokens, and {unread(model.body_tokens)}."
    )
    if has_words and model.tokens > model.body_tokens:
        line += f" The words view reads {model.tokens:,}, and {unread(model.tokens)}."
    return f"{line} The tokenizer does not know {unknown / total:.2%} of the tokens."
