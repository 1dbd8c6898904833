"""The features of frozen bodies, kept across runs under the content that they came from."""

import contextlib
import sqlite3
import time
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from keras_selcurr.data.cache import cache_folder
from keras_selcurr.progress import warn

# SQLite notices damage to its own structure, but not to the values, so each has a checksum.
_TABLE = """CREATE TABLE IF NOT EXISTS vectors
    (input BLOB PRIMARY KEY, vector BLOB, seconds REAL, checksum INTEGER)"""
_QUERY = "SELECT CAST(vector AS BLOB), seconds, checksum FROM vectors WHERE input = ?"
_WAIT_SECONDS, _WRITE_SECONDS = 60, 3
# SQLite's message about a damaged schema quotes it, and so may not be UTF-8.
_FAILURES = (OSError, sqlite3.Error, UnicodeDecodeError)


class FeatureCache:
    """One body's features. Runs may share it at once, and go on without it if it fails."""

    def __init__(self, file: Path) -> None:
        self._file, self._works = file, True
        self._waiting: list[tuple[bytes, bytes, float, int]] = []
        self._written = time.monotonic()

    def fill(self, keys: Sequence[bytes], features: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """Put in what is known, and return the rows that are not."""
        missing = np.ones(len(keys), bool)
        with self._database() as database:
            database.execute("BEGIN")  # or each query would lock the file anew
            for row, key in enumerate(keys):
                vector, took, checksum = database.execute(_QUERY, [key]).fetchone() or [None] * 3
                fits = vector and len(vector) == features[row].nbytes
                if fits and checksum == _checksum(key, vector, took):
                    features[row], seconds[row] = np.frombuffer(vector, "<f4"), took
                    missing[row] = False
        return np.flatnonzero(missing)

    def add(self, key: bytes, vector: np.ndarray, seconds: float) -> None:
        row = key, vector.astype("<f4").tobytes(), float(seconds)
        self._waiting.append((*row, _checksum(*row)))
        if time.monotonic() - self._written > _WRITE_SECONDS:
            self.write()

    def write(self) -> None:
        if self._waiting:
            with self._database() as database:
                database.executemany("REPLACE INTO vectors VALUES (?, ?, ?, ?)", self._waiting)
        self._waiting, self._written = [], time.monotonic()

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
                self._file.parent.mkdir(parents=True, exist_ok=True)
            database = sqlite3.connect(self._file if self._works else ":memory:", _WAIT_SECONDS)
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


def _checksum(key: bytes, vector: bytes, seconds: float) -> int:
    return zlib.crc32(key + vector + repr(seconds).encode())


@contextlib.contextmanager
def feature_cache(body: str) -> Iterator[FeatureCache]:
    """`body` is a digest of all that the features depend on. An interruption loses none."""
    cache = FeatureCache(cache_folder() / "features" / f"{body}.sqlite")
    try:
        yield cache
    finally:
        cache.write()
