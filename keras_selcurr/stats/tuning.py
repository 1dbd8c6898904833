"""What is fitted on held-out labels, and the division that keeps it from the certificate."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from keras_selcurr.stats.metrics import negative_log_likelihood
from keras_selcurr.stats.selectors import best_power

_TEMPERATURES = (math.log(0.05), math.log(20))


@dataclass(frozen=True)
class Tuning:
    temperature: float = 1.0
    pnorm_power: int | None = None


def tune(logits: np.ndarray, labels: np.ndarray) -> Tuning:
    temperature = fit_temperature(logits, labels)
    return Tuning(temperature, best_power(logits / temperature, logits.argmax(axis=1) != labels))


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The temperature with the lowest NLL, never worse than 1."""
    if (logits.argmax(axis=1) == labels).all():
        # Without an error the NLL falls for ever as the temperature does.
        return 1.0

    def loss(log_temperature: float) -> float:
        return negative_log_likelihood(logits / math.exp(log_temperature), labels)

    best = minimize_scalar(loss, bounds=_TEMPERATURES, method="bounded")
    return float(np.float32(math.exp(best.x))) if best.fun < loss(0) else 1.0


def divide(
    groups: np.ndarray, seed: int, tune_share: float = 1 / 3, barred: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """The masks `tune`, a third of the groups, and `certify`, one example of every other group."""
    random = np.random.default_rng([seed, 1])
    shuffled, names = random.permutation(len(groups)), np.unique(groups)
    tune_mask = np.isin(groups, random.permutation(names)[: math.ceil(len(names) * tune_share)])
    allowed = shuffled if barred is None else shuffled[~barred[shuffled]]
    one_of_each = np.zeros(len(groups), bool)
    one_of_each[allowed[np.unique(groups[allowed], return_index=True)[1]]] = True
    return {"tune": tune_mask, "certify": one_of_each & ~tune_mask}
