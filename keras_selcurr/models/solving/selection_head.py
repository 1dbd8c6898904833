"""The selection head g: the chance that an answer is right, taught by out-of-fold answers.

It is a linear correction to the answer's own log-odds, and starts from none. A prior holds it there
unless there are enough errors to learn from.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from keras_selcurr.arrays import Tensor
from keras_selcurr.models.solving.ridge import FOLDS

_PRIOR_DEVIATION = 0.25  # of the change in log-odds for one standard deviation of a signal
_MOMENTUM = 0.9
_OUT_OF_REACH = 1e4  # lowers any logit or cosine below all others


def signals(logits: Tensor, more: Sequence[Tensor], xp: Any) -> Tensor:
    """Return the signals that g reads, in NumPy or `keras.ops`.

    These are the answer's log-odds, the two largest logits, and `more`. For a solved head, that
    is the cosine with the nearest training example of the answered class, and of any other.
    """
    ranked = xp.sort(logits, axis=-1)
    first, second = ranked[:, -1], ranked[:, -2]
    others = second + xp.log(xp.sum(xp.exp(ranked[:, :-1] - ranked[:, -2:-1]), axis=-1))
    return xp.stack([first - others, first, second, *more], axis=-1)


def sides(values: Tensor, answered: Tensor, xp: Any) -> tuple[Tensor, Tensor]:
    """Return each row's largest value where `answered` is 1, and that where it is 0."""
    own, other = (xp.max(values - _OUT_OF_REACH * m, axis=-1) for m in (1 - answered, answered))
    return own, other


@dataclass(frozen=True)
class SelectionWeights:
    """g's logit is `signals @ weights + bias`.

    `held_out` has that logit for each training example, from a g that did not see its fold.
    """

    weights: np.ndarray
    bias: float
    held_out: np.ndarray

    def __call__(self, signals: np.ndarray) -> np.ndarray:
        return signals @ self.weights + self.bias


class Schedule(NamedTuple):
    batch_size: int
    learning_rate: float
    steps: int


class SelectionProblem:
    """The logistic regression behind g: whether each `counted` example was `right`, by its signals.

    One more g is fitted without each fold, so that g can be compared fairly with other selectors.
    The weights `w` have a column for each of those, and a last one for g itself.
    """

    def __init__(
        self, signals: np.ndarray, right: np.ndarray, counted: np.ndarray, folds: np.ndarray
    ) -> None:
        self._log_odds, self._right, self._folds = signals[:, :1], right[:, None], folds
        self._means, self._deviations = signals.mean(axis=0), np.maximum(signals.std(axis=0), 1e-3)
        self._x = np.column_stack([(signals - self._means) / self._deviations, np.ones(len(right))])
        self._used = counted[:, None] & (folds[:, None] != np.arange(FOLDS + 1))
        count = signals.shape[1]
        self._decay = np.append(np.full(count, _PRIOR_DEVIATION**-2), 1)[:, None] / len(right)
        self._start = np.zeros((count + 1, FOLDS + 1))

    def solve(self) -> SelectionWeights:
        """Find the best weights at once, for callers that need no history of epochs."""

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            w = flat.reshape(self._start.shape)
            g = self._log_odds + self._x @ w
            entropy = np.sum((np.logaddexp(0, g) - self._right * g) * self._used) / len(g)
            gradient = self._gradient(w, slice(None), len(g))
            return entropy + np.sum(self._decay * w**2) / 2, gradient.ravel()

        best = minimize(loss, self._start.ravel(), jac=True, method="L-BFGS-B").x
        return self._weights(best.reshape(self._start.shape))

    def descend(
        self, schedule: Schedule, random: np.random.Generator
    ) -> Iterator[tuple[SelectionWeights, int]]:
        """Yield the weights and the step after each epoch of gradient descent."""
        count, size = len(self._x), schedule.batch_size
        rate = schedule.learning_rate / (1 + self._decay.max())  # few examples have a steep prior
        w, velocity, step = self._start, 0.0, 0
        while step < schedule.steps:
            order = random.permutation(count)
            for start in range(0, count, size)[: schedule.steps - step]:
                gradient = self._gradient(w, order[start : start + size], min(size, count))
                velocity = _MOMENTUM * velocity + gradient
                w = w - rate * (1 + math.cos(math.pi * step / schedule.steps)) / 2 * velocity
                step += 1
            yield self._weights(w), step

    def _gradient(self, w: np.ndarray, rows: np.ndarray | slice, size: int) -> Any:
        x = self._x[rows]
        errors = (expit(self._log_odds[rows] + x @ w) - self._right[rows]) * self._used[rows]
        return x.T @ errors / size + self._decay * w

    def _weights(self, w: np.ndarray) -> SelectionWeights:
        own = w[:-1, -1] / self._deviations
        held_out = self._log_odds[:, 0] + np.einsum("ij,ji->i", self._x, w[:, self._folds])
        bias = float(w[-1, -1] - self._means @ own)
        return SelectionWeights(own + np.eye(len(own))[0], bias, held_out.astype(np.float32))
