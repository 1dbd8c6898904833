"""Needed: what Keras has no public way to do inside `fit`.

It tells a Sequence neither who reads it nor from which epoch, so we look up the call stack at the
public arguments of `fit`, `evaluate` or `predict`. And it gives all replicas one seed.
"""

import contextlib
import inspect
import warnings
from collections.abc import Iterator
from typing import Any

import keras

from keras_selcurr.errors import InputError

_SEEDS_APART = 1_000_003


def _reading_call() -> tuple[str | None, dict[str, Any]]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        name, module = frame.f_code.co_name, frame.f_globals.get("__name__", "")
        is_call = name in ("fit", "evaluate", "predict") and module.startswith("keras.")
        if is_call and isinstance(frame.f_locals.get("self"), keras.Model):
            return name, frame.f_locals
    return None, {}


def first_step_of_fit() -> int | None:
    """Return the first step of `fit`'s `initial_epoch`, or None outside `fit`.

    `BackupAndRestore` sets that argument too.
    """
    name, given = _reading_call()
    return given["initial_epoch"] * (given["steps_per_epoch"] or 0) if name == "fit" else None


def check_reader(batches: Any) -> bool:
    """Return whether Keras is reading, and refuse a call that would never end or fail oddly."""
    name, given = _reading_call()
    if name == "fit" and given["x"] is batches:
        if given["class_weight"] and batches.outputs is not None:
            raise InputError(
                "Keras takes class_weight only for a model with one output. Give the curriculum "
                "outputs=None, or make the model with selective_net."
            )
        if not given["steps_per_epoch"]:
            advice = "Without steps_per_epoch=len(curriculum), the first epoch never ends."
            warnings.warn(advice, stacklevel=2)
        return True
    data, steps = ("validation_data", "validation_steps") if name == "fit" else ("x", "steps")
    if given.get(data) is batches and not given[steps]:
        raise InputError(
            "A curriculum draws training batches without end, and not each example once. Give "
            "validation_data, evaluate and predict the arrays themselves."
        )
    return name is not None


@contextlib.contextmanager
def own_noise(model: keras.Model) -> Iterator[None]:
    """Let each replica draw dropout masks and other noise of its own inside the block.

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
