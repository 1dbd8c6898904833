"""Tables of scores for examples: difficulty.csv, and any model's predictions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from keras_selcurr import files, names, tag_sets
from keras_selcurr.data import tables
from keras_selcurr.data.columns.reading import read_numbers
from keras_selcurr.data.columns.roles import class_columns, count_classes
from keras_selcurr.data.tables.table import TRUTH, checked_labels
from keras_selcurr.errors import InputError, listed
from keras_selcurr.files import is_table
from keras_selcurr.names import identity
from keras_selcurr.runs.predictions_file import checked_predictions
from keras_selcurr.selection.predictions import ANSWERS_ALONE, Predictions
from keras_selcurr.selection.roles import NO_SAMPLE
from keras_selcurr.selection.targets import (
    TAGS,
    Tags,
)

_ALONE = {"prediction", "confidence"}


@dataclass(frozen=True)
class ExampleScores:
    """One value for each training example, and the seconds that it took to get them.

    A teacher's `features` are not stored.
    """

    difficulty: np.ndarray | None = None
    model_confidence: np.ndarray | None = None
    seconds: float = 0.0
    features: np.ndarray | None = None


def write_difficulty(
    path: Path, names: Sequence[str], labels: Sequence[str], scores: ExampleScores
) -> None:
    files.write_text(path, difficulty_table(names, labels, scores))


def difficulty_table(names: Sequence[str], labels: Sequence[str], scores: ExampleScores) -> str:
    known = {"difficulty": scores.difficulty, "model_confidence": scores.model_confidence}
    columns = {name: values.tolist() for name, values in known.items() if values is not None}
    rows = zip(names, labels, *columns.values(), strict=True)
    return tables.to_csv(["example", "label", *columns], rows)


def read_difficulty(path: Path, names: Sequence[str], labels: Sequence[str]) -> ExampleScores:
    """Read the scores of these examples. The file may hold others too, in any order."""
    layout = tables.Layout(
        "example and difficulty",
        lambda header: {"example", "difficulty"} <= header,
        encoding=None,  # it is ours, whatever the data's encoding
    )
    table = tables.read_table(path, layout)
    numeric = list(filter(table.header, ("difficulty", "model_confidence")))
    columns = dict(zip(numeric, read_numbers(table, numeric), strict=True))
    for name, values in columns.items():
        most = 1 if name == "model_confidence" else np.inf
        bad = ~np.isfinite(values) | (values > most) | ((values < 0) & (most == 1))
        if bad.any():
            rule = "from 0 to 1" if most == 1 else "a finite number"
            table.refuse(int(bad.argmax()), f"{name} must be {rule}, got {values[bad.argmax()]}.")
    their_labels = table.filled("label")
    rows: dict[tuple[str, str], int] = {}
    for row, name in enumerate(table.filled("example") or []):
        key = _key(
            tables.unescape(name), tables.unescape(their_labels[row]) if their_labels else ""
        )
        first, difficulty = rows.setdefault(key, row), columns["difficulty"]
        if first != row and not np.isclose(difficulty[first], difficulty[row], rtol=1e-3):
            table.refuse(row, f"{name} has another difficulty on line {table.lines[first]}.")
    keys = [_key(n, label if their_labels else "") for n, label in zip(names, labels, strict=True)]
    if missing := [key[0] for key in keys if key not in rows]:
        raise InputError(
            f"{path} must score every training example under its label, but lacks "
            f"{listed(missing, 5)}. Run score again, with the same data and data.split_seed."
        )
    order = [rows[key] for key in keys]
    confidence = columns.get("model_confidence")
    return ExampleScores(
        columns["difficulty"][order], None if confidence is None else confidence[order]
    )


def _key(name: str, label: str) -> tuple[str, str]:
    return name.strip().replace("\\", "/"), identity(label)


def read_predictions(path: Path, has_tags: bool = False) -> Predictions:
    """Read any model's predictions from an .npz or a table. Labels that are lists are tags."""
    if path.suffix.lower() == ".npz":
        arrays = files.read_arrays(path)
        has_tags &= np.ndim(arrays.get("labels", 0)) == 2
    elif is_table(path):
        arrays = _prediction_arrays(path, has_tags)
        has_tags = arrays["labels"].ndim == 2
    else:
        raise InputError(f"A predictions file must be an .npz, {tables.FORMS}, got {path}.")
    return checked_predictions(path, ({"task": np.array(TAGS)} if has_tags else {}) | arrays)


def _prediction_arrays(path: Path, has_tags: bool) -> dict[str, np.ndarray]:
    prefixes = {"logits": "logit_", "probabilities": "p_"}
    starts = tuple(prefixes.values())
    layout = tables.Layout(
        "label, and p_CLASS or logit_CLASS for each class, or else prediction and confidence",
        lambda columns: (
            bool({"label", TRUTH} & columns)
            and (sum(count_classes(columns, start) for start in starts) or columns >= _ALONE)
        ),
    )
    table = tables.read_table(path, layout)
    typed = table.texts(table.header("label") or TRUTH)
    has_tags, arrays = has_tags or tag_sets.are_lists(typed), {"lines": np.array(table.lines)}
    if header := table.header("confidence"):
        arrays["confidence"] = read_numbers(table, [header])[0]
    if has_tags:
        named, labels = tag_sets.name_tags(path, _true_labels(table, starts, has_tags))
    else:
        named, labels = names.name_classes(path, _true_labels(table, starts, has_tags))
        # Objects, as an array of text gives every row the room of the longest.
        arrays["labels"] = np.array(named, object)[labels]
    counts = {
        name: sum(names.plain(header).startswith(prefix) for header in table.named)
        for name, prefix in prefixes.items()
    }
    if not any(counts.values()) and has_tags:
        raise InputError(
            f"For tags, {path} needs a column p_TAG for each. To certify whole sets by a "
            "confidence alone, join each set's tags in one order, and leave --accept out."
        )
    if not any(counts.values()):
        return arrays | {ANSWERS_ALONE: np.array(table.filled("prediction"), object)}
    name = "logits" if counts["logits"] >= counts["probabilities"] else "probabilities"
    classes, arrays[name] = class_columns(table, prefixes[name], named)
    arrays["classes"] = np.array(classes)
    if has_tags:
        if (places := names.find_classes(named, classes)).min(initial=0) < 0:
            tag = named[places.argmin()]
            raise InputError(f"{path} has the tag {tag}, and no column {prefixes[name]}{tag}.")
        arrays["labels"] = Tags().renumbered(labels, places, len(classes))
    return arrays


def _true_labels(table: tables.Table, prefixes: tuple[str, ...], has_tags: bool) -> list[str]:
    """Return the true labels: `truth` if people have filled that in, and otherwise `label`."""
    headers = (header for header in table.named if names.plain(header).startswith(prefixes))
    truth = checked_labels(table, TRUTH, [re.split(r"[\s_-]", h, maxsplit=1)[1] for h in headers])
    if table.header(TRUTH) and not all(truth):
        problem = f"{TRUTH} is empty, and rows that people chose to check are no random sample."
        table.refuse(truth.index(""), f"{problem} {NO_SAMPLE}")
    if any(truth):
        return truth
    return table.texts("label") if has_tags else table.filled("label") or []
