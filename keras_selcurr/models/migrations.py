"""Run the blends that releases up to ac11558 stored, which had SelectiveNet's three heads."""

from collections.abc import Callable

import keras
from keras import ops

from keras_selcurr.arrays import Tensor
from keras_selcurr.selection.predictor import HeadOutputs


def released_blend_outputs(heads: keras.Model) -> Callable[[Tensor], HeadOutputs] | None:
    """Return the function from features to a head's outputs, if a release stored these heads.

    Its selectors `head` and `mc-dropout` read the selection head and the auxiliary head.
    """
    if "selective" not in heads.output:
        return None
    both = keras.Model(heads.input, heads.output["selective"])
    auxiliary = heads.get_layer("auxiliary")

    def outputs(features: Tensor) -> HeadOutputs:
        joined, dense = both(features, training=False), features[:, : auxiliary.kernel.shape[0]]
        return HeadOutputs(joined[:, :-1], dense, auxiliary, lambda _: joined[:, -1], ops)

    return outputs


def held_examples(heads: keras.Model) -> int:
    """Count the training examples whose features are among the weights of a release's blend."""
    sizes = (layer.units for layer in heads.layers if layer.name.endswith("cosines"))
    return max(sizes, default=0) if "selective" in heads.output else 0
