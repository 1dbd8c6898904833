"""How many examples are in play at a step."""

import math
from dataclasses import dataclass

from keras_selcurr.config.recipes import growths
from keras_selcurr.errors import InputError


@dataclass(frozen=True)
class ExponentialPacing:
    """Fixed exponential pacing: `min(1, start * growth ** (step // step_length))` of the data.

    Args:
        start: The share of the examples in play at the first step.
        growth: The factor by which that share grows.
        step_length: The number of steps between two growths.

    Example:
    >>> pacing = ExponentialPacing(start=0.25, growth=2, step_length=10)
    >>> [round(pacing.share(step), 2) for step in (0, 10, 20, 30)]
    [0.25, 0.5, 1.0, 1.0]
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
        grown = min(step // self.step_length, growths(self.start, self.growth))
        return min(1.0, self.start * self.growth**grown)


def mask_threshold(first: float, epoch: int, epochs: int) -> float:
    """The least confidence that counts in `epoch`; it falls evenly from `first`."""
    return first * (1 - epoch / epochs) if epoch < epochs else -math.inf
