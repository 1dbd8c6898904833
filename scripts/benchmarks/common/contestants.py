"""Training as `train` does it, the same network in stock Keras, and the machine's matmul peak."""

import importlib
import operator
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from common.rounds import Report

if TYPE_CHECKING:  # importing keras_selcurr would choose the kernels for stock Keras too
    from keras_selcurr.data.job import NetworkJob
    from keras_selcurr.models.network import Network

ENDLESS = 10_000


def start_stock(onednn: bool) -> None:
    """TensorFlow as it comes, before keras_selcurr can choose its kernels."""
    if onednn:
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
    importlib.import_module("tensorflow")


def start_ours() -> None:
    from keras_selcurr.environment import start_tensorflow

    start_tensorflow()


def image_job(settings: dict[str, Any], examples: int) -> "NetworkJob":
    """Random 32×32 colour images in ten classes."""
    from keras_selcurr.data.job import NetworkJob
    from keras_selcurr.runs.config.load import load_config
    from keras_selcurr.workflows.prepare import prepare

    random, arrays = np.random.default_rng(0), dict[str, Any]()
    for split, count in (("train", examples), ("val", 100), ("test", 100)):
        arrays[f"x_{split}"] = random.integers(0, 256, (count, 32, 32, 3), np.uint8)
        arrays[f"y_{split}"] = np.arange(count) % 10
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SELCURR_CACHE"] = folder
        np.savez(f"{folder}/x.npz", **arrays)
        flags = {"data": f"{folder}/x.npz", "method": "curriculum", "epochs": ENDLESS}
        return NetworkJob.of(prepare(load_config(None, flags, settings)))


def untrained(job: "NetworkJob") -> "Network":
    from keras_selcurr.models.encodings import encoding_of
    from keras_selcurr.models.network import Network

    return Network.untrained(job.config, encoding_of(job.facts))


def our_fit(job: "NetworkJob", x: Any, report: Report) -> None:
    """Seconds an example, in each epoch."""
    from keras_selcurr.data.job import SplitInputs
    from keras_selcurr.data.score_files import ExampleScores
    from keras_selcurr.models.encodings import encoding_of
    from keras_selcurr.training.fit import fit, new_network

    network, scores = (
        new_network(job, encoding_of(job.facts)),
        ExampleScores(np.random.default_rng(0).random(len(x))),
    )
    fit(
        job,
        network,
        SplitInputs(x),
        scores,
        None,
        lambda h: report(1 / h[-1]["examples_per_second"]),
    )


def stock_fit(job: "NetworkJob", x: np.ndarray, report: Report) -> None:
    """With Keras's own layers and optimizer, and no strategy, curriculum or augmentation."""
    import keras

    from keras_selcurr.training.objectives.base import build_objective

    config, began, seconds = job.config, [0.0], list[float]()
    network = untrained(job)
    model, objective = (
        network.classifier,
        build_objective(config, len(network.classes)).losses(
            np.zeros(len(network.classes)), len(x)
        ),
    )
    if config.training.optimizer == "sgd":
        optimizer = keras.optimizers.SGD(1e-3, momentum=0.9, nesterov=True)
    else:
        optimizer = keras.optimizers.AdamW(1e-5)
    model.compile(optimizer, objective.loss, objective.loss_weights)

    def end_epoch(*_: Any, **__: Any) -> None:
        report(sum(seconds) / len(x))
        seconds.clear()

    clock = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda *_, **__: began.append(time.perf_counter()),
        on_train_batch_end=lambda *_, **__: seconds.append(time.perf_counter() - began.pop()),
        on_epoch_end=end_epoch,
    )
    y = dict.fromkeys(objective.loss, job.splits.train.labels)
    model.fit(x, y, config.batch_size, ENDLESS, verbose=0, callbacks=[clock])


def ours(settings: dict[str, Any], examples: int, report: Report) -> None:
    start_ours()
    job = image_job({"training.learning_rate": 1e-3} | settings, examples)
    our_fit(job, job.splits.train.inputs, report)


def stock(body: str, onednn: bool, examples: int, report: Report) -> None:
    start_stock(onednn)
    job = image_job({"body": body}, examples)
    stock_fit(job, job.splits.train.inputs[:].astype(np.float32), report)


def matmul(report: Report) -> None:
    """Seconds an operation, in the quickest float32 product by NumPy or TensorFlow."""
    start_ours()
    import tensorflow as tf

    a = np.random.default_rng(0).random((2048, 2048), np.float32)
    b = tf.constant(a)
    while True:
        report(
            min(timed(partial(operator.matmul, x, x)) for x in (a, a, a, b, b, b))
            / (2 * len(a) ** 3)
        )


def timed(function: Callable[[], Any], repeats: int = 1) -> float:
    began = time.perf_counter()
    for _ in range(repeats):
        function()
    return (time.perf_counter() - began) / repeats
