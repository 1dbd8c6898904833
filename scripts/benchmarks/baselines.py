"""The plain command beside the usual baselines, on the same training rows of several splits.

SOURCE is a CSV or a folder of documents, and each KEY=VALUE a setting such as label_column=Status.
Every model is ranked by its own confidence on the test split. Ours has its gate on.
"""

import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from keras_selcurr.data.job import Job
from keras_selcurr.data.readers import reader_of
from keras_selcurr.progress import quietly
from keras_selcurr.runs.config.load import load_config, parse_assignments
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.rules.rule import Goal
from keras_selcurr.workflows.finish import train_in_memory
from keras_selcurr.workflows.prepare import prepare

Figures = dict[str, float]
_FOREIGN_COVERAGE = 0.95
# It runs in AutoGluon's own environment: five bagged folds of each kind of tree, in an ensemble.
_AUTOGLUON = """
import sys, numpy as np, pandas as pd
from autogluon.tabular import TabularPredictor
train, test = (pd.read_csv(f"{sys.argv[1]}/{name}.csv") for name in ("train", "test"))
model = TabularPredictor("label", eval_metric="log_loss", path=f"{sys.argv[1]}/model", verbosity=0)
kinds = {name: {} for name in ("GBM", "CAT", "RF", "XT")}
one_by_one = {"fold_fitting_strategy": "sequential_local"}
model.fit(
    train, time_limit=100, num_cpus=1, num_bag_folds=5, hyperparameters=kinds,
    ag_args_ensemble=one_by_one,
)
np.save(f"{sys.argv[1]}/p.npy", model.predict_proba(test).sort_index(axis=1).to_numpy())
"""


def job_of(settings: dict[str, Any]) -> Job:
    with quietly():
        return prepare(load_config(settings=settings))


def ours(job: Job, foreign: Path | None = None) -> Figures:
    with quietly():
        result = train_in_memory(job)
    measured = result.model.measure(result.test)
    assert measured
    figures = {"error": 1 - measured.accuracy, "AURC": measured.aurc}
    if job.config.max_risk:
        figures |= {"certified": float(not result.refusal), "accepted": measured.coverage or 0}
    if foreign and result.validation:
        loose = result.model.calibrated(result.validation, Goal(_FOREIGN_COVERAGE))
        with quietly():
            texts = np.array(foreign.read_text("utf-8").splitlines(), object)
            figures["foreign accepted"] = loose.predict(texts)["accept"].mean()
    return figures


def frames(job: Job) -> list[pd.DataFrame]:
    """Return the columns that the run reads, for training and test, as pandas reads the file."""
    whole = pd.read_csv(job.config.data.source, na_values="?", skipinitialspace=True)
    read = whole[list(reader_of(job.facts).column_kinds(job.config.data))]
    return [read.iloc[split.names.astype(int)] for split in (job.splits.train, job.splits.test)]


def stock_trees(job: Job) -> np.ndarray:
    train, test = frames(job)
    texts = [column.name for column in job.facts.columns if column.kind == "text"]
    both = pd.concat([train, test]).drop(columns=texts)
    words = both.select_dtypes(exclude="number").columns
    both = both.astype(dict.fromkeys(words, "category"))
    model = HistGradientBoostingClassifier(random_state=0)
    return model.fit(both[: len(train)], job.splits.train.labels).predict_proba(both[len(train) :])


def tf_idf(job: Job) -> np.ndarray:
    """Fit a logistic regression on words and pairs, with its C chosen by cross-validation."""
    train, test = (
        reader_of(job.facts).texts(s.inputs) for s in (job.splits.train, job.splits.test)
    )
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, max_features=50_000)
    search = GridSearchCV(LogisticRegression(max_iter=300), {"C": [1, 10, 100]}, cv=3)
    search.fit(words.fit_transform(train), job.splits.train.labels)
    return search.predict_proba(words.transform(test))


def autogluon(python: str, job: Job) -> np.ndarray:
    train, test = frames(job)
    with tempfile.TemporaryDirectory() as folder:
        train.assign(label=job.splits.train.labels).to_csv(f"{folder}/train.csv", index=False)
        test.to_csv(f"{folder}/test.csv", index=False)
        subprocess.run([python, "-c", _AUTOGLUON, folder], check=True, capture_output=True)
        return np.load(f"{folder}/p.npy")


def judged(probabilities: np.ndarray, job: Job) -> Figures:
    wrong = probabilities.argmax(axis=1) != job.splits.test.labels
    return {"error": wrong.mean(), "AURC": Curve.of(probabilities.max(axis=1), wrong).aurc}


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True))
@click.argument("assignments", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--splits", default=5, show_default=True)
@click.option(
    "--models",
    default="ours",
    help="Any of ours, solved, trees, tf-idf and autogluon, with commas between.",
)
@click.option("--autogluon-python", default="python", help="One that has autogluon.tabular.")
@click.option("--foreign", type=click.Path(path_type=Path), help="Texts of no class, one a line.")
@click.option(
    "--log", type=click.Path(path_type=Path), help="Keep figures here, and go on from it."
)
def main(
    source: str,
    assignments: tuple[str, ...],
    splits: int,
    models: str,
    autogluon_python: str,
    foreign: Path | None,
    log: Path | None,
) -> None:
    given = {"data": source, **parse_assignments(assignments)}
    runs: dict[str, Callable[[dict[str, Any]], Figures]] = {
        "ours": lambda settings: ours(job_of(settings), foreign),
        "solved": lambda settings: ours(job_of(settings | {"method": "solved"}), foreign),
    }
    peers: dict[str, Callable[[Job], np.ndarray]] = {
        "trees": stock_trees,
        "tf-idf": tf_idf,
        "autogluon": lambda job: autogluon(autogluon_python, job),
    }
    done = json.loads(log.read_text()) if log and log.exists() else {}
    for model in models.split(","):
        for seed in range(len(figures := done.setdefault(model, [])), splits):
            settings = given | {"data.split_seed": seed, "seed": seed}
            if model in runs:
                figures.append(runs[model](settings))
            else:
                figures.append(judged(peers[model](job := job_of(settings)), job))
            if log:
                log.write_text(json.dumps(done))
        means = pd.DataFrame(figures[:splits]).mean()
        print(
            f"{model:<10}", ", ".join(f"{k} {100 * v:.2f}%" for k, v in means.items()), flush=True
        )


if __name__ == "__main__":
    main()
