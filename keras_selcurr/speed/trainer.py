"""The model that `fit` sees. Needed: under a strategy, Keras's own cannot build itself."""

from typing import Any

import keras

Tensor = Any


class Trainer(keras.Model):
    """`across_machines` is for a strategy with several workers."""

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
        """Across machines, Keras takes the mean of a log over its first axis, so it needs one."""
        return (
            {name: value[None] for name, value in logs.items()} if self._across_machines else logs
        )


class QuickTrainer(Trainer):
    """Keras makes a new validation iterator in each epoch, which is slow under a strategy."""

    _held_out: Any = None

    def evaluate(self, x: Any, *, steps: int, **_: Any) -> dict[str, float]:
        """For `fit`, with validation batches that repeat after `steps`."""
        if self._held_out is None:
            self._held_out = iter(self.distribute_strategy.experimental_distribute_dataset(x))
        self.make_test_function()
        self.reset_metrics()
        for _step in range(steps):
            logs = self.test_function(self._held_out)
        return self._get_metrics_result_or_logs(logs)
