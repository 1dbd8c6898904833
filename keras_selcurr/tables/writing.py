"""CSV in which a user's text stays text."""

import csv
import itertools
import re
import types
from collections.abc import Iterable, Iterator, Sequence

_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def to_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """CSV text in which no string can become a formula. `unescape` restores a cell."""
    return "".join(csv_lines(itertools.chain([header], rows)))


def csv_lines(rows: Iterable[Iterable[object]], separator: str = ",") -> Iterator[str]:
    """As `to_csv`, a row at a time."""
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
