"""Draw tables of docs/results.md, and their plots, from the runs' figures in docs/trials/.

Each table stands between the comments `<!-- NAME -->` and `<!-- end -->`.
"""

import csv
import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import stdtrit

from keras_selcurr.research.differences import differences, influences, paired_difference, spread
from keras_selcurr.selection.ranking import Curve

DOCS = Path(__file__).parents[2] / "docs"
HEADS = [
    "plain",
    "selectivenet",
    "out-of-fold",
    "corrected",
    "ranked",
    "distilled",
    "gamblers",
    "sat",
]
# The confidence paper's table 1 for ResNet-34, in %. Its accuracies are given as errors.
PUBLISHED = {
    "plain": {"error": 16.50, "ece_unscaled": 11.98},
    "ls": {"error": 15.22, "ece_unscaled": 7.05},
    "mcls": {"error": 14.63, "ece_unscaled": 5.57},
    "hcls": {"error": 14.40, "ece_unscaled": 5.03},
    "mccl-mcls": {"error": 13.42, "ece_unscaled": 5.60},
    "mccl-hcls": {"error": 13.82, "ece_unscaled": 6.23},
    "hccl-mcls": {"error": 13.81, "ece_unscaled": 5.43},
    "hccl-hcls": {"error": 13.19, "ece_unscaled": 4.73},
}
# The curriculum paper's tables 1, 8 and 7 at a coverage of 80%: error, violation and steps.
PUBLISHED_CURRICULA = {
    "plain": ("", "", ""),
    "selectivenet": (" (3.47)", " (3.7)", " (115,000)"),
    "curriculum": (" (3.02)", " (3.4)", " (74,000)"),
}

# The tables of that paper's runs, by their epochs. The paper's own have 300.
LENGTHS = {300: "full-length", 60: "cifar10-full"}

# Each measure has a name and a column.
_ECE = ("ECE", "ece_unscaled")
_ERROR = ("Test error", "error")
_SN = "selectivenet"
_CL = "curriculum"
# A claim, its table, the arm that should be lower, and the other arm.
CURRICULUM_CLAIMS = [
    ("The curriculum beats an easy-first one", "cifar10", _CL, "curriculum-vanilla"),
    ("MCD beats transfer difficulty", "cifar10", _CL, "curriculum-transfer"),
    ("On CIFAR-100, SelectiveNet beats softmax", "cifar100", _SN, "plain"),
    ("On CIFAR-100, the curriculum beats SelectiveNet", "cifar100", _CL, _SN),
]
# Each side is an arm and a selector.
PAIRS = {
    "`selectivenet` minus `plain`": ((_SN, "head"), ("plain", "softmax")),
    "`curriculum` minus `plain`": ((_CL, "head"), ("plain", "softmax")),
    "`curriculum` minus `selectivenet`": ((_CL, "head"), (_SN, "head")),
    "`selectivenet`: head minus softmax": ((_SN, "head"), (_SN, "softmax")),
    "`curriculum`: head minus softmax": ((_CL, "head"), (_CL, "softmax")),
}
_SCALED_ECE = ("ECE with a temperature", "ece")
_HUMAN = "hccl-hcls"
_MODEL = "mccl-mcls"
# A claim, the arm that should be lower, the other arm, and the measure.
CONFIDENCE_CLAIMS = [
    ("Smoothing improves calibration", "ls", "plain", _ECE),
    ("It still does after a temperature", "ls", "plain", _SCALED_ECE),
    ("Smoothing raises accuracy", "ls", "plain", _ERROR),
    ("Smoothing by human confidence calibrates better", "hcls", "ls", _ECE),
    ("It is more accurate too", "hcls", "ls", _ERROR),
    ("A curriculum improves calibration further", _HUMAN, "hcls", _ECE),
    ("It raises accuracy further", _HUMAN, "hcls", _ERROR),
    ("Human confidence calibrates better than the model's", _HUMAN, _MODEL, _ECE),
    ("It is more accurate than the model's", _HUMAN, _MODEL, _ERROR),
    ("Smoothing by model confidence calibrates better", "mcls", "ls", _ECE),
    ("It is more accurate too", "mcls", "ls", _ERROR),
    ("The whole method calibrates better than plain training", _HUMAN, "plain", _ECE),
    ("It is more accurate than plain training", _HUMAN, "plain", _ERROR),
]
_MARKS = (("softmax", "o", "#0072B2", -0.12), ("head", "s", "#E69F00", 0.12))


class Trials:
    def __init__(self, name: str) -> None:
        self.name = name
        self.rows = list(csv.DictReader((DOCS / f"trials/{name}.csv").read_text().splitlines()))

    def details(self, arm: str) -> dict[str, dict[str, np.ndarray]]:
        """Return the losses and test answers of each seed, in the seeds' order."""
        seeds = sorted(self.by_seed(arm, "error"), key=int)
        return {s: dict(np.load(DOCS / f"trials/{self.name}-{arm}-{s}.npz")) for s in seeds}

    def by_seed(self, arm: str, column: str) -> dict[str, float]:
        """In %."""
        own = (row for row in self.rows if row["arm"] == arm and row[column])
        return {row["seed"]: 100 * float(row[column]) for row in own}

    def mean(self, arm: str, column: str, digits: int = 1) -> str:
        values = list(self.by_seed(arm, column).values())
        return f"{spread(values)['mean']:.{digits}f}" if values else ""

    def minus(self, ours: tuple[str, str], theirs: tuple[str, str], digits: int = 1) -> str:
        """Each is an arm and a column."""
        paired = paired_difference(self.by_seed(*ours), self.by_seed(*theirs))
        return difference(paired, digits) if paired and ours != theirs else ""

    def table(self, arms: Sequence[str], cells: Callable[[str], dict[str, str]]) -> str:
        rows = [
            {"Method": f"`{arm}`", "Seeds": str(seeds)} | cells(arm)
            for arm in arms
            if (seeds := len(self.by_seed(arm, "error")))
        ]
        return markdown(rows)


def markdown(rows: Sequence[dict[str, str]]) -> str:
    lines = ["| " + " | ".join(line) + " |" for line in (rows[0], *(r.values() for r in rows))]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def difference(paired: dict[str, Any], digits: int = 1) -> str:
    mean, *ends = (f"{v:+.{digits}f}" for v in (paired["mean"], *(paired["interval"] or ())))
    return f"{mean} [{', '.join(ends)}]" if ends else mean


def own_selector(arm: str) -> str:
    return "softmax" if arm == "plain" else "head"


def steps_to_converge(t: Trials, arm: str) -> str:
    """List, by seed, the step at which the validation loss first reaches SelectiveNet's lowest."""
    lowest = {seed: run["val_loss"].min() for seed, run in t.details(_SN).items()}
    runs = ((run, lowest[seed]) for seed, run in t.details(arm).items() if seed in lowest)
    reached = (run["step"][run["val_loss"] <= target] for run, target in runs)
    return "; ".join(f"{steps[0]:,.0f}" if len(steps) else "never" for steps in reached)


def curricula() -> str:
    lines = []
    for (epochs, name), arm in itertools.product(LENGTHS.items(), PUBLISHED_CURRICULA):
        t, own = Trials(name), own_selector(arm)
        error, violation, steps = PUBLISHED_CURRICULA[arm] if epochs == 300 else ("", "", "")
        accepted = [run[f"{own}_accepts"].mean() for run in t.details(arm).values()]
        reached = steps_to_converge(t, arm) if own == "head" else ""  # `plain` has another loss
        line = {
            "Epochs": str(epochs),
            "Method": f"`{arm}`",
            "Error with no abstention": t.mean(arm, "error", 2),
            "Coverage reached": f"{100 * np.mean(accepted):.1f}",
            "Error at 80% coverage": t.mean(arm, f"{own}_risk_80", 2) + error,
            "The same by its softmax": t.mean(arm, "softmax_risk_80", 2),
            "AURC": t.mean(arm, f"{own}_aurc", 2),
            "AURC by its softmax": t.mean(arm, "softmax_aurc", 2),
            "Coverage violation": t.mean(arm, "violation") + violation,
            "Steps to converge, by seed": reached + steps,
        }
        lines.append(line)
    return markdown(lines)


def pairs() -> str:
    """Give each difference with its intervals over the test examples, and over the seeds."""
    lines = {title: {"Difference in the error at 80% coverage": title} for title in PAIRS}
    for (epochs, name), (title, sides) in itertools.product(LENGTHS.items(), PAIRS.items()):
        t = Trials(name)
        ours, theirs = (
            {
                seed: influences(run[f"{by}_rank"].astype(int), run["wrong"], run[f"{by}_accepts"])
                for seed, run in t.details(arm).items()
            }
            for arm, by in sides
        )
        seeds, key = sorted(ours.keys() & theirs.keys()), "selective_risk"
        a, b = ({key: _averaged([side[s][key] for s in seeds])} for side in (ours, theirs))
        first, second = ((arm, f"{by}_risk_80") for arm, by in sides)
        over_images = differences(a, b, np.arange(len(a[key][1])))[key]
        lines[title][f"{epochs} epochs, over images"] = difference(over_images, 2)
        lines[title][f"{epochs} epochs, over seeds"] = t.minus(first, second, 2)
    return markdown(list(lines.values()))


def _averaged(runs: Sequence[tuple[float, np.ndarray]]) -> list[Any]:
    """Return the mean of some runs' measure in %, and each example's influence on that mean."""
    return [100 * np.mean(part, axis=0) for part in zip(*runs, strict=True)]


def verdict(t: Trials, ours: str, theirs: str, column: str) -> str:
    """Say whether our arm is the lower one, with the difference. `{}` stands for its selector."""
    sides = (t.by_seed(arm, column.format(own_selector(arm))) for arm in (ours, theirs))
    if not (paired := paired_difference(*sides)):
        return ""
    said = "Too few seeds"
    if paired["interval"]:
        low, high = paired["interval"]
        said = "**Yes**" if high < 0 else "**No, the reverse**" if low > 0 else "Not seen"
    return f"{said}: {difference(paired)}"


def curriculum_claims() -> str:
    lines = [
        {
            "Claim": claim,
            "Error at 80% coverage": f"`{ours}` minus `{theirs}`",
            "Verdict": verdict(Trials(name), ours, theirs, "{}_risk_80"),
        }
        for claim, name, ours, theirs in CURRICULUM_CLAIMS
    ]
    return markdown(lines)


def confidence_claims() -> str:
    lines = []
    for claim, ours, theirs, (measure, column) in CONFIDENCE_CLAIMS:
        a, b = PUBLISHED[ours], PUBLISHED[theirs]
        line = {
            "Claim": claim,
            "Measure": f"{measure}: `{ours}` minus `{theirs}`",
            "On texts": verdict(Trials("wikiart"), ours, theirs, column),
            "On images": verdict(Trials("cifar10h"), ours, theirs, column),
            "The paper's, on images": f"{a[column] - b[column]:+.1f}" if column in a else "",
        }
        lines.append(line)
    return markdown(lines)


def heads(name: str) -> str:
    t = Trials(name)
    return t.table(
        HEADS,
        lambda arm: {
            "Test error with no abstention": t.mean(arm, "error"),
            "Validation AURC": t.mean(arm, f"{own_selector(arm)}_validation_aurc", 2),
            "Test AURC": t.mean(arm, column := f"{own_selector(arm)}_aurc", 2),
            "Test AURC minus that of `plain`": t.minus((arm, column), ("plain", "softmax_aurc"), 2),
            "Test AURC by its softmax": t.mean(arm, "softmax_aurc", 2),
        },
    )


def confidence(name: str, beside_paper: bool = False) -> str:
    t = Trials(name)

    def cells(arm: str) -> dict[str, str]:
        ours = {
            "Training error": t.mean(arm, "training_error"),
            "Test error": t.mean(arm, "error"),
            "ECE": t.mean(arm, "ece_unscaled"),
            "ECE with a temperature": t.mean(arm, "ece"),
            "AURC": t.mean(arm, "softmax_aurc"),
        }
        theirs = " / ".join(f"{figure:.2f}" for figure in PUBLISHED[arm].values())
        return ours | {"The paper's error and ECE": theirs} if beside_paper else ours

    return t.table(list(PUBLISHED), cells)


def cost() -> str:
    rows = [row for file in (DOCS / "trials").glob("*.csv") for row in Trials(file.stem).rows]
    seconds = [float(row["core_seconds"]) for row in rows if row["core_seconds"]]
    return f"The {len(seconds)} runs on processors took {sum(seconds) / 3600:.1f} core-hours."


def filled(page: str) -> str:
    parts = {
        "curricula": curricula(),
        "pairs": pairs(),
        "curriculum_claims": curriculum_claims(),
        "confidence_claims": confidence_claims(),
        "heads": heads("cifar10"),
        "fashion": heads("fashion"),
        "wikiart": confidence("wikiart"),
        "cifar10h": confidence("cifar10h", beside_paper=True),
        "cost": cost(),
    }
    pattern = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    return pattern.sub(lambda found: f"{found[1]}\n{parts[found[2]]}\n\n{found[3]}", page)


def plot_heads() -> Figure:
    figure, titles = Figure((8, 3), layout="constrained"), ("CIFAR-10", "Fashion-MNIST")
    for axes, name, title in zip(
        figure.subplots(1, 2), ("cifar10", "fashion"), titles, strict=True
    ):
        t = Trials(name)
        arms = [arm for arm in HEADS if t.by_seed(arm, "error")]
        for selector, marker, colour, shift in _MARKS:
            found = {a: spread([*t.by_seed(a, f"{selector}_aurc").values()]) for a in arms}
            shown = {arms.index(arm) + shift: each for arm, each in found.items() if each["n"]}
            halves = [
                stdtrit(e["n"] - 1, 0.975) * e["deviation"] / e["n"] ** 0.5 if e["n"] > 1 else 0
                for e in shown.values()
            ]
            means, label = [each["mean"] for each in shown.values()], f"by {selector}"
            axes.errorbar(means, list(shown), xerr=halves, fmt=marker, color=colour, label=label)
        axes.set(title=title, xlabel="Test AURC, % (lower is better)", ylim=(len(arms) - 0.5, -0.5))
        axes.set_yticks(range(len(arms)), arms)
        axes.spines[["top", "right"]].set_visible(False)
    legend = axes.get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=2, frameon=False)
    return figure


def plot_curricula() -> Figure:
    figure = Figure((8, 6), layout="constrained")
    rows = figure.subplots(len(LENGTHS), 2, width_ratios=(3, 2))
    for (epochs, name), (risk, loss) in zip(LENGTHS.items(), rows, strict=True):
        _draw_curricula(Trials(name), risk, loss)
        risk.set_title(f"{epochs} epochs", loc="left")
    rows[0, 0].legend(frameon=False)
    return figure


def _draw_curricula(t: Trials, risk: Axes, loss: Axes) -> None:
    """Draw each arm's risk-coverage curves and validation loss, as means over its seeds."""
    coverages = np.arange(20, 101)
    for arm, colour in zip(PUBLISHED_CURRICULA, ("black", "#E69F00", "#0072B2"), strict=True):
        runs = list(t.details(arm).values())
        for selector, line in {"softmax": ":", own_selector(arm): "-"}.items():
            curves = [Curve.of(run[f"{selector}_rank"], run["wrong"]) for run in runs]
            errors = [100 * curve.risk_at(coverages / 100) for curve in curves]
            label = f"{arm} by {selector}"
            risk.plot(coverages, np.mean(errors, axis=0), line, color=colour, label=label)
        if arm != "plain":  # its loss is another function
            losses = np.mean([run["val_loss"] for run in runs], axis=0)
            loss.plot(runs[0]["step"], losses, color=colour)
    risk.set(xlabel="Coverage, %", ylabel="Test error among the accepted, %", ylim=(0, None))
    loss.set(xlabel="Step", ylabel="Validation loss", ylim=(0.2, 1))
    loss.locator_params("x", nbins=4)
    for axes in (risk, loss):
        axes.spines[["top", "right"]].set_visible(False)


if __name__ == "__main__":
    results = DOCS / "results.md"
    results.write_text(filled(results.read_text("utf-8")), "utf-8")
    plots = {"heads": plot_heads(), "curricula": plot_curricula()}
    with matplotlib.rc_context({"svg.hashsalt": "selcurr", "svg.fonttype": "none"}):
        for stem, plot in plots.items():
            plot.savefig(DOCS / f"trials/{stem}.svg", metadata={"Date": None, "Creator": None})
