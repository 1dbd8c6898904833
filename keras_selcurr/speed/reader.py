"""Needed: the Keras call that is reading a curriculum.

Keras tells a Sequence neither who reads it nor from which epoch, and a curriculum depends on both.
So we look up the call stack, at the public arguments of `fit`, `evaluate` or `predict`.
"""

import inspect
import warnings
from typing import Any

import keras

from keras_selcurr.errors import InputError


def _reading_call() -> tuple[str | None, dict[str, Any]]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        name, module = frame.f_code.co_name, frame.f_globals.get("__name__", "")
        is_call = name in ("fit", "evaluate", "predict") and module.startswith("keras.")
        if is_call and isinstance(frame.f_locals.get("self"), keras.Model):
            return name, frame.f_locals
    return None, {}


def first_step_of_fit() -> int | None:
    """That of `initial_epoch`, which `BackupAndRestore` sets too. None outside `fit`."""
    name, given = _reading_call()
    return given["initial_epoch"] * (given["steps_per_epoch"] or 0) if name == "fit" else None


def check_reader(batches: Any) -> bool:
    """Whether Keras is reading. A call that would never end, or fail obscurely, is refused."""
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
