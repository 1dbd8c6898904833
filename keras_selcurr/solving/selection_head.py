"""The selection head g: the chance that an answer is right, taught by out-of-fold answers.

It is a linear correction to the answer's own log-odds, and starts from none. A prior holds it there
unless there are enough errors to learn from.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from keras_selcurr.solving.ridge import FOLDS

Array = Any

SIGNALS = 5
_PRIOR_DEVIATION = 0.25  # of the change in log-odds for one standard deviation of a signal
_MOMENTUM = 0.9


def signals(logits: Array, near_answer: Array, near_other: Array, xp: Any) -> Array:
    """What g reads, in NumPy or `keras.ops`.

    These are the answer's log-odds, the two largest logits, and the cosines with the nearest
    training example of the answered class and of any other.
    """
    ranked = xp.sort(logits, axis=-1)
    first, second = ranked[:, -1], ranked[:, -2]
    others = second + xp.log(xp.sum(xp.exp(ranked[:, :-1] - ranked[:, -2:-1]), axis=-1))
    return xp.stack([first - others, first, second, near_answer, near_other], axis=-1)


@dataclass(frozen=True)
class Lesson:
    """g's logit is `signals @ weights + bias`. `held_out` has it from the other folds' g."""

    weights: np.ndarray
    bias: float
    held_out: np.ndarray
    step: int
    seconds: float

    def __call__(self, signals: np.ndarray) -> np.ndarray:
        return signals @ self.weights + self.bias


@dataclass(frozen=True)
class Schedule:
    batch_size: int
    learning_rate: float
    steps: int


def teach(
    given: np.ndarray,
    right: np.ndarray,
    counted: np.ndarray,
    folds: np.ndarray,
    schedule: Schedule,
    random: np.random.Generator,
) -> Iterator[Lesson]:
    """g after each epoch of gradient descent on the `counted` examples' cross-entropy.

    One g for each fold learns beside it, so that g can be compared fairly with other selectors.
    """
    means, deviations = given.mean(axis=0), np.maximum(given.std(axis=0), 1e-3)
    x = np.column_stack([(given - means) / deviations, np.ones(len(given))])
    taught = counted[:, None] & (folds[:, None] != np.arange(FOLDS + 1))
    decay = np.append(np.full(SIGNALS, _PRIOR_DEVIATION**-2), 1)[:, None] / len(x)
    rate = schedule.learning_rate / (1 + decay.max())  # the prior of a few examples is steep
    w, velocity, step = np.zeros((SIGNALS + 1, FOLDS + 1)), 0.0, 0
    while step < schedule.steps:
        began, order = time.perf_counter(), random.permutation(len(x))
        for start in range(0, len(x), schedule.batch_size)[: schedule.steps - step]:
            rows = order[start : start + schedule.batch_size]
            errors = (expit(given[rows, :1] + x[rows] @ w) - right[rows, None]) * taught[rows]
            gradient = x[rows].T @ errors / min(schedule.batch_size, len(x)) + decay * w
            velocity = _MOMENTUM * velocity + gradient
            w = w - rate * (1 + math.cos(math.pi * step / schedule.steps)) / 2 * velocity
            step += 1
        own = w[:-1, -1] / deviations
        held_out = given[:, 0] + np.einsum("ij,ji->i", x, w[:, folds])
        yield Lesson(
            own + np.eye(SIGNALS)[0],
            float(w[-1, -1] - means @ own),
            held_out.astype(np.float32),
            step,
            time.perf_counter() - began,
        )
