"""Where training runs, and how batches get there."""

import functools
from typing import Any

import keras
import tensorflow as tf

from keras_selcurr.config.cluster import cluster
from keras_selcurr.environment import may_have_gpu
from keras_selcurr.progress import warn
from keras_selcurr.speed.autotuning import untuned_options


def devices() -> list[str]:
    """Every GPU of this machine, or else the CPU."""
    found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return list(dict.fromkeys(device.name.rpartition("/device:")[2] for device in found))


def on_gpu() -> bool:
    return devices()[0].startswith("GPU")


def warn_of_unused_gpu() -> None:
    """TensorFlow says so too, but only in the log that we hide."""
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
    """The Sequence as `fit` itself would read it, but without autotuning.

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
