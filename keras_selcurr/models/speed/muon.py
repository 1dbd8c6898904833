"""Muon for convolutions, which Keras's own leaves to AdamW. Only `optimizer: muon` uses it."""

from typing import Any

import keras
from keras import ops

# At Muon's rate, a few of Adam's steps can push g to 1 on every example, where it has no gradient.
_SELECTION_RATE = 0.1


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
