"""Store a release's interface, and runs that it wrote. Never rewrite an earlier release's files.

In a checkout of the release: python -m tests.released.record NAME
"""

import contextlib
import json
import pickle
import shutil
import signal
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from PIL import Image
from sklearn.linear_model import LogisticRegression

import keras_selcurr
from keras_selcurr.sklearn import SelectiveClassifier
from tests.helpers import python
from tests.mixed import customers
from tests.released import cases, surface
from tests.released.surface import run_command
from tests.text_preset import sentences, write_preset


def write_data():
    """Pictures in groups of two; `new.csv` has other groups. Each text has its own ending."""
    random, rows = np.random.default_rng(0), []
    Path("pictures").mkdir()
    for number in range(360):
        label = number // 2 % 2
        pixels = random.integers(0, 200, (4, 4)) + 55 * label
        Image.fromarray(pixels.astype(np.uint8)).save(f"pictures/{number}.png")
        rows.append(f"pictures/{number}.png,{('dark', 'light')[label]},g{number // 2}\n")
    Path("pictures.csv").write_text("image,label,group\n" + "".join(rows[:280]))
    Path("new.csv").write_text("image,label,group\n" + "".join(rows[280:]))
    texts = [
        f"{text} {i},{1 + i % 3 + 5 * (1 - label)},{1 + 5 * label}\n"
        for i, (text, label) in enumerate(sentences(200))
    ]
    Path("texts.csv").write_text("text,votes_no,votes_sí\n" + "".join(texts), "utf-8")
    write_preset(Path("preset"))
    x, y = numbers()
    lines = [f"{a},{b},{c},{label}\n" for (a, b, c), label in zip(x, y, strict=True)]
    Path("numbers.csv").write_text("signal,noise,size,label\n" + "".join(lines))
    short = {"data": "pictures.csv", "method": "mccl-mcls", "epochs": 9, "batch_size": 32}
    Path("short.yaml").write_text(yaml.safe_dump(short | {"training.max_steps": 24}))
    grid = {"base": "short.yaml", "grid": {"method": ["plain", "mccl-mcls"]}}
    Path("sweep.yaml").write_text(yaml.safe_dump(grid))


def numbers():
    """A tenth of the rows are copies of others."""
    random = np.random.default_rng(0)
    x = (random.normal(size=(540, 3)) * [1, 1, 5] + [0, 0, 20]).round(3)
    x = random.permutation(np.concatenate([x, x[:60]]))
    return x, np.where(x[:, 0] + 0.3 * random.normal(size=len(x)) > 0, "high", "low")


def write_tables():
    """Runs of a mixed table, of tags and of costs, with their exports, and a pickle."""
    for suffix, count, seed in (("", 500, 0), ("-later", 40, 1)):
        table = customers(count, seed)
        for name in ("mixed", "costs"):
            table.to_csv(f"{name}{suffix}.csv", index=False)
        marks = {"flies": table["class"] == "pilot", "rich": table["Income (€)"] > 2200}
        tags = pd.DataFrame(marks | {"yes": table.label == "yes"})
        joined = ["|".join(tags.columns[row]) for row in tags.to_numpy()]
        table.assign(label=joined).to_csv(f"tags{suffix}.csv", index=False)
    for name, arguments in cases.TRAIN_TABLES.items():
        run_command("train", *arguments, "--out", name)
    for name, form in cases.EXPORTS:
        run_command("export", name, "--format", form, "--out", f"{name}-{form}")
    table = pd.read_csv("mixed.csv")
    model = SelectiveClassifier(method="auto", max_risk=0.2, class_risk={"yes": 0.15})
    Path("blend.pickle").write_bytes(pickle.dumps(model.fit(table, table.pop("label"))))


def write_project():
    """A project with the first of its checks answered."""
    table = customers(900, seed=2)
    table.pop("label").to_csv("pool-truth.csv", index=False)
    table.to_csv("pool.csv", index=False)
    terms = {"classes": ["no", "yes"], "max_risk": 0.2, "budget": 200}
    project = keras_selcurr.LabellingProject.create("project", data="pool.csv", **terms)
    while project.status["phase"] == "teaching":
        questions = project.ask(20)
        if project.status["phase"] == "teaching":
            project.answer(surface.true_answers(questions))
    project.answer(surface.true_answers(questions))


def describe_tables():
    models = [*cases.TRAIN_TABLES, *(f"{name}-{form}" for name, form in cases.EXPORTS)]
    found = {"later": {model: surface.later_answers(model) for model in models}}
    model, later = pickle.loads(Path("blend.pickle").read_bytes()), pd.read_csv("mixed-later.csv")
    found["blend"] = surface.estimator_answers(model, later.drop(columns="label"))
    with tempfile.TemporaryDirectory() as scratch:
        project = keras_selcurr.LabellingProject(shutil.copytree("project", f"{scratch}/project"))
        found["project"] = {"status": project.status, "labels": project.labels().to_dict("list")}
        found["project"]["finished"] = surface.finished(project)
    return found


def write_stored():
    """Exports, a server's log and pickles."""
    for name in cases.ONNX:
        run_command("export", name, "--format", "onnx", "--out", f"{name}-onnx", "--version", 1)
    surface.served("vectors-onnx", "log.csv", numbers()[0][:40].tolist())
    models = (
        SelectiveClassifier(LogisticRegression(), max_risk=0.2, selector="auto"),
        SelectiveClassifier(max_risk=0.2, method="selectivenet", epochs=4),
    )
    for name, model in zip(cases.ESTIMATORS, models, strict=True):
        Path(f"{name}.pickle").write_bytes(pickle.dumps(model.fit(*numbers())))
    run = keras_selcurr.load("vectors")
    run.predict(cases.ROWS)
    Path("run.pickle").write_bytes(pickle.dumps(run))


def describe_stored():
    found = {
        "splits": {name: surface.splits(name) for name in cases.TRAIN_SINCE},
        "monitor": json.loads(run_command("monitor", "vectors-onnx", "log.csv", "--json")),
    }
    for name in cases.ESTIMATORS:
        model = pickle.loads(Path(f"{name}.pickle").read_bytes())
        found[name] = surface.estimator_answers(model, cases.ROWS)
        found[f"{name}'s rule"] = [model.selector_, model.threshold_, model.certificate_]
    with tempfile.TemporaryDirectory() as scratch:
        found["in use"] = surface.in_use("vectors", "numbers.csv", scratch)
    return found


def write_runs():
    for name, arguments in (cases.TRAIN | cases.TRAIN_SINCE).items():
        run_command("train", *arguments, "--out", name)
    shutil.copytree("certified", "recalibrated")
    run_command("calibrate", "recalibrated", "--data", "new.csv", "--max-risk", 0.4)
    run_command("score", *cases.PICTURES, "--epochs", 2, "--out", "scores.csv")
    run_command(*cases.SWEEP)
    command = [Path(a).resolve() if a == "short.yaml" else a for a in cases.INTERRUPTED]
    stop = ["tests/programs/interrupted.py", "SIGTERM", "step", "Training", 9]
    python(*stop, *command, Path("interrupted").resolve(), status=128 + signal.SIGTERM)


def describe():
    found = {"commands": surface.commands(), "python": surface.documented_names()}
    inputs = cases.INPUTS | cases.INPUTS_SINCE
    found["answers"] = {name: surface.answers(name, x) for name, x in inputs.items()}
    for name, inputs in cases.INPUT_FILES.items():
        with tempfile.TemporaryDirectory() as scratch:
            found[name] = surface.outputs(Path(shutil.copytree(name, f"{scratch}/run")), inputs)
    return found | describe_stored() | describe_tables()


def anonymous(entry):
    entry.uid = entry.gid = entry.mtime = 0
    entry.uname = entry.gname = ""
    return None if entry.name.endswith(".lock") else entry


if __name__ == "__main__":
    target = Path(__file__).resolve().with_name(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_data()
        write_runs()
        write_stored()
        write_tables()
        write_project()
        Path("interface.json").write_text(json.dumps(describe(), indent=1, sort_keys=True))
        for file in (f for f in Path().rglob("*") if f.suffix in cases.WITH_PATHS):
            file.write_text(file.read_text("utf-8").replace(folder, cases.HERE), "utf-8")
        with tarfile.open(target.with_suffix(".tar.xz"), "w:xz") as archive:
            archive.add(".", filter=anonymous)
