"""Products in full float32, for every score that a threshold is set on or compared with.

NVIDIA's GPUs since Ampere multiply with 10 bits by default (TF32), which gives other scores than a
CPU. Training keeps that default.
"""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from keras import ops

from keras_selcurr.arrays import Tensor

# TensorFlow has one switch for the process. This lists how each open block found it, oldest first.
_found: list[bool] = []
_lock = threading.Lock()


@contextlib.contextmanager
def without_tf32() -> Iterator[None]:
    """Multiply in full float32 until this block, and any that overlaps it, has ended."""
    import tensorflow as tf

    with _lock:
        _found.append(tf.config.experimental.tensor_float_32_execution_enabled())
        tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        with _lock:
            tf.config.experimental.enable_tensor_float_32_execution(_found.pop())


class _FullPrecisionOps:
    """`keras.ops` with products in full float32, for what a gate or costs compute from a head."""

    def __getattr__(self, name: str) -> Any:
        return getattr(ops, name)

    @without_tf32()
    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        return ops.matmul(a, b)


FULL_PRECISION_OPS = _FullPrecisionOps()
