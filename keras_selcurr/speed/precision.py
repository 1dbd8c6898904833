"""A body in lower precision, only while it trains."""

import contextlib
from collections.abc import Iterator

import keras


@contextlib.contextmanager
def lowered(body: keras.Model, precision: str) -> Iterator[None]:
    """The weights stay in float32."""
    with contextlib.ExitStack() as undo:
        for layer in body._flatten_layers():
            if layer.dtype_policy.name == "float32":
                undo.callback(setattr, layer, "dtype_policy", layer.dtype_policy)
                layer.dtype_policy = keras.DTypePolicy(precision)
        yield
