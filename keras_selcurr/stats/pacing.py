"""How many examples are in play at a step."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from keras_selcurr.errors import InputError


def ceil_share(count: int, share: float) -> int:
    """⌈count · share⌉ for the decimal that was meant: 100 × 0.55 is 55, not 56."""
    return math.ceil(count * Fraction(f"{share:.12g}"))


@dataclass(frozen=True)
class ExponentialPacing:
    """Fixed exponential pacing: `min(1, start * growth ** (step // step_length))` of the data.

    Args:
        start: The share of the examples in play at the first step.
        growth: The factor by which that share grows.
        step_length: The number of steps between two growths.
    """

    start: float = 0.04
    growth: float = 1.9
    step_length: int = 100

    def __post_init__(self) -> None:
        if not (0 < self.start <= 1 and self.growth > 1 and self.step_length >= 1):
            raise InputError(
                f"Pacing needs 0 < start <= 1, growth > 1 and step_length >= 1, got {self}."
            )

    def share(self, step: int) -> float:
        growths = min(step // self.step_length, _growths(self.start, self.growth))
        return min(1.0, self.start * self.growth**growths)


def _growths(start: float, growth: float) -> int:
    return math.floor(-math.log(start) / math.log(growth)) + 1


def default_step_length(steps: int, start: float = 0.04, growth: float = 1.9) -> int:
    """100 steps, or fewer, so that all the data is in play after a fifth of the run."""
    return max(1, min(100, steps // (5 * _growths(start, growth))))


def mask_threshold(first: float, epoch: int, epochs: int) -> float:
    """The least confidence that counts in `epoch`; it falls evenly from `first`."""
    return first * (1 - epoch / epochs) if epoch < epochs else -math.inf


def easiest_first(
    difficulty: np.ndarray, labels: np.ndarray | None = None, seed: int = 0
) -> np.ndarray:
    """Indices by rising difficulty; with `labels`, by rank within each class.

    Ties are broken at random, since files often come sorted by class.
    """
    order = np.lexsort((np.random.default_rng(seed).random(len(difficulty)), difficulty))
    if labels is None:
        return order
    return order[np.argsort(place_in_class(labels[order]), kind="stable")]


def place_in_class(labels: np.ndarray) -> np.ndarray:
    """Each row's position among the rows of its class, from just above 0 to just below 1."""
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    by_class = np.argsort(classes, kind="stable")
    rank = np.empty(len(labels))
    rank[by_class] = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return (rank + 0.5) / sizes[classes]
