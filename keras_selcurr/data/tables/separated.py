"""A CSV file: we find its header and where each row ends, and Arrow reads the cells."""

import csv
import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from keras_selcurr import limits
from keras_selcurr.data.tables.cells import STRING, Cells
from keras_selcurr.data.tables.lines import read_lines, too_long
from keras_selcurr.data.tables.table import PART_CHARACTERS, TITLE_LINES, Layout, Table
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import plain
from keras_selcurr.progress import warn

SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
END = r"(?:\r\n?|\n|\Z)"
QUOTED = r'"(?:[^"]++|"")*+"'
# Arrow's work for each column of a part would outweigh that for its cells in shorter parts.
_PART_CHARACTERS_A_COLUMN = 2**14


def find_header(path: Path, layout: Layout) -> tuple[int, str, list[str]]:
    """Find the header among the first lines. Return its line, separator and cells."""
    csv.field_size_limit(limits.LINE_CHARACTERS)
    top = list(itertools.islice(read_lines(path, layout.encoding, "replace"), TITLE_LINES))
    best, found = 0.0, None
    for (line, text), separator in itertools.product(enumerate(top, 1), SEPARATORS):
        header = split_line(text, separator)
        if (rating := layout.is_header(set(map(plain, header)))) > best:
            # With one column there is no separator, and a comma is part of the text.
            best, found = rating, (line, separator if len(header) > 1 else _NO_SEPARATOR, header)
    if found is None:
        next(read_lines(path, layout.encoding), None)  # the wrong encoding is the likelier cause
        first = next((text.strip() for text in top if text.strip()), "")
        raise InputError(
            f"{path} needs a header with {layout.needs}, but it begins {first[:120]!r}."
        )
    return found


def split_line(line: str, separator: str) -> list[str]:
    """Return the cells of one line without their outer spaces, whatever its quotes are like."""
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


@functools.cache
def row_pattern(separator: str) -> re.Pattern[str]:
    """Match a row whose quotes are in order. Its last cell may be `open` at the end of the text."""
    cell = rf'(?: *+{QUOTED}|(?! *")[^{separator}\r\n]*+)'
    return re.compile(rf'(?:{cell}[{separator}])*+(?:{cell}{END}|(?P<open> *"(?:[^"]++|"")*+\Z))')


def separated_parts(
    path: Path, lines: Iterable[str], separator: str, header: list[str], first_line: int
) -> Iterator[Table]:
    """Read the lines below a header, a part at a time."""
    most = max(PART_CHARACTERS, min(_PART_CHARACTERS_A_COLUMN * len(header), 8 * PART_CHARACTERS))
    rows = _rows(path, lines, separator, len(header), first_line)
    while True:
        numbers, texts, size = [], [], 0
        for line, text in rows:
            numbers.append(line)
            texts.append(text)
            if (size := size + len(text)) > most:
                break
        if not texts:
            return
        table = Table(path, header, [], np.array(numbers), separator)
        yield Table(path, header, list(map(Cells, _columns(table, texts))), table.lines, separator)


def _columns(table: Table, rows: list[str]) -> list[Any]:
    """Split rows into cells, without the spaces that follow a separator. Short rows are padded."""
    separator, width, text = table.separator, len(table.order), pa.array(rows, STRING)
    quoted = '"(?:[^"]|"")*"'
    cell = rf'(?:{quoted}|[^" {separator}][^{separator}]*)?'
    if not pc.all(
        pc.match_substring_regex(text, rf"^{cell}([{separator}]{cell})*[\r\n]*$")
    ).as_py():
        spaces = f"([{separator}]|^) *({quoted})?"
        rows = pc.replace_substring_regex(text, spaces, r"\1\2").to_pylist()
    keys, uneven = list(map(str, range(width))), dict[int, int]()

    def note(row: Any) -> str:
        uneven[row.number - 1] = row.actual_columns
        return "skip"

    def parsed() -> Any:
        content = "".join(rows).encode()
        return pa.csv.read_csv(
            pa.py_buffer(content),
            pa.csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=keys),
            pa.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=note
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(keys, STRING)),
        )

    read = parsed()
    for row, count in uneven.items():
        cells = rows[row].rstrip("\r\n") + separator * (width - count)
        if count > width:
            cells, *extra = cells.rsplit(separator, count - width)
            if any(cell.strip() not in ("", '""') for cell in extra):
                table.refuse(
                    row,
                    f"{count} cells stand under {width} headers. Put double quotes around a cell "
                    f"that contains {separator!r}.",
                )
        rows[row] = cells + "\n"
    return (parsed() if uneven else read).columns


def _rows(
    path: Path, lines: Iterable[str], separator: str, width: int, first_line: int
) -> Iterator[tuple[int, str]]:
    """Join the lines that a quoted cell spans, and yield each row with its first line's number.

    Arrow knows no line numbers, and would let a stray quote swallow rows. Many writers of
    tab-separated files quote nothing, so a quote there may be plain text.
    """
    is_tsv = separator == "\t" or (width == 1 and path.name.lower().endswith((".tsv", ".tsv.gz")))
    pattern, rest, doubtful = row_pattern(separator), enumerate(lines, first_line), []
    for line, text in rest:
        if '"' not in text:
            if not text.isspace():
                yield line, text
            continue
        own, size, found = [text], len(text), pattern.match(text)
        while found and found["open"] and (following := next(rest, None)):
            own.append(following[1])
            if (size := size + len(own[-1])) > limits.LINE_CHARACTERS:
                raise too_long(path)
            found = pattern.match(f'"{own[-1]}')
        is_whole = found and not found["open"]
        if is_whole and len(own) == 1:
            yield line, text
            continue
        are_rows = all(each.count(separator) == width - 1 for each in own if each.strip())
        if not (is_whole or (is_tsv and are_rows)):
            raise InputError(
                f"{path}, line {line}: a cell that begins with a double quote must end with one, "
                "and have those inside it doubled."
            )
        # Two lines with a comma each are as often an ordinary text as two rows.
        if is_whole and are_rows and (is_tsv or (width > 1 and len(own) > 2)):
            doubtful.append(line)
        if is_whole and not (are_rows and separator == "\t"):
            yield line, "".join(own)
        else:
            yield from ((at, _quoted(x, separator)) for at, x in enumerate(own, line) if x.strip())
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


def _quoted(line: str, separator: str) -> str:
    """Put quotes around each cell of a line, so that any stray ones are text."""
    cells = (cell.lstrip(" ") for cell in line.rstrip("\r\n").split(separator))
    quoted = (c if re.fullmatch(QUOTED, c) else '"' + c.replace('"', '""') + '"' for c in cells)
    return separator.join(quoted) + "\n"
