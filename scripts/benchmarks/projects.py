"""How often a labelling project's promise is false, in simulated projects.

Usage: projects [COUNT] [FIRST]    By default 600, from seed 0.

Each pool has 2,000 vectors of three overlapping classes, and a target of 10% at δ = 0.1 that only
a part of them can meet. The truth is measured on 40,000 fresh inputs. No run is written.
Whoever retargets aims for 3% at first, and then takes the strictest target that the checks certify.
"""

import contextlib
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from keras_selcurr import LabellingProject, NotCertifiedError
from keras_selcurr.labelling.checked import CheckedModel
from keras_selcurr.progress import quietly

RISK = 0.1
STRICT = 0.03
DELTA = 0.1
POOL = 2000
FRESH = 40_000
BUDGET = 350
HABITS = ("careful", "skips", "corrects", "tries again", "has repeats", "retargets")


def draw(random: np.random.Generator, centres: np.ndarray, count: int) -> tuple[Any, Any]:
    labels = random.choice(len(centres), count, p=[0.55, 0.35, 0.1])
    return centres[labels] + random.normal(size=(count, centres.shape[1])), labels


def work(project: LabellingProject, truth: np.ndarray, habit: str, random: Any) -> None:
    """Answer all that is asked, and finish."""
    slips = dict[str, int]()
    while len(questions := project.ask(50)):
        answers = {example: truth[int(example)] for example in questions.example}
        some = [example for example in answers if random.random() < 0.03]
        if habit == "skips":
            answers |= dict.fromkeys(some)
        if habit == "corrects":
            slips |= {example: answers[example] for example in some}
            answers |= {example: (answers[example] + 1) % 3 for example in some}
        project.answer(answers)
    project.answer(slips)
    if project.status["phase"] == "paused":
        project.go_on(check=True)
        return work(project, truth, habit, random)
    with contextlib.suppress(NotCertifiedError):
        project.finish()
    return None


def simulate(seed: int, folder: Path) -> dict[str, Any]:
    random, habit = np.random.default_rng(seed), HABITS[seed % len(HABITS)]
    centres = random.uniform(1.7, 2.3) * np.eye(3, 4)
    (x, y), (fresh, fresh_labels) = draw(random, centres, POOL), draw(random, centres, FRESH)
    if habit == "has repeats":  # by accident, so they do not recur
        rows = random.integers(0, POOL * 2 // 3, POOL)
        x, y = x[rows], y[rows]
    terms: Any = {
        "max_risk": STRICT if habit == "retargets" else RISK,
        "budget": BUDGET,
        "seed": seed,
        "delta": DELTA,
    }
    settings = {"method": "solved", "body": "identity"}
    project = LabellingProject.create(folder, data=x, classes=range(3), settings=settings, **terms)
    models = []
    with (
        mock.patch.object(CheckedModel, "publish", lambda own, _: models.append(own.result.model)),
        mock.patch("keras_selcurr.api.labelling.Run"),
    ):
        work(project, y, habit, random)
        if habit == "tries again":
            project.go_on(budget=2 * BUDGET, again=True)
            work(project, y, habit, random)
        if habit == "retargets" and not project.status["best"]:
            bounds = project.status["attempts"][0]["outcome"]["bounds"]
            project.go_on(max_risk=min(bound["max_risk"] for bound in bounds))
    if not (best := project.status["best"]):
        return {"habit": habit, "certified": False, "broken": False}
    answers = models[-1].predict(fresh.astype(np.float32))
    risk = np.mean((answers["label_index"] != fresh_labels)[answers["accept"]])
    kept = project.labels().query("source == 'model'")
    wrong = kept.label.astype(int) != y[kept.index]
    aside = np.load(folder / "pool.npz")["aside"][kept.index]
    return {
        "habit": habit,
        "certified": True,
        "broken": risk > best["max_risk"],
        "accepted": answers["accept"].mean(),
        "risk": risk,
        "aside error": wrong[aside].mean(),
        "aside above": wrong[aside].mean() > best["max_risk"],
        "rest error": wrong[~aside].mean(),
        "rest above": wrong[~aside].mean() > best["max_risk"],
    }


if __name__ == "__main__":
    count, first = map(int, (*sys.argv[1:], *("600", "0")[len(sys.argv) - 1 :]))
    results = []
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as name, quietly(warns=False):
            results.append(simulate(seed, Path(name, "project")))
    table = pd.DataFrame(results).set_index("habit").astype(float)
    print(
        pd.concat([table.groupby("habit").mean(), table.mean().to_frame("all").T])
        .round(3)
        .to_string()
    )
