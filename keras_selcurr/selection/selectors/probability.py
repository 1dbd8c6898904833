"""Scores of the class probabilities, computed from logits so that they do not saturate."""

from typing import Any

import numpy as np

from keras_selcurr.selection.outputs import Array, Outputs
from keras_selcurr.selection.selectors.base import Selector


class Softmax(Selector):
    """The log-odds of the largest probability."""

    def score(self, outputs: Outputs) -> Array:
        return -_log_sum(_below_top(outputs), outputs.xp)

    def plain_score(self, outputs: Outputs, probabilities: np.ndarray) -> np.ndarray:
        return probabilities.max(axis=1)


class Entropy(Selector):
    """Minus the entropy."""

    def score(self, outputs: Outputs) -> Array:
        below, xp = _below_top(outputs), outputs.xp
        odds = xp.exp(below)
        rest = xp.sum(odds, axis=-1)
        return xp.sum(odds * below, axis=-1) / (1 + rest) - xp.log1p(rest)


class Margin(Selector):
    """−log(1 − gap), for the gap between the two largest probabilities."""

    def score(self, outputs: Outputs) -> Array:
        below, xp = _below_top(outputs), outputs.xp
        return xp.log1p(xp.sum(xp.exp(below), axis=-1)) - _log_sum(below, xp, extra=1)

    def plain_score(self, outputs: Outputs, probabilities: np.ndarray) -> np.ndarray:
        second, first = np.sort(probabilities, axis=1)[:, -2:].T
        return first - second


def _below_top(outputs: Outputs) -> Array:
    """The other logits less the largest, in rising order."""
    ranked = outputs.xp.sort(outputs.logits, axis=-1)
    return ranked[:, :-1] - ranked[:, -1:]


def _log_sum(rising: Array, xp: Any, extra: float = 0) -> Array:
    return rising[:, -1] + xp.log(extra + xp.sum(xp.exp(rising - rising[:, -1:]), axis=-1))
