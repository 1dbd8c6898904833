"""Tasks, which say what an answer is and when it is wrong."""

import pkgutil
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_selcurr.arrays import Tensor, exact_mean, softmax

SINGLE_LABEL = "single-label"
# Each task's `module:class`, under the name that the setting `task` takes.
TASKS = {SINGLE_LABEL: f"{__name__}:Task"}


@dataclass(frozen=True)
class Task:
    """Answer with one class for each input. Another task overrides the methods that differ.

    Methods that take `xp` also run inside the exports, where it is `keras.ops` and not NumPy.
    """

    name: str = SINGLE_LABEL

    def answers(self, logits: Tensor, xp: Any = np) -> Tensor:
        """Return the index of the class that each input is answered with."""
        return xp.argmax(logits, axis=-1)

    def probabilities(self, logits: Tensor, xp: Any = np) -> Tensor:
        return softmax(logits, xp)

    def wrong(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return which answers count as mistakes."""
        return answers != labels

    def log_loss(self, logits: np.ndarray, labels: np.ndarray) -> float:
        """Return the mean negative log-likelihood of the labels."""
        shifted = logits.astype(np.float64)
        shifted -= shifted.max(axis=1, keepdims=True)
        own = shifted[np.arange(len(labels)), labels]
        return exact_mean(np.log(np.exp(shifted, out=shifted).sum(axis=1)) - own)

    def brier(self, probabilities: np.ndarray, labels: np.ndarray) -> float:
        """Return the mean squared error of the probabilities."""
        squares = np.einsum("ij,ij->i", probabilities, probabilities)
        return exact_mean(squares - 2 * probabilities[np.arange(len(labels)), labels] + 1)


def task_named(name: str) -> Task:
    return pkgutil.resolve_name(TASKS[name])(name)
