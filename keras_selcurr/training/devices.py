"""Where training runs."""

import functools
from typing import Any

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
