"""The Keras heads of each method, and the classifier that puts them on a body."""

import math
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import keras
from keras import layers, ops

from keras_selcurr.arrays import Tensor
from keras_selcurr.errors import InputError
from keras_selcurr.models.blend.view import Layout
from keras_selcurr.models.bodies.built_in import l2_penalty
from keras_selcurr.models.encodings import Encoding
from keras_selcurr.models.migrations import released_blend_outputs
from keras_selcurr.models.precision import FULL_PRECISION_OPS, without_tf32
from keras_selcurr.runs.config.resolved import NetworkConfig, Resolved, ResolvedModel
from keras_selcurr.runs.facts import Facts
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.selection.selectors import Softmax
from keras_selcurr.selection.targets import Target
from keras_selcurr.selection.targets.numbers import Scale


@dataclass(frozen=True)
class Heads:
    """Builds the layers above the features. By default that is one logit for each class."""

    settings: Any  # of the type that the objective has in `runs/config/objectives.py`
    classes: int
    scale: Scale | None = None  # of labels that are numbers

    def build(self, features: Tensor, style: str, l2: float) -> dict[str, Tensor]:
        """Return the outputs by name. The layer `prediction` gives the classes' logits first."""
        return {"prediction": self.answering(features, "prediction")}

    def answering(self, features: Tensor, name: str) -> Tensor:
        """Apply a new layer that gives the logits.

        For numbers, those are the standardised answer and its log-odds. Only the first teaches
        the body.
        """
        if self.scale is None:
            return layers.Dense(self.classes, name=name)(features)
        x = keras.Input(features.shape[1:])
        both = [
            layers.Dense(1)(x),
            layers.Dense(1, kernel_initializer="zeros")(ops.stop_gradient(x)),
        ]
        return keras.Model(x, layers.Concatenate()(both), name=name)(features)

    def outputs(self, heads: keras.Model) -> Callable[[Tensor], HeadOutputs]:
        """Return the function from a batch of features to all that selectors read."""
        select = self.selection(heads)

        def logits(features: Tensor) -> Tensor:
            own = heads.get_layer("prediction")(features)[..., : self.classes]
            if self.scale is None:
                return own
            return ops.concatenate([self.scale.answers(own[:, :1], ops), own[:, 1:]], axis=1)

        return lambda features: HeadOutputs(logits(features), features, logits, select, ops)

    def selection(self, heads: keras.Model) -> Callable[[Tensor], Tensor] | None:
        """Return the function from features to the selector `head`'s score, if there is one."""
        return None


class SelectiveHeads(Heads):
    """SelectiveNet's prediction head f, selection head g and auxiliary head h."""

    def build(self, features: Tensor, style: str, l2: float) -> dict[str, Tensor]:
        """`selective` joins f's logits and g's, as a loss sees one output. `auxiliary` is h."""
        if style not in ("paper", "original"):
            raise InputError(f"head must be 'paper' or 'original', got {style!r}.")
        x = layers.Dense(512, kernel_regularizer=l2_penalty(l2), name="selection_hidden")(features)
        if style == "paper":
            x = layers.ReLU()(layers.BatchNormalization(momentum=0.9, name="selection_norm")(x))
        else:
            x = layers.BatchNormalization(name="selection_norm")(layers.ReLU()(x))
            x = layers.Rescaling(0.1)(x)
        joined = [
            self.answering(features, "prediction"),
            layers.Dense(1, name="selection")(x),
        ]
        return {
            "selective": layers.Concatenate(name="selective")(joined),
            "auxiliary": self.answering(features, "auxiliary"),
        }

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


def log_odds(logits: Tensor) -> Tensor:
    """Return the log-odds of the largest probability, as `[batch, 1]`."""
    rising = ops.sort(logits, axis=-1)
    rest = ops.sum(ops.exp(rising[:, :-1] - rising[:, -2:-1]), axis=-1, keepdims=True)
    return rising[:, -1:] - rising[:, -2:-1] - ops.log(rest)


def heads_for(config: NetworkConfig, facts: Facts) -> Heads:
    return pkgutil.resolve_name(config.objective.heads)(
        config.objective, len(facts.classes), facts.scale
    )


def blend_outputs(
    heads: keras.Model, layout: Layout, target: Target
) -> Callable[[Tensor], HeadOutputs]:
    """Return the function from features to a blend's outputs. A gate reads the dense features.

    Where the blend has no selection head, the selector `head` gets the answer's own log-odds.
    """

    def outputs(features: Tensor) -> HeadOutputs:
        given = heads(features, training=False)
        found = HeadOutputs(given["prediction"], features[:, : layout.dense_width], xp=ops)
        if "selection" in given:
            return replace(found, select=lambda _: given["selection"][:, 0])
        return replace(found, select=lambda _: Softmax().score(target.for_selectors(found)))

    return released_blend_outputs(heads) or outputs


def values_per_row(model: keras.Model) -> int:
    """Count the values that all operations of a functional model give for one row."""
    outputs = keras.tree.flatten([operation.output for operation in model.operations])
    return sum(math.prod(side or 1 for side in output.shape) for output in outputs)


def build_body(encoding: Encoding, config: Resolved) -> keras.Model:
    """Build the model from prepared inputs to features. This fetches any pretrained weights."""
    inputs, name = encoding.placeholder(), config.at_revision(config.body)
    features = encoding.for_views if config.objective.reads_input else encoding.features
    return keras.Model(inputs, features(inputs, name, config.model), name="body")


def build_classifier(
    encoding: Encoding, body: keras.Model, heads: Heads, settings: ResolvedModel
) -> keras.Model:
    """Build the model that a run stores, with the layers `body` and `heads`."""
    body.trainable = not settings.frozen
    features = keras.Input((body.output.shape[-1],), name="features")
    outputs = heads.build(layers.Dropout(settings.dropout)(features), settings.head, settings.l2)
    return join(encoding, body, keras.Model(features, outputs, name="heads"))


def join(encoding: Encoding, body: keras.Model, heads: keras.Model) -> keras.Model:
    inputs = encoding.placeholder()
    return keras.Model(inputs, heads(body(inputs)), name="classifier")


class KerasHead:
    """A predictor's head, whose `outputs` come from Keras layers."""

    def __init__(self, outputs: Callable[[Tensor], HeadOutputs], batch_size: int) -> None:
        self.batch_size, self._outputs = batch_size, outputs

    @without_tf32()
    def outputs(self, features: Tensor) -> HeadOutputs:
        outputs = self._outputs(ops.convert_to_tensor(features))
        classify, select = (f and without_tf32()(f) for f in (outputs.classify, outputs.select))
        return replace(outputs, classify=classify, select=select, xp=FULL_PRECISION_OPS)
