"""Draw tables of docs/results.md, and their plot, from the runs' figures in docs/trials/.

Each table stands between the comments `<!-- NAME -->` and `<!-- end -->`.
"""

import csv
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from scipy.special import stdtrit

from keras_selcurr.research.differences import paired_difference, spread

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
CURRICULA = ["plain", "selectivenet", "curriculum", "curriculum-vanilla", "curriculum-transfer"]

# A measure's name and its column.
Measure = tuple[str, str]
# A claim, its table, the arm that should be lower, the other arm, and the measure.
Claim = tuple[str, str, str, str, Measure]
_RISK = ("Error at 80% coverage", "{}_risk_80")
_AURC = ("AURC", "{}_aurc")
_ECE = ("ECE", "ece_unscaled")
_ERROR = ("Test error", "error")
_SN = "selectivenet"
_CL = "curriculum"
CURRICULUM_CLAIMS: list[Claim] = [
    ("SelectiveNet beats a softmax threshold", "cifar10", _SN, "plain", _RISK),
    ("It does so over all coverages", "cifar10", _SN, "plain", _AURC),
    ("The curriculum beats SelectiveNet", "cifar10", _CL, _SN, _RISK),
    ("It beats an easy-first curriculum", "cifar10", _CL, "curriculum-vanilla", _RISK),
    ("MCD beats transfer difficulty", "cifar10", _CL, "curriculum-transfer", _RISK),
    ("It keeps closer to its coverage", "cifar10", _CL, _SN, ("Violation", "violation")),
    ("On CIFAR-100, SelectiveNet beats softmax", "cifar100", _SN, "plain", _RISK),
    ("On CIFAR-100, the curriculum beats SelectiveNet", "cifar100", _CL, _SN, _RISK),
]
_SCALED_ECE = ("ECE with a temperature", "ece")
_HUMAN = "hccl-hcls"
_MODEL = "mccl-mcls"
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
]
# The images have all eight methods, and so more claims.
IMAGE_CLAIMS = [
    *CONFIDENCE_CLAIMS,
    ("Smoothing by model confidence calibrates better", "mcls", "ls", _ECE),
    ("It is more accurate too", "mcls", "ls", _ERROR),
    ("The whole method calibrates better than plain training", _HUMAN, "plain", _ECE),
    ("It is more accurate than plain training", _HUMAN, "plain", _ERROR),
]
_MARKS = (("softmax", "o", "#0072B2", -0.12), ("head", "s", "#E69F00", 0.12))


class Trials:
    def __init__(self, name: str) -> None:
        self.rows = list(csv.DictReader((DOCS / f"trials/{name}.csv").read_text().splitlines()))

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


def curricula(name: str) -> str:
    t = Trials(name)
    return t.table(
        CURRICULA,
        lambda arm: {
            "Training error": t.mean(arm, "training_error"),
            "Test error with no abstention": t.mean(arm, "error"),
            "Error at 90, 80 and 70% coverage": " / ".join(
                t.mean(arm, f"{own_selector(arm)}_risk_{coverage}") for coverage in (90, 80, 70)
            ),
            "AURC": t.mean(arm, f"{own_selector(arm)}_aurc"),
            "AURC by its softmax": t.mean(arm, "softmax_aurc"),
            "Coverage violation": t.mean(arm, "violation"),
        },
    )


def claims(rows: Sequence[Claim], beside_paper: bool = False) -> str:
    lines = []
    for claim, name, ours, theirs, (measure, column) in rows:
        t = Trials(name)
        first, second = ((arm, column.format(own_selector(arm))) for arm in (ours, theirs))
        paired = paired_difference(t.by_seed(*first), t.by_seed(*second))
        verdict = "Too few seeds"
        if paired and paired["interval"]:
            low, high = paired["interval"]
            verdict = "**Yes**" if high < 0 else "**No, the reverse**" if low > 0 else "Not seen"
        line = {
            "Claim": claim,
            "Measure": f"{measure}: `{ours}` minus `{theirs}`",
            "Difference": difference(paired) if paired else "",
        }
        if beside_paper:
            a, b = PUBLISHED[ours], PUBLISHED[theirs]
            line["The paper's"] = f"{a[column] - b[column]:+.1f}" if column in a else ""
        lines.append(line | {"Verdict": verdict})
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


def on_table(name: str, rows: Sequence[tuple[str, str, str, Measure]]) -> list[Claim]:
    return [(claim, name, ours, theirs, measure) for claim, ours, theirs, measure in rows]


def cost() -> str:
    rows = [row for file in (DOCS / "trials").glob("*.csv") for row in Trials(file.stem).rows]
    hours = sum(float(row["core_seconds"]) for row in rows) / 3600
    return f"The {len(rows)} runs in `docs/trials/` took {hours:.1f} core-hours."


def filled(page: str) -> str:
    parts = {
        "cifar10": curricula("cifar10"),
        "cifar100": curricula("cifar100"),
        "curriculum_claims": claims(CURRICULUM_CLAIMS),
        "confidence_claims": claims(on_table("wikiart", CONFIDENCE_CLAIMS)),
        "heads": heads("cifar10"),
        "fashion": heads("fashion"),
        "wikiart": confidence("wikiart"),
        "cifar10h": confidence("cifar10h", beside_paper=True),
        "image_claims": claims(on_table("cifar10h", IMAGE_CLAIMS), beside_paper=True),
        "cost": cost(),
    }
    pattern = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    return pattern.sub(lambda found: f"{found[1]}\n{parts[found[2]]}\n\n{found[3]}", page)


def plot(file: Path) -> None:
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
    with matplotlib.rc_context({"svg.hashsalt": "selcurr", "svg.fonttype": "none"}):
        figure.savefig(file, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    results = DOCS / "results.md"
    results.write_text(filled(results.read_text("utf-8")), "utf-8")
    plot(DOCS / "trials/heads.svg")
