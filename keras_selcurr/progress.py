"""Progress and warnings, on standard error."""

import contextlib
import contextvars
import sys
import time
import warnings
from collections.abc import Iterator
from typing import Self

from tqdm import tqdm

_FORMAT = "{desc}: {percentage:3.0f}% |{bar:20}| {elapsed} gone, {remaining} left{postfix}"
_LOG_SECONDS = 30
_QUIET = contextvars.ContextVar("quiet", default=False)
_WARNS = contextvars.ContextVar("warns", default=True)


@contextlib.contextmanager
def quietly(warns: bool = True) -> Iterator[None]:
    """Hide progress inside the block. If it `warns`, that goes through Python's `warnings`."""
    quiet, warning = _QUIET.set(True), _WARNS.set(warns)
    try:
        yield
    finally:
        _QUIET.reset(quiet)
        _WARNS.reset(warning)


def say(message: str) -> None:
    if not _QUIET.get():
        tqdm.write(message, file=sys.stderr)


def warn(message: str) -> None:
    if _QUIET.get() and _WARNS.get():
        warnings.warn(message, stacklevel=2)
    say(f"Warning: {message}")


class Progress:
    """A bar on a terminal. In a log file, a plain line twice a minute and one at the end."""

    def __init__(self, stage: str, total: int, done: int = 0) -> None:
        self._stage, self._total, self._first, self._done = stage, total, done, done
        self._figures = ""
        self._began = self._logged = time.monotonic()
        self._bar = tqdm(
            desc=stage,
            total=total,
            initial=done,
            bar_format=_FORMAT,
            disable=_QUIET.get() or None,
            delay=0.5,
        )

    def advance(self, count: int = 1, figures: str = "") -> None:
        self._done += count
        self._figures = figures
        if not self._bar.disable:
            self._bar.set_postfix_str(figures, refresh=False)
            self._bar.update(count)
        elif time.monotonic() - self._logged > _LOG_SECONDS:
            self._log()

    def _log(self) -> None:
        self._logged = time.monotonic()
        line = tqdm.format_meter(
            self._done,
            self._total,
            self._logged - self._began,
            prefix=self._stage,
            postfix=self._figures,
            initial=self._first,
            bar_format=_FORMAT.replace("|{bar:20}| ", "done, "),
        )
        say(line)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar.disable and (self._figures or self._logged > self._began):
            self._log()
        self._bar.close()
