"""The predictions from which a run's next threshold comes."""

from keras_selcurr.progress import warn
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.eligibility import NONE, stored_roles
from keras_selcurr.selection.predictions import Predictions


def validation(run: RunFolder) -> Predictions | None:
    """With the masks that say which of them tuned the model, and which may certify."""
    return _with_roles(run, run.predictions("validation"))


def calibration(run: RunFolder) -> Predictions | None:
    """The same for the data that `calibrate` was last given."""
    return _with_roles(run, run.predictions("calibration"))


def _with_roles(run: RunFolder, stored: Predictions | None) -> Predictions | None:
    if stored is None:
        return None
    trained = NONE if "grouped" in stored.rows else run.trained()
    return stored.with_rows(**stored_roles(stored.rows, len(stored), trained))


def latest(run: RunFolder) -> Predictions | None:
    """Those of the data that `calibrate` was last given, or else of validation."""
    last = run.metrics()["calibration"]
    if last is None:
        return validation(run)
    if (stored := calibration(run)) is None:
        warn(
            f"{run.path} was calibrated on {last['source']}, but lacks "
            f"{run.predictions_file('calibration')}, so this threshold comes from its validation "
            "split. To write that file, run calibrate again."
        )
    return stored or validation(run)
