"""A copy of a run's SavedModel that appears whole."""

import contextlib
import shutil
from pathlib import Path

from keras_selcurr import files
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.errors import InputError
from keras_selcurr.runs.folder import RunFolder


def export_run(run: RunFolder, out: Path, version: int | None) -> Path:
    source = run.saved_model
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
    # No lock, as the run may be read-only. A calibration puts a new folder in this one's place.
    before = _identity(source)
    if not run.verify_export():
        start_tensorflow()
        from keras_selcurr.serving.soundness import check_saved_model

        check_saved_model(source, run.export_remedy)
    # TensorFlow Serving passes over the partial folder, whose name is not a number.
    with files.atomic(target.resolve()) as partial:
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
    return target


def _identity(folder: Path) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        status = folder.stat()
        return status.st_ino, status.st_mtime_ns
    return None
