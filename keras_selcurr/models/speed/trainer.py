"""The training step: its model, which is needed, and a quicker iterator and AdamW."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import keras
import tensorflow as tf
from tensorflow.python.data.ops import multi_device_iterator_ops

from keras_selcurr.arrays import Tensor


class Trainer(keras.Model):
    """The model that `fit` sees, as Keras's own cannot build itself under a strategy.

    `across_machines` is for a strategy with several workers.
    """

    def __init__(
        self, inputs: Any, outputs: Any, across_machines: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(inputs=inputs, outputs=outputs, **kwargs)
        self._across_machines = across_machines

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        # Keras would build from the mean of the replicas' batches, which fails for uint8 pixels
        # and for batches that do not divide evenly. `build_from` has built everything already.
        pass

    def build_from(self, batch: Any) -> None:
        self._symbolic_build(data_batch=batch)

    def train_step(self, data: Any) -> dict[str, Tensor]:
        return self._reducible(super().train_step(data))

    def test_step(self, data: Any) -> dict[str, Tensor]:
        return self._reducible(super().test_step(data))

    def _reducible(self, logs: dict[str, Tensor]) -> dict[str, Tensor]:
        """Give each log a first axis, over which Keras takes the mean across machines."""
        return (
            {name: value[None] for name, value in logs.items()} if self._across_machines else logs
        )


class QuickTrainer(Trainer):
    """Keras makes a new validation iterator in each epoch, which is slow under a strategy."""

    _held_out: Any = None

    def evaluate(self, x: Any, *, steps: int, **_: Any) -> dict[str, float]:
        """Validate for `fit`, on batches that repeat after `steps`."""
        if self._held_out is None:
            self._held_out = iter(self.distribute_strategy.experimental_distribute_dataset(x))
        self.make_test_function()
        self.reset_metrics()
        for _step in range(steps):
            logs = self.test_function(self._held_out)
        return self._get_metrics_result_or_logs(logs)


@contextlib.contextmanager
def without_autotuning() -> Iterator[None]:
    """Turn off the autotuning of a strategy's iterators inside the block.

    Freeing an autotuned iterator waits for its tuning thread to wake, for up to a minute.

    A strategy makes an iterator for each device, which takes no notice of the dataset's options.
    """
    create = multi_device_iterator_ops._create_device_dataset

    def untuned(*arguments: Any) -> Any:
        return create(*arguments).with_options(untuned_options())

    with mock.patch.object(multi_device_iterator_ops, "_create_device_dataset", untuned):
        yield


def untuned_options() -> Any:
    options = tf.data.Options()
    options.autotune.enabled = False
    return options


class FusedAdamW(keras.optimizers.AdamW):
    """Keras makes a dozen passes over the weights, which rivals a step on short texts."""

    def _apply_weight_decay(self, variables: Any) -> None:
        """Do nothing, as `update_step` applies the decay in its one pass."""

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if self.weight_decay and self._use_weight_decay(variable):
            variable.assign(variable * (1 - self.weight_decay * learning_rate))
        index, step = self._get_variable_index(variable), tf.cast(self.iterations + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].value.handle,
            v=self._velocities[index].value.handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=learning_rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=tf.convert_to_tensor(gradient),
        )
