"""The classifier behind the preprocessing that runs on the training device."""

from functools import partial

import keras
from keras import ops

from keras_selcurr.config.cluster import cluster
from keras_selcurr.predictors.network import Network
from keras_selcurr.speed.trainer import QuickTrainer, Trainer
from keras_selcurr.speed.warp import Warp
from keras_selcurr.training import devices


def build_trainer(network: Network, frozen: bool, augmented: bool, tuned: bool) -> Trainer:
    """With a `frozen` body, only the heads are in it, and they read stored features."""
    from_input = network.heads if frozen else network.body
    like, tuned_for_cpu = from_input.inputs[0], tuned and not devices.on_gpu()
    x = keras.Input(like.shape[1:], dtype=like.dtype, name="input")
    inputs = {"input": x}
    if augmented:
        inputs["transform"] = keras.Input((8,), name="transform")
        warp = Warp() if tuned_for_cpu else partial(ops.image.affine_transform, fill_mode="nearest")
        x = warp(x, inputs["transform"])
    features = x if frozen else network.reader.in_training(network.body, x, tuned_for_cpu)
    kind = QuickTrainer if tuned else Trainer
    return kind(inputs, network.heads(features), across_machines=cluster().workers > 1)
