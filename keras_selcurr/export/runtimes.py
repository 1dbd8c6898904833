"""ONNX and LiteRT exports, each in its own runtime. No TensorFlow."""

import math
import threading
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr.environment import cores, silenced
from keras_selcurr.export import LITERT, MODEL_FILES, ONNX, require
from keras_selcurr.export.location import EXPORT_AGAIN, facts_of, read_about, verify_export
from keras_selcurr.export.shipped import Outputs, Shipped
from keras_selcurr.inputs import input_of
from keras_selcurr.runs.damage import reading

# Batches whose activations stay in a core's cache are the quickest.
_MOST_VALUES = {"text": 256, "image": 2**15, "vector": 2**15}
# All models share these threads, as each new thread would keep memory of its own.
_POOL = ThreadPoolExecutor(cores())


class Portable(Shipped):
    format: str
    module: str

    def __init__(self, folder: Path) -> None:
        verify_export(folder)
        self.about, facts = (about := read_about(folder)), facts_of(about)
        assert facts is not None
        require(self.format, self.module, *["tokenizers"] * (facts.kind == "text"))
        self.reader, self._classes = input_of(facts), np.array(facts.classes)
        self._prepare = self.reader.read_preparation(folder)
        with reading(file := folder / MODEL_FILES[self.format], EXPORT_AGAIN):
            self._load(file)

    @abstractmethod
    def _load(self, file: Path) -> None: ...

    @abstractmethod
    def _call(self, batch: np.ndarray) -> Outputs: ...

    def prepare(self, inputs: Sequence[Any]) -> Iterable[Any]:
        return self._prepare(inputs)

    def batches(self, items: list[Any]) -> Iterator[list[Any]]:
        """Of about the same work each."""
        sizes = np.cumsum([item.size for item in items])
        count = math.ceil(sizes[-1] / _MOST_VALUES[self.reader.facts.kind])
        ends = np.flatnonzero(np.diff((sizes - 1) * count // sizes[-1])) + 1
        return (items[a:b] for a, b in zip([0, *ends], [*ends, len(items)], strict=True))

    def _run(self, items: list[Any]) -> Outputs:
        batch = np.full((len(items), *items[-1].shape), -1).astype(self.reader.dtype)
        for row, item in zip(batch, items, strict=True):
            row[: len(item)] = item
        outputs = self._call(batch)
        return {"label": self._classes[outputs.pop("label_index")], **outputs}


class Onnx(Portable):
    format, module = ONNX, "onnxruntime"

    def _load(self, file: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        self._session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        self._names = [output.name for output in self._session.get_outputs()]
        self.at_once = cores()

    def _call(self, batch: np.ndarray) -> Outputs:
        values = self._session.run(None, {self.reader.prepared_name: batch})
        return dict(zip(self._names, values, strict=True))

    def run_batches(self, batches: list[list[Any]]) -> Iterable[Outputs]:
        """A batch on each core, which is quicker than all cores on one batch."""
        return map(self._run, batches) if len(batches) == 1 else _POOL.map(self._run, batches)


class LiteRt(Portable):
    format, module = LITERT, "ai_edge_litert"

    def _load(self, file: Path) -> None:
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(model_content=file.read_bytes(), num_threads=cores())
        with silenced():  # it announces its delegate
            interpreter.allocate_tensors()
        self._signature, self._lock = interpreter.get_signature_runner(), threading.Lock()

    def _call(self, batch: np.ndarray) -> Outputs:
        with self._lock:
            return self._signature(**{self.reader.prepared_name: batch})

    def run_batches(self, batches: list[list[Any]]) -> Iterable[Outputs]:
        return map(self._run, batches)


RUNTIMES: dict[str, type[Portable]] = {ONNX: Onnx, LITERT: LiteRt}
