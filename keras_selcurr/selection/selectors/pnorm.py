"""The largest centred logit over their p-norm (Cattelan and Silva)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from keras_selcurr.selection.outputs import Array, Outputs
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.selectors.base import Selector
from keras_selcurr.selection.selectors.probability import Softmax

_POWERS = range(1, 11)


@dataclass(frozen=True)
class PNorm(Selector):
    """With no power, it is the softmax score."""

    pnorm_power: int | None = None

    @classmethod
    def fit(cls, outputs: Outputs, labels: np.ndarray) -> Self:
        """The power with the lowest AURC, or none where none beats softmax."""
        wrong = outputs.logits.argmax(axis=1) != labels
        # With two classes the centred logits are ±z, and the score is the same for every example.
        powers = (None, *_POWERS) if outputs.logits.shape[1] > 2 else (None,)
        return min(map(cls, powers), key=lambda each: Curve.of(each.score(outputs), wrong).aurc)

    def score(self, outputs: Outputs) -> Array:
        logits, xp, power = outputs.logits, outputs.xp, self.pnorm_power
        if power is None:
            return Softmax().score(outputs)
        centred = logits - xp.mean(logits, axis=-1, keepdims=True)
        unit = centred / (xp.max(xp.abs(centred), axis=-1, keepdims=True) + 1e-30)
        norm = xp.sum(xp.abs(unit) ** power, axis=-1) ** (1 / power)
        return xp.max(unit, axis=-1) / (norm + 1e-30)

    def plain_score(self, outputs: Outputs, probabilities: np.ndarray) -> np.ndarray:
        return probabilities.max(axis=1) if self.pnorm_power is None else self.score(outputs)
