"""Files that appear whole or not at all, private folders, and arrays read without running code."""

import contextlib
import errno
import hashlib
import itertools
import json
import math
import os
import pickle
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, Generic, Self, TypeVar

import numpy as np

from keras_selcurr import limits
from keras_selcurr.errors import InputError

PARTIAL = ".partial-"
PRIVATE = 0o700
_OPEN_TO_OTHERS = 0o077
_AS_TEXT: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
_PASSING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)  # no mistake in the path
_Item = TypeVar("_Item")


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_partials(folder: Path) -> None:
    """Clear what a killed writer left. The caller holds the folder's lock."""
    for partial in folder.glob(f"{PARTIAL}*"):
        remove(partial)


def is_private(path: Path) -> bool:
    return not path.stat().st_mode & _OPEN_TO_OTHERS


def make_private(folder: Path) -> None:
    """Make a folder that only its owner can enter, or close an existing one to other users."""
    try:
        folder.mkdir(PRIVATE, parents=True)
    except FileExistsError:
        if not folder.is_dir():
            raise
        if not is_private(folder):
            folder.chmod(folder.stat().st_mode & ~_OPEN_TO_OTHERS)


def followed(path: Path) -> Path:
    """Return the file that a symbolic link leads to, so that writing it keeps the link."""
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def text_checksum(text: str) -> str:
    """Return the `checksum` of the file that `write_text` would make of a text."""
    return hashlib.sha256(text.encode(_AS_TEXT["encoding"], _AS_TEXT["errors"])).hexdigest()


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` in any failure of the block, and not the temporary name that it writes."""
    try:
        yield
    except OSError as error:
        shown = next((p.parent for p in path.parents if p.name.startswith(PARTIAL)), path)
        if error.errno in _PASSING:
            raise OSError(error.errno, error.strerror, str(shown)) from error
        cause = error.strerror or error
        raise InputError(f"{shown} cannot be written: {cause}. Choose another place.") from error


def check_writable(path: Path) -> None:
    """Try before any long work. Nothing is left behind."""
    with writing(path):
        nearest = next(folder for folder in path.absolute().parents if folder.exists())
        tempfile.TemporaryFile(dir=nearest).close()


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a name to write a file or a new folder under; it becomes `path` on success.

    No other user can read it until then, and it takes the permissions of what it replaces. A power
    loss leaves the old content or the new, and only the new once the block has ended.
    """
    with writing(path):
        missing = [folder for folder in path.parents if not folder.exists()]
        path.parent.mkdir(parents=True, exist_ok=True)
        holder = Path(tempfile.mkdtemp(prefix=PARTIAL, dir=path.parent))  # its mode is 0700
        try:
            yield (partial := holder / path.name)
            for written in [*partial.rglob("*"), partial]:
                sync(written)
            inherit_permissions(partial, path)
            if partial.is_dir() and path.is_dir():
                path.rmdir()  # Windows does not rename onto a folder, even an empty one
            partial.replace(path)
        finally:
            remove(holder)
        for entry in [path, *missing]:
            sync(entry.parent)


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    try:
        descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_WRONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno in _PASSING:  # Windows and some file systems cannot sync a folder at all
            raise


def inherit_permissions(new: Path, replaced: Path) -> None:
    """Give a file the owner and mode of any that it replaces. A folder is never opened further."""
    if not replaced.exists():
        return
    old = replaced.stat()
    mode = stat.S_IMODE(old.st_mode)
    if new.is_dir():
        mode = stat.S_IMODE(new.stat().st_mode) & (mode | ~_OPEN_TO_OTHERS)
    with contextlib.suppress(OSError):  # only root may give a file away
        if new.stat().st_gid != old.st_gid:
            os.chown(new, -1, old.st_gid)
        if new.stat().st_uid != old.st_uid:
            os.chown(new, old.st_uid, -1)
    if new.stat().st_gid != old.st_gid:
        mode &= ~stat.S_IRWXG  # these rights were meant for another group
    if mode != stat.S_IMODE(new.stat().st_mode):
        new.chmod(mode)


def open_text(path: Path, mode: str) -> IO[str]:
    return path.open(mode, **_AS_TEXT)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, **_AS_TEXT)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with atomic(path) as partial, open_text(partial, "w") as stream:
        stream.writelines(lines)


def append_lines(path: Path, lines: Iterable[str]) -> None:
    """Add lines to a file, beginning a new line if need be. A failure adds none of them."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as old:
            size = old.seek(0, os.SEEK_END)
            old.seek(max(0, size - 1))
            is_ended = old.read() in (b"", b"\n", b"\r")
        try:
            with open_text(path, "a") as stream:
                stream.write("" if is_ended else "\n")
                stream.writelines(lines)
            sync(path)
        except BaseException:
            os.truncate(path, size)
            raise


def to_json(value: Any) -> str:
    return json.dumps(value, indent=2, allow_nan=False) + "\n"


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as JSON: {error}") from error


def digest(value: Any) -> str:
    """Return a short name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with atomic(path) as partial, partial.open("wb") as stream:
        np.savez(stream, allow_pickle=False, **arrays)


@contextlib.contextmanager
def open_npz(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open an .npz as the zip file it is, so that sizes are known before anything is unpacked."""
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is cut short, damaged or no .npz ({error}). Copy it again, or write it anew "
            "with numpy.savez."
        ) from error


def array_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Read the shape, Fortran order and type of an .npy stream, up to its first value."""
    old = np.lib.format.read_magic(stream) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = read(stream)
    if dtype.hasobject:
        raise InputError(
            f"{stream.name} holds pickled Python objects, which are never opened since they can "
            "run code. Save numbers, or names as array.astype(str)."
        )
    return shape, fortran, dtype


def read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as stream:
        shape, _, dtype = array_header(stream)
        check_size(f"{name} in {archive.filename}", math.prod(shape) * dtype.itemsize)
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)


def array_names(archive: zipfile.ZipFile) -> list[str]:
    return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with open_npz(path) as archive:
        return {name: read_array(archive, name) for name in array_names(archive)}


def map_array(path: Path) -> np.ndarray:
    """Open an .npy, which is not read until it is used."""
    try:
        array = np.lib.format.open_memmap(path, "r")
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is no array of numbers, as numpy.save writes: {error}") from error
    check_size(path, array.nbytes)
    return array


def check_size(name: object, size: int) -> None:
    if size > limits.ARRAY_BYTES:
        raise InputError(
            f"An array may take {limits.ARRAY_BYTES // 2**30} GB, but {name} takes "
            f"{size / 2**30:,.1f} GB. Use fewer rows."
        )


class Spool(Generic[_Item]):
    """A sequence that is kept in a nameless file, so that memory does not grow with it.

    Several iterators can read it at the same time. Each holds `at_once` items in memory.
    """

    def __init__(self, items: Iterable[_Item], at_once: int = 256) -> None:
        self._file, self._count = tempfile.TemporaryFile(), 0  # noqa: SIM115
        self._at_once, rest = at_once, iter(items)
        try:
            while some := list(itertools.islice(rest, at_once)):
                pickle.dump(some, self._file)
                self._count += len(some)
        except BaseException:
            self._file.close()
            raise

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[_Item]:
        position = 0
        for _ in range(0, self._count, self._at_once):
            self._file.seek(position)
            some, position = pickle.load(self._file), self._file.tell()
            yield from some

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


UTF8 = "utf-8"


def checked_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise InputError(
            f"must name a text encoding, such as utf-8, cp1252 or utf-16, got {name}."
        ) from None
    return name


TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".jsonl.gz", ".xlsx", ".jsonl", ".parquet")


def is_table(path: object) -> bool:
    return str(path).lower().endswith(TABLE_SUFFIXES)
