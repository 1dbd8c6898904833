"""A selective model as a SavedModel, with its preprocessing and its rule inside."""

import errno
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf
from keras import ops

from keras_selcurr.export import cut
from keras_selcurr.predictors.network import Network
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.outputs import Outputs

Tensor = Any


def write(model: SelectiveModel, folder: Path) -> None:
    network = model.predictor
    assert isinstance(network, Network)
    about = model.about() | network.about()
    probe = network.outputs_of(tf.zeros([1, network.encoder.width]))
    selectors = [name for name, each in model.selectors.items() if each.suits(probe)]
    with tempfile.TemporaryDirectory() as assets:
        cut.write_assets(Path(assets), model, selectors, about)
        module, signatures = _module(model, network, selectors, Path(assets))
        try:
            tf.saved_model.save(module, str(folder), signatures)
        except tf.errors.OpError as error:
            raise OSError(errno.EIO, error.message.splitlines()[0], str(folder)) from error
    cut.write_extras(folder, selectors, about)


def _module(
    model: SelectiveModel, network: Network, selectors: list[str], assets: Path
) -> tuple[Any, dict[str, Any]]:
    # Saving traces every function again that is not concrete yet, which takes seconds for a body.
    reader, encode = network.reader.for_export(), network.encoder.run.get_concrete_function()
    module = tf.Module()
    module.cut_lines, module.about_lines = (
        _lines(assets / cut.CUT, 0.0),
        _lines(assets / cut.ABOUT, ""),
    )

    def labelled(prepared: Tensor) -> dict[str, Tensor]:
        lines = module.cut_lines.lookup(tf.range(1 + len(network.classes), dtype=tf.int64))

        def score(outputs: Outputs) -> Tensor:
            each = [functools.partial(model.selectors[name].score, outputs) for name in selectors]
            return tf.switch_case(tf.cast(lines[0], tf.int32), each)

        statistics = reader.statistics(prepared, ops) if model.gate else None
        outputs = network.outputs_of(encode(prepared), statistics)
        answers = model.answer(outputs, score, lines[1:])
        return {"label": tf.gather(network.classes, answers.pop("label_index")), **answers}

    answer = _traced(labelled, *network.encoder.run.input_signature).get_concrete_function()
    # Only the variables that the answer reads, so no auxiliary head that only training needs.
    module.weights = list(answer.variables)
    module.about = _traced(lambda: module.about_lines.lookup(tf.constant(0, tf.int64)))
    for name, asset in reader.assets().items():
        setattr(module, name, asset)
    return module, {name: _traced(*each) for name, each in reader.signatures(answer).items()}


def _lines(file: Path, like: float | str) -> Any:
    """A table of the file's lines by their numbers, which is filled as the model is loaded."""
    number, default = tf.lookup.TextFileIndex.LINE_NUMBER, tf.constant(like)
    source = tf.lookup.TextFileInitializer(
        str(file), tf.int64, number, default.dtype, value_index=0
    )
    return tf.lookup.StaticHashTable(source, default)


def _traced(function: Callable[..., Any], *inputs: Any) -> Any:
    return tf.function(function, input_signature=inputs, autograph=False)
