"""Scores from logits; larger is surer.

Each takes its array library as `xp`, NumPy or `keras.ops`, so that the statistics and the export
share one formula. None saturates in float32 the way a probability does at 1.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from keras_selcurr.stats.ranking import Curve

Array = Any

# In order of preference where held-out AURC cannot tell them apart.
CHEAP = ("softmax", "entropy", "margin", "pnorm", "head")
_POWERS = range(1, 11)


def _below_top(logits: Array, xp: Any) -> Array:
    """The other logits less the largest, in rising order."""
    ranked = xp.sort(logits, axis=-1)
    return ranked[:, :-1] - ranked[:, -1:]


def _log_sum(rising: Array, xp: Any, extra: float = 0) -> Array:
    return rising[:, -1] + xp.log(extra + xp.sum(xp.exp(rising - rising[:, -1:]), axis=-1))


def softmax(logits: Array, xp: Any = np) -> Array:
    """The log-odds of the largest probability."""
    return -_log_sum(_below_top(logits, xp), xp)


def entropy(logits: Array, xp: Any = np) -> Array:
    """Minus the entropy."""
    below = _below_top(logits, xp)
    odds = xp.exp(below)
    rest = xp.sum(odds, axis=-1)
    return xp.sum(odds * below, axis=-1) / (1 + rest) - xp.log1p(rest)


def margin(logits: Array, xp: Any = np) -> Array:
    """−log(1 − gap), for the gap between the two largest probabilities."""
    below = _below_top(logits, xp)
    return xp.log1p(xp.sum(xp.exp(below), axis=-1)) - _log_sum(below, xp, extra=1)


def pnorm(logits: Array, power: int | None, xp: Any = np) -> Array:
    """The largest centred logit over their p-norm. With no power, the softmax score."""
    if power is None:
        return softmax(logits, xp)
    centred = logits - xp.mean(logits, axis=-1, keepdims=True)
    unit = centred / (xp.max(xp.abs(centred), axis=-1, keepdims=True) + 1e-30)
    norm = xp.sum(xp.abs(unit) ** power, axis=-1) ** (1 / power)
    return xp.max(unit, axis=-1) / (norm + 1e-30)


def from_logits(power: int | None, xp: Any = np) -> dict[str, Callable[[Array], Array]]:
    return {
        "softmax": lambda logits: softmax(logits, xp),
        "entropy": lambda logits: entropy(logits, xp),
        "margin": lambda logits: margin(logits, xp),
        "pnorm": lambda logits: pnorm(logits, power, xp),
    }


def best_power(logits: np.ndarray, wrong: np.ndarray) -> int | None:
    """The p with the lowest AURC, or None where none beats softmax."""
    # With two classes the centred logits are ±z, and the score is the same for every example.
    powers = (None, *_POWERS) if logits.shape[1] > 2 else (None,)
    return min(powers, key=lambda power: Curve.of(pnorm(logits, power), wrong).aurc)


def best_selector(scores: dict[str, np.ndarray], wrong: np.ndarray) -> str:
    """The cheap selector with the lowest AURC."""
    names = [name for name in CHEAP if name in scores]
    return min(names, key=lambda name: Curve.of(scores[name], wrong).aurc)
