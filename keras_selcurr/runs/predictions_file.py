"""Predictions files: ours, and anyone's."""

from pathlib import Path
from typing import NoReturn

import numpy as np

from keras_selcurr import files, limits, tables
from keras_selcurr.errors import InputError, listed
from keras_selcurr.progress import warn
from keras_selcurr.stats.predictions import Predictions

_OUR_ROWS = ("examples", "hashes", "tune", "certify", "spent")
_SMALLEST = float(np.finfo(np.float32).tiny)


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
    if suffix not in (".npz", *tables.SUFFIXES):
        raise InputError(f"A predictions file must be an .npz, .csv or .tsv, got {path}.")
    arrays = files.read_arrays(path) if suffix == ".npz" else _read_table(path)
    return _Checked(path, arrays).predictions()


def _read_table(path: Path) -> dict[str, np.ndarray]:
    prefixes = {"logits": "logit_", "probabilities": "p_"}
    starts = tuple(prefixes.values())
    table = tables.read_table(
        path,
        "label, and p_CLASS or logit_CLASS for each class",
        lambda names: "label" in names and any(name.startswith(starts) for name in names),
        lambda name: name == "confidence" or name.startswith(starts),
    )
    labels = table.filled("label") or []
    arrays = {"labels": np.array(labels), "lines": np.array(table.lines)}
    for name, prefix in prefixes.items():
        classes, values = table.class_columns(prefix, labels)
        if classes:
            arrays |= {"classes": np.array(classes), name: values}
            break
    if header := table.header("confidence"):
        arrays["confidence"] = table.numbers[header]
    return arrays


class _Checked:
    def __init__(self, path: Path, arrays: dict[str, np.ndarray]) -> None:
        self.path, self.arrays = path, arrays

    def refuse(self, problem: str, bad: np.ndarray | None = None) -> NoReturn:
        where = ""
        if bad is not None:
            row = int(bad.argmax())
            lines = self.arrays.get("lines")
            where = f", row {row}" if lines is None else f", line {lines[row]}"
        raise InputError(f"{self.path}{where}: {problem}")

    def predictions(self) -> Predictions:
        name = "logits" if "logits" in self.arrays else "probabilities"
        if not {"labels", name} <= self.arrays.keys():
            self.refuse(
                f"it needs labels, and probabilities or logits, but has {listed(self.arrays)}."
            )
        shape = self.arrays[name].shape
        if len(shape) != 2 or shape[0] < 1 or not 2 <= shape[1] <= limits.CLASSES:
            self.refuse(
                f"{name} must be [examples, classes], with 2 to {limits.CLASSES:,} classes and at "
                f"least one example, got shape {shape}."
            )
        count, width = shape
        values = self.finite(name, self.arrays[name])
        classes = self.classes(width)
        labels = self.labels(self.column("labels", count), classes)
        confidence = None
        if "confidence" in self.arrays:
            confidence = self.finite("confidence", self.column("confidence", count))
        ours = [key for key in self.arrays if key in _OUR_ROWS or key.startswith("score_")]
        rows = {key: self.column(key, count) for key in ours}
        temperature = float(self.column("temperature", 1)[0]) if "temperature" in self.arrays else 1
        if name == "logits":
            if values.min() >= 0 and np.allclose(values.sum(axis=1), 1, atol=1e-3):
                warn(f"The logits in {self.path} look like probabilities. If so, name them that.")
            return Predictions.from_logits(
                classes, labels, values, confidence, temperature=temperature, rows=rows
            )
        self.check_probabilities(values)
        probabilities = values.astype(np.float64, copy=False)
        if confidence is None:
            confidence = probabilities.max(axis=1)
        logits = np.log(np.maximum(probabilities, _SMALLEST))
        return Predictions(classes, labels, logits, probabilities, confidence, temperature, rows)

    def column(self, name: str, count: int) -> np.ndarray:
        values = self.arrays[name]
        if values.size != count or values.shape[:1] not in ((count,), ()):
            self.refuse(f"{name} must have length {count:,}, got shape {values.shape}.")
        return values.reshape(count)

    def finite(self, name: str, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind not in "fiub":
            self.refuse(f"{name} must be numbers, got {values.dtype}.")
        bad = ~np.isfinite(values.reshape(len(values), -1)).all(axis=1)
        if bad.any():
            self.refuse(
                f"{name} must be finite, but {bad.sum():,} rows are NaN, infinite or empty. "
                "Mend or remove them.",
                bad,
            )
        return values if values.dtype == np.float32 else values.astype(np.float64, copy=False)

    def check_probabilities(self, values: np.ndarray) -> None:
        sums = values.sum(axis=1)
        # Room for a file that was rounded to two decimals.
        slack = min(0.05, 0.005 * values.shape[1]) + 1e-6
        bad = (values.min(axis=1) < 0) | (values.max(axis=1) > 1 + 1e-6) | (abs(sums - 1) > slack)
        if bad.any():
            row = values[bad.argmax()]
            self.refuse(
                f"probabilities must lie from 0 to 1 and sum to 1, got {row.min():g} to "
                f"{row.max():g} with sum {row.sum():g}. If they are logits, name them logits "
                "(logit_CLASS in a CSV).",
                bad,
            )

    def classes(self, width: int) -> list[str]:
        if "classes" not in self.arrays:
            return [str(index) for index in range(width)]
        classes = self.column("classes", width).astype(str).tolist()
        if len(set(classes)) < width:
            self.refuse(f"every class needs a name of its own, got {listed(classes)}.")
        return classes

    def labels(self, labels: np.ndarray, classes: list[str]) -> np.ndarray:
        if labels.dtype.kind in "US":
            names, inverse = np.unique(labels.astype(str), return_inverse=True)
            index = {name: i for i, name in enumerate(classes)}
            indices = np.array([index.get(name, -1) for name in names.tolist()])[inverse]
            rule = f"one of the classes {listed(classes)}"
        else:
            indices = self.finite("labels", labels)
            rule = f"a class index from 0 to {len(classes) - 1}"
        bad = (indices < 0) | (indices >= len(classes)) | (indices % 1 != 0)
        if bad.any():
            self.refuse(f"the label {labels[bad.argmax()]} is unknown. It must be {rule}.", bad)
        return indices.astype(np.int64)
