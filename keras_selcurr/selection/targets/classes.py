"""The usual target: one class for each example."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_selcurr import names
from keras_selcurr.arrays import Tensor, exact_mean, softmax
from keras_selcurr.errors import InputError, listed
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.selection.rates import rates_by
from keras_selcurr.selection.records import Confusion
from keras_selcurr.selection.targets.base import SINGLE_LABEL, Target

LABEL_INDEX = "label_index"
# The prior share of wrong labels. It changes the scale of `doubt`, and not its ranking.
SUPPOSED_WRONG = 0.05
# How far rounding, to two decimals or to float16, can move a probability.
ROUNDING = 0.005
_MAX_CONFUSIONS = 10
_TINY = float(np.finfo(np.float32).tiny)


@dataclass(frozen=True)
class Classes(Target):
    """Each example has one class. A label is the index of that class."""

    name: str = SINGLE_LABEL

    output = LABEL_INDEX
    plural = "classes"
    mistakes = "the accepted answers are wrong"
    how_to_answer = "a class"

    def read(
        self, source: object, cells: Sequence[str], classes: Sequence[str], separator: str
    ) -> tuple[np.ndarray, np.ndarray]:
        distinct = list(set(cells))
        places = dict(zip(distinct, names.find_classes(distinct, classes), strict=True))
        labels = np.array([places[cell] for cell in cells], int)
        return labels, labels < 0

    def written(self, labels: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        return np.array(classes, object)[labels]

    def parsed(self, written: Sequence[str], classes: Sequence[str]) -> np.ndarray:
        places = {name: place for place, name in enumerate(classes)}
        return np.array([places[name] for name in written], int)

    def renumbered(self, labels: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
        return places[labels]

    def caption(self, classes: list[str], label: Any, answer: Any = None) -> dict[str, str]:
        return {"label": classes[label]} | ({} if answer is None else {"answer": classes[answer]})

    def counted(self, classes: int) -> str:
        return f"in {classes:,} classes"

    def sizes(self, labels: np.ndarray, classes: int = 0) -> np.ndarray:
        return np.bincount(labels, minlength=classes)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def check_splittable(self, labels: np.ndarray, classes: list[str], splits: int) -> None:
        sizes = self.sizes(labels, len(classes))
        if np.count_nonzero(sizes) < 2:
            raise InputError(
                f"A classifier needs at least 2 classes, but the training data has only "
                f"{classes[sizes.argmax()]}. Add examples of another class."
            )
        small = [f"{classes[i]} ({sizes[i]})" for i in np.flatnonzero(sizes) if sizes[i] < splits]
        if small:
            raise InputError(
                f"A class needs {splits} examples to be split, and these are too small: "
                f"{listed(small, 20)}. Add examples, merge the classes, or leave them out."
            )

    def indicators(self, labels: np.ndarray, classes: int) -> np.ndarray:
        return labels[:, None] == np.arange(classes)

    def with_classes(self, labels: np.ndarray, more: np.ndarray) -> np.ndarray:
        return np.concatenate([labels, more])

    def class_problems(self, labels: np.ndarray, classes: int) -> list[tuple[Any, np.ndarray]]:
        return [(labels, np.arange(classes))]

    def prior_logits(self, sizes: np.ndarray, total: float) -> np.ndarray:
        logits = np.log(np.where(sizes > 0, sizes, 0.5))
        return logits - logits.mean()

    def cross_entropy(self, logits: np.ndarray, wanted: np.ndarray) -> tuple[Any, np.ndarray]:
        shifted = logits - logits.max(axis=1, keepdims=True)
        odds = np.exp(shifted)
        totals = odds.sum(axis=1)
        losses = np.log(totals) - np.einsum("ij,ij->i", wanted, shifted)
        return losses, odds / totals[:, None] - wanted

    def suspects(self, logits: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
        confidence = self.chance(softmax(logits.astype(float)), labels)
        if_wrong = SUPPOSED_WRONG * (1 - confidence) / (logits.shape[1] - 1)
        doubt = if_wrong / (if_wrong + (1 - SUPPOSED_WRONG) * confidence)
        return {"confidence": confidence, "doubt": doubt, "suggested": self.answers(logits)}

    def answers(self, logits: Tensor, xp: Any = np) -> Tensor:
        return xp.argmax(logits, axis=-1)

    def probabilities(self, logits: Tensor, xp: Any = np) -> Tensor:
        return softmax(logits, xp)

    def logits(self, probabilities: np.ndarray) -> np.ndarray:
        return finite_log(probabilities)

    def chance(self, probabilities: np.ndarray, answers: np.ndarray) -> np.ndarray:
        return probabilities[np.arange(len(answers)), answers]

    def margins(self, probabilities: np.ndarray) -> np.ndarray:
        second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
        return np.clip(first - second, 0, 1)

    def second_choice(self, logits: np.ndarray) -> np.ndarray:
        return np.argsort(-logits, axis=1, kind="stable")[:, 1]

    def for_selectors(self, outputs: HeadOutputs) -> HeadOutputs:
        return outputs

    def thresholds_for(self, answers: Tensor, thresholds: Tensor, xp: Any = np) -> Tensor:
        return xp.take(thresholds, answers, axis=0)

    def wrong(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return answers != labels

    def improbable(self, probabilities: np.ndarray) -> tuple[str, np.ndarray] | None:
        excess, width = probabilities.sum(axis=1) - 1, probabilities.shape[1]
        bad = abs(excess) > min(0.05, ROUNDING * width) + 1e-6
        for decimals in (1, 2, 3, 4) if bad.any() else ():
            if np.allclose(probabilities, probabilities.round(decimals), rtol=0, atol=1e-6):
                # Each value has lost at most half a unit, and only one above 0 can have gained it.
                half = 0.5 / 10**decimals + 1e-6
                bad &= (excess < -half * width) | (excess > half * (probabilities > 0).sum(axis=1))
                break
        bad |= is_outside_unit_range(probabilities)
        if not bad.any():
            return None
        row = probabilities[bad.argmax()]
        rule = (
            f"probabilities must lie from 0 to 1 and sum to 1, got {row.min():g} to "
            f"{row.max():g} with sum {row.sum():g}. If they are logits, name them logits "
            "(logit_CLASS in a CSV); if they are percentages, divide them by 100."
        )
        return rule, bad

    def log_loss(self, logits: np.ndarray, labels: np.ndarray) -> float:
        shifted = logits.astype(np.float64)
        shifted -= shifted.max(axis=1, keepdims=True)
        of_label = shifted[np.arange(len(labels)), labels]
        return exact_mean(np.log(np.exp(shifted, out=shifted).sum(axis=1)) - of_label)

    def brier(self, probabilities: np.ndarray, labels: np.ndarray) -> float:
        squares = np.einsum("ij,ij->i", probabilities, probabilities)
        return exact_mean(squares - 2 * self.chance(probabilities, labels) + 1)

    def figures(
        self,
        classes: list[str],
        labels: np.ndarray,
        answers: np.ndarray,
        given: np.ndarray,
        accept: np.ndarray | None,
    ) -> dict[str, Any]:
        wrong = self.wrong(answers, labels)
        figures: dict[str, Any] = {
            key: dict(zip(classes, rates_by(parts, len(classes), wrong, accept), strict=True))
            for key, parts in (("per_class", labels), ("per_predicted_class", answers))
        }
        if accept is None:
            return figures | {"confusions": None}
        mistaken = accept & wrong
        return figures | {"confusions": _confusions(classes, labels[mistaken], answers[mistaken])}


def finite_log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, _TINY), dtype=float)


def is_outside_unit_range(probabilities: np.ndarray) -> np.ndarray:
    """Return which rows have a value below 0 or above 1, by more than rounding explains."""
    return (probabilities.min(axis=1) < -1e-6) | (probabilities.max(axis=1) > 1 + ROUNDING)


def _confusions(classes: list[str], labels: np.ndarray, answers: np.ndarray) -> list[Confusion]:
    """Return the most frequent pairs of a label and an answer."""
    pairs, times = np.unique(labels * len(classes) + answers, return_counts=True)
    true, given = np.divmod(pairs, len(classes))
    return [
        Confusion(label=classes[true[place]], predicted=classes[given[place]], count=times[place])
        for place in np.argsort(-times, kind="stable")[:_MAX_CONFUSIONS]
    ]
