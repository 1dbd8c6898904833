"""The parts for a `model.fit` of your own. Importing this registers them with Keras."""

import os

import keras

import keras_selcurr.models.pieces  # noqa: F401 (for load_model)
from keras_selcurr.training.curricula import (
    ConfidenceCurriculum,
    CoverageCurriculum,
    ExponentialPacing,
)
from keras_selcurr.training.mcd import mcd_difficulty
from keras_selcurr.training.objectives.cross_entropy import ConfidenceAwareLoss
from keras_selcurr.training.objectives.selective import SelectiveLoss, selective_net

__all__ = [
    "ConfidenceAwareLoss",
    "ConfidenceCurriculum",
    "CoverageCurriculum",
    "ExponentialPacing",
    "SelectiveLoss",
    "load_model",
    "mcd_difficulty",
    "selective_net",
]


def load_model(path: str | os.PathLike[str]) -> keras.Model:
    """Load a `.keras` file in Keras's safe mode, with this package's classes registered.

    Args:
        path: The file.

    Example:
    >>> body = keras.Sequential([keras.Input((4,)), keras.layers.Dense(8)])
    >>> selective_net(body, classes=3).save("net.keras")
    >>> sorted(load_model("net.keras").output)
    ['auxiliary', 'selective']
    """
    return keras.saving.load_model(path, safe_mode=True)
