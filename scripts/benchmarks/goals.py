"""Tags or costs beside the usual baseline, on the same training rows of several splits.

SOURCE is a CSV, and each KEY=VALUE a setting. With tags=true, the baseline is a logistic regression
for each tag on the body's features. With review_cost, it is scikit-learn's boosted trees,
calibrated over five folds, under the same rule of least expected cost.
"""

from typing import Any

import click
import numpy as np
import pandas as pd
from baselines import frames, job_of
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier

from keras_selcurr.data.job import Job
from keras_selcurr.progress import quietly
from keras_selcurr.runs.config.load import parse_assignments
from keras_selcurr.selection.decisions.cheapest import Cheapest
from keras_selcurr.workflows.finish import train_in_memory
from keras_selcurr.workflows.thresholds import Result

Figures = dict[str, float | None]
_STRENGTHS = (1, 10, 100, 1000)


def of_tags(job: Job, result: Result) -> Figures:
    """The validation split chooses the baseline's strength, by micro-F1."""
    measured, encoder = result.model.measure(result.test), result.model.predictor.encoder
    assert measured
    width, splits = encoder.text_part.width, job.splits
    with quietly():
        x = {k: encoder.features(v.inputs, "")[:, :width] for k, v in vars(splits).items()}
    x = {name: rows / np.linalg.norm(rows, axis=1, keepdims=True) for name, rows in x.items()}

    def f1(model: Any, split: str, average: str = "micro") -> float:
        truth = getattr(splits, split).labels
        return f1_score(truth, model.predict(x[split]), average=average, zero_division=np.nan)

    models = (OneVsRestClassifier(LogisticRegression(C=c, max_iter=300)) for c in _STRENGTHS)
    fitted = (model.fit(x["train"], splits.train.labels) for model in models)
    best = max(fitted, key=lambda model: f1(model, "validation"))
    return {
        "micro-F1": measured.micro_f1,
        "macro-F1": measured.macro_f1,
        "sets wrong": 1 - measured.accuracy,
        "found": measured.found or 0,
        "risk": measured.selective_risk,
        "baseline micro-F1": f1(best, "test"),
        "baseline macro-F1": f1(best, "test", "macro"),
    }


def of_costs(job: Job, result: Result) -> Figures:
    measured, table = result.model.measure(result.test), result.model.decision
    assert measured and isinstance(table, Cheapest)
    train, test = frames(job)
    both = pd.concat([train, test])
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number").columns, "category"))
    figures = {"cost": measured.cost, "automating all": measured.cost_automating_all}
    for method in ("sigmoid", "isotonic"):
        trees = CalibratedClassifierCV(
            HistGradientBoostingClassifier(random_state=0), method=method
        )
        trees.fit(both[: len(train)], job.splits.train.labels)
        expected = table.expected(trees.predict_proba(both[len(train) :]), np)
        unchecked = table.incurred(expected.argmin(axis=1), job.splits.test.labels)
        is_cheaper = expected.min(axis=1) <= table.costs.review
        figures[f"trees, {method}"] = np.where(is_cheaper, unchecked, table.costs.review).mean()
    return figures


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True))
@click.argument("assignments", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--splits", default=5, show_default=True)
def main(source: str, assignments: tuple[str, ...], splits: int) -> None:
    figures = []
    for seed in range(splits):
        given = {"data": source, "data.split_seed": seed, "seed": seed}
        job = job_of(given | parse_assignments(assignments))
        with quietly():
            result = train_in_memory(job)
        figures.append((of_costs if job.config.goal.costs else of_tags)(job, result))
    table = pd.DataFrame(figures)
    print(pd.concat([table, table.agg(["mean"])]).round(4).to_string())


if __name__ == "__main__":
    main()
