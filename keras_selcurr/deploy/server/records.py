"""What the server keeps of its work: Prometheus's metrics, and a log of answers."""

import asyncio
import codecs
import datetime
import io
import itertools
import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from keras_selcurr import files, limits
from keras_selcurr.arrays import Arrays
from keras_selcurr.data import tables
from keras_selcurr.errors import InputError
from keras_selcurr.progress import warn
from keras_selcurr.selection.answers import CHECK, LOG_COLUMNS, ONE_VALUE

Gauged = Callable[[], int]

_LOGGED_CHARACTERS = 2000
_MAX_ROW_BYTES = 2 * limits.REQUEST_BYTES
_ROW_START = re.compile(rb"\n(?=\d{4}-\d\d-\d\dT[\d:.]+\+00:00,)")


class ServerMetrics:
    def __init__(self, version: Gauged, in_hand: Gauged, unlogged: Gauged) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        own: dict[str, Any] = {"namespace": "selcurr", "registry": self.registry}
        self.requests = Counter("requests", "Requests to predict, by status.", ["status"], **own)
        self.seconds = Histogram("request_seconds", "The time to answer a request.", **own)
        sizes = [2**power for power in range(11)]
        self.batches = Histogram("batch_size", "Instances that ran together.", buckets=sizes, **own)
        answers = Counter("answers", "Answers, by what became of them.", ["decision"], **own)
        self._decisions = [answers.labels(each) for each in ("accepted", "abstained", "foreign")]
        Gauge("version", "The version that is being served.", **own).set_function(version)
        Gauge("queue_length", "Instances in hand.", **own).set_function(in_hand)
        Gauge("unlogged", "Answers that the log could not take.", **own).set_function(unlogged)

    def count(self, outputs: Arrays) -> None:
        for accept, foreign in zip(outputs["accept"], outputs["foreign"], strict=True):
            self._decisions[0 if accept else 2 if foreign else 1].inc()


def logged_names(inputs: list[Any]) -> list[str | int]:
    """Name each input for the log: a text by itself, and any other by its place in the request."""
    return [x[:_LOGGED_CHARACTERS] if isinstance(x, str) else i for i, x in enumerate(inputs)]


def whole_inputs(inputs: list[Any], rows: list[dict[str, Any]] | None) -> list[str | int]:
    """Name each input so that it can be checked and learnt: a whole text, or a row as JSON."""
    if rows is not None:
        return [json.dumps(row, ensure_ascii=False) for row in rows]
    return [x if isinstance(x, str) else place for place, x in enumerate(inputs)]


class AnswerLog:
    """A CSV that `monitor` reads. It is opened for each write, so it can be moved or edited."""

    def __init__(self, path: Path, has_marks: bool = False) -> None:
        self._outputs = [*ONE_VALUE, *[CHECK] * has_marks]
        self._header = tables.to_csv([*LOG_COLUMNS, *[CHECK] * has_marks], [])
        self._path, self._last_used, self._is_failing, self.lost = path, path, False, 0
        self._rows: list[tuple[Any, ...]] = []
        with files.writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            if not _append(path, self._header.encode(), b""):
                raise InputError(
                    f"--log adds to a file of its own columns, {self._header.strip()}, but {path} "
                    "has others, or was saved in another format. Choose another name."
                )

    def add(self, version: int, request: str, names: list[str | int], outputs: Arrays) -> None:
        if not self._rows:  # the answers of one batch are written together
            asyncio.get_running_loop().call_soon(self._write)
        rows = zip(names, *(outputs[name].tolist() for name in self._outputs), strict=True)
        self._rows += [(version, request[:200], *row) for row in rows]

    def _write(self) -> None:
        rows, self._rows = self._rows, []
        time = datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")
        lines = "".join(tables.csv_lines((time, *row) for row in rows)).encode()
        try:
            used = next(
                path for path in self._paths() if _append(path, self._header.encode(), lines)
            )
        except OSError as error:
            if not self._is_failing:
                warn(f"Answers go on, but {self._last_used} cannot take them: {error.strerror}.")
            self._is_failing, self.lost = True, self.lost + len(rows)
            return
        if used not in (self._last_used, self._path):
            warn(
                f"{self._last_used} has been saved with other columns or in another format, which "
                f"new rows would not fit. They go to {used}."
            )
        self._last_used, self._is_failing = used, False

    def _paths(self) -> Iterator[Path]:
        yield self._path
        for number in itertools.count(2):
            yield self._path.with_stem(f"{self._path.stem}-{number}")


def _append(path: Path, header: bytes, lines: bytes) -> bool:
    """Add all the lines to a log or none. Return False if the file's header is not ours.

    A log with marks is meant to be filled in, so it may have gained columns at its end.
    """
    with open(path, "a+b", buffering=0, opener=_open_private) as stream:
        size = stream.tell()
        stream.seek(0)
        first = stream.read(len(codecs.BOM_UTF8 + header))
        widened = header[:-1] + b"," if header.endswith(f",{CHECK}\n".encode()) else header
        is_filled_in = first.removeprefix(codecs.BOM_UTF8).startswith(widened)
        if not (is_filled_in or header.startswith(first[: len(header)])):
            return False
        if not lines:
            return True
        lines = (header[size:] or _row_ending(stream, size)) + lines
        size = stream.seek(0, io.SEEK_END)
        try:
            while lines:
                lines = lines[stream.write(lines) :]
        except OSError:
            stream.truncate(size)  # a full disk takes the part that fits
            raise
    return True


def _open_private(path: str, flags: int) -> int:
    """Open a file. A new one is for its owner alone, as a log holds the clients' texts."""
    return os.open(path, flags, 0o600)


def _row_ending(stream: BinaryIO, size: int) -> bytes:
    """Return what ends a last row that was cut short, so that it does not swallow the next."""
    stream.seek(size - len(b",False\n"))
    if stream.read().endswith((b",True\n", b",False\n")):
        return b""
    stream.seek(max(0, size - _MAX_ROW_BYTES))
    row = _ROW_START.split(stream.read())[-1]
    # Half a character would make the whole file unreadable.
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    decoder.decode(row)
    stream.truncate(size - len(decoder.getstate()[0]))
    if row.count(b'"') % 2:
        return b'"\n'
    return b"" if row.endswith(b"\n") else b"\n"
