"""A SavedModel, called as a server would call it."""

import importlib.util
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_selcurr import files
from keras_selcurr.arrays import Arrays
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.readers.base import DEFAULT_SIGNATURE
from keras_selcurr.deploy import about_file
from keras_selcurr.deploy.folder import EXPORT_AGAIN, read_about, verify_export
from keras_selcurr.deploy.runtimes import Runtime
from keras_selcurr.models.heads import without_tf32
from keras_selcurr.runs import migrations
from keras_selcurr.runs.damage import reading
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.records import InputRecord


class SavedModelRuntime(Runtime):
    def __init__(self, source: RunFolder | Path) -> None:
        """Load the SavedModel of a run, or that in the folder of an export."""
        if isinstance(source, RunFolder):
            folder, facts, is_sealed = source.saved_model, source.facts(), source.verify_export()
            remedy = source.export_remedy
        else:
            folder, facts, is_sealed, remedy = source, None, verify_export(source), EXPORT_AGAIN
        if not is_sealed:
            _check_all_but_graph(folder, remedy)
        self.about = read_about(folder)
        if facts := facts or self.about.facts():
            reader_of(facts).check_supported()
            reader_of(facts).register_operations()
        elif importlib.util.find_spec("tensorflow_text"):
            importlib.import_module("tensorflow_text")
        with reading(folder if is_sealed else folder / "saved_model.pb", remedy):
            self._model = tf.saved_model.load(str(folder))
            self._signature = self._model.signatures[DEFAULT_SIGNATURE]
            if facts is None:
                described = InputRecord(**migrations.described_input(self._signature))
                facts = self.about.updated(input=described).facts()
            assert facts is not None
        self.reader = reader_of(facts)

    def prepare(self, inputs: Sequence[Any]) -> Iterable[Any]:
        return self.reader.for_signature(inputs)

    def run_batches(self, batches: list[list[Any]]) -> Iterator[Arrays]:
        for batch in batches:
            inputs, given = self.reader.signatures[DEFAULT_SIGNATURE], {}
            for own, values in zip(inputs, self.reader.signature_arguments(batch), strict=True):
                given[own.name] = tf.constant(values, own.dtype)
            with without_tf32():
                outputs = self._signature(**given)
            texts = {
                name: np.array([text.decode() for text in values.numpy()])
                for name, values in outputs.items()
                if values.dtype == tf.string
            }
            yield migrations.with_all_outputs(outputs | texts)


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
