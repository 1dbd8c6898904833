"""One writer at a time, and several files that change together."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock

from keras_selcurr import files
from keras_selcurr.errors import InputError

COMMIT = ".commit"
# In a commit, it says that the folder's other files of ours go too.
WHOLE = ".whole"
_LOCK, _REPLACED = ".lock", ".replaced"


def is_vacant(path: Path) -> bool:
    """Whether there is nothing at the path that could be lost."""
    ours = (_LOCK, files.PARTIAL)
    return not path.exists() or (
        path.is_dir() and all(p.name.startswith(ours) for p in path.iterdir())
    )


@contextlib.contextmanager
def exclusive(folder: Path, wait: float = 0) -> Iterator[None]:
    """Hold the folder's lock. The system frees it when its holder dies."""
    with files.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(folder / _LOCK).acquire(timeout=wait)
        except filelock.Timeout:
            raise InputError(
                f"Another process is working on {folder}. Wait for it, or choose another folder."
            ) from None
    with lock:
        yield


def apply_commit(folder: Path, ours: Iterable[Path], last: str) -> None:
    """Move the committed files into place, `last` last. After a kill, it can be called again."""
    commit, replaced = folder / COMMIT, folder / _REPLACED
    if commit.exists():
        if (commit / WHOLE).exists():
            for old in ours:
                files.remove(old)
            (commit / WHOLE).unlink()
        replaced.mkdir(exist_ok=True)
        for new in sorted(commit.iterdir(), key=lambda new: new.name == last):
            if (folder / new.name).is_dir():
                (folder / new.name).rename(replaced / new.name)
            new.replace(folder / new.name)
        commit.rmdir()
    files.remove(replaced)
