"""Temperature scaling."""

import math

import numpy as np
from scipy.optimize import minimize_scalar

from keras_selcurr.selection.metrics import negative_log_likelihood

_TEMPERATURES = (math.log(0.05), math.log(20))


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The temperature with the lowest NLL, never worse than 1."""
    if (logits.argmax(axis=1) == labels).all():
        # Without an error the NLL falls for ever as the temperature does.
        return 1.0

    def loss(log_temperature: float) -> float:
        return negative_log_likelihood(logits / math.exp(log_temperature), labels)

    best = minimize_scalar(loss, bounds=_TEMPERATURES, method="bounded")
    return float(np.float32(math.exp(best.x))) if best.fun < loss(0) else 1.0
