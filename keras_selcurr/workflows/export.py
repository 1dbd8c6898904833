"""A run's model in a folder of its own, which appears whole."""

import contextlib
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr import files
from keras_selcurr.deploy import (
    FORMATS,
    LITERT,
    MODEL_FILES,
    SAVED_MODEL,
    require,
    write_export,
)
from keras_selcurr.deploy.checking import check_runtimes, trial_inputs
from keras_selcurr.deploy.folder import seal_export, write_steered
from keras_selcurr.deploy.location import Location
from keras_selcurr.deploy.runtimes import RUNTIMES
from keras_selcurr.errors import InputError, suggestion
from keras_selcurr.models.network import Network, load_selective
from keras_selcurr.progress import say, warn
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.workflows.int8 import write_int8
from keras_selcurr.workflows.new_data import read_new_data

_TRIED = 256


def export_run(
    run: RunFolder,
    out: Path,
    version: int | None,
    format: str = SAVED_MODEL,
    body: str | None = None,
    int8: bool = False,
    data: Any = None,
) -> Path:
    if format not in FORMATS:
        raise InputError(f"There is no export format {format}. {suggestion(format, FORMATS)}")
    if format not in MODEL_FILES and (int8 or data is not None):
        flag = "--int8" if int8 else "--data"
        raise InputError(f"{flag} needs --format {' or '.join(MODEL_FILES)}, got {format}.")
    target = _target(run.saved_model, out, version)
    if format == LITERT:
        require(LITERT, "ai_edge_litert", "ai_edge_quantizer")
    if run.holds_examples():
        warn(
            "This model was trained by an earlier version, and its training examples can be read "
            "back from it. Train it again before you give it to anyone who may not see the data."
        )
    if format == SAVED_MODEL:
        _copy_saved_model(run, target.resolve())
        return target
    model = load_selective(run, body)
    if model.rule.threshold is None:
        raise InputError(f"{run.path} has no threshold to export. You can {run.export_remedy}")
    with files.atomic(target.resolve()) as partial:
        _write(run, model, partial, format, int8, data)
    return target


def _write(
    run: RunFolder, model: SelectiveModel[Network], folder: Path, format: str, int8: bool, data: Any
) -> None:
    if format not in MODEL_FILES:
        write_export(model, folder, format)
        return
    if int8:
        write_int8(run, model, folder, format, data)
    else:
        convert(model, folder, format, trial_inputs(run, _some_inputs(run, data)))
    seal_export(folder)
    if (record := run.record()).is_tightened:
        assert record.threshold is not None
        write_steered(folder, record.threshold)


def _target(source: Path, out: Path, version: int | None) -> Path:
    if version is not None and version < 0:
        raise InputError(f"--version must be 0 or more, got {version}.")
    target = out if version is None else out / str(version)
    if out.is_file() or target.is_file() or (target.exists() and any(target.iterdir())):
        raise InputError(
            f"{out if out.is_file() else target} exists, and an export never replaces anything. "
            "Choose another --out or a new --version."
        )
    if target.resolve().is_relative_to(source.resolve()):
        raise InputError(f"--out must lie outside {source}, got {out}.")
    files.check_writable(target)
    return target


def _copy_saved_model(run: RunFolder, target: Path) -> None:
    source = run.saved_model
    # No lock, as the run may be read-only. A calibration puts a new folder in this one's place.
    before = _identity(source)
    if not run.verify_export():
        Location(run.path, run).load()  # it names any damaged file
    # TensorFlow Serving passes over the partial folder, whose name is not a number.
    with files.atomic(target) as partial:
        try:
            partial.mkdir()
            for path in sorted(source.rglob("*")):  # copytree would hide the cause of a failure
                copy = partial / path.relative_to(source)
                if path.is_dir():
                    copy.mkdir()
                else:
                    shutil.copyfile(path, copy)
        finally:
            if _identity(source) != before:
                raise InputError(f"{run.path} changed while it was being copied. Export it again.")


def _identity(folder: Path) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        status = folder.stat()
        return status.st_ino, status.st_mtime_ns
    return None


def _some_inputs(run: RunFolder, data: Any) -> Any:
    if data is None:
        return ()
    given = read_new_data(run, data).inputs
    return given[np.random.default_rng(0).permutation(len(given))[:_TRIED]]


def convert(model: SelectiveModel[Network], folder: Path, format: str, inputs: Any) -> None:
    write_export(model, folder, format)
    check_runtimes(model, {format: RUNTIMES[format](folder)}, inputs)
    say(f"The export answers {len(inputs)} trial inputs as the run does.")
