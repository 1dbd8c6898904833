"""The papers' tables over runs, sweeps and the original code's results. No TensorFlow."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr.data.outputs import Output
from keras_selcurr.errors import InputError, check_rate, listed, suggestion
from keras_selcurr.progress import warn
from keras_selcurr.report.comparison import MEASURES, verdict
from keras_selcurr.report.views import COVERAGES
from keras_selcurr.research.arms import Trial, find, group, restated
from keras_selcurr.research.differences import on_examples, paired_difference, spread
from keras_selcurr.research.original_files import read_original_results
from keras_selcurr.runs.config.objectives import OBJECTIVES
from keras_selcurr.selection.ranking import Curve

Row = dict[str, Any]

_LOSS_KEYS = ("objective.", "smoothing.", "coverage", "seed", "body", "data.")


def compare(
    paths: Sequence[Path],
    baseline: str | None,
    report: Output | None,
    split: str = "test",
    selectors: Sequence[str] = (),
    coverages: Sequence[float] = (),
) -> dict[str, Any]:
    for coverage in coverages:
        check_rate(coverage, "--coverage", one_allowed=True)
    warnings: list[str] = []
    trials, result_files = find(paths, warnings)
    if result_files and split != "test":
        raise InputError(f"{result_files[0]} has test results only. Leave it or --split out.")
    trials = restated(trials, split, list(dict.fromkeys(selectors)), sorted(set(coverages)))
    arms = group(trials)
    if not arms and not result_files:
        raise InputError(f"There is nothing to compare. {' '.join(warnings)}")
    names = _names(arms, paths)
    baseline = _baseline(
        arms, {name: arm for arm, name in names.items()}.get(str(Path(baseline or "")), baseline)
    )
    cells = {
        (arm, goal): [trial for trial in members if trial.goal == goal]
        for arm, members in arms.items()
        for goal in sorted({trial.goal for trial in members}, reverse=True)
    }
    measured = {key: [(t, _measure(t, trials)) for t in cell] for key, cell in cells.items()}
    rows = [
        _row(arm, goal, cell, measured.get((baseline or "", goal), []) if arm != baseline else [])
        for (arm, goal), cell in measured.items()
    ]
    rows += [row for path in result_files for row in _original_rows(path)]
    rows = [
        row | {"name": names.get(row["arm"], row["arm"]), "verdict": verdict(row)} for row in rows
    ]
    warnings += _caveats(cells, trials, bool(result_files))
    for warning in warnings:
        warn(warning)
    comparison = {
        "format": 1,
        "split": split,
        "baseline": baseline,
        "rows": rows,
        "warnings": warnings,
    }
    if report:
        from keras_selcurr.report.pages import render  # Matplotlib is slow to import

        page = render("comparison.html", comparison=comparison, curves=_curves(cells, names))
        report.write([page])
    return comparison


def _names(arms: dict[str, list[Trial]], paths: Sequence[Path]) -> dict[str, str]:
    """Call an arm by its folder, if it is the only arm of one run that was given by itself."""
    runs = {arm: {trial.run.path for trial in trials} for arm, trials in arms.items()}
    alone = {
        arm: min(own)
        for arm, own in runs.items()
        if len(own) == 1 and list(runs.values()).count(own) == 1
    }
    return {
        arm: str(path)
        for arm, path in alone.items()
        if path in paths and not arms[arm][0].settings["name"]
    }


def _baseline(arms: dict[str, list[Trial]], wanted: str | None) -> str | None:
    if wanted is not None and wanted not in arms:
        raise InputError(f"--baseline must name an arm, got {wanted}. {suggestion(wanted, arms)}")
    usual = (a for m in ("selectivenet", "plain") for a in arms if a.split()[0] == m)
    return wanted or next(usual, next(iter(arms), None))


def _measure(trial: Trial, trials: list[Trial]) -> dict[str, float | None]:
    test, violation = getattr(trial.record, trial.split), None
    if OBJECTIVES[trial.settings["objective.kind"]].aims_at_coverage:
        violation = abs(test.head_coverage - trial.settings["coverage"])
    return {name: getattr(test, name, None) for name in MEASURES} | {
        "coverage_violation": violation,
        "steps_to_converge": _steps_to_converge(trial, trials),
        "training_seconds": trial.seconds,
    }


def _steps_to_converge(trial: Trial, trials: list[Trial]) -> float | None:
    """Count the steps until the validation loss is as low as SelectiveNet's lowest.

    Only runs with the same loss and seed are held against each other.
    """
    keys = [key for key in trial.settings if key.startswith(_LOSS_KEYS)]
    peers = [
        t for t in trials if t.history and all(t.settings[k] == trial.settings[k] for k in keys)
    ]
    if not trial.history or all(_losses(peer) == _losses(trial) for peer in peers):
        return None  # it would be measured against itself
    # Without a run that has no curriculum, the target is the lowest loss that every peer reached.
    yardsticks = [peer for peer in peers if peer.settings["curriculum.kind"] == "none"] or peers
    target = max(min(row["val_loss"] for row in peer.history) for peer in yardsticks)
    return next((row["step"] for row in trial.history if row["val_loss"] <= target), None)


def _losses(trial: Trial) -> list[float]:
    return [row["val_loss"] for row in trial.history]


Measured = list[tuple[Trial, dict[str, float | None]]]


def _row(arm: str, goal: str, cell: Measured, baseline: Measured) -> Row:
    def by_seed(measured: Measured, name: str) -> dict[tuple[int, str], float]:
        values: dict[tuple[int, str], list[float]] = {}
        for trial, measures in measured:
            if (value := measures[name]) is not None:
                values.setdefault((trial.settings["seed"], trial.test_data), []).append(value)
        return {seed: statistics.fmean(repeats) for seed, repeats in values.items()}

    return {
        "arm": arm,
        "goal": goal,
        "target_coverage": cell[0][0].record.target_coverage,
        "selectors": sorted({trial.record.selector for trial, _ in cell}),
        "runs": [str(trial.run.path) for trial, _ in cell],
        "seeds": sorted({trial.settings["seed"] for trial, _ in cell}),
        **{name: spread(list(by_seed(cell, name).values())) for name in MEASURES},
        "differences": {
            name: paired_difference(by_seed(cell, name), by_seed(baseline, name))
            for name in MEASURES
        },
        "on_examples": on_examples(cell[0][0], baseline[0][0])
        if len(cell) == len(baseline) == 1
        else None,
    }


def _original_rows(path: Path) -> list[Row]:
    rows = []
    for result in read_original_results(path):
        violation = abs(result.coverage - result.target_coverage)
        arms = {"head": {"selective_risk": result.selective_risk, "coverage_violation": violation}}
        if result.mc_dropout_risk is not None:
            arms["mc-dropout"] = {"selective_risk": result.mc_dropout_risk}
        for selector, values in arms.items():
            values["coverage"] = result.coverage
            rows.append(
                {
                    "arm": f"original {path.stem}" + ("" if selector == "head" else " baseline"),
                    "goal": f"{result.target_coverage:g}",
                    "target_coverage": result.target_coverage,
                    "selectors": [selector],
                    "runs": [str(path)],
                    "seeds": [],
                    **{n: spread([values[n]] if n in values else []) for n in MEASURES},
                    "differences": dict.fromkeys(MEASURES),
                    "on_examples": None,
                }
            )
    return rows


def _caveats(
    cells: dict[tuple[str, str], list[Trial]], trials: list[Trial], has_original: bool
) -> list[str]:
    caveats = []
    by_test = {trial.test_data: trial.run.path for trial in trials}
    if len(by_test) > 1:
        caveats.append(
            f"The runs did not use the same test data: {listed(by_test.values(), 4)} differ. Only "
            "runs with the same test data are paired. To judge two runs on recent examples, add "
            "--data SOURCE."
        )
    for (arm, goal), cell in cells.items():
        if len({(trial.settings["seed"], trial.test_data) for trial in cell}) < len(cell):
            caveats.append(f"Runs of {arm} at {goal} share a seed, and count as one repeat.")
    if has_original and trials:
        caveats.append(
            "The original's results do not record their test data, and give the error at g > 0.5, "
            "so read it beside the coverage reached."
        )
    return caveats


def _curves(
    cells: dict[tuple[str, str], list[Trial]], names: dict[str, str]
) -> dict[str, list[Any]]:
    """Return every arm's mean risk-coverage curve, for each goal."""
    curves: dict[str, list[Any]] = {}
    for (arm, goal), cell in cells.items():
        risks = []
        for trial in cell:
            shown = trial.predictions()
            curve = Curve.of(shown.scores[trial.record.selector], shown.wrong)
            risks.append(curve.risk_at(COVERAGES))
        curves.setdefault(goal, []).append((names.get(arm, arm), COVERAGES, np.mean(risks, axis=0)))
    return curves
