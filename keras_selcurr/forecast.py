"""How long a whole run will take, said once, as soon as the body's speed has been seen."""

import contextlib
import contextvars
import time
from collections.abc import Iterator
from dataclasses import dataclass

from keras_selcurr.progress import say

_WATCHED_SECONDS = 1.5
_CURRENT: contextvars.ContextVar["Forecast | None"] = contextvars.ContextVar("now", default=None)


@dataclass
class Forecast:
    """The work that a run still has to do, and the speed seen so far.

    `passes` counts examples going through the body, `solving` is the time of solving a head, and
    `seconds` is all the other work.

    `began` is the run's start on the clock of `time.monotonic`.
    """

    began: float
    passes: float
    seconds: float
    advice: str = ""
    solving: float = 0
    seen_passes: float = 0
    seen_seconds: float = 0


@contextlib.contextmanager
def following(forecast: Forecast | None) -> Iterator[None]:
    token = _CURRENT.set(forecast)
    try:
        yield
    finally:
        _CURRENT.reset(token)


def skip(passes: float) -> None:
    """Take passes that turned out not to be needed off the forecast."""
    if forecast := _CURRENT.get():
        forecast.passes -= passes


def observe(passes: float, seconds: float) -> None:
    """Count passes that were made in this time. A call that also built a graph gives 0 seconds."""
    if forecast := _CURRENT.get():
        forecast.passes -= passes
        forecast.seen_passes += passes if seconds else 0
        forecast.seen_seconds += seconds
        if forecast.seen_seconds >= _WATCHED_SECONDS:
            announce()


def announce(solved: bool = False) -> None:
    """Print the forecast, unless that has been done. A head already `solved` takes no time."""
    if forecast := _CURRENT.get():
        _CURRENT.set(None)
        rate = forecast.seen_seconds / forecast.seen_passes if forecast.seen_passes else 0
        left = max(0, forecast.passes) * rate + forecast.seconds + forecast.solving * (not solved)
        whole = duration(time.monotonic() - forecast.began + left)
        say(f"Time: about {whole} for the whole run. {forecast.advice}".rstrip())


def duration(seconds: float) -> str:
    if seconds < 150:
        return f"{seconds if seconds < 20 else round(seconds / 5) * 5:.0f} seconds"
    if seconds < 2 * 3600:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:.{int(seconds < 36_000)}f} hours"
