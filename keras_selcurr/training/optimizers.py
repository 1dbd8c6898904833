"""The optimizer and its learning-rate schedule."""

import math
from typing import Any

import keras
from keras import ops
from keras.optimizers import schedules

from keras_selcurr.config.resolved import ResolvedTraining
from keras_selcurr.speed.muon import ConvolutionMuon


class Schedule(schedules.LearningRateSchedule):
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
    settings: ResolvedTraining, steps: int, steps_per_epoch: int, tuned: bool
) -> keras.Optimizer:
    rate = Schedule(settings, steps, steps_per_epoch)
    if settings.optimizer == "adamw":
        from keras_selcurr.speed.adamw import FusedAdamW  # the others need no TensorFlow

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
            rate, settings.momentum, settings.nesterov, weight_decay=settings.weight_decay or None
        )
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    return optimizer
