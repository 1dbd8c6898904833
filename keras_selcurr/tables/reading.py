"""A file of any table format as a Table, whole or in parts."""

import io
import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from keras_selcurr.errors import InputError
from keras_selcurr.spool import Spool
from keras_selcurr.tables.appended import appended_rows, is_appendable
from keras_selcurr.tables.cells import PART_CHARACTERS, parts_of_rows
from keras_selcurr.tables.json_lines import json_parts
from keras_selcurr.tables.lines import checked_lines, is_plain_utf8, unchecked_lines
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
    lines = unchecked_lines(path, layout.encoding)
    top = list(itertools.islice(lines, TITLE_LINES))
    checked = partial(checked_lines, path, encoding=layout.encoding)
    try:
        start, separator, header = find_header(path, top, layout)
    except InputError:
        list(checked(top))  # the wrong encoding is the likelier cause
        raise
    list(checked(top[: start + 1]))
    lines, above = itertools.chain(top[start + 1 :], lines), start + 1
    # Semicolons separate cells where the comma is the decimal mark.
    parts = partial(parts_of_rows, path, layout=layout, decimal_comma=separator == ";")
    if whole and is_appendable(header):
        yield from parts(*appended_rows(path, lines, separator, header, above + 1, layout.encoding))
        return
    worded, numeric = layout.columns(path, header)
    form, marks = (separator, header, worded, numeric), ".," if separator == ";" else "."

    def careful(lines: Iterable[str]) -> Iterator[Table]:
        return parts(header, read_rows(path, lines, separator, header, above + 1))

    def regular(lines: Iterable[str], mark: str) -> Iterator[Table | None]:
        rest, done = iter(lines), above
        while block := _block(rest):
            text = partial(io.BytesIO, "".join(block).encode())
            yield regular_table(path, text, 0, done, mark, *form)
            done += len(block)

    # Arrow reads all of a file or none of it, as any cell may show what the marks in others mean.
    if not numeric or set(worded) & set(numeric):
        yield from careful(checked(lines))
    elif whole and is_plain_utf8(path, layout.encoding):
        opened = partial(path.open, "rb")
        tries = (regular_table(path, opened, above, above, mark, *form) for mark in marks)
        table = next(filter(None, tries), None)
        yield from [table] if table else careful(checked(lines))
    else:
        with Spool(checked(lines)) as held:
            mark = next((mark for mark in marks if all(regular(held, mark))), None)
            yield from filter(None, regular(held, mark)) if mark else careful(held)


def _block(lines: Iterator[str]) -> list[str]:
    block, characters = [], 0
    for line in lines:
        block.append(line)
        if (characters := characters + len(line)) > PART_CHARACTERS:
            break
    return block
