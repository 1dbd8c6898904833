"""Train the runs of a sweep that its table lacks, and add each run's figures as it ends.

The table, not the run folders, says what is done, so another machine can go on from it.
"""

import csv
import time
from pathlib import Path
from typing import Any

import click
import numpy as np

from keras_selcurr.research.sweep import load_sweep
from keras_selcurr.runs.changes import Store
from keras_selcurr.runs.config.resolved import NetworkConfig
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.metrics import evaluate
from keras_selcurr.selection.rules import fit_rule
from keras_selcurr.selection.rules.rule import Goal
from keras_selcurr.workflows.prepare import Datasets
from keras_selcurr.workflows.train import SweepPart, train_run

COVERAGES = (90, 80, 70)
Row = dict[str, Any]


def by_selector(run: RunFolder, selector: str) -> Row:
    validation, test = run.predictions("validation"), run.predictions("test")
    assert validation and test
    names = ["validation_aurc", "aurc", *(f"risk_{coverage}" for coverage in COVERAGES)]
    values: list[float | None] = [None] * len(names)
    if selector in test.scores:
        validation, test = validation.by(selector), test.by(selector)
        rules = [fit_rule(validation, Goal(coverage / 100)) for coverage in COVERAGES]
        values = [evaluate(split, rules[0]).aurc for split in (validation, test)]
        values += [evaluate(test, rule).selective_risk for rule in rules]
    return {f"{selector}_{name}": value for name, value in zip(names, values, strict=True)}


def figures(run: RunFolder) -> Row:
    config, record, history = run.config(), run.record(), run.history()
    assert (test := record.test) and record.speed and isinstance(config, NetworkConfig)
    selective = config.objective.aims_at_coverage
    return {
        "arm": config.name or config.method,
        "seed": config.seed,
        "steps": history[-1]["step"],
        "precision": record.speed["precision"],
        "training_error": 1 - history[-1]["accuracy"],
        "error": 1 - test.accuracy,
        **by_selector(run, "softmax"),
        **by_selector(run, "head"),
        "violation": abs((test.head_coverage or 0) - config.coverage) if selective else None,
        "ece_unscaled": test.ece_unscaled,
        "ece": test.ece,
    }


def details(run: RunFolder) -> Row:
    """Return the validation losses, and what pairs this run with another on each test example.

    That is whether the example is wrong, its rank by each selector, and whether that accepts it.
    """
    validation, test = run.predictions("validation"), run.predictions("test")
    assert validation and test
    found = {key: [row[key] for row in run.history()] for key in ("step", "val_loss")}
    arrays = found | {"wrong": test.wrong}
    for selector in (name for name in ("softmax", "head") if name in test.scores):
        rule = fit_rule(validation.by(selector), Goal(run.config().coverage))
        ranks = np.unique(test.scores[selector], return_inverse=True)[1]
        arrays[f"{selector}_rank"] = ranks.astype(np.min_scalar_type(len(ranks)))
        arrays[f"{selector}_accepts"] = rule.accepts(test.by(selector))
    return arrays


def read(table: Path) -> list[Row]:
    return list(csv.DictReader(table.read_text().splitlines())) if table.exists() else []


@click.command(help=__doc__)
@click.argument("sweep", type=click.Path(exists=True, path_type=Path))
@click.argument("table", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), help="For the run folders.")
@click.option("--seed", "seeds", multiple=True, type=int, help="Only these.")
@click.option("--arm", "arms", multiple=True, help="Only these.")
@click.option("--detailed", is_flag=True, help="Also keep each run's answers, beside the table.")
def main(
    sweep: Path,
    table: Path,
    out: Path,
    seeds: tuple[int, ...],
    arms: tuple[str, ...],
    detailed: bool,
) -> None:
    loaded: Datasets = {}
    for name, config in load_sweep(sweep, {}).items():
        done = {(row["arm"], int(row["seed"])) for row in read(table)}
        arm, seed = config.name or config.method, config.seed
        if (arm, seed) in done or seed not in (seeds or [seed]) or arm not in (arms or [arm]):
            continue
        began, run = time.process_time(), RunFolder(out / name)
        part = SweepPart(Store(out / "shared"), False, loaded, [])
        train_run(config, run, resume=True, sweep=part)
        row = figures(run) | {"core_seconds": round(time.process_time() - began)}
        table.parent.mkdir(parents=True, exist_ok=True)
        if detailed:
            np.savez_compressed(table.with_name(f"{table.stem}-{arm}-{seed}.npz"), **details(run))
        with table.open("a") as file:
            writer = csv.DictWriter(file, list(row), lineterminator="\n")
            if not file.tell():
                writer.writeheader()
            writer.writerow({k: f"{v:.5g}" if isinstance(v, float) else v for k, v in row.items()})


if __name__ == "__main__":
    main()
