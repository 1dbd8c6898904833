"""Files of a run that are missing or cut short: how they are noticed, and what the user is told."""

import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from keras_selcurr import files
from keras_selcurr.errors import InputError, out_of_memory

CHECKSUMS = "checksums.json"


class DamagedError(InputError):
    """A stored file is missing or cannot be used. The message names it."""


@contextlib.contextmanager
def reading(path: Path, remedy: str) -> Iterator[None]:
    """Turn any failure to make sense of the file in the block into an error that names it.

    The message ends with "or" and the `remedy`.
    """
    try:
        yield
    except Exception as error:  # a damaged file can make its reader raise almost anything
        if isinstance(error, DamagedError) or out_of_memory(error):
            raise
        refused = error if isinstance(error, PermissionError) else error.__cause__
        if isinstance(refused, PermissionError):
            raise DamagedError(f"{path} cannot be read: {refused.strerror}.") from error
        state = "is damaged" if path.exists() else "is missing"
        raise DamagedError(f"{path} {state}. Restore it from a copy, or {remedy}") from error


def seal(folder: Path, checksums: Path) -> None:
    """Write checksums for a folder whose files could be read in part without any error."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and path != checksums)
    sums = {path.relative_to(folder).as_posix(): _checksum(path) for path in paths}
    files.write_text(checksums, files.to_json(sums))


@contextlib.contextmanager
def changing(folder: Path, checksums: Path, changed: Sequence[Path]) -> Iterator[None]:
    """Let the block replace some files of a sealed folder, which passes `verify` throughout."""
    if not checksums.exists():
        yield
        return
    names = [path.relative_to(folder).as_posix() for path in changed]
    sums = {name: own for name, own in files.read_json(checksums).items() if name not in names}
    files.write_text(checksums, files.to_json(sums))
    yield
    sums |= {name: _checksum(folder / name) for name in names}
    files.write_text(checksums, files.to_json(dict(sorted(sums.items()))))


def verify(folder: Path, checksums: Path, remedy: str) -> bool:
    """Refuse a folder that is not as it was sealed. False where it has no checksums."""
    if not checksums.exists():
        return False
    with reading(checksums, remedy):
        sums = dict(files.read_json(checksums))
    for name, expected in sums.items():
        with reading(folder / name, remedy):
            differs = _checksum(folder / name) != expected
            # It may have been `changing` since the checksums were read.
            if differs and files.read_json(checksums).get(name) == expected:
                raise ValueError("another checksum")
    return True


def _checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
