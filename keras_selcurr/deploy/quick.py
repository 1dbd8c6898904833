"""A run's quick form: an ONNX model in the cache that answers in place of its SavedModel.

It starts without TensorFlow. Its thresholds are an input, so it outlasts a calibration.
"""

import contextlib
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import filelock
import numpy as np

from keras_selcurr import files
from keras_selcurr.arrays import Arrays
from keras_selcurr.data.cache import cache_folder
from keras_selcurr.data.readers import reader_of
from keras_selcurr.deploy import ABOUT_FILE, THRESHOLDS
from keras_selcurr.deploy.folder import ABOUT, CUT, read_about
from keras_selcurr.deploy.runtimes import OnnxRuntime
from keras_selcurr.environment import may_have_gpu
from keras_selcurr.progress import say
from keras_selcurr.runs.damage import DamagedError
from keras_selcurr.runs.folder import RunFolder

_VERSION = 1  # raise it when a conversion changes, so that no stale form is read
_KEPT = 8


class QuickRuntime(OnnxRuntime):
    """The quick form in `folder`, under the rule that the run's SavedModel has now."""

    def __init__(self, folder: Path, run: RunFolder) -> None:
        super().__init__(folder)
        self.about, self.reader = read_about(run.saved_model), reader_of(run.facts())
        self._thresholds = self.about.rule.thresholds(self.about.answer_names).astype(np.float32)

    def _feed(self, batch: np.ndarray) -> Arrays:
        return super()._feed(batch) | {THRESHOLDS: self._thresholds}


def quick_runtime(run: RunFolder) -> QuickRuntime | None:
    """Load a run's quick form, which the first call makes. None means that the SavedModel answers.

    It does so where TensorFlow is loaded already or may have a GPU, where the model cannot be
    converted, and where the cache cannot be written.
    """
    if _prefers_tensorflow() or not run.verify_export():
        return None
    if runtime := _cached(run):
        return runtime
    if importlib.util.find_spec("tensorflow"):
        with contextlib.suppress(OSError):
            _make(run)
    return _cached(run)


def _prefers_tensorflow() -> bool:
    return bool(sys.modules.get("tensorflow")) or may_have_gpu()


def quick_folder(run: RunFolder) -> Path:
    """Name the form's place in the cache by the SavedModel's graph, weights and selector."""
    sums = files.read_json(run.export_checksums)
    model = {
        name: own for name, own in sums.items() if Path(name).name not in (CUT, ABOUT, ABOUT_FILE)
    }
    selector = read_about(run.saved_model).selector
    return cache_folder() / "models" / files.digest([_VERSION, model, selector])


def _cached(run: RunFolder) -> QuickRuntime | None:
    folder = quick_folder(run)
    with contextlib.suppress(OSError):  # there is none, or it is another user's
        if any(folder.iterdir()):
            try:
                runtime = QuickRuntime(folder, run)
            except DamagedError:
                files.remove(folder)
                return None
            with contextlib.suppress(OSError):
                os.utime(folder)
            return runtime if folder == quick_folder(run) else None  # the run may have just changed
    return None


def _make(run: RunFolder) -> None:
    """Convert the model in another process, so that this one never holds TensorFlow.

    An empty folder records a failure, so that later calls do not wait for it again.
    """
    folder = quick_folder(run)
    files.make_private(store := folder.parent)
    with filelock.FileLock(store / ".lock"):
        if folder.exists():
            return
        tempfile.TemporaryFile(dir=store).close()
        files.remove_partials(store)
        for unused in sorted(store.glob("*/"), key=os.path.getmtime, reverse=True)[_KEPT - 1 :]:
            files.remove(unused)
        say("Converting the model, once, so that later commands start without TensorFlow.")
        program = [sys.executable, "-P", "-m", f"{__package__}.quick_writer"]
        done = subprocess.run(
            [*program, run.path.absolute(), folder],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )
        if done.returncode not in (0, -signal.SIGINT, -signal.SIGTERM):
            folder.mkdir(exist_ok=True)
            say("It cannot be converted, so its SavedModel answers.")
