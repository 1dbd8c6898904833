"""No autotuning of a strategy's iterators."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import tensorflow as tf
from tensorflow.python.data.ops import multi_device_iterator_ops


@contextlib.contextmanager
def without_autotuning() -> Iterator[None]:
    """Freeing an autotuned iterator waits for its tuning thread to wake, for up to a minute.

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
