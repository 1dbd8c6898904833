"""The mean of the weights over the end of a run (Izmailov et al. 2018)."""

import keras
import numpy as np

from keras_selcurr.arrays import ceil_share

_SNAPSHOTS = 20


class WeightAverage:
    """Of evenly spaced steps in the last `share` of the run, batch-norm statistics included."""

    def __init__(self, model: keras.Model, steps: int, share: float) -> None:
        span = ceil_share(steps, share)
        spaced = np.linspace(steps - span + 1, steps, min(span, _SNAPSHOTS))
        self._steps = set(spaced.round().astype(int).tolist())
        self._weights = [w for w in model.weights if span and w.dtype == "float32"]
        self.sums = [keras.Variable("zeros", w.shape, trainable=False) for w in self._weights]

    def after(self, step: int) -> None:
        """`step` steps are done. After the last, the model takes the mean."""
        if step in self._steps:
            for total, weight in zip(self.sums, self._weights, strict=True):
                total.assign(total.numpy() + weight.numpy())
                if step == max(self._steps):
                    weight.assign(total.numpy() / len(self._steps))
