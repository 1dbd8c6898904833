"""Ctrl-C and SIGTERM."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import NoReturn

from keras_selcurr.errors import Stopped


@contextlib.contextmanager
def on_stop(handle: Callable[[int], None]) -> Iterator[None]:
    """Inside the block, call `handle` with the number of a signal that asks us to stop."""
    # Python delivers signals to the main thread alone.
    main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if main else ()
    before = {n: signal.signal(n, lambda number, _: handle(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def stop_now(number: int) -> NoReturn:
    raise Stopped(number)
