"""Tasks, which say what an answer is and when it is wrong."""

import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from keras_selcurr.arrays import Tensor, exact_mean, sigmoid, softmax
from keras_selcurr.errors import InputError
from keras_selcurr.selection.costs import CostTable
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.selection.records import Costs

SINGLE_LABEL, TAGS = "single-label", "tags"
# Each task's `module:class`, under the name that the setting `task` takes.
TASKS = {SINGLE_LABEL: f"{__name__}:Task", TAGS: f"{__name__}:Tags"}
# The ways to accept tags: an input's whole set, or each sure tag.
WHOLE, EACH = WAYS = "whole", "tags"
# The outputs that hold the answers, in the formats that have no strings.
LABEL_INDEX, HAS_TAG, UNSURE_TAG = "label_index", "has_tag", "unsure_tag"
# A tag that is not given goes to a person if it has at least this probability.
UNSURE_FROM = 0.1
_TINY = float(np.finfo(np.float32).tiny)


class Steps(NamedTuple):
    """What changes in a certificate's test as the threshold falls.

    At each of the `scores`, one of the `rows` adds to what is `counted` and to what is `bad`.
    """

    rows: np.ndarray
    scores: np.ndarray
    counted: np.ndarray
    bad: np.ndarray


@dataclass(frozen=True)
class Task:
    """Answer with one class for each input. Another task overrides the methods that differ.

    With a `table` of costs, the answer is the cheapest class and not the likeliest. Methods that
    take `xp` also run inside the exports, where it is `keras.ops` and not NumPy.
    """

    name: str = SINGLE_LABEL
    table: CostTable | None = None
    has_tags: ClassVar[bool] = False
    # Whether each sure tag is given, and not only a whole answer.
    each: bool = False

    def deciding(self, classes: Sequence[str], costs: Costs | None, accept: str | None) -> Self:
        """Return the task as it decides under these costs, or by this way to accept tags."""
        if accept == EACH:
            raise InputError("--accept tags is for a model of tags. Train one with --tags.")
        return replace(self, table=CostTable(costs, classes) if costs else None)

    @property
    def costs(self) -> Costs | None:
        return self.table.costs if self.table else None

    @property
    def has_own_score(self) -> bool:
        """Whether `own_score` ranks the answers, in place of a selector."""
        return self.each or self.table is not None

    def own_score(self, logits: Tensor, xp: Any = np) -> Tensor:
        """Return a score below 0 for each answer that is not worth giving."""
        assert self.table is not None
        return self.table.saving(softmax(logits, xp), xp)

    def answers(self, logits: Tensor, xp: Any = np) -> Tensor:
        """Return the index of the class that each input is answered with."""
        if self.table:
            return self.table.answers(softmax(logits, xp), xp)
        return xp.argmax(logits, axis=-1)

    def decided(
        self, logits: Tensor, confidence: Tensor, thresholds: Tensor, xp: Any = np
    ) -> dict[str, Tensor]:
        """Return the outputs that hold the answers, and `accept`. Each class has a threshold."""
        answers = self.answers(logits, xp)
        return {LABEL_INDEX: answers, "accept": confidence >= xp.take(thresholds, answers, axis=0)}

    def probabilities(self, logits: Tensor, xp: Any = np) -> Tensor:
        return softmax(logits, xp)

    def logits(self, probabilities: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(probabilities, _TINY), dtype=float)

    def chance(self, probabilities: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """Return the probability of each answer, or of each label."""
        return probabilities[np.arange(len(answers)), answers]

    def for_selectors(self, outputs: HeadOutputs) -> HeadOutputs:
        """Return the outputs with one logit for the answer and one for each of its rivals."""
        return outputs

    def wrong(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return which answers count as mistakes."""
        return answers != labels

    def steps(self, logits: np.ndarray, confidence: np.ndarray, labels: np.ndarray) -> Steps:
        wrong = self.wrong(self.answers(logits), labels)
        return Steps(np.arange(len(wrong)), confidence, np.ones(len(wrong), bool), wrong)

    def log_loss(self, logits: np.ndarray, labels: np.ndarray) -> float:
        """Return the mean negative log-likelihood of the labels."""
        shifted = logits.astype(np.float64)
        shifted -= shifted.max(axis=1, keepdims=True)
        own = shifted[np.arange(len(labels)), labels]
        return exact_mean(np.log(np.exp(shifted, out=shifted).sum(axis=1)) - own)

    def brier(self, probabilities: np.ndarray, labels: np.ndarray) -> float:
        """Return the mean squared error of the probabilities."""
        squares = np.einsum("ij,ij->i", probabilities, probabilities)
        return exact_mean(squares - 2 * probabilities[np.arange(len(labels)), labels] + 1)


@dataclass(frozen=True)
class Tags(Task):
    """Answer with any number of tags. Each has a logit of its own, and labels are booleans."""

    name: str = TAGS
    has_tags = True

    def deciding(self, classes: Sequence[str], costs: Costs | None, accept: str | None) -> Self:
        return replace(self, each=accept == EACH)

    def own_score(self, logits: Tensor, xp: Any = np) -> Tensor:
        return xp.max(logits, axis=-1)

    def answers(self, logits: Tensor, xp: Any = np) -> Tensor:
        return logits >= 0

    def decided(
        self, logits: Tensor, confidence: Tensor, thresholds: Tensor, xp: Any = np
    ) -> dict[str, Tensor]:
        accept = confidence >= thresholds[0]
        if not self.each:
            return {HAS_TAG: self.answers(logits, xp), "accept": accept}
        given = xp.minimum(logits, xp.expand_dims(confidence, 1)) >= thresholds[0]
        is_possible = logits >= float(np.log(UNSURE_FROM / (1 - UNSURE_FROM)))
        unsure = xp.logical_and(is_possible, xp.logical_not(given))
        return {HAS_TAG: given, UNSURE_TAG: unsure, "accept": accept}

    def probabilities(self, logits: Tensor, xp: Any = np) -> Tensor:
        return sigmoid(logits, xp)

    def logits(self, probabilities: np.ndarray) -> np.ndarray:
        least = np.finfo(probabilities.dtype).epsneg
        return super().logits(probabilities) - super().logits(np.maximum(1 - probabilities, least))

    def chance(self, probabilities: np.ndarray, answers: np.ndarray) -> np.ndarray:
        return np.where(answers, probabilities, 1 - probabilities).prod(axis=1)

    def for_selectors(self, outputs: HeadOutputs) -> HeadOutputs:
        return replace(outputs, logits=rivals(outputs.logits, outputs.xp), classify=None)

    def wrong(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return (answers != labels).any(axis=1)

    def steps(self, logits: np.ndarray, confidence: np.ndarray, labels: np.ndarray) -> Steps:
        """With `each`, count an input once it is given a tag, and judge one of those at random.

        The k-th tag to be given takes the place of the judged one with a chance of 1/k, so at
        every threshold an input is bad with a chance that is the share of its tags that are wrong.
        """
        if not self.each:
            return super().steps(logits, confidence, labels)
        scores = np.minimum(logits, confidence[:, None]).astype(confidence.dtype)
        rows, tags = np.nonzero(scores >= 0)
        tags = tags[np.lexsort((-scores[rows, tags], rows))]
        places = np.arange(len(rows))
        turns = 1 + places - np.searchsorted(rows, rows)
        replaces = np.random.default_rng(0).random(len(rows)) * turns < 1
        bad = (~labels[rows, tags])[np.maximum.accumulate(places * replaces)].astype(int)
        return Steps(rows, scores[rows, tags], turns == 1, bad - np.roll(bad, 1) * (turns > 1))

    def log_loss(self, logits: np.ndarray, labels: np.ndarray) -> float:
        against = np.where(labels, -logits, logits).astype(np.float64)
        return exact_mean(np.logaddexp(0, against).sum(axis=1))

    def brier(self, probabilities: np.ndarray, labels: np.ndarray) -> float:
        return exact_mean(np.square(probabilities - labels).sum(axis=1))


def rivals(logits: Tensor, xp: Any) -> Tensor:
    """Return a logit for the likeliest set of tags, and for each set that differs in one tag."""
    margins = xp.abs(logits)
    least = xp.min(margins, axis=-1, keepdims=True)
    return xp.concatenate([least, least - margins], axis=-1)


def wrong_shares(given: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the share of each input's given tags that are wrong, or 0 if it is given none."""
    return (given & ~labels).sum(axis=1) / np.maximum(given.sum(axis=1), 1)


def task_named(name: str) -> Task:
    return pkgutil.resolve_name(TASKS[name])(name)
