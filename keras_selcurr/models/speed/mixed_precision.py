"""Mixed precision for a body that is already built. It needs no TensorFlow."""

import contextlib
from collections.abc import Iterator

import keras


@contextlib.contextmanager
def in_precision(body: keras.Model, precision: str) -> Iterator[None]:
    """Compute the body in a lower precision inside the block. Its weights stay in float32."""
    with contextlib.ExitStack() as undo:
        for layer in body._flatten_layers():
            if layer.dtype_policy.name == "float32":
                undo.callback(setattr, layer, "dtype_policy", layer.dtype_policy)
                layer.dtype_policy = keras.DTypePolicy(precision)
        yield
