"""Sums over the replicas of a TensorFlow strategy. Other backends see one global batch."""

from typing import Any

import keras

Tensor = Any


def _context() -> Any:
    if keras.backend.backend() != "tensorflow":
        return None
    import tensorflow as tf

    context = tf.distribute.get_replica_context()
    return context if context is not None and context.num_replicas_in_sync > 1 else None


def sum_across_replicas(value: Tensor) -> Tensor:
    context = _context()
    return value if context is None else context.all_reduce("SUM", value)


def rows_of_all_replicas(value: Tensor) -> Tensor:
    context = _context()
    return value if context is None else context.all_gather(value, axis=0)


def replica_share(value: Tensor) -> Tensor:
    """This replica's part of a value that all of them computed, as their gradients are summed."""
    context = _context()
    return value if context is None else value / context.num_replicas_in_sync
