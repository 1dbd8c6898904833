"""A selective model, with the predictions from which it was made and by which it is measured."""

from dataclasses import dataclass

from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.predictions import Predictions


@dataclass(frozen=True)
class Result:
    """`calibration` is data that replaced validation. `refusal` says why there is no threshold."""

    model: SelectiveModel
    validation: Predictions | None = None
    test: Predictions | None = None
    calibration: Predictions | None = None
    refusal: str | None = None
