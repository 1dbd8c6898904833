"""Scores by which a model's answers are ranked; larger is surer."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_selcurr.errors import InputError, suggestion
from keras_selcurr.selection.outputs import Outputs
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.selectors import head, mc_dropout, pnorm, probability
from keras_selcurr.selection.selectors.base import Selector

AUTO = "auto"

# In order of preference where held-out AURC cannot tell them apart.
SELECTORS: dict[str, type[Selector]] = {
    "softmax": probability.Softmax,
    "entropy": probability.Entropy,
    "margin": probability.Margin,
    "pnorm": pnorm.PNorm,
    "head": head.Head,
    "mc-dropout": mc_dropout.McDropout,
}


def selector_named(name: str) -> str:
    """The table's spelling of a name that a user gave."""
    known = [AUTO, *SELECTORS]
    if name.lower() not in known:
        raise InputError(f"There is no selector {name}. {suggestion(name, known)}")
    return name.lower()


def needs_labels(name: str) -> bool:
    """Whether it is chosen or fitted on examples, which then cannot certify."""
    return name == AUTO or bool(dataclasses.fields(SELECTORS[name]))


def fit_selectors(outputs: Outputs, labels: np.ndarray) -> dict[str, Selector]:
    return {name: kind.fit(outputs, labels) for name, kind in SELECTORS.items()}


def restore_selectors(stored: Mapping[str, Any]) -> dict[str, Selector]:
    """Those that need no fitted values, and those whose values `stored` has."""
    fields = {name: [f.name for f in dataclasses.fields(kind)] for name, kind in SELECTORS.items()}
    return {
        name: SELECTORS[name](**{key: stored[key] for key in keys})
        for name, keys in fields.items()
        if all(key in stored for key in keys)
    }


def best_selector(scores: dict[str, np.ndarray], wrong: np.ndarray) -> str:
    """Of those that `auto` may choose, the one with the lowest AURC."""
    choices = [name for name, kind in SELECTORS.items() if kind.automatic and name in scores]
    return min(choices, key=lambda name: Curve.of(scores[name], wrong).aurc)


def fitted_values(selectors: Mapping[str, Selector]) -> dict[str, Any]:
    """What `restore_selectors` reads."""
    return {key: value for each in selectors.values() for key, value in vars(each).items()}
