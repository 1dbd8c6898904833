"""A run's model in a folder of its own, which appears whole."""

import contextlib
import shutil
from pathlib import Path
from typing import Any

from keras_selcurr import files
from keras_selcurr.commands.converting import convert, trial_inputs
from keras_selcurr.commands.opening import loaded, open_model
from keras_selcurr.commands.quantising import gather, quantise
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.errors import InputError, suggestion
from keras_selcurr.export import (
    FORMATS,
    LITERT,
    MODEL_FILES,
    ONNX,
    SAVED_MODEL,
    require,
    write_export,
)
from keras_selcurr.export.location import seal_export
from keras_selcurr.progress import say
from keras_selcurr.report.text import held_examples
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.model import SelectiveModel

_NEEDS = {
    ONNX: ("onnx", "onnxruntime", "tf2onnx", "tokenizers"),
    LITERT: ("ai_edge_litert", "ai_edge_quantizer", "tokenizers"),
}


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
    require(format, *_NEEDS.get(format, ()))
    if run.solved_file.exists() and (notice := held_examples(run.config(), run.facts())):
        say(f"Note: {notice}")
    if format == SAVED_MODEL:
        _copy_saved_model(run, target.resolve())
        return target
    model = open_model(run, body)
    if model.rule.threshold is None:
        raise InputError(f"{run.path} has no threshold to export. You can {run.export_remedy}")
    with files.atomic(target.resolve()) as partial:
        _write(run, model, partial, format, int8, data)
    return target


def _write(
    run: RunFolder, model: SelectiveModel, folder: Path, format: str, int8: bool, data: Any
) -> None:
    if format not in MODEL_FILES:
        write_export(loaded(model), folder, format)
        return
    if int8:
        evidence = gather(run, model, data)
        quantise(loaded(model), folder, format, evidence)
    else:
        inputs = trial_inputs(run, data)
        convert(loaded(model), folder, format, inputs)
    seal_export(folder)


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
        start_tensorflow()
        from keras_selcurr.export.served import Served

        Served(run)  # it names any damaged file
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
