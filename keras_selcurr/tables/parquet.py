"""A Parquet file, whose columns of numbers never pass through text."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr import files, limits
from keras_selcurr.tables.cells import cell_text
from keras_selcurr.tables.lines import damaged, too_long
from keras_selcurr.tables.numbers import typed_numbers
from keras_selcurr.tables.table import Layout, Table

# What pandas calls an index that has no name.
_INDEX = re.compile(r"__index_level_\d+__")
_PART_CELLS, _PART_ROWS, _BUFFER_BYTES = 2**18, 1024, 2**16


def parquet_parts(path: Path, layout: Layout) -> Iterator[Table]:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with (
            path.open("rb") as stream,
            parquet.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file,
        ):
            for group in map(file.metadata.row_group, range(file.num_row_groups)):
                files.check_size(f"a row group of {path}", group.total_byte_size)
            names = [name for name in file.schema_arrow.names if not _INDEX.fullmatch(name)]
            header, done = layout.checked_header(path, names), 0
            size = max(1, min(_PART_ROWS, _PART_CELLS // len(names)))
            chosen = layout.columns(path, header)
            for batch in file.iter_batches(size, columns=names, use_threads=False):
                rows = np.flatnonzero(_filled(batch))
                if len(rows):
                    kept = batch if len(rows) == len(batch) else batch.take(rows)
                    yield _part(path, kept, header, *chosen, done + 1 + rows, layout)
                done += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise damaged(path, "Parquet", error) from error


def _filled(batch: Any) -> np.ndarray:
    """As in a CSV, a row with nothing in it is none, unless the table has one column."""
    filled = np.full(len(batch), batch.num_columns == 1)
    for column in batch.columns:
        if not filled.all():
            filled |= [bool(cell.strip()) for cell in _cells(column)]
    return filled


def _part(
    path: Path,
    batch: Any,
    header: list[str],
    worded: list[int],
    numeric: list[int],
    lines: Any,
    layout: Layout,
) -> Table:
    from pyarrow import types

    numbers = {}
    for name, column in ((header[i], batch.column(i)) for i in numeric):
        if types.is_floating(column.type) or types.is_integer(column.type):
            numbers[name] = column.to_numpy(zero_copy_only=False).astype(float)
        else:
            numbers[name] = typed_numbers(path, {name: _cells(column)}, lines, layout)[0]
    texts = {header[i]: _cells(batch.column(i)) for i in worded}
    if any(len(cell) > limits.LINE_CHARACTERS for cells in texts.values() for cell in cells):
        raise too_long(path)
    return Table(path, texts, numbers, lines)


def _cells(column: Any) -> list[str]:
    from pyarrow import types

    if types.is_float32(column.type):  # so that 0.1 does not become 0.10000000149
        column = column.cast("string").cast("float64")
    return [cell_text(value) for value in column.to_pylist()]
