"""Predictions files: ours, and anyone's."""

import re
from pathlib import Path

import numpy as np

from keras_selcurr import files, names, tables
from keras_selcurr.errors import InputError
from keras_selcurr.selection.checking import checked_predictions
from keras_selcurr.selection.eligibility import NO_SAMPLE
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.tables.truth import TRUTH, checked_labels


def write_predictions(path: Path, predictions: Predictions) -> None:
    p = predictions
    arrays = {
        "classes": np.array(p.classes),
        "labels": p.labels,
        "logits": p.logits,
        "probabilities": p.probabilities.astype(np.float32),
        "confidence": p.confidence,
        "temperature": p.temperature,
    }
    files.write_arrays(path, arrays | p.rows)


def read_predictions(path: Path) -> Predictions:
    suffix = path.suffix.lower()
    if suffix != ".npz" and not tables.is_table(path):
        raise InputError(f"A predictions file must be an .npz, {tables.FORMS}, got {path}.")
    arrays = files.read_arrays(path) if suffix == ".npz" else _read_table(path)
    return checked_predictions(path, arrays)


def _read_table(path: Path) -> dict[str, np.ndarray]:
    prefixes = {"logits": "logit_", "probabilities": "p_"}
    starts = tuple(prefixes.values())
    layout = tables.Layout(
        "label, and p_CLASS or logit_CLASS for each class",
        lambda columns: (
            bool({"label", TRUTH} & columns) and any(name.startswith(starts) for name in columns)
        ),
        lambda name, _: name == "confidence",
        class_prefixes=starts,
    )
    table = tables.read_table(path, layout)
    named, places = names.name_classes(path, _true_labels(table, starts))
    # Objects, as an array of text gives every row the room of the longest.
    arrays = {"labels": np.array(named, object)[places], "lines": np.array(table.lines)}
    counts = {
        name: sum(names.plain(header).startswith(prefix) for header in table.numbers)
        for name, prefix in prefixes.items()
    }
    name = "logits" if counts["logits"] >= counts["probabilities"] else "probabilities"
    classes, arrays[name] = table.class_columns(prefixes[name], named)
    arrays["classes"] = np.array(classes)
    if header := table.header("confidence"):
        arrays["confidence"] = table.numbers[header]
    return arrays


def _true_labels(table: tables.Table, prefixes: tuple[str, ...]) -> list[str]:
    """The column `truth` where people have filled one in, as `label` is then the model's answer."""
    headers = (header for header in table.numbers if names.plain(header).startswith(prefixes))
    truth = checked_labels(table, TRUTH, [re.split(r"[\s_-]", h, maxsplit=1)[1] for h in headers])
    if table.header(TRUTH) and not all(truth):
        problem = f"{TRUTH} is empty, and rows that people chose to check are no random sample."
        table.refuse(truth.index(""), f"{problem} {NO_SAMPLE}")
    return truth if any(truth) else table.filled("label") or []
