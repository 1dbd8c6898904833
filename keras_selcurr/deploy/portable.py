"""What the exports that need no TensorFlow share: the function, and the files beside it."""

import contextlib
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_selcurr.arrays import Tensor
from keras_selcurr.deploy import ABOUT_FILE
from keras_selcurr.deploy.folder import write_about
from keras_selcurr.environment import silenced
from keras_selcurr.errors import InputError, out_of_memory
from keras_selcurr.models.network import Network
from keras_selcurr.selection.model import SelectiveModel

# The operations whose weights int8 rounds, by name: the body's, and a kernel's centres.
# The kernel's coefficients cancel one another, and rounding them would ruin it.
ROUNDED = r"^(?!.*/resizing)(.*[/;])?(body|cosines)(_\d+)?/"


def traced(model: SelectiveModel[Network], answer: Callable[..., Any], *more: Any) -> Any:
    """Trace from prepared inputs to what `answer` makes of the head's outputs.

    `more` has the specs of any further inputs, which `answer` gets too.
    """
    network = model.predictor
    encoding, (like,) = network.encoding, network.encoder.run.input_signature

    def function(given: Tensor, *others: Tensor) -> dict[str, Tensor]:
        def of_readable(prepared: Tensor) -> dict[str, Tensor]:
            features = network.encoder.run.python_function(prepared)
            outputs = network.traced_outputs(prepared, features, model.gate is not None)
            return answer(outputs, *others)

        return encoding.guarded(of_readable)(given)

    inputs = [tf.TensorSpec(like.shape, like.dtype, encoding.reader.prepared_name), *more]
    return tf.function(function, input_signature=inputs, autograph=False)


@contextlib.contextmanager
def converting(format: str) -> Iterator[None]:
    """Hide a converter's pages of log, and turn whatever it raises into a clear error."""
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


def write_beside(model: SelectiveModel[Network], folder: Path, format: str, int8: bool) -> None:
    """Write selcurr.json, and any files with which a client prepares its inputs."""
    encoding, about = model.predictor.encoding, model.predictor.export_record(model.record())
    assert about.input
    prepared = {"name": encoding.reader.prepared_name, "dtype": encoding.reader.dtype}
    described = about.input.updated(**prepared, **encoding.write_preparation(folder))
    write_about(folder / ABOUT_FILE, about.updated(export=format, int8=int8, input=described))
