"""The selective classifier as a SavedModel."""

import dataclasses
import errno
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf
from keras import ops

from keras_selcurr import files
from keras_selcurr.data import pixels
from keras_selcurr.data.listing import Shape
from keras_selcurr.data.values import over_white
from keras_selcurr.serving.network import Network
from keras_selcurr.stats import selectors
from keras_selcurr.stats.decision import Decision
from keras_selcurr.stats.tuning import Tuning

Tensor = Any
Answer = Callable[[Tensor], dict[str, Tensor]]


def export(network: Network, tuning: Tuning, decision: Decision, folder: Path) -> None:
    facts, answer = network.facts, _answer(network, tuning, decision)
    module = tf.Module()
    # Only the variables that the answer reads: no auxiliary head, and no unused selection head.
    module.weights = list(answer.get_concrete_function().variables)
    if facts.image_shape is None:
        module.tokenizer = tokenizer = network.encoder.tokenizer
        text = tf.TensorSpec([None], tf.string, "text")
        signatures = {"serving_default": _traced(lambda text: answer(tokenizer(text)), text)}
    else:
        signatures = _image_signatures(answer, facts.image_shape)
    about = {"classes": facts.classes, **dataclasses.asdict(decision), **dataclasses.asdict(tuning)}
    module.about = _traced(lambda: tf.constant(files.to_json(about)))
    try:
        tf.saved_model.save(module, str(folder), signatures)
    except tf.errors.OpError as error:
        raise OSError(errno.EIO, error.message.splitlines()[0], str(folder)) from error
    files.write_text(folder / "assets.extra" / "selcurr.json", files.to_json(about))


def _traced(function: Callable[..., Any], *inputs: Any) -> Any:
    return tf.function(function, input_signature=inputs, autograph=False)


def _answer(network: Network, tuning: Tuning, decision: Decision) -> Any:
    def answer(prepared: Tensor) -> dict[str, Tensor]:
        features = network.encoder.run(prepared)
        logits = network.logits(features) / tuning.temperature
        if decision.selector in network.feature_scores:
            confidence = network.feature_scores[decision.selector](features)
        else:
            confidence = selectors.from_logits(tuning.pnorm_power, ops)[decision.selector](logits)
        return {
            "label": tf.gather(network.facts.classes, tf.argmax(logits, axis=-1)),
            "probabilities": tf.nn.softmax(logits),
            "confidence": confidence,
            "accept": confidence >= decision.threshold,
        }

    return _traced(answer, *network.encoder.run.input_signature)


def _image_signatures(answer: Answer, shape: Shape) -> dict[str, Any]:
    size, channels = shape[:2], shape[2]

    def from_pixels(image: Tensor) -> dict[str, Tensor]:
        fits = tf.reduce_all(tf.shape(image)[1:3] == size)
        sized = tf.cond(fits, lambda: image, lambda: pixels.resize(image, size))
        return answer(tf.ensure_shape(sized, [None, *shape]))

    def decode(encoded: Tensor) -> Tensor:
        image = tf.cond(
            tf.io.is_jpeg(encoded),
            # The default, faster transform gives other pixels than training saw.
            lambda: tf.io.decode_jpeg(encoded, 3, dct_method="INTEGER_ACCURATE"),
            lambda: tf.cast(over_white(tf.cast(tf.io.decode_png(encoded, 4), tf.int32)), tf.uint8),
        )
        image = pixels.resize(image, size)
        return pixels.to_grey(image) if channels == 1 else image

    def from_bytes(image_bytes: Tensor) -> dict[str, Tensor]:
        return answer(
            tf.map_fn(decode, image_bytes, fn_output_signature=tf.TensorSpec(shape, tf.uint8))
        )

    return {
        "serving_default": _traced(
            from_pixels, tf.TensorSpec([None, None, None, channels], tf.uint8, "image")
        ),
        "encoded": _traced(from_bytes, tf.TensorSpec([None], tf.string, "image_bytes")),
    }
