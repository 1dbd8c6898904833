"""The data of a run, and a run that is ready to train."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from keras_selcurr.arrays import sharing
from keras_selcurr.data.bursts import find_bursts
from keras_selcurr.data.examples import Splits
from keras_selcurr.data.score_files import ExampleScores
from keras_selcurr.runs.config.bodies import is_preset
from keras_selcurr.runs.config.resolved import NetworkConfig, Resolved
from keras_selcurr.runs.facts import Facts
from keras_selcurr.selection.roles import ExampleHashes, Roles
from keras_selcurr.selection.targets import (
    Target,
)


@dataclass(frozen=True)
class Dataset:
    """The data, as a body reads it. Runs with the same data settings and body can share it."""

    facts: Facts
    splits: Splits
    split_seed: int
    tunes: bool = True

    @cached_property
    def trained(self) -> ExampleHashes:
        return self.splits.train.all_hashes

    @cached_property
    def related(self) -> np.ndarray:
        """One number for all training examples that a group, or being copies, links together."""
        return sharing(self.splits.train.groups, self.trained.copies)

    @cached_property
    def validation_roles(self) -> Roles:
        return self.splits.validation.roles(self.trained, self.split_seed, self.tunes)


@dataclass(frozen=True)
class Job:
    """Everything that a stage needs: resolved settings, the data, and any given difficulty."""

    config: Resolved
    data: Dataset
    given: ExampleScores = ExampleScores()

    @property
    def facts(self) -> Facts:
        return self.data.facts

    @property
    def splits(self) -> Splits:
        return self.data.splits

    @property
    def target(self) -> Target:
        return self.config.target

    def related(self, features: np.ndarray) -> np.ndarray:
        """Number the training examples that are left out together, given the body's `features`."""
        train, related = self.splits.train, self.data.related
        if self.facts.kind != "image" or not is_preset(self.config.body):
            return related
        return sharing(
            related, find_bursts(features[: len(train)], self.target.strata(train.labels))
        )


@dataclass(frozen=True)
class NetworkJob(Job):
    """A job whose method trains a network by gradient steps."""

    config: NetworkConfig

    @classmethod
    def of(cls, job: Job) -> "NetworkJob":
        assert isinstance(job.config, NetworkConfig)
        return cls(job.config, job.data, job.given)

    @property
    def steps(self) -> int:
        return self.config.steps(len(self.splits.train))


@dataclass(frozen=True)
class SplitInputs:
    """Prepared inputs, or a frozen body's features and the `seconds` that training's first took.

    With `is_int8`, training's were computed in int8.
    """

    train: Any
    validation: Any = None
    seconds: float = 0.0
    test: np.ndarray | None = None
    is_int8: bool = False
