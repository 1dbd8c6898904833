"""A SavedModel, called as a server would call it."""

import importlib.util
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_selcurr import files
from keras_selcurr.export import about_file
from keras_selcurr.export.location import EXPORT_AGAIN, facts_of, verify_export
from keras_selcurr.export.shipped import Outputs, Shipped
from keras_selcurr.inputs import INPUTS, input_of
from keras_selcurr.predictors.encoder import without_tf32
from keras_selcurr.runs.damage import reading
from keras_selcurr.runs.folder import RunFolder


class Served(Shipped):
    def __init__(self, source: RunFolder | Path) -> None:
        """A run, or the folder of an export."""
        if isinstance(source, RunFolder):
            folder, facts, is_sealed = source.saved_model, source.facts(), source.verify_export()
            remedy = source.export_remedy
        else:
            folder, facts, is_sealed, remedy = source, None, verify_export(source), EXPORT_AGAIN
        if not is_sealed:
            _check_all_but_graph(folder, remedy)
        self.about = files.read_json(about_file(folder))
        if facts := facts or facts_of(self.about):
            input_of(facts).check_supported()
            input_of(facts).register_operations()
        elif importlib.util.find_spec("tensorflow_text"):
            importlib.import_module("tensorflow_text")
        with reading(folder if is_sealed else folder / "saved_model.pb", remedy):
            self._model = tf.saved_model.load(str(folder))
            self._signature = self._model.signatures["serving_default"]
            facts = facts or facts_of(self.about | {"input": _input_of(self._signature)})
            assert facts is not None
        self.reader = input_of(facts)

    def prepare(self, inputs: Sequence[Any]) -> Iterable[Any]:
        return self.reader.for_signature(inputs)

    def run_batches(self, batches: list[list[Any]]) -> Iterator[Outputs]:
        for batch in batches:
            values = tf.constant(np.stack(batch) if isinstance(batch[0], np.ndarray) else batch)
            with without_tf32():
                outputs = self._signature(**{self.reader.name: values})
            labels = np.array([label.decode() for label in outputs["label"].numpy()])
            # 777e5f5 had no gate.
            yield {"foreign": np.zeros(len(labels), bool)} | outputs | {"label": labels}


def _input_of(signature: Any) -> dict[str, Any]:
    """An export of 777e5f5 does not describe its input, but its graph does."""
    ((name, tensor),) = signature.structured_input_signature[1].items()
    kind = next(kind for kind, each in INPUTS.items() if each.name == name)
    shape = tensor.shape.as_list()[1:]
    if kind == "image":  # of any size, which the graph then resizes
        nodes = (n for f in signature.graph.as_graph_def().library.function for n in f.node_def)
        sized = next(node for node in nodes if node.op == "EnsureShape")
        shape = [side.size for side in sized.attr["shape"].shape.dim[1:]]
    return {"kind": kind, "shape": shape}


def _check_all_but_graph(folder: Path, remedy: str) -> None:
    """Name the damaged file of a SavedModel that has no checksums."""
    with reading(about := about_file(folder), remedy):
        files.read_json(about)
    with reading(fingerprint := folder / "fingerprint.pb", remedy):
        if fingerprint.exists():  # TensorFlow writes none on Windows
            tf.saved_model.experimental.read_fingerprint(str(folder))
    with reading(folder / "variables" / "variables.index", remedy):
        variables = tf.train.load_checkpoint(str(folder / "variables" / "variables"))
    with reading(folder / "variables" / "variables.data-00000-of-00001", remedy):
        for name in variables.get_variable_to_shape_map():
            variables.get_tensor(name)
