"""An export, loaded in its own runtime and held against the model that it was made from."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_selcurr.errors import InputError
from keras_selcurr.export.answers import Answers

# Runtimes add in different orders. A wrong conversion is off by far more.
_ROUNDING = 0.01


def check_answers(
    format: str, got: Answers, expected: Mapping[str, Any], classes: list[str]
) -> None:
    """One input may lie so near a threshold or the gate that rounding takes it across."""
    near = np.isclose(got.probabilities, expected["probabilities"], 0, _ROUNDING).all(axis=1)
    same = np.isclose(got.confidence, expected["confidence"], _ROUNDING, _ROUNDING)
    same &= got.label == np.array(classes)[expected["label_index"]]
    same &= (got.accept == expected["accept"]) & (got.foreign == expected["foreign"])
    if not near.all() or np.sum(~same) > 1:
        raise InputError(
            f"The {format} export answers {np.sum(~(near & same))} of {len(same)} inputs otherwise "
            "than the run, so it was not kept. Its converter has changed the body or the "
            "tokenizer. Choose another --format or body."
        )
