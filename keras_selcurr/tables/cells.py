"""Rows of cells as parts of a Table, and typed values as the cells that a CSV would have."""

import datetime
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path

from keras_selcurr import limits
from keras_selcurr.names import well_formed
from keras_selcurr.spool import Spool
from keras_selcurr.tables.lines import too_long
from keras_selcurr.tables.numbers import Columns, NumberReader, StoredNumber
from keras_selcurr.tables.rows import Row
from keras_selcurr.tables.table import Layout, Table

PART_CHARACTERS = 2**20
_PART_CELLS = 20_000


def cell_text(value: object) -> str:
    if isinstance(value, str):
        return well_formed(value, may_be_path=True)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, list | dict):
        return well_formed(json.dumps(value, ensure_ascii=False, default=cell_text))
    text = str(value)
    # Only with three decimals could it pass for a number with a thousands mark.
    return StoredNumber(text) if isinstance(value, float | Decimal) and text[-4:-3] == "." else text


def parts_of_rows(
    path: Path, header: list[str], rows: Iterable[Row], layout: Layout, decimal_comma: bool = False
) -> Iterator[Table]:
    """The rows are as wide as the header."""
    worded, numeric = layout.columns(path, header)

    def parts(rows: Iterable[Row]) -> Iterator[tuple[dict[str, list[str]], Columns, Sequence[int]]]:
        for chunk in _chunks(path, rows, max(1, _PART_CELLS // len(header))):
            lines, cells = zip(*chunk, strict=True)
            columns = list(zip(*cells, strict=True))
            texts = {header[i]: list(map(str, columns[i])) for i in worded}
            yield texts, {header[i]: columns[i] for i in numeric}, lines

    if not numeric:
        yield from (Table(path, texts, {}, lines) for texts, _, lines in parts(rows))
        return
    with Spool(rows) as held:  # the last row may show how the numbers of the first are written
        reader = NumberReader(path, layout, lambda: (p[1] for p in parts(held)), decimal_comma)
        for texts, typed, lines in parts(held):
            yield Table(path, texts, reader.read(typed, lines), lines)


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
