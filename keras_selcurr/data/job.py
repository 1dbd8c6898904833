"""The data of a run, and a run that is ready to train."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from keras_selcurr.arrays import sharing
from keras_selcurr.config.resolved import Resolved
from keras_selcurr.data.examples import Splits
from keras_selcurr.runs.difficulty_file import Scores
from keras_selcurr.runs.facts import Facts
from keras_selcurr.selection.eligibility import Marks


@dataclass(frozen=True)
class Dataset:
    """The data, as a body reads it. Runs with the same data settings and body can share it."""

    facts: Facts
    splits: Splits
    split_seed: int
    tunes: bool = True

    @cached_property
    def trained(self) -> Marks:
        return self.splits.train.marks()

    @cached_property
    def related(self) -> np.ndarray:
        """One number for all training examples that a group, or being copies, links together."""
        return sharing(self.splits.train.groups, self.trained.copies)

    @cached_property
    def validation_rows(self) -> dict[str, np.ndarray]:
        """What is stored beside the validation predictions: their marks and their roles."""
        return self.splits.validation.roles(self.trained, self.split_seed, self.tunes)


@dataclass(frozen=True)
class Job:
    """Everything that a stage needs: resolved settings, the data, and any given difficulty."""

    config: Resolved
    data: Dataset
    given: Scores = Scores()

    @property
    def facts(self) -> Facts:
        return self.data.facts

    @property
    def splits(self) -> Splits:
        return self.data.splits

    @property
    def steps(self) -> int:
        return self.config.steps(len(self.splits.train))
