"""A file of any table format as a Table, whole or in parts."""

import io
import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr.data.tables.appended import appended_rows, is_appendable
from keras_selcurr.data.tables.cells import PART_CHARACTERS, json_parts, parts_of_rows
from keras_selcurr.data.tables.lines import checked_lines, is_plain_utf8, unchecked_lines
from keras_selcurr.data.tables.parquet import parquet_parts
from keras_selcurr.data.tables.rows import TITLE_LINES, find_header, read_rows
from keras_selcurr.data.tables.table import Layout, Table
from keras_selcurr.data.tables.workbook import workbook_parts
from keras_selcurr.errors import InputError
from keras_selcurr.files import Spool

_TYPED: dict[str, Callable[[Path, Layout], Iterator[Table]]] = {
    ".xlsx": workbook_parts,
    ".jsonl": json_parts,
    ".parquet": parquet_parts,
}

FORMS = ".csv, .tsv, .csv.gz, .xlsx, .jsonl or .parquet"


def read_table(path: Path, layout: Layout) -> Table:
    return Table.joined(list(read_parts(path, layout, whole=True)))


def read_parts(path: Path, layout: Layout, whole: bool = False) -> Iterator[Table]:
    """Yield a table a few rows at a time or, for a caller that keeps it `whole`, in any parts."""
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


def regular_table(
    path: Path,
    opened: Callable[[], Any],
    skipped: int,
    above: int,
    mark: str,
    separator: str,
    header: list[str],
    worded: list[int],
    numeric: list[int],
) -> Table | None:
    """Read a table of numbers with Arrow, or return None if any row needs more care.

    Arrow is many times faster than `csv`, but knows no line numbers and passes over stray quotes.
    So it reads only files in which each line is a whole row, and quotes stand around whole cells.

    The stream's first `skipped` lines are passed over.

    The file has so many lines `above` them, and `mark` is the decimal mark.
    """
    import pyarrow as pa
    from pyarrow import csv

    keys = list(map(str, range(len(header))))
    types = dict.fromkeys(keys, pa.string()) | {keys[i]: pa.float64() for i in numeric}
    try:
        with opened() as stream:
            read = csv.read_csv(
                stream,
                csv.ReadOptions(skip_rows=skipped, column_names=keys),
                csv.ParseOptions(delimiter=separator, quote_char=False, ignore_empty_lines=False),
                csv.ConvertOptions(column_types=types, null_values=[""], decimal_point=mark),
            )
    except pa.ArrowInvalid:
        return None
    others = sorted(set(range(len(header))) - set(numeric))
    texts = {i: _unquoted_column(read[i]) for i in others}
    if any(column is None for column in texts.values()):
        return None
    numbers = {i: read[i].to_numpy() for i in numeric}
    kept = np.ones(len(read), bool)
    if all(read[i].null_count for i in numeric):  # there may be empty rows
        for row in np.flatnonzero(np.all([read[i].is_null() for i in numeric], axis=0)):
            kept[row] = any(column[row].strip() for column in texts.values())
    if not kept.any():
        return None
    return Table(
        path,
        {header[i]: texts[i][kept].tolist() for i in worded},
        {header[i]: column if kept.all() else column[kept] for i, column in numbers.items()},
        above + 1 + np.flatnonzero(kept),
        header,
    )


def _unquoted_column(column: Any) -> Any:
    """Return the cells, or None if one has a quote or a byte-order mark of its own."""
    coded = column.combine_chunks().dictionary_encode()
    cells = [cell.lstrip(" ") for cell in coded.dictionary.to_pylist()]
    cells = [c[1:-1] if len(c) > 1 and c[0] == c[-1] == '"' else c for c in cells]
    if any('"' in cell or "\ufeff" in cell for cell in cells):
        return None
    return np.array(cells, object)[coded.indices.to_numpy()]
