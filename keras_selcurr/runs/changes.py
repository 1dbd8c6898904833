"""Safe writing into a run: its lock, files that change together, and stored stages."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from keras_selcurr import files
from keras_selcurr.arrays import Arrays
from keras_selcurr.errors import InputError
from keras_selcurr.runs.damage import reading

COMMIT = ".commit"
# In a commit, it says that the folder's other files of ours go too.
WHOLE = ".whole"
_LOCK = ".lock"
_REPLACED = ".replaced"
REDO = "delete it, and the same command computes it again."


def is_vacant(path: Path) -> bool:
    """Return whether there is nothing at the path that could be lost."""
    ours = (_LOCK, files.PARTIAL)
    return not path.exists() or (
        path.is_dir() and all(p.name.startswith(ours) for p in path.iterdir())
    )


@contextlib.contextmanager
def exclusive(folder: Path, wait: float = 0) -> Iterator[None]:
    """Hold the folder's lock. The system frees it when its holder dies.

    A new or empty folder is made private first. One that is in use keeps its permissions.
    """
    with files.writing(folder):
        if is_vacant(folder):
            _make_private(folder)
        try:
            lock = filelock.FileLock(folder / _LOCK).acquire(timeout=wait)
        except filelock.Timeout:
            raise InputError(
                f"Another process is working on {folder}. Wait for it, or choose another folder."
            ) from None
    with lock:
        yield


def _make_private(folder: Path) -> None:
    try:
        files.make_private(folder)
    except PermissionError as error:
        if not folder.exists():
            raise
        raise InputError(
            f"{folder} will hold some of your data, but cannot be closed to other users: "
            f"{error.strerror}. Choose a new folder, such as {folder / 'run'}."
        ) from error


def apply_commit(folder: Path, ours: Iterable[Path], last: str) -> None:
    """Move the committed files into place, `last` last. After a kill, it can be called again."""
    commit, replaced = folder / COMMIT, folder / _REPLACED
    if commit.exists():
        for new in commit.iterdir():
            files.inherit_permissions(new, folder / new.name)
        if (commit / WHOLE).exists():
            for old in ours:
                files.remove(old)
            files.sync(folder)
            (commit / WHOLE).unlink()
            files.sync(commit)  # or a power loss could have the new files removed as well
        replaced.mkdir(exist_ok=True)
        for new in sorted(commit.iterdir(), key=lambda new: new.name == last):
            if (folder / new.name).is_dir():
                (folder / new.name).rename(replaced / new.name)
            new.replace(folder / new.name)
        files.sync(folder)
        commit.rmdir()
    files.remove(replaced)


class Store:
    """A resumed run, or another run of a sweep, finds here what has been computed already.

    Without a folder, nothing is kept.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder

    def file(self, stage: str, inputs: Any) -> Path | None:
        return self.folder and self.folder / f"{stage}-{files.digest(inputs)}.npz"

    def once(self, stage: str, inputs: Any, compute: Callable[[], Arrays]) -> Arrays:
        """Read a stage's arrays, or compute and keep them. `seconds` is what they first took."""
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
