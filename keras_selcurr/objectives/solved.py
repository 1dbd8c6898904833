"""SelectiveNet's three heads as stock layers, for weights that are solved and not trained."""

from collections.abc import Callable

import keras
import numpy as np
from keras import layers, ops

from keras_selcurr.objectives.base import Objective
from keras_selcurr.objectives.replicas import Tensor
from keras_selcurr.selection.outputs import Outputs
from keras_selcurr.solving.selection_head import Lesson, signals
from keras_selcurr.solving.solution import Solution

_OUT_OF_REACH = 2.0  # lowers any cosine to −1 or less


class Solved(Objective):
    """f is a kernel machine, g corrects its log-odds, and h is a linear likeness of f."""

    def heads(self, features: Tensor, style: str, l2: float) -> dict[str, Tensor]:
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

    def outputs(self, heads: keras.Model) -> Callable[[Tensor], Outputs]:
        """f and g share their costly part. Dropout's hundred passes go through the cheap h."""
        both, h = keras.Model(heads.input, heads.output["selective"]), heads.get_layer("auxiliary")

        def outputs(features: Tensor) -> Outputs:
            joined = both(features, training=False)
            return Outputs(joined[:, :-1], features, h, lambda _: joined[:, -1], ops)

        return outputs


def assign(
    heads: keras.Model, solution: Solution, g: Lesson, h: tuple[np.ndarray, np.ndarray]
) -> None:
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
