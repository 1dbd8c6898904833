"""The optimizer, its learning-rate schedule, and the averaging of weights."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops
from keras.optimizers import schedules

from keras_selcurr.arrays import ceil_share
from keras_selcurr.models.speed.muon import ConvolutionMuon
from keras_selcurr.runs.config.resolved import ResolvedTraining

_SNAPSHOTS = 20


class LearningRate(schedules.LearningRateSchedule):
    """A linear warm-up, times the chosen decay, divided by `1 + step_decay * step`."""

    def __init__(self, settings: ResolvedTraining, steps: int, steps_per_epoch: int) -> None:
        s = settings
        self.peak, self.warm_steps = s.learning_rate, s.warmup * steps
        self.slowing = schedules.InverseTimeDecay(1.0, 1, s.step_decay)
        # Steps of the rate are counted in epochs from the start, whatever the warm-up.
        self.decay_from = 0 if s.schedule == "step" else self.warm_steps
        if s.schedule == "cosine":
            self.decay = schedules.CosineDecay(1.0, steps - self.warm_steps)
        elif s.schedule == "linear":
            self.decay = schedules.PolynomialDecay(1.0, steps - self.warm_steps, 0.0)
        elif isinstance(s.decay_epochs, int):
            period = s.decay_epochs * steps_per_epoch
            self.decay = schedules.ExponentialDecay(1.0, period, s.decay_factor, staircase=True)
        else:
            last_steps = [epoch * steps_per_epoch - 1 for epoch in sorted(s.decay_epochs)]
            factors = [s.decay_factor**drops for drops in range(len(last_steps) + 1)]
            self.decay = schedules.PiecewiseConstantDecay([*last_steps, math.inf], [*factors, 0.0])

    def __call__(self, step: Any) -> Any:
        step = ops.cast(step, "float32")
        warm = ops.minimum(1.0, (step + 1) / max(self.warm_steps, 1.0))
        decay = self.decay(ops.maximum(step - self.decay_from, 0.0))
        return self.peak * warm * decay * self.slowing(step)


def build_optimizer(
    settings: ResolvedTraining,
    steps: int,
    steps_per_epoch: int,
    tuned: bool,
    max_gradient: float | None = None,
) -> keras.Optimizer:
    """Build the optimizer. Only SGD's step grows with the gradient, so only it has a limit."""
    rate = LearningRate(settings, steps, steps_per_epoch)
    if settings.optimizer == "adamw":
        from keras_selcurr.models.speed.trainer import FusedAdamW

        adamw = FusedAdamW if tuned else keras.optimizers.AdamW
        optimizer = adamw(rate, weight_decay=settings.weight_decay)
    elif settings.optimizer == "muon":
        optimizer = ConvolutionMuon(
            rate,
            weight_decay=settings.weight_decay,
            momentum=settings.momentum,
            ns_steps=3,
        )
    else:
        optimizer = keras.optimizers.SGD(
            rate,
            settings.momentum,
            settings.nesterov,
            weight_decay=settings.weight_decay or None,
            global_clipnorm=max_gradient,
        )
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    return optimizer


class WeightAverage:
    """The mean of the weights over the end of a run (Izmailov et al. 2018).

    It takes evenly spaced steps of the last `share`, and includes batch-norm statistics.
    """

    def __init__(self, model: keras.Model, steps: int, share: float) -> None:
        span = ceil_share(steps, share)
        spaced = np.linspace(steps - span + 1, steps, min(span, _SNAPSHOTS))
        self._steps = set(spaced.round().astype(int).tolist())
        self._weights = [w for w in model.weights if span and w.dtype == "float32"]
        self.sums = [keras.Variable("zeros", w.shape, trainable=False) for w in self._weights]

    def after(self, step: int) -> None:
        """Add the weights after this step, if it counts. After the last, set them to the mean."""
        if step in self._steps:
            for total, weight in zip(self.sums, self._weights, strict=True):
                total.assign(total.numpy() + weight.numpy())
                if step == max(self._steps):
                    weight.assign(total.numpy() / len(self._steps))
