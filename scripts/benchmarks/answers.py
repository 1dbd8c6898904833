"""Numbers, parents or guesses beside their baselines, on the same rows of several splits.

SOURCE is a CSV, and each KEY=VALUE a setting. With tolerance, the baseline is scikit-learn's
boosted trees, ranked by the width between their 10% and 90% quantiles. With hierarchy or
guess_column, it is a run without that. With --rows, so many rows train and certify, and the rest
are the test.
"""

import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from baselines import frames, job_of
from sklearn.ensemble import HistGradientBoostingRegressor

from keras_selcurr.data.job import Job
from keras_selcurr.errors import NotCertifiedError
from keras_selcurr.progress import quietly
from keras_selcurr.runs.config.load import parse_assignments
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.rules import fit_rule
from keras_selcurr.selection.rules.rule import Goal, Rule
from keras_selcurr.workflows.finish import train_in_memory
from keras_selcurr.workflows.thresholds import Result

Figures = dict[str, float | None]
_COVERAGES = (0.7, 0.5)
_RISKS = (0.03, 0.05)


def trained(settings: dict[str, Any]) -> tuple[Job, Result]:
    job = job_of(settings)
    with quietly():
        return job, train_in_memory(job)


def of_numbers(settings: dict[str, Any]) -> Figures:
    """The squared errors are at thresholds that validation has set for each coverage."""
    job, result = trained(settings)
    measured = result.model.measure(result.test)
    assert measured and result.validation
    figures = {"outside": 1 - measured.accuracy, "AURC": measured.aurc, "MSE": measured.mse}
    for coverage in _COVERAGES:
        cut = result.model.calibrated(result.validation, Goal(coverage)).measure(result.test)
        figures[f"MSE at {coverage:.0%}"] = cut.selective_mse if cut else None
    train, test = frames(job)
    both = pd.concat([train, test])
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number").columns, "category"))
    kinds: list[dict[str, Any]] = [{}, *({"loss": "quantile", "quantile": q} for q in (0.1, 0.9))]
    answers, low, high = (
        HistGradientBoostingRegressor(random_state=0, **kind)
        .fit(both[: len(train)], job.splits.train.labels)
        .predict(both[len(train) :])
        for kind in kinds
    )
    wrong = job.target.wrong(answers, job.splits.test.labels)
    return figures | {
        "baseline outside": wrong.mean(),
        "baseline AURC": Curve.of(low - high, wrong).aurc,
    }


def _outputs(validation: Predictions, test: Predictions, risk: float) -> dict[str, np.ndarray]:
    try:
        return fit_rule(validation, Goal(max_risk=risk)).outputs(test)
    except NotCertifiedError:
        return Rule().outputs(test)


def of_parents(settings: dict[str, Any]) -> Figures:
    splits = []
    for own in (settings, settings | {"hierarchy": None}):
        result = trained(own)[1]
        assert result.validation and result.test
        splits.append([result.model.ranked(p) for p in (result.validation, result.test)])
    figures, test = Figures(), splits[0][1]
    for risk in _RISKS:
        ours, flat = (_outputs(held_out, tested, risk) for held_out, tested in splits)
        given, passed = ours[test.target.output], ~flat["accept"]
        at_parent = ours["accept"] & (given >= len(test.classes))
        own = {
            "flat": flat["accept"].mean(),
            "leaves": np.mean(ours["accept"] & ~at_parent),
            "passed on, now accepted": ours["accept"][passed].mean(),
            "with only a parent": at_parent[passed].mean(),
            "parents wrong": test.decision.errors(given, test.labels)[at_parent].sum()
            / max(1, at_parent.sum()),
        }
        figures |= {f"{name} at {risk:.0%}": value for name, value in own.items()}
    return figures


def of_guesses(settings: dict[str, Any]) -> Figures:
    columns = [settings.get(f"{name}_column") for name in ("guess", "confidence")]
    without = dict.fromkeys(("guess_column", "confidence_column"))
    without["data.ignore_columns"] = list(filter(None, columns))
    figures = Figures()
    for name, own in (("", settings), (" without", settings | without)):
        result = trained(own)[1]
        measured = result.model.measure(result.test)
        assert measured
        figures[f"accepted{name}"] = measured.coverage or 0
        figures[f"risk{name}"] = measured.selective_risk
        figures[f"error{name}"] = 1 - measured.accuracy
    return figures


def with_splits(source: str, rows: tuple[int, int], seed: int, folder: str) -> str:
    """Copy a table with a split column. Each class's first row trains, so that all are learnt."""
    table = pd.read_csv(source).sample(frac=1, random_state=seed)
    table = table.iloc[np.argsort(table.duplicated("label").to_numpy(), kind="stable")]
    sizes = [*rows, len(table) - sum(rows)]
    table["split"] = np.repeat(["train", "validation", "test"], sizes)
    table.to_csv(path := Path(folder, "table.csv"), index=False)
    return str(path)


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True))
@click.argument("assignments", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--splits", default=5, show_default=True)
@click.option("--first-seed", default=0, show_default=True)
@click.option("--rows", type=(int, int), metavar="TRAIN VALIDATION")
def main(
    source: str,
    assignments: tuple[str, ...],
    splits: int,
    first_seed: int,
    rows: tuple[int, int] | None,
) -> None:
    settings, figures = parse_assignments(assignments), []
    kinds = {"tolerance": of_numbers, "hierarchy": of_parents, "guess_column": of_guesses}
    if not (measure := next((kinds[key] for key in kinds if key in settings), None)):
        raise click.UsageError(f"Give one of the settings {', '.join(kinds)}.")
    for seed in range(first_seed, first_seed + splits):
        with tempfile.TemporaryDirectory() as folder:
            data = with_splits(source, rows, seed, folder) if rows else source
            figures.append(
                measure({"data": data, "data.split_seed": seed, "seed": seed} | settings)
            )
    table = pd.DataFrame(figures)
    print(pd.concat([table, table.agg(["mean"])]).round(4).to_string())


if __name__ == "__main__":
    main()
