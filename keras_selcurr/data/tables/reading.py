"""A file of any table format as a Table, whole or in parts. No cell is interpreted here."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keras_selcurr.data.tables.appended import appended_parts, is_appendable
from keras_selcurr.data.tables.cells import STRING
from keras_selcurr.data.tables.lines import read_lines
from keras_selcurr.data.tables.separated import find_header, separated_parts
from keras_selcurr.data.tables.table import Layout, NoRowsError, Table
from keras_selcurr.data.tables.typed import json_parts, parquet_parts
from keras_selcurr.data.tables.workbook import workbook_parts
from keras_selcurr.names import plain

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
    parts = typed(path, layout) if typed else _csv_parts(path, layout, whole)
    parts = filter(len, map(_data_rows, parts))
    if (first := next(parts, None)) is None:
        raise NoRowsError(f"{path} has a header but no rows.")
    yield first
    yield from parts


def _csv_parts(path: Path, layout: Layout, whole: bool) -> Iterator[Table]:
    line, separator, header = find_header(path, layout)
    if whole and is_appendable(header):
        return appended_parts(path, layout.encoding, separator, header, line)
    lines = itertools.islice(read_lines(path, layout.encoding), line, None)
    return separated_parts(path, lines, separator, header, line + 1)


def _data_rows(table: Table) -> Table:
    """Leave out empty rows, and repeats of the header. With one column, any cell is a text."""
    if len(table.order) == 1:
        return table
    names, first = list(map(plain, table.order)), table.columns[0]
    beginnings = {"", *names, *map(str.lower, table.order)}
    if first.type in (STRING, pa.null()):
        starts = pc.utf8_lower(pc.utf8_trim_whitespace(first.strings))
        doubtful = np.flatnonzero(pc.is_in(starts, pa.array(beginnings, STRING)).to_numpy())
    else:
        doubtful = np.flatnonzero(first.values.is_null(nan_is_null=True).to_numpy())
    if not len(doubtful):
        return table
    kept = np.ones(len(table), bool)
    for row, *cells in zip(doubtful, *(c.texts for c in table.take(doubtful).columns), strict=True):
        own = [plain(cell.strip()) for cell in cells]
        kept[row] = any(own) and own != names
        if kept[row] and sorted(own) == sorted(names):
            table.refuse(
                row,
                "the header comes again, with its columns in another order. Give all parts of the "
                "table the same order.",
            )
    return table if kept.all() else table.take(np.flatnonzero(kept))
