"""The checks that turn the arrays of a predictions file, ours or anyone's, into Predictions."""

from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import numpy as np
from pydantic import ValidationError

from keras_selcurr import limits, names
from keras_selcurr.arrays import Arrays
from keras_selcurr.errors import InputError, listed
from keras_selcurr.progress import warn
from keras_selcurr.runs import migrations
from keras_selcurr.selection.decisions import Decision, decision_for
from keras_selcurr.selection.predictions import (
    ANSWERS_ALONE,
    MASK_ARRAYS,
    Predictions,
    is_example_array,
)
from keras_selcurr.selection.records import Costs
from keras_selcurr.selection.roles import ExampleHashes
from keras_selcurr.selection.targets import (
    SINGLE_LABEL,
    TAGS,
    TARGETS,
    Classes,
    Numbers,
    Tags,
    restored_target,
)


def checked_predictions(
    source: object, arrays: Arrays, trained: Callable[[], ExampleHashes] | None = None
) -> Predictions:
    """Check anyone's arrays of labels and probabilities or logits, and make Predictions of them.

    Errors name the `source`, and a row by the array `lines` if there is one. For the files of a
    run, `trained` gives the examples that it trained on.
    """
    checker = _Checker(source, arrays)
    p = checker.predictions()
    known = checker.example_arrays(len(p)) | {"labels": p.labels}
    return p.with_arrays(migrations.upgraded_roles(known, trained))


class _Checker:
    def __init__(self, source: object, arrays: dict[str, np.ndarray]) -> None:
        self.source, self.arrays = source, arrays
        self.is_ours = {"examples", "temperature"} <= arrays.keys() and bool(
            {"hashes", "training_rows"} & arrays.keys()
        )

    def refuse(self, problem: str, bad: np.ndarray | None = None) -> NoReturn:
        where = ""
        if bad is not None:
            row = int(bad.argmax())
            lines = self.arrays.get("lines")
            where = f", row {row}" if lines is None else f", line {lines[row]}"
        raise InputError(f"{self.source}{where}: {problem}")

    def predictions(self) -> Predictions:
        name = "logits" if "logits" in self.arrays else "probabilities"
        if (
            name not in self.arrays
            and {"labels", ANSWERS_ALONE, "confidence"} <= self.arrays.keys()
        ):
            return self.answers_alone()
        if not {"labels", name} <= self.arrays.keys():
            self.refuse(
                "it needs labels, with probabilities or logits, or with predictions and a "
                f"confidence, but has {listed(self.arrays)}."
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
        decision = self.decision(classes, values)
        target = decision.target
        if isinstance(target, Tags):
            labels = self.mask("labels", self.arrays["labels"])
        elif isinstance(target, Numbers):
            if name != "logits":
                self.refuse("numbers need logits: each answer, and its log-odds of being right.")
            labels = self.finite("labels", self.column("labels", count)).astype(float)
        else:
            labels = self.class_labels(classes, shape)
        confidence = None
        if "confidence" in self.arrays:
            confidence = self.finite("confidence", self.column("confidence", count))
        temperature = float(self.column("temperature", 1)[0]) if "temperature" in self.arrays else 1
        given = frozenset({name, *self.arrays.keys() & {"confidence"}})
        if name == "logits":
            if values.min() >= 0 and np.allclose(values.sum(axis=1), 1, atol=1e-3):
                warn(f"The logits in {self.source} look like probabilities. If so, name them that.")
            return Predictions.from_logits(
                classes, labels, values, confidence, decision, temperature=temperature, given=given
            )
        if problem := target.improbable(values):
            self.refuse(*problem)
        logits = target.logits(probabilities := values.clip(0, 1, dtype=np.float64))
        if confidence is None:
            confidence = target.chance(probabilities, decision.answers(logits))
        return Predictions(
            classes, labels, logits, probabilities, confidence, temperature, decision, given
        )

    def answers_alone(self) -> Predictions:
        """Take each answer with its confidence. An answer that is no label is a class too."""
        count = self.arrays["labels"].size
        classes, labels = names.name_classes(self.source, self.column("labels", count).tolist())
        named, places = names.name_classes(self.source, self.column(ANSWERS_ALONE, count).tolist())
        found = names.find_classes(named, classes)
        if found.max(initial=-1) < 0:
            self.refuse(
                f"no prediction is a label: {listed(named, 4)} against {listed(classes, 4)}."
            )
        if new := [name for name, place in zip(named, found, strict=True) if place < 0]:
            warn(f"These predictions in {self.source} are no label, and so wrong: {listed(new)}.")
            found[found < 0] = len(classes) + np.arange(len(new))
        names.check_class_count(self.source, len(classes := classes + new))
        is_answer = (found[places][:, None] == np.arange(len(classes))).astype(np.float32)
        confidence = self.finite("confidence", self.column("confidence", count))
        given = frozenset({ANSWERS_ALONE, "confidence"})
        return Predictions(classes, labels, is_answer, is_answer, confidence, given=given)

    def decision(self, classes: list[str], values: np.ndarray) -> Decision:
        """Return the target and the decision that the file names.

        Without one, anyone's rows of labels are tags, unless they and the outputs suit one class.
        """
        labels, shape = self.arrays["labels"], values.shape
        has_rows = labels.shape == shape
        if not (self.is_ours or "task" in self.arrays):
            is_one_hot = has_rows and ((labels == 1).sum(axis=1) == 1).all()
            is_one_hot &= "logits" in self.arrays or np.allclose(values.sum(axis=1), 1, atol=0.05)
            return Decision(Tags() if has_rows and not is_one_hot else Classes())
        if (name := str(self.arrays.get("task", SINGLE_LABEL))) not in TARGETS:
            self.refuse(f"its task must be one of {listed(TARGETS)}, got {name:.40}.")
        if name == TAGS and not has_rows:
            self.refuse(f"labels must have the shape {shape}, with a column for each tag.")
        costs, accept = (str(self.arrays.get(key, "")) for key in ("costs", "accept"))
        try:
            prices = Costs.model_validate_json(costs) if costs else None
        except ValidationError:
            self.refuse(f"its costs cannot be read, got {costs:.80}.")
        return decision_for(restored_target(self.arrays), classes, prices, accept)

    def class_labels(self, classes: list[str], shape: tuple[int, ...]) -> np.ndarray:
        """Read one class for each example, from names, indices or one-hot rows."""
        if self.arrays["labels"].shape == shape:
            labels = self.one_hot(self.arrays["labels"])
        else:
            labels = self.labels(self.column("labels", shape[0]), classes)
        if isinstance(self.source, Path) and not self.is_ours:
            names.warn_of_unused(self.source, classes, labels)
        return labels

    def one_hot(self, rows: np.ndarray) -> np.ndarray:
        if (bad := self.mask("labels", rows).sum(axis=1) != 1).any():
            self.refuse("a row of labels must mark one class.", bad)
        return rows.argmax(axis=1)

    def example_arrays(self, count: int) -> Arrays:
        """Return the scores, hashes and masks that a run stores beside its outputs."""
        arrays = {key: self.column(key, count) for key in self.arrays if is_example_array(key)}
        return arrays | {key: self.mask(key, arrays[key]) for key in MASK_ARRAYS if key in arrays}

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

    def mask(self, name: str, values: np.ndarray) -> np.ndarray:
        if (bad := ~np.isin(self.finite(name, values), (0, 1))).any():
            rows = np.asarray(bad.reshape(len(bad), -1).any(axis=1))
            self.refuse(f"{name} must be true or false, got {values[bad][0]}.", rows)
        return values.astype(bool)

    def classes(self, width: int) -> list[str]:
        if "classes" not in self.arrays:
            return [str(index) for index in range(width)]
        classes = self.column("classes", width).tolist()
        if not self.is_ours:  # a run's classes stay as it was trained with them
            classes = names.name_classes(self.source, classes, sort=False)[0]
        if len(set(classes)) < width:
            given = listed(self.arrays["classes"].ravel())
            self.refuse(f"every class needs a name of its own, got {given}.")
        return classes

    def labels(self, labels: np.ndarray, classes: list[str]) -> np.ndarray:
        rule = f"one of the classes {listed(classes)}"
        if labels.dtype.kind in "USO":
            named, places = names.name_classes(self.source, labels.tolist())
            indices = names.find_classes(named, classes)[places]
        else:
            indices = self.numbered(self.finite("labels", labels), classes)
            rule = f"a class index from 0 to {len(classes) - 1}, or {rule}"
        bad = (indices < 0) | (indices >= len(classes)) | (indices % 1 != 0)
        if bad.any():
            self.refuse(f"the label {labels[bad.argmax()]} is unknown. It must be {rule}.", bad)
        return indices.astype(np.int64)

    def numbered(self, labels: np.ndarray, classes: list[str]) -> np.ndarray:
        """Read numeric labels, which can be the classes themselves or their columns."""
        if self.is_ours or "classes" not in self.arrays:
            return labels
        values, places = np.unique(labels, return_inverse=True)
        named = names.find_classes(map(names.spelling, values.tolist()), classes)
        by_name = self.arrays["classes"].dtype.kind not in "US"
        can_name, can_index = named.min() >= 0, np.isin(values, range(len(classes))).all()
        if can_name != can_index:
            by_name = can_name
        elif can_name and (named != values).any():
            taken, other = ("classes", "column numbers")[:: 1 if by_name else -1]
            warn(
                f"The labels in {self.source} are taken as {taken}, but could also be {other}, as "
                f"the classes are {listed(classes)}. To leave no doubt, save each label's class as "
                "text."
            )
        return named[places] if by_name else labels
