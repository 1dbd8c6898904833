"""Human and model confidence, of examples and of classes."""

import numpy as np

from keras_selcurr.data.examples import Examples
from keras_selcurr.runs.config.presets import HUMAN, MODEL
from keras_selcurr.runs.config.schema import SmoothingSettings


def vote_shares(votes: np.ndarray) -> np.ndarray:
    return votes / votes.sum(axis=1, keepdims=True)


def vote_targets(votes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the vote shares, or the one-hot label where that overrules the most-voted class."""
    one_hot = labels[:, None] == np.arange(votes.shape[1])
    overruled = votes[one_hot] < votes.max(axis=1)
    return np.where(overruled[:, None], one_hot, vote_shares(votes))


def human_confidence(votes: np.ndarray) -> np.ndarray:
    """Return the spread of each example's vote shares across classes, scaled to [0, 1]."""
    # Rounded, so that the same votes in another class order tie.
    spread = vote_shares(votes).std(axis=1).round(12)
    width = np.ptp(spread)
    return (spread - spread.min()) / width if width else np.ones_like(spread)


def class_means(values: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    sizes = np.bincount(labels, minlength=classes)
    return np.bincount(labels, values, classes) / np.maximum(sizes, 1)


def class_human_confidence(votes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the mean share of votes that each class gets from its own examples."""
    own = vote_shares(votes)[np.arange(len(labels)), labels]
    return class_means(own, labels, votes.shape[1])


def as_confidence(difficulty: np.ndarray) -> np.ndarray:
    """Return 1 − difficulty. A difficulty that leaves [0, 1], as MCD's does, goes by rank."""
    if difficulty.min() >= 0 and difficulty.max() <= 1:
        return 1 - difficulty
    return 1 - np.searchsorted(np.sort(difficulty), difficulty) / len(difficulty)


def class_smoothing(
    settings: SmoothingSettings, train: Examples, classes: int, model_confidence: np.ndarray | None
) -> np.ndarray:
    """Return α + γ·v for each class, with v from the training split alone."""
    confidence = np.zeros(classes)
    if settings.kind == "none":
        return confidence
    if settings.kind == HUMAN:
        assert train.votes is not None
        confidence = class_human_confidence(train.votes, train.labels)
    elif settings.kind == MODEL:
        assert model_confidence is not None
        confidence = class_means(model_confidence, train.labels, classes)
    return settings.alpha + settings.gamma * confidence
