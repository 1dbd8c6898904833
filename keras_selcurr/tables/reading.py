"""A CSV or TSV file as a Table."""

import itertools
from pathlib import Path

import numpy as np

from keras_selcurr.errors import InputError
from keras_selcurr.tables.numbers import typed_numbers
from keras_selcurr.tables.regular import regular_table
from keras_selcurr.tables.rows import find_header, read_lines, read_rows
from keras_selcurr.tables.table import Layout, Table

_TITLE_LINES = 30
_CHUNK_CELLS = 20_000


def read_table(path: Path, layout: Layout) -> Table:
    stream = read_lines(path)
    top = list(itertools.islice(stream, _TITLE_LINES))
    start, separator, header = find_header(path, top, layout)
    worded, numeric = layout.columns(path, header)
    # Semicolons separate cells where the comma is the decimal mark.
    decimal_comma = separator == ";"
    if numeric and (table := regular_table(path, start + 1, separator, header, worded, numeric)):
        return table
    rows = read_rows(path, itertools.chain(top[start + 1 :], stream), separator, header, start + 2)
    texts: dict[str, list[str]] = {header[i]: [] for i in worded}
    lines: list[int] = []
    blocks = []
    while chunk := list(itertools.islice(rows, max(1, _CHUNK_CELLS // len(header)))):
        at, cells = zip(*chunk, strict=True)
        columns = list(zip(*cells, strict=True))
        lines += at
        for i in worded:
            texts[header[i]] += columns[i]
        typed = {header[i]: columns[i] for i in numeric}
        blocks.append(typed_numbers(path, typed, at, layout, decimal_comma))
    if not lines:
        raise InputError(f"{path} has a header but no rows.")
    numbers = zip(numeric, np.concatenate(blocks, axis=1), strict=True)
    return Table(path, texts, {header[i]: column for i, column in numbers}, lines)
