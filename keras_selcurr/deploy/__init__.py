"""A selective model in the formats that other programs run."""

import importlib.util
import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING

from keras_selcurr.errors import InputError

if TYPE_CHECKING:  # `--help` reads the table, and need not wait for SciPy
    from keras_selcurr.models.network import Network
    from keras_selcurr.selection.model import SelectiveModel

SAVED_MODEL = "saved-model"  # the one that every run keeps ready
ONNX = "onnx"
LITERT = "litert"
# Each names a `module:function` that takes a SelectiveModel, and a new folder to write it in.
FORMATS = {
    SAVED_MODEL: "keras_selcurr.deploy.saved_model:write",
    ONNX: "keras_selcurr.deploy.onnx:write",
    LITERT: "keras_selcurr.deploy.litert:write",
}
# The formats that run without TensorFlow. Their functions also take `int8`.
MODEL_FILES = {ONNX: "model.onnx", LITERT: "model.tflite"}
ABOUT_FILE = "selcurr.json"
EXTRA = "assets.extra"
THRESHOLDS = "thresholds"  # an input of a run's quick form


def about_file(folder: Path) -> Path:
    """Return the path of selcurr.json. A SavedModel may have no files of ours at its top."""
    is_portable = any((folder / name).exists() for name in (ABOUT_FILE, *MODEL_FILES.values()))
    return folder / ABOUT_FILE if is_portable else folder / EXTRA / ABOUT_FILE


def write_export(
    model: "SelectiveModel[Network]", folder: Path, format: str = SAVED_MODEL, **options: bool
) -> None:
    model.predictor.load()  # starts TensorFlow, and names a damaged file before a converter can
    pkgutil.resolve_name(FORMATS[format])(model, folder, **options)


def require(extra: str, *modules: str) -> None:
    if lacking := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise InputError(
            f"This needs the extra [{extra}], and {lacking[0]} is not installed. In a clone, run "
            f'pip install ".[{extra}]". Otherwise install as before, with [{extra}] after the name.'
        )
