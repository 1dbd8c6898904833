"""What a selector is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from keras_selcurr.selection.outputs import Array, Outputs


@dataclass(frozen=True)
class Selector(ABC):
    """A subclass's fields are what it fits. They are stored in JSON under their own names.

    A score must not saturate in float32 the way a probability does at 1: the ties would spoil the
    coverage.
    """

    automatic: ClassVar[bool] = True  # whether `auto` may choose it

    @classmethod
    def fit(cls, outputs: Outputs, labels: np.ndarray) -> Self:
        """On held-out examples that never certify. The logits are temperature-scaled."""
        return cls()

    def suits(self, outputs: Outputs) -> bool:
        """Whether the predictor gives all that `score` reads."""
        return True

    @abstractmethod
    def score(self, outputs: Outputs) -> Array:
        """One number an input, computed with `outputs.xp` alone."""

    def plain_score(self, outputs: Outputs, probabilities: np.ndarray) -> np.ndarray:
        """The same ranking, in the units that the owner of a predictions file would compute."""
        return self.score(outputs)
