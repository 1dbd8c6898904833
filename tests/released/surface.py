"""What a program can see of keras-selcurr, as plain values.

`record.py` stores these for a release, and the tests beside it hold today's code to them. Only
public names are used, so that this file runs on any version.
"""

import csv
import dataclasses
import inspect
import io
import json
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import click
import numpy as np
import pandas as pd
import tensorflow as tf
import tensorflow_text  # noqa: F401 (a text model's operations)
from click.testing import CliRunner

import keras_selcurr
from keras_selcurr.cli import main
from keras_selcurr.sklearn import SelectiveClassifier


def commands():
    def flag(parameter):
        default = parameter.default if isinstance(parameter.default, str | int | float) else None
        return {
            "required": parameter.required,
            "values": parameter.nargs,
            "repeats": parameter.multiple,
            "switch": getattr(parameter, "is_flag", False),
            "default": default,
            "type": parameter.type.name,
            "choices": dict.fromkeys(getattr(parameter.type, "choices", ()), True),
        }

    def parameters(command):
        arguments = [p for p in command.params if isinstance(p, click.Argument)]
        options = [p for p in command.params if p not in arguments]
        named = {name: flag(p) for p in options for name in p.opts + p.secondary_opts}
        return named | {f"argument {place}": flag(p) for place, p in enumerate(arguments)}

    return {name: parameters(command) for name, command in {"": main, **main.commands}.items()}


def documented_names():
    """The public names, and those of their methods whose docstrings list arguments."""

    def parameters(function):
        return {
            p.name: {
                "place": place if p.kind is p.POSITIONAL_OR_KEYWORD else None,
                "required": p.default is p.empty and "VAR" not in p.kind.name,
                "default": None if p.default is p.empty else repr(p.default),
            }
            for place, p in enumerate(inspect.signature(function).parameters.values())
        }

    found, public = {}, {name: getattr(keras_selcurr, name) for name in keras_selcurr.__all__}
    for name, thing in (public | {"SelectiveClassifier": SelectiveClassifier}).items():
        is_error = inspect.isclass(thing) and issubclass(thing, Exception)
        found[name] = {} if is_error else parameters(thing)
        ours = [own for own in getattr(thing, "__mro__", ()) if "keras_selcurr" in own.__module__]
        for member, value in (pair for own in ours for pair in vars(own).items()):
            value = getattr(value, "__func__", value)
            if not member.startswith("_") and "Args:" in (value.__doc__ or ""):
                found[f"{name}.{member}"] = parameters(getattr(thing, member))
    return found


def run_command(*arguments, status=0):
    result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def keys(value):
    """The keys of JSON at every depth. A list stands for its first item."""
    if isinstance(value, list):
        return keys(value[0]) if value else {}
    return {key: keys(item) for key, item in value.items()} if isinstance(value, dict) else {}


def columns(text):
    return ",".join(next(csv.reader(io.StringIO(text))))


def signatures(folder):
    def specs(tensors):
        return {name: f"{t.dtype.name} {t.shape}" for name, t in tensors.items()}

    model = tf.saved_model.load(str(folder))
    return {
        name: {
            # As one value, since a caller must give every input.
            "inputs": str(specs(function.structured_input_signature[1])),
            "outputs": specs(function.structured_outputs),
        }
        for name, function in model.signatures.items()
    } | {"about": keys(json.loads(model.about().numpy()))}


def outputs(run, inputs):
    """What a certified run holds, and what the commands print for it. `inputs` is a file."""

    def printed(*arguments, status=0):
        return keys(json.loads(run_command(*arguments, "--json", status=status)))

    found = {
        "files": dict.fromkeys(sorted(p.name for p in run.iterdir() if p.name != ".lock"), True),
        "signatures": signatures(run / "saved_model"),
        "evaluate": printed("evaluate", run),
        "compare": printed("compare", run),
        "predict": printed("predict", run, inputs),
        "predict's columns": columns(run_command("predict", run, inputs)),
        "refusal": printed("calibrate", run, "--max-risk", 1e-4, status=3),
    }
    for name in ("metrics.json", "run.json", "cost.json", "saved_model/assets.extra/selcurr.json"):
        found[name] = keys(json.loads((run / name).read_text()))
    for name in ("history.csv", "difficulty.csv"):
        found[name] = columns((run / name).read_text())
    for split in ("validation", "test"):
        file = run / f"predictions/{split}.npz"
        with np.load(file) as arrays:
            found[file.name] = {k: f"{a.dtype.kind}, {a.ndim} axes" for k, a in arrays.items()}
    found["evaluate a file"] = printed("evaluate", "--predictions", file)
    found["calibrate a file"] = printed(
        "calibrate", "--predictions", file, "--coverage", 0.5, "--selector", "auto"
    )
    found["calibrate"] = printed("calibrate", run, "--max-risk", 0.45)
    return found


def answers(run, inputs):
    given = keras_selcurr.load(run).predict(inputs)
    return {field.name: getattr(given, field.name).tolist() for field in dataclasses.fields(given)}


def estimator_answers(model, rows):
    methods = ("predict", "predict_proba", "accept", "foreign", "confidence")
    return {name: getattr(model, name)(rows).tolist() for name in methods}


def served(export, log, rows):
    """The keys of a server's replies. It adds the answers to `log`."""
    line = [sys.executable, "-m", "keras_selcurr", "serve", export, "--port", "0", "--log", log]
    with subprocess.Popen([*line, "--name", "m"], stdout=subprocess.PIPE, text=True) as server:
        address = re.search(r"http://\S+/", server.stdout.readline())[0] + "v1/models/m"

        def ask(path, body=None):
            with urllib.request.urlopen(
                address + path, body and json.dumps(body).encode()
            ) as reply:
                return keys(json.load(reply))

        try:
            return {
                "status": ask(""),
                "metadata": ask("/metadata"),
                "by rows": ask(":predict", {"instances": rows}),
                "by columns": ask(":predict", {"inputs": rows}),
            }
        finally:
            server.terminate()


def in_use(run, inputs, scratch):
    """The keys and columns of what a run of vectors gives later: answers, exports and a log."""
    scratch = Path(scratch)
    answers, findings, log = (scratch / f"{name}.csv" for name in ("answers", "findings", "log"))
    run_command("predict", run, inputs, "--top", 2, "--keep", "size", "--out", answers)
    run_command("audit", "--data", inputs, "--out", findings)
    run_command("export", run, "--format", "onnx", "--out", scratch / "onnx", "--version", 1)
    return {
        "server": served(scratch / "onnx", log, [[0.0, 0.0, 20.0]]),
        "selcurr.json": keys(json.loads((scratch / "onnx/1/selcurr.json").read_text())),
        "monitor": keys(json.loads(run_command("monitor", run, answers, "--json"))),
        **{file.name: columns(file.read_text()) for file in (answers, findings, log)},
    }


def splits(run):
    """The names of a run's held-out examples."""
    return {
        split: np.load(f"{run}/predictions/{split}.npz")["examples"].tolist()
        for split in ("validation", "test")
    }


def later_answers(model):
    """What a run or an export of `cases.TRAIN_TABLES` answers to its later inputs."""
    inputs = f"{model.partition('-')[0]}-later.csv"
    return json.loads(run_command("predict", model, inputs, "--json"))["predictions"]


def true_answers(questions):
    truth = pd.read_csv("pool-truth.csv").label
    return {example: truth[int(example)] for example in questions.example}


def finished(project):
    """Answer a project's last checks truly. Returns those, and its run's certificate."""
    asked = []
    while project.status["phase"] == "checking" and len(questions := project.ask(50)):
        project.answer(true_answers(questions))
        asked += questions.example.tolist()
    return {"asked": sorted(asked), "certificate": project.finish().metrics["certificate"]}
