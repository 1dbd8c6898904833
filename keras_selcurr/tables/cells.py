"""Rows of cells as parts of a Table, and typed values as the cells that a CSV would have."""

import datetime
import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from keras_selcurr import limits
from keras_selcurr.tables.lines import too_long
from keras_selcurr.tables.numbers import typed_numbers
from keras_selcurr.tables.rows import Row
from keras_selcurr.tables.table import Layout, Table

PART_CHARACTERS = 2**20
_PART_CELLS = 20_000


def cell_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=cell_text)
    return str(value)


def parts_of_rows(
    path: Path, header: list[str], rows: Iterable[Row], layout: Layout, decimal_comma: bool = False
) -> Iterator[Table]:
    """The rows are as wide as the header."""
    worded, numeric = layout.columns(path, header)
    for chunk in _chunks(path, rows, max(1, _PART_CELLS // len(header))):
        lines, cells = zip(*chunk, strict=True)
        columns = list(zip(*cells, strict=True))
        typed = {header[i]: columns[i] for i in numeric}
        numbers = zip(typed, typed_numbers(path, typed, lines, layout, decimal_comma), strict=True)
        yield Table(path, {header[i]: list(columns[i]) for i in worded}, dict(numbers), lines)


def _chunks(path: Path, rows: Iterable[Row], most: int) -> Iterator[list[Row]]:
    chunk, characters = [], 0
    for row in rows:
        if (length := len("".join(row[1]))) > limits.LINE_CHARACTERS:
            raise too_long(path)
        chunk.append(row)
        if (characters := characters + length) > PART_CHARACTERS or len(chunk) == most:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk
