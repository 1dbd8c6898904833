"""The base of all runtimes, and those of ONNX and LiteRT, which need no TensorFlow."""

import functools
import itertools
import math
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_selcurr.arrays import Arrays, concatenated
from keras_selcurr.data.examples import Broken
from keras_selcurr.data.pictures import refuse_broken
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.readers.base import BlankCell, Reader
from keras_selcurr.deploy import LITERT, MODEL_FILES, ONNX, require
from keras_selcurr.deploy.folder import EXPORT_AGAIN, read_about, verify_export
from keras_selcurr.environment import cores, silenced
from keras_selcurr.errors import InputError
from keras_selcurr.progress import Progress
from keras_selcurr.runs.damage import reading
from keras_selcurr.runs.records import ExportRecord
from keras_selcurr.selection.answers import Answers, with_labels
from keras_selcurr.selection.gate import Blank
from keras_selcurr.selection.predictions import Predictions

# Outputs of a run's quick form from which metrics are made. They are no part of an answer.
LOGITS, HEAD_ACCEPTS = _DETAILS = "logits", "head_accepts"
_BATCHES_AT_ONCE = 16
_MAX_BATCH_ROWS = 128  # with more, the nodes of a table's trees no longer fit in a core's cache
_MEND = "Mend or remove them."


@functools.cache
def _pool() -> ThreadPoolExecutor:
    """Return the threads that all models share, as each new one would keep memory of its own."""
    return ThreadPoolExecutor(cores())


if hasattr(os, "register_at_fork"):  # a forked process would wait for threads that it lacks
    os.register_at_fork(after_in_child=_pool.cache_clear)


class AnsweredBatch(NamedTuple):
    """The `answers` to some inputs, but for the `broken` rows, and any `details` for metrics."""

    broken: dict[int, Broken]
    answers: Answers | None = None
    details: Arrays = {}


def group_size(reader: Reader) -> int:
    """Return the most inputs that a runtime should hold at once."""
    return _BATCHES_AT_ONCE * reader.batch_size


class Runtime(ABC):
    """A loaded model of any format, ready to answer. `about` is its selcurr.json."""

    about: ExportRecord
    reader: Reader
    at_once = 1  # how many threads may call `run` to any gain

    @abstractmethod
    def prepare(self, inputs: Sequence[Any]) -> Iterable[Any]:
        """Give each input as `run` takes it, or Broken."""

    @abstractmethod
    def run_batches(self, batches: list[list[Any]]) -> Iterable[Arrays]: ...

    def batches(self, items: list[Any]) -> Iterator[list[Any]]:
        size = self.reader.batch_size
        return (items[start : start + size] for start in range(0, len(items), size))

    def run(self, items: Sequence[Any], with_details: bool = False) -> Arrays:
        """Answer any number of prepared inputs, in batches of like length."""
        order = np.argsort([len(item) for item in items], kind="stable")
        outputs = concatenated(self.run_batches(list(self.batches([items[i] for i in order]))))
        if (label := outputs["label"]).dtype == np.float32:  # so that 35.2 is not 35.200000763
            outputs["label"] = label.astype(str).astype(float)
        if self.about.before_steering:  # a graph may hold the certified thresholds
            outputs["accept"] &= self.about.passes(outputs["confidence"], outputs["label"])
        places = np.argsort(order)
        return {k: own[places] for k, own in outputs.items() if with_details or k not in _DETAILS}

    def unproven(self, raw: Any) -> str:
        """Name the blanks in a raw input for which the gate refuses it, if there are any."""
        return "; ".join(str(b) for b, cell in self._refused if self.reader.has_blank(raw, cell))

    @functools.cached_property
    def _refused(self) -> list[tuple[Blank, BlankCell]]:
        cells = {(cell.column, cell.kind): cell for cell in self.reader.blanks}
        blanks = self.about.gate.blanks if self.about.gate else []
        return [(blank, cells[blank.column, blank.kind]) for blank in blanks if blank.is_refused]

    def warm_up(self) -> None:
        """Make the first call, which is slow, and is the first to show some faults."""
        self.run(list(self.prepare([self.reader.blank()])))

    def answer(self, inputs: Sequence[Any]) -> Answers:
        """Answer raw inputs. If any cannot be read, name them all."""
        return Answers(**concatenated(vars(g.answers) for g in self.groups(inputs, _MEND)))

    def predictions(self, inputs: Any, labels: np.ndarray) -> Predictions:
        """Score labelled inputs by the model's own selector."""
        about, groups = self.about, list(self.groups(inputs, _MEND))
        answers = Answers(**concatenated(vars(group.answers) for group in groups))
        details = concatenated(group.details for group in groups)
        _, logits, scores = answers.sources(about.decision, about.classes)
        return Predictions.from_logits(
            about.classes,
            labels,
            details.get(LOGITS, logits),
            decision=about.decision,
            temperature=about.temperature,
            scores={about.selector: scores},
            refused=answers.foreign if about.gate else None,
            head_accepts=details.get(HEAD_ACCEPTS),
        ).by(about.selector)

    def groups(
        self, inputs: Any, advice: str | None, sizes: Iterable[int] | None = None
    ) -> Iterator[AnsweredBatch]:
        """Answer raw inputs in batches of any `sizes`. They need a length, and several passes.

        Those that cannot be read are passed over, or else refused at the end, with the `advice`.
        """
        if not len(inputs):
            raise InputError(f"There are no {self.reader.facts.kind}s to predict.")
        prepared, refused, done = iter(self.prepare(inputs)), dict[int, Broken](), 0
        sizes = iter(sizes or itertools.repeat(group_size(self.reader)))
        with Progress("Predicting", len(inputs)) as progress:
            while some := list(itertools.islice(prepared, next(sizes, 1))):
                broken = {row: x for row, x in enumerate(some) if isinstance(x, Broken)}
                if advice is not None:
                    refused |= {done + row: x for row, x in broken.items()}
                if not refused:
                    yield self._answered([x for x in some if not isinstance(x, Broken)], broken)
                done += len(some)
                progress.advance(len(some))
        if refused:
            named = {str(x): refused[row].reason for row, x in enumerate(inputs) if row in refused}
            refuse_broken(named, advice or "")

    def _answered(self, items: list[Any], broken: dict[int, Broken]) -> AnsweredBatch:
        if not items:
            return AnsweredBatch(broken)
        outputs, decision = self.run(items, True), self.about.decision
        details = {name: outputs.pop(name) for name in _DETAILS if name in outputs}
        if not decision.gives_likeliest_class:
            labels = decision.target.parsed(outputs["label"].tolist(), self.about.answer_names)
            outputs["probability"] = decision.chance(outputs["probabilities"], labels)
        return AnsweredBatch(broken, Answers(**outputs), details)


class PortableRuntime(Runtime):
    format: str

    def __init__(self, folder: Path) -> None:
        verify_export(folder)
        self.about, facts = (about := read_about(folder)), about.facts()
        assert facts is not None
        self.reader = reader_of(facts)
        self._prepare = self.reader.read_preparation(folder)
        with reading(file := folder / MODEL_FILES[self.format], EXPORT_AGAIN):
            self._load(file)

    @abstractmethod
    def _load(self, file: Path) -> None: ...

    @abstractmethod
    def _call(self, batch: np.ndarray) -> Arrays: ...

    def prepare(self, inputs: Sequence[Any]) -> Iterable[Any]:
        return self._prepare(inputs)

    def batches(self, items: list[Any]) -> Iterator[list[Any]]:
        """Divide the inputs into batches of about the same work."""
        sizes = np.cumsum([item.size for item in items])
        count = math.ceil(max(sizes[-1] / self.reader.batch_values, len(items) / _MAX_BATCH_ROWS))
        ends = np.flatnonzero(np.diff((sizes - 1) * count // sizes[-1])) + 1
        return (items[a:b] for a, b in zip([0, *ends], [*ends, len(items)], strict=True))

    def _names_of(self, answers: np.ndarray) -> np.ndarray:
        return self.about.decision.target.written(answers, self.about.answer_names).astype(str)

    def _run(self, items: list[Any]) -> Arrays:
        batch = np.full((len(items), *items[-1].shape), -1).astype(self.reader.dtype)
        for row, item in zip(batch, items, strict=True):
            row[: len(item)] = item
        return with_labels(self._call(batch), self._names_of)


class OnnxRuntime(PortableRuntime):
    format = ONNX

    def _load(self, file: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        self._session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        self._names = [output.name for output in self._session.get_outputs()]
        self.at_once = cores()

    def _feed(self, batch: np.ndarray) -> Arrays:
        return {self.reader.prepared_name: batch}

    def _call(self, batch: np.ndarray) -> Arrays:
        return dict(zip(self._names, self._session.run(None, self._feed(batch)), strict=True))

    def run_batches(self, batches: list[list[Any]]) -> Iterable[Arrays]:
        """Run a batch on each core, which is quicker than all cores on one batch."""
        return map(self._run, batches) if len(batches) == 1 else _pool().map(self._run, batches)


class LiteRtRuntime(PortableRuntime):
    format = LITERT

    def __init__(self, folder: Path) -> None:
        require(LITERT, "ai_edge_litert")
        super().__init__(folder)

    def _load(self, file: Path) -> None:
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(model_content=file.read_bytes(), num_threads=cores())
        with silenced():  # it announces its delegate
            interpreter.allocate_tensors()
        self._signature, self._lock = interpreter.get_signature_runner(), threading.Lock()

    def _call(self, batch: np.ndarray) -> Arrays:
        with self._lock:
            return self._signature(**{self.reader.prepared_name: batch})

    def run_batches(self, batches: list[list[Any]]) -> Iterable[Arrays]:
        return map(self._run, batches)


RUNTIMES: dict[str, type[PortableRuntime]] = {ONNX: OnnxRuntime, LITERT: LiteRtRuntime}
