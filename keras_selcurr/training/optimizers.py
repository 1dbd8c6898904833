"""The optimizer and its learning-rate schedule."""

import math
from typing import Any

import keras
from keras import ops

from keras_selcurr.config.schema import Training, resolved
from keras_selcurr.training.tuned_optimizer import FusedAdamW

# At Muon's rate, a few of Adam's steps can push g to 1 on every example, where it has no gradient.
_SELECTION_RATE = 0.1


class Schedule(keras.optimizers.schedules.LearningRateSchedule):
    """A linear warm-up, times the chosen decay, divided by `1 + step_decay * step`."""

    def __init__(self, settings: Training, steps: int, steps_per_epoch: int) -> None:
        self.settings, self.steps, self.steps_per_epoch = settings, steps, steps_per_epoch

    def __call__(self, step: Any) -> Any:
        s = self.settings
        epoch = ops.cast(step // self.steps_per_epoch, "float32")
        step = ops.cast(step, "float32")
        warm_steps = resolved(s.warmup) * self.steps
        warm = ops.minimum(1.0, (step + 1) / max(warm_steps, 1.0))
        done = ops.maximum(step - warm_steps, 0.0) / (self.steps - warm_steps)
        if s.schedule == "cosine":
            decay = (1 + ops.cos(math.pi * done)) / 2
        elif s.schedule == "linear":
            decay = 1 - done
        elif isinstance(s.decay_epochs, list):
            drops = sum(ops.cast(epoch >= at, "float32") for at in s.decay_epochs)
            decay = s.decay_factor**drops
        else:
            decay = s.decay_factor ** ops.floor(epoch / s.decay_epochs)
        return s.learning_rate * warm * decay / (1 + s.step_decay * step)


class ConvolutionMuon(keras.optimizers.Muon):
    """Muon on the kernels of convolutions, and AdamW on the rest. Keras's own does the reverse."""

    # Muon's own version of this does not allow for several replicas.
    _apply_weight_decay = keras.optimizers.Optimizer._apply_weight_decay

    def _should_use_adamw(self, variable: Any) -> bool:
        return len(variable.shape) != 4

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        path = self._trainable_variables[self._get_variable_index(variable)].path
        share = _SELECTION_RATE if path.startswith("selection") else 1
        super().update_step(gradient, variable, share * learning_rate)

    def _muon_update_step(self, gradient: Any, variable: Any, lr: Any, m: Any) -> None:
        self.assign(m, self.momentum * m + gradient)
        matrix = ops.reshape(gradient + self.momentum * m, (-1, variable.shape[-1]))
        update = self.lr_adjust(lr * self.zeropower_via_newtonschulz5(matrix, self.ns_steps))
        self.assign_sub(variable, ops.reshape(update, variable.shape))


def build_optimizer(
    settings: Training, steps: int, steps_per_epoch: int, tuned: bool
) -> keras.Optimizer:
    rate = Schedule(settings, steps, steps_per_epoch)
    if settings.optimizer == "adamw":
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
