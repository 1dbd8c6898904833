"""A labelling project that is answered from published labels, beside `train` on as many at random.

SOURCE is a CSV, or a folder with pictures in a folder for each class. Both runs are measured on
--test, or else on a quarter of SOURCE that is kept from the pool. With --guess-column nothing is
kept back, and the rival is a threshold on the guesses' confidence, certified on a random sample.
"""

import contextlib
import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

import keras_selcurr
from keras_selcurr import InputError, LabellingProject, NotCertifiedError, Run
from keras_selcurr.progress import quietly

Figures = dict[str, Any]


def read(source: Path, label_column: str) -> pd.DataFrame:
    if source.is_dir():
        paths = sorted(source.glob("*/*"))
        return pd.DataFrame({"image": map(str, paths), "label": [p.parent.name for p in paths]})
    return pd.read_csv(source).rename(columns={label_column: "label"}).astype({"label": str})


def on_test(run: Run | None, test: pd.DataFrame, name: str) -> Figures:
    if not len(test):
        return {}
    figures = run.evaluate(test) if run else {"coverage": 0, "selective_risk": None}
    error = figures["selective_risk"]
    return {
        f"{name} accepts": figures["coverage"],
        f"{name} error": np.nan if error is None else error,
    }


def asked(pool: pd.DataFrame, test: pd.DataFrame, folder: Path, **terms: Any) -> Figures:
    names = pool["image"] if "image" in pool else pool.index.astype(str)
    truth, run = dict(zip(names, pool["label"], strict=True)), None
    classes = sorted(set(truth.values()))
    project = LabellingProject.create(
        folder / "project", data=pool.drop(columns="label"), classes=classes, **terms
    )
    while len(questions := project.ask(50)):
        project.answer({example: truth[example] for example in questions.example})
    status = project.status
    with contextlib.suppress(NotCertifiedError):
        run = project.finish()
    kept = project.labels().query("source == 'model'")
    return {
        "answers": status["answers"],
        "checks": sum(attempt["checks"] for attempt in status["attempts"]),
        "certified": run is not None,
        "forecast": status["plan"]["coverage"],
        **on_test(run, test, "label"),
        "kept": len(kept),
        "kept error": (kept.label != kept.example.map(truth)).mean(),
    }


def at_random(
    pool: pd.DataFrame, test: pd.DataFrame, folder: Path, budget: int, max_risk: float, seed: int
) -> Figures:
    sample, run = pool.sample(budget, random_state=seed), None
    sample = sample[sample.groupby("label").label.transform("size") > 1]  # train needs two
    test = test.assign(is_known=test.label.isin(sample.label))
    known = test[test.pop("is_known")]
    with contextlib.suppress(NotCertifiedError, InputError):
        run = keras_selcurr.train(
            data=sample, test_data=known, max_risk=max_risk, out=folder / "run"
        )
    return on_test(run, known, "train")


def by_confidence(
    pool: pd.DataFrame, guess: str, confidence: str, budget: int, max_risk: float, seed: int
) -> Figures:
    sample = pool.sample(budget, random_state=seed)
    rest, kept = pool.drop(sample.index), 0

    def sureness(rows: pd.DataFrame) -> np.ndarray:  # as the probability of "the guess is right"
        above = 0.51 + 0.48 * rows[confidence].to_numpy() / pool[confidence].max()
        return np.column_stack([1 - above, above])

    with contextlib.suppress(NotCertifiedError):
        right = (sample[guess] == sample["label"]).astype(int)
        certificate = keras_selcurr.certify(sureness(sample), right, max_risk=max_risk)
        kept = int(certificate.accept(sureness(rest)).sum())
    return {"random kept": kept}


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.argument("budget", type=int)
@click.argument("max_risk", type=float)
@click.option("--label-column", default="label")
@click.option("--test", type=click.Path(exists=True, path_type=Path))
@click.option("--guess-column")
@click.option("--confidence-column")
@click.option("--seeds", default=5)
@click.option("--first-seed", default=0)
def main(
    source: Path, label_column: str, test: Path | None, seeds: int, first_seed: int, **terms: Any
) -> None:
    data, results = read(source, label_column), []
    guessing = terms["guess_column"], terms["confidence_column"]
    for seed in range(first_seed, first_seed + seeds):
        held = data.sample(frac=0 if test or guessing[0] else 0.25, random_state=seed)
        pool = data.drop(held.index).reset_index(drop=True)
        tested, same = (
            read(test, label_column) if test else held,
            (terms["budget"], terms["max_risk"], seed),
        )
        with tempfile.TemporaryDirectory() as name, quietly(warns=False):
            figures = asked(pool, tested, Path(name), seed=seed, **terms)
            if guessing[0]:
                figures |= by_confidence(pool, *guessing, *same)
            else:
                figures |= at_random(pool, tested, Path(name), *same)
        results.append(figures)
        print(seed, ", ".join(f"{key} {value:.4g}" for key, value in figures.items()), flush=True)
    print(pd.DataFrame(results).agg(["mean", "sem"]).T.round(4))


if __name__ == "__main__":
    main()
