"""Find the header and the rows among a file's lines."""

import csv
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from keras_selcurr import limits
from keras_selcurr.data.tables.table import Layout
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import plain
from keras_selcurr.progress import warn

Row = tuple[int, list[str]]  # its line in the file, and its cells

TITLE_LINES = 30
SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"


def find_header(path: Path, top: list[str], layout: Layout) -> tuple[int, str, list[str]]:
    """Find the header among the first lines. Return its place, separator and cells."""
    csv.field_size_limit(limits.LINE_CHARACTERS)
    best, found = 0.0, None
    for (start, line), separator in itertools.product(enumerate(top), SEPARATORS):
        header = split_line(line, separator)
        if (rating := layout.is_header(set(map(plain, header)))) > best:
            # With one column there is no separator, and a comma is part of the text.
            best, found = rating, (start, separator if len(header) > 1 else _NO_SEPARATOR, header)
    if found is None:
        first = next((line.strip() for line in top if line.strip()), "")
        raise InputError(
            f"{path} needs a header with {layout.needs}, but it begins {first[:120]!r}."
        )
    return found


def split_line(line: str, separator: str) -> list[str]:
    """Return the cells of one line without their outer spaces, whatever its quotes are like."""
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def read_rows(
    path: Path, lines: Iterable[str], separator: str, header: list[str], first_line: int
) -> Iterator[Row]:
    """Parse lines into rows as wide as the header, without empty rows or repeated headers."""
    width = len(header)

    def checked(line: int, row: list[str]) -> Row:
        if len(row) > width and "".join(row[width:]).strip():
            raise InputError(
                f"{path}, line {line}: {len(row)} cells stand under {width} headers. "
                f"Put double quotes around a cell that contains {separator!r}."
            )
        return line, row

    records = _records(path, lines, separator, width, first_line)
    return under_header(path, itertools.starmap(checked, records), header)


def is_filled(cells: list[str]) -> bool:
    """Return whether a row counts. In a table of one column, an empty cell is an empty text."""
    return len(cells) == 1 or bool("".join(cells).strip())


def under_header(path: Path, rows: Iterable[Row], header: list[str]) -> Iterator[Row]:
    """Pad or cut the rows to the header's width, and leave out repeats of the header."""
    width, names = len(header), [plain(name) for name in header]
    beginnings = {form.lower() for form in (*header, *names)}
    for line, row in rows:
        if len(row) != width:
            row = (row + [""] * width)[:width]
        # In a table of one column, a row that says "text" is a text.
        if width > 1 and row[0].strip().lower() in beginnings:
            cells = [plain(cell.strip()) for cell in row]
            if cells == names:
                continue
            if sorted(cells) == sorted(names):
                raise InputError(
                    f"{path}, line {line}: the header comes again, with its columns in another "
                    "order. Give all parts of the table the same order."
                )
        yield line, row


def _records(
    path: Path, lines: Iterable[str], separator: str, width: int, first_line: int
) -> Iterator[Row]:
    """Parse CSV records, each with the number of its first line.

    Many writers of tab-separated files quote nothing, so a quote there may be plain text.
    """
    read: list[str] = []
    is_named_tsv = path.name.lower().endswith((".tsv", ".tsv.gz"))

    def noted() -> Iterator[str]:
        for text in lines:
            read.append(text)
            yield text

    reader = csv.reader(noted(), delimiter=separator, skipinitialspace=True, strict=True)
    line, doubtful = first_line, []
    while True:
        try:
            row = next(reader, None)
        except csv.Error as error:
            is_tsv = separator == "\t" or (width == 1 and is_named_tsv)
            if not (is_tsv and _are_rows(read, separator, width)):
                raise InputError(
                    f"{path}, line {line}: {error}. A cell that begins with a double quote must "
                    "end with one, and have those inside it doubled."
                ) from error
            yield from _line_by_line(read, separator, line)
        else:
            if row is None:
                break
            # Two lines with a comma each are as often an ordinary text as two rows.
            least = 2 if separator == "\t" or is_named_tsv else 3
            swallows = len(read) >= least and _are_rows(read, separator, width)
            if swallows and (width > 1 or least == 2):
                doubtful.append(line)
            if swallows and separator == "\t":
                yield from _line_by_line(read, separator, line)
            elif "".join(row).strip() or (width == 1 and '"' in read[0]):
                yield line, row
        line += len(read)
        read.clear()
    if doubtful:
        reading = (
            "They are read as rows, and the quote as text."
            if separator == "\t"
            else "They are read as one cell. If they are rows, remove or double that quote."
        )
        warn(
            f"{path}, line {listed(doubtful, 3)}: a double quote opens a cell that runs over lines "
            f"which look like whole rows. {reading}"
        )


def _are_rows(lines: list[str], separator: str, width: int) -> bool:
    return all(line.count(separator) == width - 1 for line in lines if line.strip())


def _line_by_line(lines: list[str], separator: str, first_line: int) -> Iterator[Row]:
    for line, text in enumerate(lines, first_line):
        if text.strip():
            yield (
                line,
                [_unquoted(cell.lstrip(" ")) for cell in text.rstrip("\r\n").split(separator)],
            )


def _unquoted(cell: str) -> str:
    try:
        return "".join(next(csv.reader([cell], delimiter=_NO_SEPARATOR, strict=True), []))
    except csv.Error:
        return cell
