"""Where training runs, how batches get there, and how to train fast on that hardware."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from keras_selcurr.environment import may_have_gpu
from keras_selcurr.models.placement import devices, on_gpu
from keras_selcurr.models.speed.layers import tuned_layers
from keras_selcurr.models.speed.mixed_precision import in_precision
from keras_selcurr.models.speed.trainer import untuned_options, without_autotuning
from keras_selcurr.progress import warn
from keras_selcurr.runs.config.bodies import is_custom
from keras_selcurr.runs.config.cluster import cluster
from keras_selcurr.runs.config.schema import SpeedSettings

# Smaller bodies spend too little of a step in arithmetic to repay the casts.
_HEAVY_ON_CPU = ("fast", "cnn", "vgg16")
_CPU_INFO = Path("/proc/cpuinfo")


def warn_of_unused_gpu() -> None:
    """Warn of a GPU that TensorFlow could not load, which it says only in its hidden log."""
    if may_have_gpu() and not tf.config.list_physical_devices("GPU"):
        warn(
            "This machine has an NVIDIA driver, but TensorFlow could load no GPU, so training runs "
            'on the CPU. Install with pip install ".[gpu]"; TF_CPP_MIN_LOG_LEVEL=0 shows the cause.'
        )


@functools.cache
def strategy() -> Any:
    if cluster().workers > 1:
        return tf.distribute.MultiWorkerMirroredStrategy()
    return tf.distribute.MirroredStrategy(devices())


def prefetched(feed: keras.utils.Sequence) -> Any:
    """Make a data set of the Sequence as `fit` itself would, but without autotuning.

    It repeats, since Keras builds a second iterator, at a cost of tenths of a second, whenever it
    reaches an end.
    """
    signature = tf.nest.map_structure(
        lambda a: tf.TensorSpec([None, *a.shape[1:]], a.dtype), feed[0]
    )
    dataset = tf.data.Dataset.from_generator(feed.__iter__, output_signature=signature)
    options = untuned_options()
    # Every worker makes the same global batch, and keeps its own part.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    return dataset.repeat().prefetch(2).with_options(options)


@dataclass(frozen=True)
class SpeedChoices:
    precision: str
    tuned_layers: bool
    xla: bool
    onednn: bool


def choose(speed: SpeedSettings, body: str, exact: bool) -> SpeedChoices:
    """Choose the precision and the kernels for a body on this machine.

    `exact` keeps float32: for a frozen body, and for inputs that fewer bits would blur.
    """
    onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1" and not on_gpu()
    precision = speed.precision
    if exact:
        precision = "float32"
    elif precision == "auto":
        if on_gpu():
            gains = not is_custom(body) and _gpus_have_bfloat16()
        else:
            gains = body in _HEAVY_ON_CPU and onednn and _cpu_has_bfloat16()
            gains = gains and not bfloat16_is_barred()
        precision = "mixed_bfloat16" if gains else "float32"
    return SpeedChoices(precision, speed.tuned_layers, speed.xla, onednn)


def _gpus_have_bfloat16() -> bool:
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return all(gpu.get("compute_capability", (0, 0)) >= (8, 0) for gpu in details)


def _cpu_has_bfloat16() -> bool:
    return _CPU_INFO.exists() and "avx512_bf16" in _CPU_INFO.read_text().split()


def bfloat16_is_barred() -> bool:
    """Return whether oneDNN is kept from the processor's bfloat16, which then crashes."""
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper()
    return _cpu_has_bfloat16() and not re.search("ALL|DEFAULT|BF16|FP16|AMX|AVX10", limit)


@contextlib.contextmanager
def applied(choices: SpeedChoices, classifier: keras.Model) -> Iterator[None]:
    """Run the classifier as chosen inside the block, and as stock float32 layers after it."""
    with contextlib.ExitStack() as undo:
        if choices.tuned_layers:
            undo.enter_context(tuned_layers(classifier, on_gpu()))
            undo.enter_context(without_autotuning())
        if choices.precision != "float32":
            undo.enter_context(in_precision(classifier.get_layer("body"), choices.precision))
        if choices.xla:
            # Keras's jit_compile cannot hold a strategy's step, nor the augmentation's kernel.
            undo.callback(tf.config.optimizer.set_jit, tf.config.optimizer.get_jit())
            tf.config.optimizer.set_jit("autoclustering")
        yield
