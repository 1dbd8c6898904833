"""What a blend learns from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from keras_selcurr import privacy
from keras_selcurr.arrays import group_folds
from keras_selcurr.selection.targets import Classes, Target

FOLDS = 5
CHUNK_ROWS = 2048
# Out-of-fold logits can be larger than the features, so only a sample of them is held at once.
_MAX_JUDGED_ROWS = 50_000
_MAX_JUDGED_VALUES = 2**23
_MIN_JUDGED_ROWS = 2000


@dataclass(frozen=True)
class Problem:
    """Labelled features. Every array has one row for each example.

    Attributes:
        features: The model's features, or the columns of them that one view reads.
        labels: The labels, in the target's form.
        classes: The number of the model's outputs.
        groups: Examples with the same number are left out of a fit together.
        copies: A hash of each input's content, which is the same for near copies.
        target: What a label is.
        class_weights: The weight of each class's examples, if they do not all count the same.
        votes: Each class's share of the votes, which a view may learn instead of the labels.
        parents: For some levels of a hierarchy, a matrix that marks each class's parent there.
        trusted: If given, only this number of first examples were labelled by people. The others
            teach the views, but never weigh or calibrate them.
        seed: Decides the folds and the samples.
        is_throwaway: Whether the blend is only used in memory. Its kernels may then have the rows
            themselves as centres, which is better with few rows, and it cannot become a model.
    """

    features: np.ndarray
    labels: np.ndarray
    classes: int
    groups: np.ndarray
    copies: np.ndarray
    target: Target = Classes()
    class_weights: np.ndarray | None = None
    votes: np.ndarray | None = None
    parents: tuple[np.ndarray, ...] = ()
    trusted: int | None = None
    seed: int = 0
    is_throwaway: bool = False

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            features=self.features[rows],
            labels=self.labels[rows],
            groups=self.groups[rows],
            copies=self.copies[rows],
            votes=None if self.votes is None else self.votes[rows],
            trusted=None,
        )

    def relabelled(self, labels: np.ndarray, classes: int) -> Self:
        """Return a problem with other labels, whose rows are judged and weighted as these are."""
        own = replace(self, labels=labels, classes=classes, class_weights=None)
        vars(own).update(judged=self.judged, weights=self.weights)
        return own

    def indicators(self, rows: np.ndarray) -> np.ndarray:
        """Return the labels of these rows as 0 or 1 for each class."""
        return self.target.indicators(self.labels[rows], self.classes).astype(np.float32)

    def wanted(self, rows: np.ndarray) -> np.ndarray:
        """Return the scores that a regression should give these rows."""
        return self.indicators(rows) if self.votes is None else self.votes[rows].astype(np.float32)

    @cached_property
    def strata(self) -> np.ndarray:
        return self.target.strata(self.labels)

    @cached_property
    def weights(self) -> np.ndarray:
        if self.class_weights is None:
            return np.ones(len(self), np.float32)
        return self.class_weights[self.strata].astype(np.float32)

    @cached_property
    def distinct(self) -> np.ndarray:
        """A number for each distinct row of a table, which its copies share."""
        return privacy.distinct_rows(self.copies)

    @cached_property
    def folds(self) -> np.ndarray:
        return group_folds(self.groups, FOLDS, np.random.default_rng(self.seed))

    @cached_property
    def is_predictable(self) -> np.ndarray:
        """Whether each example's class is still in the data once its group is left out."""
        strata = self.target.to_be_learnt(self.labels)
        pairs = np.unique(np.column_stack([strata, self.groups]), axis=0)
        return np.bincount(pairs[:, 0])[strata] > 1

    @cached_property
    def judged(self) -> np.ndarray:
        """The rows whose out-of-fold predictions choose, weigh and calibrate the views."""
        is_trusted = np.arange(len(self)) < (self.trusted or len(self))
        preferred = is_trusted & self.is_predictable, self.is_predictable, is_trusted
        rows = np.flatnonzero(next(mask for mask in preferred if mask.any()))
        most = np.clip(_MAX_JUDGED_VALUES // self.classes, _MIN_JUDGED_ROWS, _MAX_JUDGED_ROWS)
        return np.sort(np.random.default_rng(self.seed).permutation(rows)[:most])


def chunks(rows: np.ndarray, size: int = CHUNK_ROWS) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))
