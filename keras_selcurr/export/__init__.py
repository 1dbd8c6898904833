"""A selective model in the formats that other programs run."""

import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `--help` reads the table, and need not wait for SciPy
    from keras_selcurr.selection.model import SelectiveModel

SAVED_MODEL = "saved-model"  # the one that every run keeps ready
# Each names a `module:function` that takes a SelectiveModel, and a new folder to write it in.
FORMATS = {
    SAVED_MODEL: "keras_selcurr.export.saved_model:write",
}


def write_export(model: "SelectiveModel", folder: Path, format: str = SAVED_MODEL) -> None:
    pkgutil.resolve_name(FORMATS[format])(model, folder)
