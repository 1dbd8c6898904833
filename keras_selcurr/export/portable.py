"""What the exports that need no TensorFlow share: the function, and the files beside it."""

import contextlib
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
from keras import ops

from keras_selcurr import files
from keras_selcurr.environment import silenced
from keras_selcurr.errors import InputError, out_of_memory
from keras_selcurr.export import ABOUT_FILE
from keras_selcurr.predictors.network import Network
from keras_selcurr.selection.model import SelectiveModel

Tensor = Any

# The operations whose weights int8 rounds, by name: the body's, and a solved head's centres.
# That head's coefficients cancel one another, and rounding them would ruin it.
ROUNDED = r"^(?!.*/resizing)(.*[/;])?(body|cosines)(_\d+)?/"


def network_of(model: SelectiveModel) -> Network:
    assert isinstance(model.predictor, Network)
    return model.predictor


def traced(model: SelectiveModel) -> Any:
    """From prepared inputs to the five outputs."""
    network = network_of(model)
    reader, (like,) = network.reader, network.encoder.run.input_signature

    def answer(prepared: Tensor) -> dict[str, Tensor]:
        statistics = reader.statistics(prepared, ops) if model.gate else None
        outputs = network.outputs_of(network.encoder.run.python_function(prepared), statistics)
        return model.answer(outputs)

    inputs = [tf.TensorSpec(like.shape, like.dtype, reader.prepared_name)]
    return tf.function(reader.guarded(answer), input_signature=inputs, autograph=False)


@contextlib.contextmanager
def converting(format: str) -> Iterator[None]:
    """Converters write pages of log, and can raise almost anything."""
    try:
        with silenced():
            yield
    except Exception as error:
        if out_of_memory(error):
            raise
        cause = textwrap.shorten(str(error)[:2000], 300) or type(error).__name__
        raise InputError(
            f"This model cannot be converted to {format}: {cause}. Choose another --format or body."
        ) from error


def write_beside(model: SelectiveModel, folder: Path, format: str, int8: bool) -> None:
    network = network_of(model)
    about: dict[str, Any] = {"export": format, "int8": int8}
    about |= model.about() | network.about()
    reader = network.reader
    tensor = {"name": reader.prepared_name, "dtype": reader.dtype}
    about["input"] = tensor | about["input"] | reader.write_preparation(folder)
    files.write_text(folder / ABOUT_FILE, files.to_json(about))
