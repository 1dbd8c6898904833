"""The Keras heads of each method, and the classifier that puts them on a body."""

import contextlib
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import keras
import numpy as np
from keras import layers, ops

from keras_selcurr.arrays import Tensor
from keras_selcurr.errors import InputError
from keras_selcurr.models.bodies.built_in import l2_penalty
from keras_selcurr.models.encodings import Encoding
from keras_selcurr.models.solving.heads import SolvedHead
from keras_selcurr.models.solving.selection_head import signals
from keras_selcurr.runs.config.resolved import Resolved, ResolvedModel, ResolvedObjective
from keras_selcurr.runs.facts import Facts
from keras_selcurr.selection.predictor import HeadOutputs

_OUT_OF_REACH = 2.0  # lowers any cosine to −1 or less


@contextlib.contextmanager
def without_tf32() -> Iterator[None]:
    """Multiply in full float32 inside the block.

    GPUs since Ampere multiply with 10 bits by default, which gives other scores than a CPU.
    """
    import tensorflow as tf

    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


@dataclass(frozen=True)
class Heads:
    """Builds the layers above the features. By default that is one logit for each class.

    `examples` counts the training examples, of which a solved head is made.
    """

    settings: ResolvedObjective
    classes: int
    examples: int = 0

    def build(self, features: Tensor, style: str, l2: float) -> dict[str, Tensor]:
        """Return the outputs by name. The layer `prediction` gives the classes' logits first."""
        return {"prediction": layers.Dense(self.classes, name="prediction")(features)}

    def outputs(self, heads: keras.Model) -> Callable[[Tensor], HeadOutputs]:
        """Return the function from a batch of features to all that selectors read."""
        select = self.selection(heads)

        def logits(features: Tensor) -> Tensor:
            return heads.get_layer("prediction")(features)[..., : self.classes]

        return lambda features: HeadOutputs(logits(features), features, logits, select, ops)

    def selection(self, heads: keras.Model) -> Callable[[Tensor], Tensor] | None:
        """Return the function from features to the selector `head`'s score, if there is one."""
        return None


class SelectiveHeads(Heads):
    """SelectiveNet's prediction head f, selection head g and auxiliary head h."""

    def build(self, features: Tensor, style: str, l2: float) -> dict[str, Tensor]:
        return selective_heads(features, self.classes, style, l2)

    def selection(self, heads: keras.Model) -> Callable[[Tensor], Tensor]:
        g = keras.Model(heads.input, heads.get_layer("selection").output)
        return lambda features: g(features, training=False)[:, 0]


class RankedHeads(SelectiveHeads):
    """SelectiveNet's heads, where g is a correction to f's own log-odds."""

    def build(self, features: Tensor, style: str, l2: float) -> dict[str, Tensor]:
        """Correct the log-odds by the class alone. A correction from features fits only noise."""
        logits = layers.Dense(self.classes, name="prediction")(features)
        seen = ops.stop_gradient(logits)
        correction = layers.Dense(1, kernel_initializer="zeros", name="selection_correction")
        g = layers.Add(name="selection")([log_odds(seen), correction(ops.softmax(seen))])
        width = self.classes + self.settings.distilled_features
        return {
            "selective": layers.Concatenate(name="selective")([logits, g]),
            "auxiliary": layers.Dense(width, name="auxiliary")(features),
        }


class AbstainingHeads(Heads):
    """One head, whose last logit means "abstain"."""

    def build(self, features: Tensor, style: str, l2: float) -> dict[str, Tensor]:
        return {"prediction": layers.Dense(self.classes + 1, name="prediction")(features)}

    def selection(self, heads: keras.Model) -> Callable[[Tensor], Tensor]:
        def against_abstaining(features: Tensor) -> Tensor:
            logits = heads.get_layer("prediction")(features)
            return ops.logsumexp(logits[:, :-1], axis=-1) - logits[:, -1]

        return against_abstaining


class KernelHeads(Heads):
    """f is a kernel machine, g corrects its log-odds, and h is a linear likeness of f."""

    def build(self, features: Tensor, style: str, l2: float) -> dict[str, Tensor]:
        count = self.settings.centres(self.examples)
        cosines = _dense(count, "cosines", use_bias=False)(layers.UnitNormalization()(features))
        # A scale and an offset for each centre, which makes gamma a weight.
        exponents = layers.EinsumDense(
            "ab,b->ab", count, "exponential", "b", kernel_initializer="zeros", name="kernel"
        )
        logits = _dense(self.classes, "scores", use_bias=False)(exponents(cosines))
        membership = layers.Embedding(self.classes, count, "zeros", name="membership")
        answered = membership(ops.argmax(logits, axis=-1))
        near = [
            ops.maximum(ops.max(cosines - _OUT_OF_REACH * elsewhere, axis=-1), -1.0)
            for elsewhere in (1 - answered, answered)
        ]
        selection = _dense(1, "selection")(signals(logits, near[0], near[1], ops))
        return {
            "selective": layers.Concatenate(name="selective")([logits, selection]),
            "auxiliary": _dense(self.classes, "auxiliary")(features),
        }

    def outputs(self, heads: keras.Model) -> Callable[[Tensor], HeadOutputs]:
        """Compute f and g together, as they share the kernel. Dropout's passes use the cheap h."""
        both, h = keras.Model(heads.input, heads.output["selective"]), heads.get_layer("auxiliary")

        def outputs(features: Tensor) -> HeadOutputs:
            joined = both(features, training=False)
            return HeadOutputs(joined[:, :-1], features, h, lambda _: joined[:, -1], ops)

        return outputs


def assign_solved(heads: keras.Model, solved: SolvedHead, h: tuple[np.ndarray, np.ndarray]) -> None:
    """Give the layers of KernelHeads the weights of a solved head, and of the auxiliary head h."""
    solution, g = solved.solution, solved.selection
    count, classes = solution.coefficients.shape
    weights = {
        "cosines": [solution.centres.T],
        "kernel": [np.full(count, solution.gamma), np.full(count, -solution.gamma)],
        "scores": [solution.coefficients],
        "membership": [np.arange(classes)[:, None] == solution.centre_labels],
        "selection": [g.weights[:, None], np.array([g.bias])],
        "auxiliary": list(h),
    }
    for name, values in weights.items():
        heads.get_layer(name).set_weights([value.astype(np.float32) for value in values])


def _dense(units: int, name: str, use_bias: bool = True) -> layers.Dense:
    return layers.Dense(units, use_bias=use_bias, kernel_initializer="zeros", name=name)


def selective_heads(features: Tensor, classes: int, style: str, l2: float) -> dict[str, Tensor]:
    """Build SelectiveNet's three heads on the features.

    `selective` joins f's logits and g's, as a Keras loss sees one output; `auxiliary` is h.
    """
    if style not in ("paper", "original"):
        raise InputError(f"head must be 'paper' or 'original', got {style!r}.")
    x = layers.Dense(512, kernel_regularizer=l2_penalty(l2), name="selection_hidden")(features)
    if style == "paper":
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.9, name="selection_norm")(x))
    else:
        x = layers.BatchNormalization(name="selection_norm")(layers.ReLU()(x))
        x = layers.Rescaling(0.1)(x)
    joined = [
        layers.Dense(classes, name="prediction")(features),
        layers.Dense(1, name="selection")(x),
    ]
    return {
        "selective": layers.Concatenate(name="selective")(joined),
        "auxiliary": layers.Dense(classes, name="auxiliary")(features),
    }


def log_odds(logits: Tensor) -> Tensor:
    """Return the log-odds of the largest probability, as `[batch, 1]`."""
    rising = ops.sort(logits, axis=-1)
    rest = ops.sum(ops.exp(rising[:, :-1] - rising[:, -2:-1]), axis=-1, keepdims=True)
    return rising[:, -1:] - rising[:, -2:-1] - ops.log(rest)


def heads_for(config: Resolved, facts: Facts) -> Heads:
    examples = config.solved_rows(facts.examples.get("train", 0))
    kind = pkgutil.resolve_name(config.objective.traits.heads)
    return kind(config.objective, len(facts.classes), examples)


def build_body(encoding: Encoding, name: str, settings: ResolvedModel) -> keras.Model:
    """Build the model from prepared inputs to features. This fetches any pretrained weights."""
    inputs = encoding.placeholder()
    return keras.Model(inputs, encoding.features(inputs, name, settings), name="body")


def build_classifier(
    encoding: Encoding, body: keras.Model, heads: Heads, settings: ResolvedModel
) -> keras.Model:
    """Build the model that a run stores, with the layers `body` and `heads`."""
    body.trainable = not settings.frozen
    features = keras.Input((body.output.shape[-1],), name="features")
    outputs = heads.build(layers.Dropout(settings.dropout)(features), settings.head, settings.l2)
    top, inputs = keras.Model(features, outputs, name="heads"), encoding.placeholder()
    return keras.Model(inputs, top(body(inputs)), name="classifier")


class KerasHead:
    """A predictor's head that runs the Keras `model` which `heads` built."""

    def __init__(self, heads: Heads, model: keras.Model, batch_size: int) -> None:
        self.batch_size, self._outputs = batch_size, heads.outputs(model)

    @without_tf32()
    def outputs(self, features: Tensor) -> HeadOutputs:
        outputs = self._outputs(ops.convert_to_tensor(features))
        classify, select = (f and without_tf32()(f) for f in (outputs.classify, outputs.select))
        return replace(outputs, classify=classify, select=select)
