"""A command's part in a cluster. On one machine, none of this imports TensorFlow."""

import contextlib
from collections.abc import Iterator

from keras_selcurr.environment import start_tensorflow
from keras_selcurr.runs.config.cluster import cluster


def among_workers(again: str = "with --resume") -> contextlib.AbstractContextManager[None]:
    """Join the other workers, if there are any. `again` says how to start them after a failure."""
    if cluster().workers == 1:
        return contextlib.nullcontext()
    start_tensorflow()
    from keras_selcurr.training.workers import connected

    return connected(again)


@contextlib.contextmanager
def encoding_together(is_needed: bool = True) -> Iterator[bool]:
    """Divide a frozen body's work among any workers. Yields the chief's `is_needed`."""
    if cluster().workers == 1:
        yield is_needed
        return
    with among_workers("with the same command"):
        from keras_selcurr.training import workers

        with workers.sharing():
            yield workers.exchange(is_needed)[0]
