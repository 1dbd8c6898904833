"""A file of any table format as a Table, whole or in parts."""

import io
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from keras_selcurr.errors import InputError
from keras_selcurr.tables.cells import PART_CHARACTERS, parts_of_rows
from keras_selcurr.tables.json_lines import json_parts
from keras_selcurr.tables.lines import is_plain_utf8, read_lines
from keras_selcurr.tables.parquet import parquet_parts
from keras_selcurr.tables.regular import regular_table
from keras_selcurr.tables.rows import TITLE_LINES, find_header, read_rows
from keras_selcurr.tables.table import Layout, Table
from keras_selcurr.tables.workbook import workbook_parts

_TYPED: dict[str, Callable[[Path, Layout], Iterator[Table]]] = {
    ".xlsx": workbook_parts,
    ".jsonl": json_parts,
    ".parquet": parquet_parts,
}
SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".jsonl.gz", *_TYPED)
FORMS = ".csv, .tsv, .csv.gz, .xlsx, .jsonl or .parquet"


def is_table(path: object) -> bool:
    return str(path).lower().endswith(SUFFIXES)


def read_table(path: Path, layout: Layout) -> Table:
    return Table.joined(list(read_parts(path, layout, whole=True)))


def read_parts(path: Path, layout: Layout, whole: bool = False) -> Iterator[Table]:
    """A few rows at a time. Where the caller keeps the `whole`, a part may be of any size."""
    typed = _TYPED.get(Path(path.name.lower().removesuffix(".gz")).suffix)
    parts = typed(path, layout) if typed else _separated_parts(path, layout, whole)
    if (first := next(parts, None)) is None:
        raise InputError(f"{path} has a header but no rows.")
    yield first
    yield from parts


def _separated_parts(path: Path, layout: Layout, whole: bool) -> Iterator[Table]:
    lines = read_lines(path, layout.encoding)
    top = list(itertools.islice(lines, TITLE_LINES))
    start, separator, header = find_header(path, top, layout)
    worded, numeric = layout.columns(path, header)
    lines, above = itertools.chain(top[start + 1 :], lines), start + 1
    form = separator, header, worded, numeric
    is_regular = bool(numeric) and not set(worded) & set(numeric)
    at_once = is_regular and whole and is_plain_utf8(path, layout.encoding)
    if at_once and (table := regular_table(path, partial(path.open, "rb"), above, above, *form)):
        yield table
        return
    while is_regular and (block := _block(lines)):
        text = partial(io.BytesIO, "".join(block).encode(errors="backslashreplace"))
        if not (table := regular_table(path, text, 0, above, *form)):
            lines = itertools.chain(block, lines)
            break
        above += len(block)
        yield table
    rows = read_rows(path, lines, separator, header, above + 1)
    # Semicolons separate cells where the comma is the decimal mark.
    yield from parts_of_rows(path, header, rows, layout, decimal_comma=separator == ";")


def _block(lines: Iterator[str]) -> list[str]:
    block, characters = [], 0
    for line in lines:
        block.append(line)
        if (characters := characters + len(line)) > PART_CHARACTERS:
            break
    return block
