"""Monte Carlo dropout on the features, as in the original SelectiveNet code."""

import numpy as np

from keras_selcurr.selection.outputs import Array, Outputs, probabilities_of
from keras_selcurr.selection.selectors.base import Selector

_PASSES, _DROP_RATE = 100, 0.5


class McDropout(Selector):
    """Minus the variance of the probabilities over the passes, averaged over classes."""

    automatic = False  # an answer would cost a hundred times the head

    def suits(self, outputs: Outputs) -> bool:
        return outputs.classify is not None

    def score(self, outputs: Outputs) -> Array:
        assert outputs.classify is not None
        features, xp = outputs.features, outputs.xp
        # The masks are fixed, so an input's score does not depend on the call or on its batch.
        # RandomState, unlike Generator, promises the same stream in every version of NumPy.
        kept = np.random.RandomState(0).random_sample((_PASSES, features.shape[-1])) >= _DROP_RATE
        masks = (kept / (1 - _DROP_RATE)).astype(np.float32)
        passes = probabilities_of(outputs.classify(features[:, None, :] * masks), xp)
        return -xp.mean(xp.var(passes, axis=1), axis=-1)
