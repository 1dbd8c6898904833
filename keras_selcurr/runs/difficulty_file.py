"""`difficulty.csv`: `example`, `label`, `difficulty`, and `model_confidence` where it is known."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from keras_selcurr import files, tables
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import identity


@dataclass(frozen=True)
class Scores:
    """One value for each training example, and the seconds that it took to get them.

    A teacher's `features` are not stored.
    """

    difficulty: np.ndarray | None = None
    model_confidence: np.ndarray | None = None
    seconds: float = 0.0
    features: np.ndarray | None = None


def write_difficulty(
    path: Path, names: Sequence[str], labels: Sequence[str], scores: Scores
) -> None:
    known = {"difficulty": scores.difficulty, "model_confidence": scores.model_confidence}
    columns = {name: values.tolist() for name, values in known.items() if values is not None}
    rows = zip(names, labels, *columns.values(), strict=True)
    files.write_text(path, tables.to_csv(["example", "label", *columns], rows))


def read_difficulty(path: Path, names: Sequence[str], labels: Sequence[str]) -> Scores:
    """The scores of these examples. The file may hold others too, in any order."""
    numeric = ("difficulty", "model_confidence")
    layout = tables.Layout(
        "example and difficulty",
        lambda header: {"example", "difficulty"} <= header,
        lambda name, _: name in numeric,
        encoding=None,  # it is ours, whatever the data's encoding
    )
    table = tables.read_table(path, layout)
    columns = {name: table.numbers[header] for name in numeric if (header := table.header(name))}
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
    return Scores(columns["difficulty"][order], None if confidence is None else confidence[order])


def _key(name: str, label: str) -> tuple[str, str]:
    return name.strip().replace("\\", "/"), identity(label)
