"""A run's SavedModel, called as a server would call it."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_selcurr import files
from keras_selcurr.arrays import concatenated
from keras_selcurr.data.listing import Broken
from keras_selcurr.data.pictures import refuse_broken
from keras_selcurr.errors import InputError
from keras_selcurr.export.answers import Answers
from keras_selcurr.export.cut import about_file
from keras_selcurr.inputs import input_of
from keras_selcurr.predictors.encoder import without_tf32
from keras_selcurr.progress import Progress
from keras_selcurr.runs.damage import reading
from keras_selcurr.runs.folder import RunFolder


class Served:
    def __init__(self, run: RunFolder) -> None:
        self.reader, folder = input_of(run.facts()), run.saved_model
        self.reader.check_supported()
        if not (is_sealed := run.verify_export()):
            _check_all_but_graph(folder, run.export_remedy)
        self.reader.register_operations()
        with reading(folder if is_sealed else folder / "saved_model.pb", run.export_remedy):
            self._model = tf.saved_model.load(str(folder))

    def answer(self, inputs: Sequence[Any], advice: str = "Mend or remove them.") -> Answers:
        """All inputs that cannot be read are named, with the advice."""
        answers, broken = self.answer_readable(inputs, give_up=True)
        refuse_broken({str(inputs[row]): reason for row, reason in broken.items()}, advice)
        assert answers is not None
        return answers

    @without_tf32()
    def answer_readable(
        self, inputs: Sequence[Any], give_up: bool = False
    ) -> tuple[Answers | None, dict[int, str]]:
        """Answers for the inputs that can be read, and by row, why each other one cannot."""
        reader, signature = self.reader, self._model.signatures["serving_default"]
        if not len(inputs):
            raise InputError(f"There are no {reader.facts.kind}s to predict.")
        broken: dict[int, str] = {}

        def readable() -> Iterator[Any]:
            for row, item in enumerate(reader.for_signature(inputs)):
                if isinstance(item, Broken):
                    broken[row] = item.reason
                elif not (broken and give_up):
                    yield item

        items, parts = readable(), []
        with Progress("Predicting", len(inputs)) as progress:
            while batch := list(itertools.islice(items, reader.batch_size)):
                values = np.stack(batch) if isinstance(batch[0], np.ndarray) else batch
                parts.append(signature(**{reader.name: tf.constant(values)}))
                progress.advance(len(batch))
        if not parts:
            return None, broken
        outputs = concatenated(parts)
        labels = np.array([label.decode() for label in outputs.pop("label")])
        outputs.setdefault("foreign", np.zeros(len(labels), bool))  # 777e5f5 had no gate
        return Answers(labels, **outputs), broken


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
