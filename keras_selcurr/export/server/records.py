"""What the server keeps of its work: Prometheus's metrics, and a log of answers."""

import asyncio
import datetime
from collections.abc import Callable
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from keras_selcurr import files, tables
from keras_selcurr.errors import InputError
from keras_selcurr.export.shipped import Outputs
from keras_selcurr.progress import warn

Reading = Callable[[], int]

_ANSWER = ("label", "confidence", "accept", "foreign")
_COLUMNS = ("time", "version", "request", "input", *_ANSWER)
_HEADER = tables.to_csv(_COLUMNS, [])
_LOGGED_CHARACTERS = 2000


class Metrics:
    def __init__(self, version: Reading, in_hand: Reading, unlogged: Reading) -> None:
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

    def count(self, outputs: Outputs) -> None:
        for accept, foreign in zip(outputs["accept"], outputs["foreign"], strict=True):
            self._decisions[0 if accept else 2 if foreign else 1].inc()


class AnswerLog:
    """A CSV that `monitor` reads. It is opened for each write, so it can be moved away."""

    def __init__(self, path: Path) -> None:
        self._path, self._is_failing, self.lost = path, False, 0
        self._rows: list[tuple[Any, ...]] = []
        with files.writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a+b") as stream:
                stream.seek(0)
                if stream.readline(1000) not in (b"", _HEADER.encode()):
                    raise InputError(
                        f"--log adds to a file of its own columns, {_HEADER.strip()}, but {path} "
                        "has others. Choose another name."
                    )

    def add(self, version: int, request: str, inputs: list[Any], outputs: Outputs) -> None:
        """A text stands for itself, and another input by its place."""
        if not self._rows:  # the answers of one batch are written together
            asyncio.get_running_loop().call_soon(self._write)
        names = (x[:_LOGGED_CHARACTERS] if isinstance(x, str) else i for i, x in enumerate(inputs))
        rows = zip(names, *(outputs[name].tolist() for name in _ANSWER), strict=True)
        self._rows += [(version, request[:200], *row) for row in rows]

    def _write(self) -> None:
        rows, self._rows = self._rows, []
        time = datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")
        text = tables.to_csv(_COLUMNS, ((time, *row) for row in rows))
        try:
            with self._path.open("a", encoding="utf-8", newline="") as stream:
                stream.write(text.removeprefix(_HEADER) if stream.tell() else text)
            self._is_failing = False
        except OSError as error:
            if not self._is_failing:
                warn(f"Answers go on, but {self._path} cannot take them: {error.strerror}.")
            self._is_failing, self.lost = True, self.lost + len(rows)
