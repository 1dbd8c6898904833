"""A selective model, with the predictions from which it was made and by which it is measured."""

from dataclasses import dataclass

import numpy as np

from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.predictions import Predictions


@dataclass(frozen=True)
class Result:
    """`calibration` is data that replaced validation. `refusal` says why there is no threshold.

    `guide` holds predictions that never certify, such as a solved head's out of fold, and
    `strangeness` the gate's for each.
    """

    model: SelectiveModel
    validation: Predictions | None = None
    test: Predictions | None = None
    calibration: Predictions | None = None
    refusal: str | None = None
    guide: Predictions | None = None
    strangeness: np.ndarray | None = None
