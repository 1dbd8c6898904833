"""The Keras heads of each method, and the classifier that puts them on a body."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace

import keras
import numpy as np
from keras import layers, ops

from keras_selcurr.arrays import Tensor
from keras_selcurr.errors import InputError
from keras_selcurr.models.bodies.built_in import l2_penalty
from keras_selcurr.models.encodings import Encoding
from keras_selcurr.models.precision import FULL_PRECISION_OPS, without_tf32
from keras_selcurr.models.solving.heads import SolvedHead
from keras_selcurr.models.solving.rounding import summing_order
from keras_selcurr.models.solving.selection_head import sides, signals
from keras_selcurr.models.solving.solution import Solution
from keras_selcurr.models.views.blend import BODY, Blended, Kernel, blend_signals
from keras_selcurr.models.views.stock import as_layers
from keras_selcurr.runs.config.resolved import Resolved, ResolvedModel, ResolvedObjective
from keras_selcurr.runs.facts import Facts
from keras_selcurr.selection.predictor import HeadOutputs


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
        kernel = KernelLayers(self.settings.centres(self.examples), self.classes)
        logits, cosines = kernel.scores(features)
        given = signals(logits, kernel.near(cosines, logits), ops)
        return _solved_outputs(logits, given, features, self.classes)

    def outputs(self, heads: keras.Model) -> Callable[[Tensor], HeadOutputs]:
        """Compute f and g together, as they share the kernel. Dropout's passes use the cheap h.

        The features that h reads are also those that a gate measures.
        """
        both, h = keras.Model(heads.input, heads.output["selective"]), heads.get_layer("auxiliary")

        def outputs(features: Tensor) -> HeadOutputs:
            joined, dense = both(features, training=False), features[:, : h.kernel.shape[0]]
            return HeadOutputs(joined[:, :-1], dense, h, lambda _: joined[:, -1], ops)

        return outputs


@dataclass(frozen=True)
class BlendHeads(KernelHeads):
    """f is a blend of views. Their layers are known only once they are `fitted`."""

    fitted: Blended | None = None

    def build(self, features: Tensor, style: str, l2: float) -> dict[str, Tensor]:
        if self.fitted is None:
            return Heads.build(self, features, style, l2)
        each, kernels, blend = [], [], self.fitted.blend
        for view in self.fitted.views:
            x = features[:, view.columns]
            if isinstance(view.model, Kernel):
                if view.model.scales is not None:
                    x = layers.Rescaling(view.model.scales.tolist())(x)
                # int8 rounds the cosines by their name. Those of columns are too close together.
                prefix = "" if view.name == BODY else f"{view.name}_"
                kernel = KernelLayers(len(view.model.solution.centres), self.classes, prefix)
                x, cosines = kernel.scores(x)
                kernels.append((kernel, cosines, view.model.solution))
            else:
                for function in view.model:
                    x = as_layers(function, x)
            each.append(as_layers(view.logarithm, x) if view.logarithm else x)
        weighted = [
            layers.Rescaling(w)(x) for w, x in zip(blend.weights.tolist(), each, strict=True)
        ]
        logits = layers.Rescaling(1.0, blend.offsets.tolist())(sum(weighted[1:], weighted[0]))
        near = [side for kernel, cosines, _ in kernels for side in kernel.near(cosines, logits)]
        for kernel, _, solution in kernels:
            kernel.assign(solution)
        answered = ops.one_hot(ops.argmax(logits, axis=-1), self.classes)
        given = blend_signals(logits, answered, each, near, self.fitted.has_tags, ops)
        return _solved_outputs(logits, given, features[:, : self.fitted.parts.dense], self.classes)


class KernelLayers:
    """The layers of a kernel machine with so many centres. Their names begin with `prefix`."""

    NAMES = ("cosines", "kernel", "scores", "membership")

    def __init__(self, centres: int, classes: int, prefix: str = "") -> None:
        cosines, kernel, scores, membership = (prefix + name for name in self.NAMES)
        self.layers = [
            _dense(centres, cosines, use_bias=False),
            # A scale and an offset for each centre, which makes gamma a weight.
            layers.EinsumDense(
                "ab,b->ab", centres, "exponential", "b", kernel_initializer="zeros", name=kernel
            ),
            _dense(classes, scores, use_bias=False),
            layers.Embedding(classes, centres, "zeros", name=membership),
        ]

    def scores(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits, and the cosines with the centres."""
        cosines = self.layers[0](layers.UnitNormalization()(features))
        return self.layers[2](self.layers[1](cosines)), cosines

    def near(self, cosines: Tensor, logits: Tensor) -> list[Tensor]:
        """Return the cosine with the nearest centre of the answered class, and of any other."""
        answered = self.layers[3](ops.argmax(logits, axis=-1))
        return [ops.maximum(side, -1.0) for side in sides(cosines, answered, ops)]

    def assign(self, solution: Solution) -> None:
        _assign_kernel(self.layers, solution)


def _solved_outputs(
    logits: Tensor, given: Tensor, dense: Tensor, classes: int
) -> dict[str, Tensor]:
    return {
        "selective": layers.Concatenate(name="selective")([logits, _dense(1, "selection")(given)]),
        "auxiliary": _dense(classes, "auxiliary")(dense),
    }


def assign_solved(heads: keras.Model, solved: SolvedHead, h: tuple[np.ndarray, np.ndarray]) -> None:
    """Give the layers of KernelHeads the weights of a solved head, and of the auxiliary head h."""
    if isinstance(solved.solution, Solution):
        _assign_kernel(list(map(heads.get_layer, KernelLayers.NAMES)), solved.solution)
    g = solved.selection
    _assign(heads.get_layer("selection"), g.weights[:, None], np.array([g.bias]))
    _assign(heads.get_layer("auxiliary"), *h)


def _assign_kernel(own: list[keras.Layer], solution: Solution) -> None:
    (count, classes), (cosines, kernel, scores, membership) = solution.coefficients.shape, own
    order = summing_order(solution.coefficients)
    _assign(cosines, solution.centres[order].T)
    _assign(kernel, np.full(count, solution.gamma), np.full(count, -solution.gamma))
    _assign(scores, solution.coefficients[order])
    _assign(membership, np.arange(classes)[:, None] == solution.centre_labels[order])


def _assign(layer: keras.Layer, *weights: np.ndarray) -> None:
    layer.set_weights([values.astype(np.float32) for values in weights])


def held_examples(heads: keras.Model) -> int:
    """Count the training examples whose features are among the heads' weights."""
    return max((layer.units for layer in heads.layers if layer.name.endswith("cosines")), default=0)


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


def build_body(encoding: Encoding, config: Resolved) -> keras.Model:
    """Build the model from prepared inputs to features. This fetches any pretrained weights."""
    inputs, name = encoding.placeholder(), config.at_revision(config.body)
    features = encoding.for_views if config.objective.traits.has_views else encoding.features
    return keras.Model(inputs, features(inputs, name, config.model), name="body")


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
        return replace(outputs, classify=classify, select=select, xp=FULL_PRECISION_OPS)
