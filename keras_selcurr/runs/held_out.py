"""The predictions from which a run's next threshold comes."""

from keras_selcurr.progress import warn
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.eligibility import NONE, stored_roles
from keras_selcurr.selection.predictions import Predictions


def validation(run: RunFolder) -> Predictions | None:
    """With the masks that say which of them tuned the model, and which may certify."""
    stored = run.predictions("validation")
    if stored is None:
        return None
    trained = NONE if "grouped" in stored.rows else run.trained()
    return stored.with_rows(**stored_roles(stored.rows, len(stored), trained))


def guide(run: RunFolder, own: Predictions | None) -> Predictions | None:
    """Predictions that never certify: those out of fold, or else its `own` validation's `tune`."""
    return run.guide() or (own and own.tuning())


def latest(run: RunFolder) -> Predictions | None:
    """Those of the data that `calibrate` was last given, or else of validation."""
    calibration = run.metrics()["calibration"]
    if calibration is None:
        return validation(run)
    if (stored := run.predictions("calibration")) is None:
        warn(
            f"{run.path} was calibrated on {calibration['source']}, but lacks "
            f"{run.predictions_file('calibration')}, so this threshold comes from its validation "
            "split. To write that file, run calibrate again."
        )
    return stored or validation(run)
