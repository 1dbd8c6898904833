"""Where training runs, and how batches get there."""

import functools
from typing import Any

import keras
import tensorflow as tf


def devices() -> list[str]:
    """Every GPU, or else the CPU."""
    found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return [device.name.removeprefix("/device:") for device in found]


def on_gpu() -> bool:
    return devices()[0].startswith("GPU")


@functools.cache
def strategy() -> Any:
    return tf.distribute.MirroredStrategy(devices())


def prefetched(feed: keras.utils.Sequence) -> Any:
    """The Sequence as `fit` itself would read it, but without tf.data's autotuning.

    Under a strategy, freeing an autotuned iterator waits for its tuning thread to wake, which
    froze the process for up to a minute at a time.
    """
    signature = tf.nest.map_structure(
        lambda a: tf.TensorSpec([None, *a.shape[1:]], a.dtype), feed[0]
    )
    dataset = tf.data.Dataset.from_generator(feed.__iter__, output_signature=signature)
    if feed.num_batches is not None:
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(feed.num_batches))
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.prefetch(2).with_options(options)
