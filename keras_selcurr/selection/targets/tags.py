"""The target for multi-label data: any number of tags for each example."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from keras_selcurr import names
from keras_selcurr.arrays import Tensor, exact_mean, sigmoid
from keras_selcurr.errors import InputError, listed
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.selection.rates import percent, ratio
from keras_selcurr.selection.records import Metrics, TagCounts
from keras_selcurr.selection.targets.base import Target
from keras_selcurr.selection.targets.classes import finite_log, is_outside_unit_range
from keras_selcurr.tag_sets import NO_TAG, SEPARATOR, check_tags, name_tags

TAGS = "tags"
HAS_TAG = "has_tag"
WHOLE = "whole"


@dataclass(frozen=True)
class Tags(Target):
    """Each example has any number of tags. A label is a row of booleans, one for each tag."""

    name: str = TAGS

    output = HAS_TAG
    accept = WHOLE
    blank_is_answer = True
    settings = {"data.tags": True}
    network_losses = {"cross-entropy": "keras_selcurr.training.objectives.cross_entropy:TagEntropy"}
    plural = "tags"
    mistakes = "the accepted answers have a wrong or a missing tag"
    how_to_answer = f"its tags joined by {SEPARATOR}"
    blank_hint = f" For no tag, write {NO_TAG}."

    def read(
        self, source: object, cells: Sequence[str], classes: Sequence[str], separator: str
    ) -> tuple[np.ndarray, np.ndarray]:
        typed, found = name_tags(source, cells, separator, classes)
        places = names.find_classes(typed, classes)
        is_known = places >= 0
        labels = self.renumbered(found[:, is_known], places[is_known], len(classes))
        return labels, found[:, ~is_known].sum(axis=1) > 0

    def written(self, labels: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        known = np.array(classes, object)
        return np.array([SEPARATOR.join(known[row]) for row in labels], object)

    def parsed(self, written: Sequence[str], classes: Sequence[str]) -> np.ndarray:
        places = {name: place for place, name in enumerate(classes)}
        labels = np.zeros((len(written), len(classes)), bool)
        for row, cell in zip(labels, written, strict=True):
            row[[places[tag] for tag in cell.split(SEPARATOR) if tag]] = True
        return labels

    def renumbered(self, labels: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
        moved = np.zeros((len(labels), count), bool)
        rows, tags = np.nonzero(labels)
        moved[rows, places[tags]] = True
        return moved

    def caption(self, classes: list[str], label: Any, answer: Any = None) -> dict[str, str]:
        sets = {"label": label}
        if answer is not None:
            sets |= {"wrong": answer > label, "lacks": label > answer}
        named = {key: ", ".join(itertools.compress(classes, tags)) for key, tags in sets.items()}
        return named | {"label": named["label"] or "no tag"}

    def counted(self, classes: int) -> str:
        return f"with {classes:,} tags"

    def sizes(self, labels: np.ndarray, classes: int = 0) -> np.ndarray:
        return labels.sum(axis=0)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """Return each example's rarest tag. Examples with no tag form one more stratum."""
        order = np.argsort(labels.sum(axis=0), kind="stable")
        return np.where(labels.any(axis=1), order[labels[:, order].argmax(axis=1)], len(order))

    def check_splittable(self, labels: np.ndarray, classes: list[str], splits: int) -> None:
        # A rare tag is no obstacle, as its examples still teach the other tags.
        if len(present := np.flatnonzero(self.sizes(labels))) < 2:
            found = listed(classes[place] for place in present) or "none"
            raise InputError(
                f"A model of tags needs at least 2, but the training data has {found}. Check what "
                "joins them (data.tag_separator). For one tag, train two classes."
            )

    def check_classes(self, source: object, classes: Sequence[str], examples: int) -> None:
        check_tags(source, classes, examples)

    def report_unlearnt(self, split: str, lacking: list[str]) -> str:
        return (
            f"The {split} split has tags that training lacks, which the model will miss: "
            f"{listed(lacking)}."
        )

    def require_one_class(self, what: str, fix: str = "") -> None:
        raise InputError(
            f"{what} needs one class for each example, and cannot take tags. "
            + (fix or "Give it one tag at a time, as yes and no.")
        )

    def indicators(self, labels: np.ndarray, classes: int) -> np.ndarray:
        return labels

    def with_classes(self, labels: np.ndarray, more: np.ndarray) -> np.ndarray:
        return np.concatenate([labels, more[:, None] == np.arange(labels.shape[1])])

    def class_problems(self, labels: np.ndarray, classes: int) -> list[tuple[Any, np.ndarray]]:
        return [(labels[:, tag].astype(int), np.array([tag, tag])) for tag in range(classes)]

    def prior_logits(self, sizes: np.ndarray, total: float) -> np.ndarray:
        return np.log((sizes + 0.5) / (total - sizes + 0.5))

    def cross_entropy(self, logits: np.ndarray, wanted: np.ndarray) -> tuple[Any, np.ndarray]:
        return np.sum(np.logaddexp(0, logits) - wanted * logits, axis=1), expit(logits) - wanted

    def answers(self, logits: Tensor, xp: Any = np) -> Tensor:
        return logits >= 0

    def probabilities(self, logits: Tensor, xp: Any = np) -> Tensor:
        return sigmoid(logits, xp)

    def logits(self, probabilities: np.ndarray) -> np.ndarray:
        least = np.finfo(probabilities.dtype).epsneg
        return finite_log(probabilities) - finite_log(np.maximum(1 - probabilities, least))

    def chance(self, probabilities: np.ndarray, answers: np.ndarray) -> np.ndarray:
        return np.where(answers, probabilities, 1 - probabilities).prod(axis=1)

    def margins(self, probabilities: np.ndarray) -> np.ndarray:
        return np.maximum(probabilities, 1 - probabilities).prod(axis=1)

    def second_choice(self, logits: np.ndarray) -> np.ndarray:
        least_sure = np.abs(logits).argmin(axis=1)
        return self.answers(logits) ^ (least_sure[:, None] == np.arange(logits.shape[1]))

    def for_selectors(self, outputs: HeadOutputs) -> HeadOutputs:
        """Give the likeliest set a logit, and also each set that differs from it in one tag."""
        xp = outputs.xp
        margins = xp.abs(outputs.logits)
        least = xp.min(margins, axis=-1, keepdims=True)
        rivals = xp.concatenate([least, least - margins], axis=-1)
        return replace(outputs, logits=rivals, classify=None)

    def thresholds_for(self, answers: Tensor, thresholds: Tensor, xp: Any = np) -> Tensor:
        return thresholds[0]

    def wrong(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return (answers != labels).any(axis=1)

    def improbable(self, probabilities: np.ndarray) -> tuple[str, np.ndarray] | None:
        bad = is_outside_unit_range(probabilities)
        return ("the probability of each tag must lie from 0 to 1.", bad) if bad.any() else None

    def log_loss(self, logits: np.ndarray, labels: np.ndarray) -> float:
        against = np.where(labels, -logits, logits).astype(np.float64)
        return exact_mean(np.logaddexp(0, against).sum(axis=1))

    def brier(self, probabilities: np.ndarray, labels: np.ndarray) -> float:
        return exact_mean(np.square(probabilities - labels).sum(axis=1))

    def figures(
        self,
        classes: list[str],
        labels: np.ndarray,
        answers: np.ndarray,
        given: np.ndarray,
        accept: np.ndarray | None,
    ) -> dict[str, Any]:
        true = labels.sum(axis=0)
        hits = (answers & labels).sum(axis=0)
        both = answers.sum(axis=0) + true
        figures: dict[str, Any] = {
            "micro_f1": ratio(2 * int(hits.sum()), int(both.sum())),
            "macro_f1": exact_mean(2 * hits[both > 0] / both[both > 0]) if both.any() else None,
        }
        if accept is not None:
            given = given & accept[:, None]
            figures["found"] = ratio(int(np.sum(given & labels)), int(true.sum()))
        counts = zip(classes, true, given.sum(axis=0), (given & labels).sum(axis=0), strict=True)
        figures["per_tag"] = {
            name: TagCounts(examples=examples, given=times, right=right)
            for name, examples, times, right in counts
        }
        return figures

    def describe_figures(self, figures: Metrics) -> list[str]:
        line = (
            f"With no abstention, micro-F1 is {percent(figures.micro_f1)} and macro-F1 "
            f"{percent(figures.macro_f1)}."
        )
        if figures.unsure_found is not None:
            unsure = percent(figures.unsure_found)
            return [f"Another {unsure} of the true tags are marked unsure. {line}"]
        if figures.found is not None:
            return [f"The accepted answers hold {percent(figures.found)} of the true tags. {line}"]
        return [line]
