"""The functional model that `fit` sees: the classifier behind its on-device preprocessing."""

from functools import partial
from typing import Any

import keras
from keras import ops

from keras_selcurr.config.cluster import cluster
from keras_selcurr.config.schema import Config
from keras_selcurr.training import devices
from keras_selcurr.training.feeds import is_augmented
from keras_selcurr.training.warp import Warp

Tensor = Any


class TrimPadding(keras.layers.Layer):
    """Cuts a batch of token ids to the length of its longest text."""

    def call(self, tokens: Tensor) -> Tensor:
        longest = ops.max(ops.sum(ops.cast(tokens >= 0, "int32"), axis=1), initial=1)
        return tokens[:, :longest]

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return shape[0], None


class ByLength(keras.layers.Layer):
    """A text body that reads the longest quarter of a batch apart, so the rest needs less padding.

    The batch, and so the gradient, stays the same.
    """

    def __init__(self, body: keras.Model) -> None:
        super().__init__()
        self.body, self.trim = body, TrimPadding()

    def call(self, tokens: Tensor, training: bool = False) -> Tensor:
        order = ops.argsort(ops.sum(ops.cast(tokens >= 0, "int32"), axis=1))
        ranked, cut = ops.take(tokens, order, axis=0), ops.shape(tokens)[0] * 3 // 4
        # A replica may get a single text, and the body is then spared an empty batch.
        parts = ranked[: ops.maximum(cut, 1)], ranked[cut:]
        short, long = (self.body(self.trim(part), training=training) for part in parts)
        return ops.take(ops.concatenate([short[:cut], long]), ops.argsort(order), axis=0)

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return shape[0], self.body.output.shape[-1]


class Trainer(keras.Model):
    def __init__(self, inputs: Any, outputs: Any, **kwargs: Any) -> None:
        super().__init__(inputs=inputs, outputs=outputs, **kwargs)
        self._held_out: Any = None

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        # Keras would build from the mean of the replicas' batches, which fails for uint8 pixels
        # and for batches that do not divide evenly. `build_from` has built everything already.
        pass

    def train_step(self, data: Any) -> dict[str, Tensor]:
        return _reducible(super().train_step(data))

    def test_step(self, data: Any) -> dict[str, Tensor]:
        return _reducible(super().test_step(data))

    def evaluate(self, x: Any, *, steps: int, **_: Any) -> dict[str, float]:
        """For `fit`, with validation batches that repeat after `steps`.

        Keras would make a new iterator in each epoch, which takes half a second under a strategy.
        """
        if self._held_out is None:
            self._held_out = iter(self.distribute_strategy.experimental_distribute_dataset(x))
        self.make_test_function()
        self.reset_metrics()
        for _step in range(steps):
            logs = self.test_function(self._held_out)
        return self._get_metrics_result_or_logs(logs)

    def build_from(self, batch: Any) -> None:
        self._symbolic_build(data_batch=batch)


def _reducible(logs: dict[str, Tensor]) -> dict[str, Tensor]:
    """Across machines, Keras takes the mean of a log over its first axis, so it needs one."""
    return logs if cluster().workers == 1 else {name: value[None] for name, value in logs.items()}


def build_trainer(classifier: keras.Model, config: Config) -> Trainer:
    """With a frozen body, only the heads are in it, and they read stored features."""
    trained = classifier.get_layer("heads") if config.model.frozen else classifier
    like = trained.inputs[0]
    x = keras.Input(like.shape[1:], dtype=like.dtype, name="input")
    inputs = {"input": x}
    tuned_for_cpu = config.speed.tuned_layers and not devices.on_gpu()
    if like.dtype == "int32":
        if tuned_for_cpu:
            features = ByLength(classifier.get_layer("body"))(x)
            return Trainer(inputs, classifier.get_layer("heads")(features))
        x = TrimPadding()(x)
    if is_augmented(config):
        inputs["transform"] = keras.Input((8,), name="transform")
        warp = Warp() if tuned_for_cpu else partial(ops.image.affine_transform, fill_mode="nearest")
        x = warp(x, inputs["transform"])
    return Trainer(inputs, trained(x))
