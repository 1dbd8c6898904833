"""Needed: Keras has no public way to give each replica its own random numbers."""

import contextlib
from collections.abc import Iterator

import keras

_SEEDS_APART = 1_000_003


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
