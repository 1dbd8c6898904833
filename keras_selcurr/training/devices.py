"""Where training runs, and how batches get there."""

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import keras
import tensorflow as tf
from tensorflow.python.data.ops import multi_device_iterator_ops

from keras_selcurr.config.cluster import cluster
from keras_selcurr.progress import warn

# NVIDIA's driver on Linux, and under WSL.
_DRIVER_FILES = (Path("/dev/nvidiactl"), Path("/usr/lib/wsl/lib/libcuda.so"))


def devices() -> list[str]:
    """Every GPU of this machine, or else the CPU."""
    found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return list(dict.fromkeys(device.name.rpartition("/device:")[2] for device in found))


def on_gpu() -> bool:
    return devices()[0].startswith("GPU")


def warn_of_unused_gpu() -> None:
    """TensorFlow says so too, but only in the log that we hide."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    found = tf.config.list_physical_devices("GPU")
    if not (hidden or found) and any(file.exists() for file in _DRIVER_FILES):
        warn(
            "This machine has an NVIDIA driver, but TensorFlow could load no GPU, so training runs "
            'on the CPU. Install with pip install ".[gpu]"; TF_CPP_MIN_LOG_LEVEL=0 shows the cause.'
        )


@functools.cache
def strategy() -> Any:
    if cluster().workers > 1:
        return tf.distribute.MultiWorkerMirroredStrategy()
    return tf.distribute.MirroredStrategy(devices())


@contextlib.contextmanager
def without_autotuning() -> Iterator[None]:
    """Freeing an autotuned iterator waits for its tuning thread to wake, for up to a minute.

    A strategy makes an iterator for each device, which takes no notice of the dataset's options.
    """
    create = multi_device_iterator_ops._create_device_dataset

    def untuned(*arguments: Any) -> Any:
        return create(*arguments).with_options(_untuned_options())

    with mock.patch.object(multi_device_iterator_ops, "_create_device_dataset", untuned):
        yield


def _untuned_options() -> Any:
    options = tf.data.Options()
    options.autotune.enabled = False
    return options


def prefetched(feed: keras.utils.Sequence) -> Any:
    """The Sequence as `fit` itself would read it, but without autotuning.

    It repeats, since Keras builds a second iterator, at a cost of tenths of a second, whenever it
    reaches an end.
    """
    signature = tf.nest.map_structure(
        lambda a: tf.TensorSpec([None, *a.shape[1:]], a.dtype), feed[0]
    )
    dataset = tf.data.Dataset.from_generator(feed.__iter__, output_signature=signature)
    options = _untuned_options()
    # Every worker makes the same global batch, and keeps its own part.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    return dataset.repeat().prefetch(2).with_options(options)
