"""Results of stages, kept under the name of everything that they depend on."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr import files
from keras_selcurr.runs.damage import reading

Arrays = dict[str, np.ndarray]
REDO = "delete it, and the same command computes it again."


class Store:
    """A resumed run, or another run of a sweep, finds here what has been computed already.

    Without a folder, nothing is kept.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder

    def file(self, stage: str, inputs: Any) -> Path | None:
        return self.folder and self.folder / f"{stage}-{files.digest(inputs)}.npz"

    def once(self, stage: str, inputs: Any, compute: Callable[[], Arrays]) -> Arrays:
        """The stage's arrays, and in `seconds` the time that they first took."""
        path = self.file(stage, inputs)
        if path and path.exists():
            with reading(path, REDO), np.load(path) as stored:
                return dict(stored)
        began = time.perf_counter()
        arrays = compute()
        arrays.setdefault("seconds", np.array(time.perf_counter() - began))
        if path:
            files.write_arrays(path, arrays)
        return arrays
