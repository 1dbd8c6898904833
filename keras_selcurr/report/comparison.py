"""A comparison's tables, for the terminal and the page."""

from typing import Any

from keras_selcurr.report import text

Grid = list[list[str]]

# Each measure's heading, the factor that it is shown times, and its decimals.
MEASURES = {
    "selective_risk": ("Error among accepted, %", 100, 2),
    "coverage": ("Coverage reached, %", 100, 1),
    "aurc": ("AURC, %", 100, 3),
    "coverage_violation": ("Coverage violation at g ≥ 0.5, points", 100, 1),
    "steps_to_converge": ("Steps to converge", 1, 0),
    "accuracy": ("Accuracy with no abstention, %", 100, 2),
    "ece": ("ECE, %", 100, 2),
    "ece_unscaled": ("ECE before temperature scaling, %", 100, 2),
    "training_seconds": ("Training seconds, any reference model included", 1, 0),
}
_PAIRED = ("selective_risk", "aurc", "accuracy", "ece_unscaled")
_NOUNS = {
    "coverage": "coverage",
    "selective_risk": "error among accepted",
    "aurc": "AURC",
    "accuracy": "accuracy",
}
# By whether the goal is a certified risk.
_VERDICTS = {
    True: {
        "better": "accepts more than {}, and the gain is beyond chance",
        "worse": "accepts less than {}, and the loss is beyond chance",
        "unclear": "accepts about as much as {}: the difference is within chance",
    },
    False: {
        "better": "errs less than {}, and the gain is beyond chance",
        "worse": "errs more than {}, and the loss is beyond chance",
        "unclear": "errs about as often as {}: the difference is within chance",
    },
}
_TWO_MODELS = (
    "These intervals are about the trained models with their thresholds. To judge a method, "
    "compare several seeds of it."
)


def tables(comparison: dict[str, Any]) -> list[tuple[str, Grid]]:
    """Return a titled table for each measure, with arms down and target coverages across."""
    rows = comparison["rows"]
    shown = [
        (MEASURES[name][0], _grid(rows, [_spread(row, name) for row in rows])) for name in MEASURES
    ]
    differences = [
        (
            f"{MEASURES[name][0]}: minus {_baseline(comparison)}, with paired 95% interval",
            _grid(rows, [_difference(row["differences"][name], name) for row in rows]),
        )
        for name in _PAIRED
    ]
    repeats = [f"{max(1, len(row['seeds']))} × {'/'.join(row['selectors'])}" for row in rows]
    everything = [shown[0], differences[0], *shown[1:], *differences[1:]]
    everything.append(("Seeds × selector", _grid(rows, repeats)))
    return [(heading, grid) for heading, grid in everything if len(grid) > 1]


def _grid(rows: list[dict[str, Any]], cells: list[str | None] | list[str]) -> Grid:
    at = {(row["name"], row["goal"]): cell for row, cell in zip(rows, cells, strict=True) if cell}
    goals = sorted({row["goal"] for row in rows}, reverse=True)
    arms = dict.fromkeys(arm for arm, _ in at)
    return [["Target coverage", *goals]] + [
        [a, *(at.get((a, g), "–") for g in goals)] for a in arms
    ]


def _spread(row: dict[str, Any], name: str) -> str | None:
    (_, factor, digits), values = MEASURES[name], row[name]
    if values["mean"] is None:
        return None
    cell = f"{factor * values['mean']:,.{digits}f}"
    if values["deviation"] is not None:
        cell += f" ± {factor * values['deviation']:,.{digits}f}"
    return cell + (
        f" ({values['n']} of {len(row['seeds'])})" if values["n"] < len(row["seeds"]) else ""
    )


def _difference(difference: dict[str, Any] | None, name: str) -> str | None:
    if difference is None:
        return None
    _, factor, digits = MEASURES[name]
    mean, *ends = (
        f"{factor * v:+.{digits}f}" for v in (difference["mean"], *(difference["interval"] or ()))
    )
    return f"{mean} [{', '.join(ends)}]" if ends else mean


def verdict(row: dict[str, Any]) -> str | None:
    """Judge a row against the baseline: by coverage at a certified risk, and else by error."""
    name = "coverage" if row["target_coverage"] is None else "selective_risk"
    sources = (row["differences"].get(name), (row["on_examples"] or {}).get(name))
    interval = next((each["interval"] for each in sources if each and each["interval"]), None)
    if interval is None:
        return None
    if interval[0] <= 0 <= interval[1]:
        return "unclear"
    return "better" if (interval[0] > 0) == (name == "coverage") else "worse"


def verdicts(comparison: dict[str, Any]) -> list[str]:
    """Write a paragraph for each run that stands alone against the baseline's."""
    paragraphs = []
    for row in (row for row in comparison["rows"] if row["on_examples"]):
        changes = (
            f"{_NOUNS[name]} {_difference(difference, name)}"
            for name, difference in row["on_examples"].items()
        )
        finding = _VERDICTS[row["target_coverage"] is None][row["verdict"] or "unclear"]
        paragraphs.append(
            f"At {_goal(row)}, {row['name']} {finding.format(_baseline(comparison))}. On the same "
            f"examples, in points, with 95% intervals: {'; '.join(changes)}."
        )
    rows = comparison["rows"]
    is_pair = len(rows) == 2 and rows[0]["arm"] != rows[1]["arm"]
    if is_pair and rows[0]["goal"] != rows[1]["goal"]:
        goals = " and ".join(_goal(row) for row in rows)
        return [f"No verdict: the runs were cut for {goals}. To cut both alike, add --coverage."]
    if is_pair and not paragraphs and all(len(row["seeds"]) == 1 for row in rows):
        return ["No verdict: the runs have different test examples. Judge them with --data."]
    return [*paragraphs, _TWO_MODELS] if paragraphs else []


def _goal(row: dict[str, Any]) -> str:
    return row["goal"] if row["target_coverage"] is None else f"coverage {row['goal']}"


def _baseline(comparison: dict[str, Any]) -> str | None:
    rows = comparison["rows"]
    return next((row["name"] for row in rows if row["arm"] == comparison["baseline"]), None)


def replacement_lines(result: dict[str, Any]) -> list[str]:
    """Give the verdict on a new run against an old one, and then what it rests on."""
    old, new, verdict, by = (result[key] for key in ("old", "new", "verdict", "decided_by"))
    is_better, why = verdict == "better", "No measure differs beyond chance."
    if by in _NOUNS:
        is_higher = result["differences"][by]["mean"] > 0
        why = f"Its {_NOUNS[by]} is {'higher' if is_higher else 'lower'}, beyond chance."
    elif by:
        why = f"Only {(old if is_better else new)['run']} breaks its promise on these examples."
    finding = "no clear change from" if by is None else f"{verdict} than"
    left_out = result["left_out"]
    seen = f"On {result['examples']:,} examples" + (
        f", leaving out {left_out:,} that either run trained on." if left_out else "."
    )
    if count := result["set_threshold"]:
        seen += f" {count:,} of them set a run's threshold, so they cannot show it to be too loose."
    return [
        f"Verdict: {new['run']} is {finding} {old['run']}. {why}",
        seen,
        *(f"{side['run']}: {reason}" for side in (old, new) for reason in side["broken"]),
    ]


def replacement_rows(result: dict[str, Any]) -> Grid:
    rows = [["Measure", "Old", "New", "New minus old, with 95% interval"]]
    for name in _NOUNS:
        heading, factor, digits = MEASURES[name]
        values = (result[side][name] for side in ("old", "new"))
        cells = ["–" if value is None else f"{factor * value:.{digits}f}" for value in values]
        rows.append([heading, *cells, _difference(result["differences"].get(name), name) or "–"])
    return rows


def comparison_text(comparison: dict[str, Any]) -> str:
    parts = [f"{heading}\n{text.table(grid)}" for heading, grid in tables(comparison)]
    return "\n\n".join(
        [
            *verdicts(comparison),
            f"On {comparison['split']} data; mean ± standard deviation over seeds.",
            *parts,
        ]
    )
