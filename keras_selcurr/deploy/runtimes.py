"""The base of all runtimes, and those of ONNX and LiteRT, which need no TensorFlow."""

import functools
import itertools
import math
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
from keras_selcurr.runs.config.bodies import KINDS
from keras_selcurr.runs.damage import reading
from keras_selcurr.runs.records import ExportRecord
from keras_selcurr.selection.answers import Answers, with_labels
from keras_selcurr.selection.gate import Blank

_BATCHES_AT_ONCE = 16
# All models share these threads, as each new thread would keep memory of its own.
_POOL = ThreadPoolExecutor(cores())


class AnsweredBatch(NamedTuple):
    """The `answers` to `size` inputs, but for the `broken` rows, which have a reason each."""

    size: int
    broken: dict[int, str]
    answers: Answers | None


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

    def run(self, items: Sequence[Any]) -> Arrays:
        """Answer any number of prepared inputs, in batches of like length."""
        order = np.argsort([len(item) for item in items], kind="stable")
        outputs = concatenated(self.run_batches(list(self.batches([items[i] for i in order]))))
        if (label := outputs["label"]).dtype == np.float32:  # so that 35.2 is not 35.200000763
            outputs["label"] = label.astype(str).astype(float)
        if self.about.before_steering:  # a graph may hold the certified thresholds
            outputs["accept"] &= self.about.passes(outputs["confidence"], outputs["label"])
        return {name: values[np.argsort(order)] for name, values in outputs.items()}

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

    def answer(self, inputs: Sequence[Any], advice: str = "Mend or remove them.") -> Answers:
        """Answer raw inputs. If any cannot be read, name them all, with the `advice`."""
        return Answers(**concatenated(vars(g.answers) for g in self.groups(inputs, advice)))

    def groups(self, inputs: Any, advice: str | None) -> Iterator[AnsweredBatch]:
        """Answer raw inputs in batches. They must have a length, and allow several passes.

        Those that cannot be read are passed over, or else refused at the end, with the `advice`.
        """
        if not len(inputs):
            raise InputError(f"There are no {self.reader.facts.kind}s to predict.")
        prepared, refused = zip(inputs, self.prepare(inputs), strict=True), dict[str, str]()
        with Progress("Predicting", len(inputs)) as progress:
            while some := list(
                itertools.islice(prepared, _BATCHES_AT_ONCE * self.reader.batch_size)
            ):
                broken = {i: x.reason for i, (_, x) in enumerate(some) if isinstance(x, Broken)}
                if advice is not None:
                    refused |= {str(some[row][0]): reason for row, reason in broken.items()}
                if not refused:
                    items = [x for _, x in some if not isinstance(x, Broken)]
                    yield AnsweredBatch(len(some), broken, self._answers(items) if items else None)
                progress.advance(len(some))
        refuse_broken(refused, advice or "")

    def _answers(self, items: list[Any]) -> Answers:
        outputs, decision = self.run(items), self.about.decision
        if not decision.gives_likeliest_class:
            labels = decision.target.parsed(outputs["label"].tolist(), self.about.answer_names)
            outputs["probability"] = decision.chance(outputs["probabilities"], labels)
        return Answers(**outputs)


class PortableRuntime(Runtime):
    format: str
    module: str

    def __init__(self, folder: Path) -> None:
        verify_export(folder)
        self.about, facts = (about := read_about(folder)), about.facts()
        assert facts is not None
        require(self.format, self.module)
        if KINDS[facts.kind].form == "text":
            require(self.format, "tokenizers")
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
        count = math.ceil(sizes[-1] / self.reader.batch_values)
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
    format, module = ONNX, "onnxruntime"

    def _load(self, file: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        self._session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        self._names = [output.name for output in self._session.get_outputs()]
        self.at_once = cores()

    def _call(self, batch: np.ndarray) -> Arrays:
        values = self._session.run(None, {self.reader.prepared_name: batch})
        return dict(zip(self._names, values, strict=True))

    def run_batches(self, batches: list[list[Any]]) -> Iterable[Arrays]:
        """Run a batch on each core, which is quicker than all cores on one batch."""
        return map(self._run, batches) if len(batches) == 1 else _POOL.map(self._run, batches)


class LiteRtRuntime(PortableRuntime):
    format, module = LITERT, "ai_edge_litert"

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
