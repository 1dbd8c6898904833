"""The lines of a text file, in the encoding that the user names."""

import codecs
import contextlib
import contextvars
import gzip
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from keras_selcurr import limits
from keras_selcurr.errors import InputError

UTF8 = "utf-8"
_COMMANDED = contextvars.ContextVar[str | None]("encoding", default=None)
_MARKING, _UNDECODED = "keras_selcurr.mark", "\udcff"


def _mark(error: UnicodeError) -> tuple[str, int]:
    """Decode half a character as U+FFFD, and mark other bytes that the encoding does not have."""
    assert isinstance(error, UnicodeDecodeError)
    try:
        return "\ufffd", codecs.lookup_error("surrogatepass")(error)[1]
    except UnicodeError:
        return _UNDECODED, error.end


codecs.register_error(_MARKING, _mark)


def checked_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise InputError(
            f"must name a text encoding, such as utf-8, cp1252 or utf-16, got {name}."
        ) from None
    return name


@contextlib.contextmanager
def reading_as(encoding: str) -> Iterator[None]:
    """Inside the block, this stands above the encoding that a run or an export remembers."""
    token = _COMMANDED.set(encoding)
    try:
        yield
    finally:
        _COMMANDED.reset(token)


def is_plain_utf8(path: Path, encoding: str | None) -> bool:
    return _in_force(encoding) == UTF8 and path.suffix.lower() != ".gz"


def read_lines(path: Path, encoding: str | None = UTF8) -> Iterator[str]:
    """With their endings. With no `encoding`, the file is of a kind that is always UTF-8."""
    return checked_lines(path, unchecked_lines(path, encoding), encoding)


def checked_lines(path: Path, lines: Iterable[str], encoding: str | None) -> Iterator[str]:
    """Pass on `unchecked_lines`, and refuse the file at the first that could not be decoded."""
    for line in lines:
        if _UNDECODED in line:
            raise _not_text(path, encoding)
        yield line


def unchecked_lines(path: Path, encoding: str | None) -> Iterator[str]:
    """Read lines with a mark for bytes that cannot be decoded, as a torn row may end in those."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(
            path, "rt", encoding=_in_force(encoding), errors=_MARKING, newline=""
        ) as stream:
            yield from _bounded_lines(path, stream)
    except UnicodeError as error:
        raise _not_text(path, encoding) from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise damaged(path, "gzip", error) from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def damaged(path: Path, form: str, error: Exception) -> InputError:
    return InputError(
        f"{path} is cut short, damaged or no {form} file ({error}). Copy it or save it again."
    )


def too_long(path: Path) -> InputError:
    return InputError(
        f"A line may have {limits.LINE_CHARACTERS:,} characters, but {path} has a longer one. Put "
        "one example on each line."
    )


def _not_text(path: Path, encoding: str | None) -> InputError:
    name = _in_force(encoding)
    shown = "UTF-8" if name == UTF8 else name
    fix = f"Save it again as {shown}"
    if encoding is not None:
        fix += (
            ", or name its encoding with --encoding (the setting data.encoding). Excel on a "
            "Western Windows writes cp1252"
        )
    return InputError(f"{path} is not {shown} text. {fix}.")


def _in_force(encoding: str | None) -> str:
    return UTF8 if encoding is None else _COMMANDED.get() or encoding


def _bounded_lines(path: Path, stream: TextIO) -> Iterator[str]:
    while line := stream.readline(limits.LINE_CHARACTERS):
        if len(line) == limits.LINE_CHARACTERS:
            raise too_long(path)
        if line := line.removeprefix("\ufeff"):  # files that were joined keep their marks
            yield line
