"""The failures that the command line reports without a traceback."""

import difflib
from collections.abc import Iterable


class SelcurrError(Exception):
    """A failure whose message is written for the user. `status` is the command's exit status.

    Example:
    >>> issubclass(InputError, SelcurrError), InputError.status
    (True, 2)
    """

    status = 1


class InputError(SelcurrError, ValueError):
    """A setting or a file is wrong. The message gives the rule, the value and the fix.

    Example:
    >>> import keras_selcurr
    >>> keras_selcurr.train(data="digits", coverage=80, out="runs/a")
    Traceback (most recent call last):
    keras_selcurr.errors.InputError: ...got 80. For 80%, write 0.8...
    """

    status = 2


class NotCertifiedError(SelcurrError):
    """No threshold can be certified at the risk asked for. The message says what would work.

    Example:
    >>> import keras_selcurr
    >>> keras_selcurr.certify([[0.9, 0.1]] * 50, [0] * 50, max_risk=0.01)
    Traceback (most recent call last):
    keras_selcurr.errors.NotCertifiedError: No threshold can be certified at 1% risk...
    """

    status = 3


class DivergedError(SelcurrError):
    """Training gave NaN or infinity, so there is nothing to resume."""


class Stopped(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended the work at a point from which it can be resumed."""

    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.status = 128 + signal_number


def diverged(symptom: str) -> DivergedError:
    return DivergedError(
        f"{symptom}, so nothing was exported. The likely cause is a learning rate that is too "
        "high: lower training.learning_rate, and run again with --overwrite."
    )


def out_of_memory(error: Exception) -> str | None:
    """Return a message for the user if the error means that memory ran out, or None."""
    if not isinstance(error, MemoryError) and type(error).__name__ != "ResourceExhaustedError":
        return None
    where = "machine" if isinstance(error, MemoryError) else "device"
    return (
        f"The {where} ran out of memory. Stop other programs that use it, or train with a lower "
        "--batch-size, data.image_size or model.max_tokens"
    )


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence that names the nearest known word, or else lists them."""
    options = list(known)
    meant = nearest(word, options)
    return f"Did you mean {meant}?" if meant else f"Choose from {listed(options, 40)}."


def nearest(word: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    return next(iter(difflib.get_close_matches(word, known, 1, likeness)), None)


def listed(values: Iterable[object], most: int = 8) -> str:
    """Return the first few values, and how many more there are."""
    items = [str(value) for value in values]
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def check_rate(value: float, name: str = "", one_allowed: bool = False) -> float:
    if not (0 < value < 1 or (one_allowed and value == 1)):
        rule = "at most 1" if one_allowed else "below 1"
        fix = f" For {value:g}%, write {value / 100:g}." if 1 <= value <= 100 else ""
        raise InputError(f"{name} must be above 0 and {rule}, got {value:g}.{fix}".lstrip())
    return value
