"""A selective model as a SavedModel, with its preprocessing and its rule inside."""

import errno
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_selcurr.arrays import Tensor
from keras_selcurr.deploy.folder import ABOUT, CUT, write_assets, write_extras
from keras_selcurr.models.network import Network
from keras_selcurr.selection.answers import with_labels
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.tag_sets import SEPARATOR


def write(model: SelectiveModel[Network], folder: Path) -> None:
    network, about = model.predictor, model.predictor.export_record(model.record())
    probe = network.head.outputs(tf.zeros([1, network.encoder.width]))
    selectors = list(model.usable_selectors(probe))
    with tempfile.TemporaryDirectory() as assets:
        write_assets(Path(assets), selectors, about)
        module, signatures = _module(model, selectors, Path(assets))
        try:
            tf.saved_model.save(module, str(folder), signatures)
        except tf.errors.OpError as error:
            raise OSError(errno.EIO, error.message.splitlines()[0], str(folder)) from error
    write_extras(folder, selectors, about)


def _module(
    model: SelectiveModel[Network], selectors: list[str], assets: Path
) -> tuple[Any, dict[str, Any]]:
    network, names = model.predictor, model.target.answer_names(model.predictor.classes)
    # Saving traces every function again that is not concrete yet, which takes seconds for a body.
    encoding, encode = network.encoding.for_export(), network.encoder.run.get_concrete_function()
    module = tf.Module()
    module.cut_lines, module.about_lines = (
        _lines(assets / CUT, 0.0),
        _lines(assets / ABOUT, ""),
    )

    def labelled(prepared: Tensor) -> dict[str, Tensor]:
        lines = module.cut_lines.lookup(tf.range(1 + len(names), dtype=tf.int64))

        def score(outputs: HeadOutputs) -> Tensor:
            each = [functools.partial(model.selectors[name].score, outputs) for name in selectors]
            return tf.switch_case(tf.cast(lines[0], tf.int32), each)

        outputs = network.traced_outputs(prepared, encode(prepared), model.gate is not None)
        answers = model.answer(outputs, score, lines[1:])
        return with_labels(answers, functools.partial(_names, names))

    answer = _traced(labelled, *network.encoder.run.input_signature).get_concrete_function()
    # Only the variables that the answer reads, so no auxiliary head that only training needs.
    module.weights = list(answer.variables)
    module.about = _traced(lambda: module.about_lines.lookup(tf.constant(0, tf.int64)))
    for name, asset in encoding.assets().items():
        setattr(module, name, asset)
    specs = {
        name: [tf.TensorSpec([None, *given.shape], given.dtype, given.name) for given in inputs]
        for name, inputs in encoding.reader.signatures.items()
    }
    return module, {
        name: _traced(f, *specs[name]) for name, f in encoding.signatures(answer).items()
    }


def _names(classes: list[str], answers: Tensor) -> Tensor:
    """Turn each class index, or each row of tags, into text."""
    if answers.dtype != tf.bool:
        return tf.gather(classes, answers)
    parts = tf.where(answers, [SEPARATOR + name for name in classes], "")
    return tf.strings.regex_replace(tf.strings.reduce_join(parts, axis=1), "^.", "")


def _lines(file: Path, like: float | str) -> Any:
    """Make a table of the file's lines by number, which is filled as the model is loaded."""
    number, default = tf.lookup.TextFileIndex.LINE_NUMBER, tf.constant(like)
    source = tf.lookup.TextFileInitializer(
        str(file), tf.int64, number, default.dtype, value_index=0
    )
    return tf.lookup.StaticHashTable(source, default)


def _traced(function: Callable[..., Any], *inputs: Any) -> Any:
    return tf.function(function, input_signature=inputs, autograph=False)
