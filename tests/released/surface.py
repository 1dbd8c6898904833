"""What a program can see of keras-selcurr, as plain values.

`record.py` stores these for a release, and the tests beside it hold today's code to them. Only
public names are used, so that this file runs on any version.
"""

import csv
import dataclasses
import inspect
import io
import json

import click
import numpy as np
import tensorflow as tf
import tensorflow_text  # noqa: F401 (a text model's operations)
from click.testing import CliRunner

import keras_selcurr
from keras_selcurr.cli import main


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


def python_names():
    def parameters(function):
        return {
            p.name: {
                "place": place if p.kind is p.POSITIONAL_OR_KEYWORD else None,
                "required": p.default is p.empty and "VAR" not in p.kind.name,
                "default": None if p.default is p.empty else repr(p.default),
            }
            for place, p in enumerate(inspect.signature(function).parameters.values())
        }

    found = {}
    for name in keras_selcurr.__all__:
        thing = getattr(keras_selcurr, name)
        if not inspect.isclass(thing):
            found[name] = parameters(thing)
            continue
        found[f"{name} is a"] = {
            base.__name__: True
            for base in thing.__mro__
            if not base.__module__.startswith("keras_selcurr") or base.__name__.endswith("Error")
        }
        ours = [base for base in thing.__mro__ if base.__module__.startswith("keras_selcurr")]
        for member in {key for base in ours for key in vars(base)}:
            if member in ("__init__", "__call__") or not member.startswith("_"):
                value = getattr(thing, member)
                found[f"{name}.{member}"] = parameters(value) if inspect.isfunction(value) else {}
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
