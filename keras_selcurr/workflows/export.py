"""A copy of a run's SavedModel that appears whole."""

import shutil
from pathlib import Path

from keras_selcurr import files
from keras_selcurr.errors import InputError
from keras_selcurr.runs.folder import RunFolder


def export_run(run: RunFolder, out: Path, version: int | None) -> Path:
    source = run.require_export()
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
    # TensorFlow Serving passes over the partial folder, whose name is not a number.
    with files.atomic(target.resolve()) as partial:
        shutil.copytree(source, partial, copy_function=shutil.copyfile)
    return target
