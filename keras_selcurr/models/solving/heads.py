"""Heads that are fitted and run in NumPy, on features that are at hand. No body is built."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from keras_selcurr.arrays import Tensor
from keras_selcurr.models.solving.ridge import Problem
from keras_selcurr.models.solving.selection_head import SelectionProblem, SelectionWeights
from keras_selcurr.models.solving.solution import solve
from keras_selcurr.runs.config.resolved import ResolvedObjective
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.predictor import Head, HeadOutputs, Predictor
from keras_selcurr.selection.roles import Roles
from keras_selcurr.selection.tasks import Task
from keras_selcurr.tag_sets import are_tags

_PRECISIONS = 50, 10  # of expected weights, and of offsets beside them


class Solved(Protocol):
    """A fitted model with its predictions out of fold, such as a Solution.

    The rows `signalled` have `answers` and signals for g, and those `kept` have `logits` too.
    `confidence`, `doubt` and `suggested` are for every row. `chosen` has the settings.
    """

    @property
    def signalled(self) -> np.ndarray: ...
    @property
    def answers(self) -> np.ndarray: ...
    @property
    def kept(self) -> np.ndarray: ...
    @property
    def logits(self) -> np.ndarray: ...
    @property
    def confidence(self) -> np.ndarray: ...
    @property
    def doubt(self) -> np.ndarray: ...
    @property
    def suggested(self) -> np.ndarray: ...
    @property
    def chosen(self) -> dict[str, Any]: ...

    def predict(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    def selection_problem(self, labels: np.ndarray, task: Task) -> SelectionProblem: ...


@dataclass(frozen=True)
class SolvedHead:
    """A solved model with its selection head. `labels` are the training examples'."""

    solution: Solved
    selection: SelectionWeights
    labels: np.ndarray

    batch_size = None  # the solution works in chunks itself

    @classmethod
    def fit(
        cls,
        problem: Problem,
        settings: ResolvedObjective | None = None,
        seed: int = 0,
        task: Task | None = None,
    ) -> Self:
        solution = solve(problem, settings or ResolvedObjective(), seed)
        selection = solution.selection_problem(problem.labels, task or Task()).solve()
        return cls(solution, selection, problem.labels)

    def outputs(self, features: np.ndarray) -> HeadOutputs:
        logits, signals = self.solution.predict(features)

        def select(given: np.ndarray) -> np.ndarray:
            own = signals if given is features else self.solution.predict(given)[1]
            return self.selection(own).astype(np.float32)

        return HeadOutputs(logits, features, select=select)

    def out_of_fold(
        self, classes: list[str], task: Task | None = None, first: int | None = None
    ) -> Predictions:
        """Return predictions for the `first` so many training examples, or else for all."""
        solution = self.solution
        own = solution.kept < (first or 0)
        own |= ~own.any()
        rows, labels = solution.kept[own], self.labels[solution.kept[own]]
        g = self.selection.held_out[np.searchsorted(solution.signalled, rows)]
        outputs = HeadOutputs(solution.logits[own], select=lambda _: g)
        model = SelectiveModel(Predictor(self, classes), task=task or Task())
        return replace(
            model.tuned(outputs, labels, scale=False).predictions([outputs], labels),
            roles=Roles.from_arrays({"tune": np.ones(len(rows), bool)}, len(rows)),
            training_rows=rows,
            doubt=None if are_tags(labels) else solution.doubt[rows],
            suggested=None if are_tags(labels) else solution.suggested[rows],
        )


def cross_entropy(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each example's loss and its slope in the logits, for labels of either kind."""
    if are_tags(labels):
        return np.sum(np.logaddexp(0, logits) - labels * logits, axis=1), expit(logits) - labels
    own, slopes = (np.arange(len(labels)), labels), logits - logits.max(axis=1, keepdims=True)
    behind = slopes[own]
    sums = np.exp(slopes, out=slopes).sum(axis=1)
    slopes /= sums[:, None]
    slopes[own] -= 1
    return np.log(sums) - behind, slopes


@dataclass(frozen=True)
class Blend:
    """A head that adds up the weighted logits of several, and an offset for each class.

    Each of the `heads` reads its own `columns` of the features.
    """

    heads: Sequence[Head]
    columns: Sequence[slice]
    weights: np.ndarray
    offsets: np.ndarray

    @classmethod
    def fit(
        cls,
        heads: Sequence[Head],
        columns: Sequence[slice],
        out_of_fold: Sequence[np.ndarray],
        labels: np.ndarray,
        counts: np.ndarray | None = None,
        expected: np.ndarray | None = None,
    ) -> Self:
        """Find the weights, of at least 0, with the lowest cross-entropy out of fold.

        `out_of_fold` has each head's logits for the same examples, whose `labels` these are. Each
        example `counts` so many times, or once. Where weights are `expected`, it takes some dozens
        of examples to move away from them, or to move the offsets. Tags also share one offset.
        """
        logits = np.array(out_of_fold, float)
        count, examples, classes = logits.shape
        counts, has_tags = np.ones(examples) if counts is None else counts, are_tags(labels)

        # A unit prior keeps the offset of a class with no example finite.
        precisions = np.repeat((0, 1) if expected is None else _PRECISIONS, [count, classes])
        start = np.append(
            np.full(count, 1 / count) if expected is None else expected, [0] * classes
        )

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            offsets, off = point[count:], point - start
            if has_tags:
                off[count:] -= offsets.mean()
            losses, errors = cross_entropy(np.tensordot(point[:count], logits, 1) + offsets, labels)
            errors *= counts[:, None]
            value = counts @ losses + (pull := precisions * off) @ off / 2
            slopes = np.append(np.tensordot(logits, errors), errors.sum(axis=0)) + pull
            return value / examples, slopes / examples

        bounds = [(0, None)] * count + [(None, None)] * classes
        best = minimize(loss, start, jac=True, bounds=bounds).x.astype(np.float32)
        return cls(heads, columns, best[:count], best[count:])

    @property
    def batch_size(self) -> int | None:
        return min((head.batch_size for head in self.heads if head.batch_size), default=None)

    def combine(self, logits: Sequence[Tensor]) -> Tensor:
        """Blend the logits of the heads, such as those out of fold."""
        weighted = (weight * own for weight, own in zip(self.weights.tolist(), logits, strict=True))
        return sum(weighted) + self.offsets

    def outputs(self, features: Tensor) -> HeadOutputs:
        pairs = zip(self.heads, self.columns, strict=True)
        each = [head.outputs(features[:, columns]) for head, columns in pairs]
        return HeadOutputs(self.combine([own.logits for own in each]), features, xp=each[0].xp)
