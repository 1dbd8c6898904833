"""A selective model as a SavedModel, with its preprocessing and its rule inside."""

import errno
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_selcurr import files
from keras_selcurr.predictors.network import Network
from keras_selcurr.selection.model import SelectiveModel

Tensor = Any


def write(model: SelectiveModel, folder: Path) -> None:
    network = model.predictor
    assert isinstance(network, Network)
    # Saving traces every function again that is not concrete yet, which takes seconds for a body.
    reader, encode = network.reader.for_export(), network.encoder.run.get_concrete_function()

    def labelled(prepared: Tensor) -> dict[str, Tensor]:
        answers = model.answer(network.outputs_of(encode(prepared)))
        return {"label": tf.gather(network.classes, answers.pop("label_index")), **answers}

    answer = _traced(labelled, *network.encoder.run.input_signature).get_concrete_function()
    about = model.about() | reader.about()
    if network.objective.settings.traits.is_solved:
        about["training_examples_held"] = network.objective.settings.centres(
            network.objective.examples
        )
    module = tf.Module()
    # Only the variables that the answer reads: no auxiliary head, and no unused selection head.
    module.weights = list(answer.variables)
    module.about = _traced(lambda: tf.constant(files.to_json(about)))
    for name, asset in reader.assets().items():
        setattr(module, name, asset)
    signatures = {name: _traced(*each) for name, each in reader.signatures(answer).items()}
    try:
        tf.saved_model.save(module, str(folder), signatures)
    except tf.errors.OpError as error:
        raise OSError(errno.EIO, error.message.splitlines()[0], str(folder)) from error
    files.write_text(folder / "assets.extra" / "selcurr.json", files.to_json(about))


def _traced(function: Callable[..., Any], *inputs: Any) -> Any:
    return tf.function(function, input_signature=inputs, autograph=False)
