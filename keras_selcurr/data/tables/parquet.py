"""A Parquet file, whose columns of numbers never pass through text."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr import files, limits
from keras_selcurr.data.tables.cells import cell_text
from keras_selcurr.data.tables.lines import damaged, too_long
from keras_selcurr.data.tables.numbers import Columns, NumberReader
from keras_selcurr.data.tables.table import Layout, Table
from keras_selcurr.names import well_formed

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
            worded, numeric = layout.columns(path, header)
            batches = functools.partial(file.iter_batches, size, use_threads=False)
            unread = [i for i in numeric if not _is_number(file.schema_arrow.field(names[i]).type)]

            def unread_parts() -> Iterator[Columns]:
                for batch in batches(columns=[names[i] for i in unread]) if unread else ():
                    yield {header[i]: _numbers(batch.column(names[i])) for i in unread}

            reader = NumberReader(path, layout, unread_parts)
            for batch in batches(columns=names):
                rows = np.flatnonzero(_filled(batch))
                if len(rows):
                    kept = batch if len(rows) == len(batch) else batch.take(rows)
                    texts = {header[i]: _texts(path, kept.column(i)) for i in worded}
                    typed = {header[i]: _numbers(kept.column(i)) for i in numeric}
                    yield reader.table(texts, typed, done + 1 + rows, header)
                done += len(batch)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise damaged(path, "Parquet", error) from error


def _filled(batch: Any) -> np.ndarray:
    """Return which rows count. As in a CSV, an empty one does only in a table of one column."""
    filled = np.full(len(batch), batch.num_columns == 1)
    for column in batch.columns:
        if filled.all():
            break
        if _is_list(column.type):
            filled |= column.is_valid().to_numpy(zero_copy_only=False)
        else:
            filled |= [bool(cell.strip()) for cell in _cells(column)]
    return filled


def _is_number(kind: Any) -> bool:
    from pyarrow import types

    return bool(types.is_floating(kind) or types.is_integer(kind))


def _is_list(kind: Any) -> bool:
    from pyarrow import types

    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _numbers(column: Any) -> Any:
    if _is_number(column.type):
        return column.to_numpy(zero_copy_only=False).astype(float)
    if _is_list(column.type) and _is_number(column.type.value_type):
        return ["" if cell is None else cell for cell in column.to_numpy(zero_copy_only=False)]
    return _cells(column)


def _texts(path: Path, column: Any) -> list[str]:
    cells = list(map(str, _cells(column)))
    if any(len(cell) > limits.LINE_CHARACTERS for cell in cells):
        raise too_long(path)
    return cells


def _cells(column: Any) -> list[str]:
    from pyarrow import types

    if types.is_string(column.type) or types.is_large_string(column.type):
        cells = column.cast("large_binary").to_pylist()  # Arrow refuses half a character
        return [well_formed((cell or b"").decode(errors="surrogatepass")) for cell in cells]
    if types.is_float32(column.type):  # so that 0.1 does not become 0.10000000149
        column = column.cast("string").cast("float64")
    return [cell_text(value) for value in column.to_pylist()]
