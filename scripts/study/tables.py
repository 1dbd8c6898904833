"""Print the tables of docs/results.md from the study's sweeps, and draw its plot.

Usage: tables.py FOLDER PLOT.svg [validation]
"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from scipy.special import stdtrit

from keras_selcurr.experiments.compare import compare

Row = dict[str, Any]
METHODS = ["plain", "selectivenet", "curriculum", "curriculum-vanilla", "gamblers", "sat"]
MENDS = ["small-lambda", "balanced-pacing", "by-confidence", "taught", "second-phase", "longer"]
PARTS = ["flips", "smoothing", "averaging", "dropping", "pretrained"]
COVERAGES = [0.9, 0.8, 0.7]
# No other arm shares their loss, so there is nothing for them to converge to.
OWN_LOSS = ("small-lambda", "taught")
TITLES = {"cifar10": "CIFAR-10", "fashion": "Fashion-MNIST", "noisy": "Noisy CIFAR-10"}

root, split = Path(sys.argv[1]), (sys.argv[3:] or ["test"])[0]


def rows(sweep: str, arms: Iterable[str], selector: str, coverage: float = 0.8) -> dict[str, Row]:
    """By arm, each paired with the first."""
    runs = [run for arm in arms for run in sorted((root / sweep).glob(f"seed=*[,=]{arm}"))]
    first = compare(runs[:1], None, None, split)["baseline"]
    found = compare(runs, first, None, split, [selector], [coverage])["rows"]
    return {row["arm"]: row for row in found}


def half_width(values: dict[str, Any]) -> float:
    return stdtrit(values["n"] - 1, 0.975) * values["deviation"] / values["n"] ** 0.5


def cell(row: Row | None, name: str, interval: bool = True, digits: int = 1) -> str:
    if row is None or row[name]["mean"] is None:
        return ""
    mean = f"{100 * row[name]['mean']:.{digits}f}"
    return f"{mean} ± {100 * half_width(row[name]):.{digits}f}" if interval else mean


def difference(row: Row, name: str, digits: int = 1) -> str:
    if (paired := row["differences"][name]) is None:
        return ""
    return "{:+.{d}f} [{:+.{d}f}, {:+.{d}f}]".format(
        *(100 * v for v in (paired["mean"], *paired["interval"])), d=digits
    )


def table(title: str, header: list[str], body: Iterable[list[str]]) -> None:
    lines = ["| " + " | ".join(line) + " |" for line in (header, *body)]
    print(f"\n{title}\n", lines[0], "|---" * len(header) + "|", *lines[1:], sep="\n")


def by_both_selectors(sweep: str, arms: list[str], digits: int) -> None:
    at = {
        selector: [
            rows(sweep, arms[selector == "head" and arms[0] == "plain" :], selector, c)
            for c in COVERAGES
        ]
        for selector in ("softmax", "head")
    }
    body = []
    for arm in arms:
        own = at["softmax"][1][arm]
        line = [f"`{arm}`", f"{100 - 100 * own['accuracy']['mean']:.1f}"]
        for found in at.values():
            risks = [cell(each.get(arm), "selective_risk", False) for each in found]
            line += [
                " / ".join(risks) if all(risks) else "",
                cell(found[1].get(arm), "aurc", digits=digits),
            ]
        steps, selective = own["steps_to_converge"], own["coverage_violation"]["n"]
        reached = f"{steps['mean']:.0f} ({steps['n']})" if steps["n"] else "never"
        body.append(
            [
                *line,
                cell(own, "coverage_violation"),
                reached if selective and arm not in OWN_LOSS else "",
            ]
        )
    header = ["Error", "By softmax", "AURC", "By head", "AURC", "Violation", "Steps"]
    table(TITLES[sweep], ["", *header], body)


def confidence() -> None:
    arms = ["plain", "ls", "mcls", "hcls", "mccl-mcls", "mccl-hcls", "hccl-mcls", "hccl-hcls"]
    arms += ["ls-large", "mcls-large", "hcls-large"]
    for sweep in ("cifar10h", "wikiart"):
        found, names = rows(sweep, arms, "softmax"), ("accuracy", "ece_unscaled", "ece", "aurc")
        body = ([f"`{arm}`", *(cell(found[arm], name) for name in names)] for arm in arms)
        table(sweep, ["", "Accuracy", "ECE", "ECE, scaled", "AURC"], body)


def against_the_first(sweeps: list[str], arms: list[str], digits: int = 1) -> None:
    found = [rows(sweep, arms, "auto") for sweep in sweeps]
    body = []
    for arm in arms:
        body.append([f"`{arm}`"])
        for row in (each[arm] for each in found):
            error = f"{100 - 100 * row['accuracy']['mean']:.1f}"
            aurc = [cell(row, "aurc", False, digits), difference(row, "aurc", digits)]
            body[-1] += [error, *aurc, f"{row['training_seconds']['mean']:.0f}"]
    header = ["Error", "AURC", f"Minus `{arms[0]}`", "Seconds"]
    table(", ".join(sweeps), ["", *header * len(sweeps)], body)


def plot(file: Path) -> None:
    figure = Figure((8, 3.6), layout="constrained")
    for axes, (sweep, arms) in zip(
        figure.subplots(1, 2), (("cifar10", METHODS), ("fashion", METHODS + MENDS)), strict=True
    ):
        for selector, style in (("softmax", "o#0072B2"), ("head", "s#E69F00")):
            found = rows(sweep, arms[selector == "head" :], selector)
            aurc = [row["aurc"] for row in found.values()]
            axes.errorbar(
                [100 * each["mean"] for each in aurc],
                [arms.index(arm) for arm in found],
                xerr=[100 * half_width(each) for each in aurc],
                fmt=style[0],
                color=style[1:],
                label=f"by {selector}",
            )
        axes.set(title=TITLES[sweep], xlabel="AURC, % (lower is better)", xlim=(0, None))
        axes.set_yticks(range(len(arms)), arms)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    with matplotlib.rc_context({"svg.hashsalt": "selcurr", "svg.fonttype": "none"}):
        figure.savefig(file, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    by_both_selectors("cifar10", METHODS, 1)
    by_both_selectors("fashion", METHODS + MENDS, 2)
    confidence()
    against_the_first(["cifar10", "noisy"], METHODS + PARTS)
    against_the_first(["held-out"], ["plain", "curriculum", "recommended"], 2)
    against_the_first(["text"], ["frozen", "frozen-curriculum", "frozen-distilbert", "fine-tuned"])
    plot(Path(sys.argv[2]))
