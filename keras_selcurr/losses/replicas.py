"""Sums and noise on the replicas of a TensorFlow strategy. Other backends see one global batch."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras

Tensor = Any

_SEEDS_APART = 1_000_003


def _context() -> Any:
    if keras.backend.backend() != "tensorflow":
        return None
    import tensorflow as tf

    context = tf.distribute.get_replica_context()
    return context if context is not None and context.num_replicas_in_sync > 1 else None


def sum_across_replicas(value: Tensor) -> Tensor:
    context = _context()
    return value if context is None else context.all_reduce("SUM", value)


@contextlib.contextmanager
def own_noise(model: keras.Model) -> Iterator[None]:
    """Inside the block, each replica draws dropout masks and other noise of its own.

    Keras gives all replicas one seed for each layer. The first replica keeps it, and that is the
    copy that a checkpoint holds.
    """
    strategy = getattr(model, "distribute_strategy", None)
    shifts = []
    if strategy is not None and strategy.num_replicas_in_sync > 1:
        local = strategy.experimental_local_results
        each = strategy.experimental_distribute_values_from_function
        numbers = local(each(lambda context: context.replica_id_in_sync_group))
        shifts = [
            (copy, [int(number) * _SEEDS_APART, 0])
            for state in model.variables
            if state.name == "seed_generator_state"
            for copy, number in zip(local(state.value), numbers, strict=True)
        ]
    for copy, shift in shifts:
        copy.assign_add(shift)
    try:
        yield
    finally:
        for copy, shift in shifts:
            copy.assign_sub(shift)


def replica_share(value: Tensor) -> Tensor:
    """This replica's part of a value that all of them computed, as their gradients are summed."""
    context = _context()
    return value if context is None else value / context.num_replicas_in_sync
