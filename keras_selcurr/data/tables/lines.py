"""Text files by the line: read in the user's encoding, and written as safe CSV."""

import contextlib
import contextvars
import csv
import gzip
import itertools
import re
import types
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from keras_selcurr import limits
from keras_selcurr.errors import InputError
from keras_selcurr.files import UTF8
from keras_selcurr.names import well_formed

_COMMANDED = contextvars.ContextVar[str | None]("encoding", default=None)
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


@contextlib.contextmanager
def reading_as(encoding: str) -> Iterator[None]:
    """Read text in this encoding inside the block, whatever a run or an export remembers."""
    token = _COMMANDED.set(encoding)
    try:
        yield
    finally:
        _COMMANDED.reset(token)


def read_lines(
    path: Path, encoding: str | None = UTF8, errors: str = "surrogatepass"
) -> Iterator[str]:
    """Yield a file's lines with their endings. With no `encoding`, it is always UTF-8.

    Half a character, as of an emoji that was cut in two, becomes U+FFFD.
    """
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=_in_force(encoding), errors=errors, newline="") as stream:
            while line := stream.readline(limits.LINE_CHARACTERS):
                if len(line) == limits.LINE_CHARACTERS:
                    raise too_long(path)
                if not line.isascii():  # files that were joined keep their byte-order marks
                    line = well_formed(line.removeprefix("\ufeff"), errors == "surrogateescape")
                if line:
                    yield line
    except UnicodeError as error:
        raise not_text(path, encoding) from error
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


def not_text(path: Path, encoding: str | None) -> InputError:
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


def to_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Write CSV text in which no string can become a formula. `unescape` restores a cell."""
    return "".join(csv_lines(itertools.chain([header], rows)))


def csv_lines(rows: Iterable[Iterable[object]], separator: str = ",") -> Iterator[str]:
    """Yield each row as a line of CSV in which no string can become a formula."""
    # The writer quotes a cell with a lone CR only if its own lines end in CRLF, as here.
    stream = types.SimpleNamespace(write=lambda line: line[:-2] + "\n")
    writer = csv.writer(stream, delimiter=separator)

    def written(cell: object) -> object:
        if isinstance(cell, float) and separator == ";":  # where the comma is the decimal mark
            return str(cell).replace(".", ",")
        return _escape(cell) if isinstance(cell, str) else cell

    return (writer.writerow(map(written, row)) for row in rows)


def _escape(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _PLAIN_NUMBER.fullmatch(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
