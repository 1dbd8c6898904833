"""The caches that outlast a run: decoded images, and the features of frozen bodies."""

import contextlib
import math
import os
import re
import sqlite3
import stat
import tempfile
import time
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

import filelock
import numpy as np
import platformdirs

from keras_selcurr import files
from keras_selcurr.data.examples import Broken, Images, Shape, content_hash
from keras_selcurr.data.pixels import fit_in_numpy
from keras_selcurr.progress import Progress, warn

# Raise this when decoding or resizing changes, so that no stale pixels are read.
_VERSION = 3
_FILES = ("pixels", "hashes.npy", "broken.json")
_CHECKED_BYTES = 2**20
# The cache has these folders, and a folder and a lock for each source of pictures.
_PARTS = ("features", "heads", "models", "written")
_SLOT = re.compile(r"[0-9a-f]{16}(\.lock)?")
# SQLite notices damage to its own structure, but not to the values, so each has a checksum.
_TABLE = """CREATE TABLE IF NOT EXISTS vectors
    (input BLOB PRIMARY KEY, vector BLOB, seconds REAL, checksum INTEGER)"""
_QUERY = "SELECT CAST(vector AS BLOB), seconds, checksum FROM vectors WHERE input = ?"
_LOCK_TIMEOUT_SECONDS = 60
# The pause after a write, as a multiple of its time. Writing then takes 3% of a pass.
_PAUSE_FACTOR = 30
_MAX_PAUSE_SECONDS = 3
# SQLite's message about a damaged schema quotes it, and so may not be UTF-8.
_FAILURES = (OSError, sqlite3.Error, UnicodeDecodeError)


@dataclass(frozen=True)
class Decoded:
    pixels: np.ndarray
    hashes: np.ndarray
    broken: dict[int, str]


def cache_folder() -> Path:
    """Return the cache's folder, after making it or closing it to other users."""
    folder = Path(os.environ.get("SELCURR_CACHE") or platformdirs.user_cache_dir("keras-selcurr"))
    with contextlib.suppress(OSError):  # each cache has its own way to go on without the folder
        folder.mkdir(files.PRIVATE, parents=True, exist_ok=True)
        if not files.is_private(folder):
            _close(folder)
    return folder


def _close(folder: Path) -> None:
    """Make a cache private. If its folder has other uses, as /tmp has, close only our parts."""
    present = {path.name for path in folder.iterdir()}
    ours = {*_PARTS, *filter(_SLOT.fullmatch, present)}
    if present <= ours and not folder.stat().st_mode & stat.S_ISVTX:
        with contextlib.suppress(OSError):  # it may be another user's
            files.make_private(folder)
            return
    for name in ours:
        with contextlib.suppress(OSError):  # a lock is no folder, and holds nothing
            files.make_private(folder / name)


def decoded(source: str, images: Images, count: int, shape: Shape) -> Decoded:
    """Return a source's decoded images, from the cache if they are in it.

    A source has one entry for each image shape, which is replaced when the source changes.
    """
    if images.stamp is None:
        return _uncached(images, count, shape)
    slot = cache_folder() / files.digest([source, shape])
    entry = slot / files.digest([_VERSION, images.stamp, count])
    with contextlib.ExitStack() as stack:
        try:
            files.make_private(slot)
            stack.enter_context(filelock.FileLock(slot.with_suffix(".lock")))
            if _is_sound(entry):
                return _read(entry, count, shape)
            for stale in slot.iterdir():
                files.remove(stale)
            tempfile.TemporaryFile(dir=slot).close()
        except OSError as error:
            if _is_sound(entry):
                return _read(entry, count, shape)
            warn(
                f"The cache {cache_folder()} cannot be used ({error.strerror}), so pictures are "
                "read again in every run. Set SELCURR_CACHE to a folder that you can write to."
            )
            return _uncached(images, count, shape)
        with files.atomic(entry) as partial:
            partial.mkdir()
            with (partial / "pixels").open("wb") as stream:
                hashes, broken = _fill(stream, images, count, shape)
            np.save(partial / "hashes.npy", hashes)
            (partial / "broken.json").write_text(files.to_json(broken))
            (partial / "checksum").write_bytes(_checksum(partial))
        return _read(entry, count, shape)


def _checksum(entry: Path) -> bytes:
    checksum = 0
    for name in _FILES:
        with (entry / name).open("rb") as stream:
            while block := stream.read(_CHECKED_BYTES):
                checksum = zlib.crc32(block, checksum)
    return b"%08x" % checksum


def _is_sound(entry: Path) -> bool:
    """Say whether the entry exists and has the very bytes that were written."""
    try:
        return (entry / "checksum").read_bytes() == _checksum(entry)
    except OSError:
        return False


def _read(entry: Path, count: int, shape: Shape) -> Decoded:
    return Decoded(
        np.memmap(entry / "pixels", np.uint8, "r", shape=(count, *shape)),
        np.load(entry / "hashes.npy"),
        {int(row): reason for row, reason in files.read_json(entry / "broken.json").items()},
    )


def _uncached(images: Images, count: int, shape: Shape) -> Decoded:
    """Decode the images into a temporary file, which goes when the pixels do."""
    with _nameless_file() as stream:
        hashes, broken = _fill(stream, images, count, shape)
        stream.flush()
        return Decoded(np.memmap(stream, np.uint8, "r", shape=(count, *shape)), hashes, broken)


def _nameless_file() -> IO[bytes]:
    """Open a file in the cache if possible, since the system's temporary folder may be memory."""
    try:
        return tempfile.TemporaryFile(dir=cache_folder())
    except OSError:
        return tempfile.TemporaryFile()


def _fill(
    stream: IO[bytes], images: Images, count: int, shape: Shape
) -> tuple[np.ndarray, dict[int, str]]:
    def prepare(image: np.ndarray) -> tuple[int, bytes]:
        # Hashed before the resize, so that an example is the same one to every body.
        return content_hash(np.ascontiguousarray(image).data), fit_in_numpy(image, shape).tobytes()

    hashes, broken = np.zeros(count, np.uint64), {}
    with Progress("Reading images", count) as progress:
        for row, result in enumerate(images.read(prepare)):
            if isinstance(result, Broken):
                broken[row], pixels = result.reason, bytes(math.prod(shape))
            else:
                hashes[row], pixels = result
            stream.write(pixels)
            progress.advance()
    return hashes, broken


class FeatureCache:
    """One body's features. Runs may share it at once, and go on without it if it fails."""

    def __init__(self, file: Path) -> None:
        self._file, self._works = file, True
        self._waiting: list[tuple[bytes, bytes, float, int]] = []
        self._due = 0.0

    @classmethod
    def of(cls, body: str) -> Self:
        """Open a body's cache. `body` is a digest of all that the features depend on."""
        return cls(cache_folder() / "features" / f"{body}.sqlite")

    def fill(self, keys: Sequence[bytes], features: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """Put in what is known, and return the rows that are not."""
        missing = np.ones(len(keys), bool)
        with self._database() as database:
            database.execute("BEGIN")  # or each query would lock the file anew
            for row, key in enumerate(keys):
                vector, took, checksum = database.execute(_QUERY, [key]).fetchone() or [None] * 3
                fits = vector and len(vector) == features[row].nbytes
                if fits and checksum == _vector_checksum(key, vector, took):
                    features[row], seconds[row] = np.frombuffer(vector, "<f4"), took
                    missing[row] = False
        return np.flatnonzero(missing)

    def add(self, keys: Sequence[bytes], features: np.ndarray, seconds: np.ndarray) -> None:
        """Store a batch, or leave it for the next `write` if the last has only just ended."""
        for key, vector, took in zip(keys, features, seconds, strict=True):
            row = key, vector.astype("<f4").tobytes(), float(took)
            self._waiting.append((*row, _vector_checksum(*row)))
        if time.monotonic() >= self._due:
            self.write()

    def write(self) -> None:
        began = time.monotonic()
        if self._waiting:
            with self._database() as database:
                database.executemany("REPLACE INTO vectors VALUES (?, ?, ?, ?)", self._waiting)
        ended = time.monotonic()
        self._waiting = []
        self._due = ended + min(_PAUSE_FACTOR * (ended - began), _MAX_PAUSE_SECONDS)

    @contextlib.contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with contextlib.closing(self._connection()) as database:
            try:
                with database:
                    yield database
            except _FAILURES as error:
                self._give_up(error)

    def _connection(self) -> sqlite3.Connection:
        try:
            if self._works:
                files.make_private(self._file.parent)
            database = sqlite3.connect(
                self._file if self._works else ":memory:", _LOCK_TIMEOUT_SECONDS
            )
            database.execute(_TABLE)
        except _FAILURES as error:
            self._give_up(error)
            return self._connection()
        return database

    def _give_up(self, error: Exception) -> None:
        self._works = False
        warn(
            f"The cache {self._file} cannot be used ({error}), so features are computed again in "
            "every run. Delete it if it is damaged, or set SELCURR_CACHE to another folder."
        )


def _vector_checksum(key: bytes, vector: bytes, seconds: float) -> int:
    return zlib.crc32(key + vector + repr(seconds).encode())
