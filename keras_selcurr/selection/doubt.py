"""How doubtful a label is, by a model that has not seen its example."""

import numpy as np
from scipy.special import expit

# From here on, another class is nine times as likely as the label.
WRONG = 0.9


def doubts(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The probability of the likeliest other class, if it or the label must be right."""
    others = np.where(np.arange(logits.shape[1]) == labels[:, None], -np.inf, logits)
    return expit(others.max(axis=1).astype(float) - logits[np.arange(len(labels)), labels])
