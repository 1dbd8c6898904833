"""Sources whose cells have types of their own: data frames, JSON lines and Parquet."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keras_selcurr import files, limits
from keras_selcurr.data.tables.cells import STRING, Cells
from keras_selcurr.data.tables.lines import damaged, read_lines, too_long
from keras_selcurr.data.tables.table import PART_CHARACTERS, Layout, NoRowsError, Table
from keras_selcurr.errors import InputError

Row = tuple[int, Sequence[Any]]  # its line in the file, and its values

# What pandas calls an index that has no name.
_INDEX = re.compile(r"__index_level_\d+__")
_PART_CELLS = 2**18
_PART_ROWS = 4096
_BUFFER_BYTES = 2**16


def frame_table(source: str, frame: Any, layout: Layout) -> Table:
    """Make a Table of a data frame. Its index is ignored."""
    header = layout.checked_header(source, frame.columns)
    if not len(frame):
        raise NoRowsError(f"{source} has no rows.")
    return Table(source, header, [_of_series(c) for _, c in frame.items()], np.arange(len(frame)))


def _of_series(column: Any) -> Cells:
    is_typed = column.dtype.kind in "fiubM" and not hasattr(column, "sparse")
    if is_typed or getattr(column.dtype, "storage", None) == "pyarrow":
        return _of_arrow(pa.array(column, from_pandas=True))
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return Cells([None if is_missing else cell for cell, is_missing in cells])


def _of_arrow(column: Any) -> Cells:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return Cells(column.cast(STRING) if column.type in (pa.string(), pa.string_view()) else column)


def parts_of_rows(path: Path, header: list[str], rows: Iterable[Row]) -> Iterator[Table]:
    """Yield rows of values, which are as wide as the header, as parts of a Table."""
    rest = iter(rows)
    while True:
        part, size = [], 0
        for row in rest:
            part.append(row)
            # A value that is no text takes about as much room as a short one, and a list more.
            sizes = (len(value) if isinstance(value, str | list) else 0 for value in row[1])
            if (length := sum(sizes)) > limits.LINE_CHARACTERS:
                raise too_long(path)
            if (size := size + length + 32 * len(header)) > PART_CHARACTERS:
                break
        if not part:
            return
        lines, values = zip(*part, strict=True)
        columns = [Cells(list(column)) for column in zip(*values, strict=True)]
        yield Table(path, header, columns, np.array(lines))


def json_parts(path: Path, layout: Layout) -> Iterator[Table]:
    keys: dict[str, Any] = {}
    for _, record in _records(path, layout):
        keys |= dict.fromkeys(record)
        if len(keys) > limits.COLUMNS:
            raise InputError(f"A table may have {limits.COLUMNS:,} columns, but {path} has more.")
    rows = ((line, list(map(record.get, keys))) for line, record in _records(path, layout))
    return parts_of_rows(path, layout.checked_header(path, keys), rows)


def _records(path: Path, layout: Layout) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, text in enumerate(read_lines(path, layout.encoding), 1):
        if not text.strip():
            continue
        try:
            record = json.loads(text)
            if not isinstance(record, dict):
                raise ValueError(f"it begins {text.strip()[:40]!r}")
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path}, line {line} must be one JSON object, such as "
                f'{{"text": "Hello", "label": "greeting"}}: {getattr(error, "msg", error)}. pandas '
                'writes such lines with to_json(orient="records", lines=True).'
            ) from error
        yield line, record


def parquet_parts(path: Path, layout: Layout) -> Iterator[Table]:
    from pyarrow import parquet  # slow to import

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
            for batch in file.iter_batches(size, columns=names, use_threads=False):
                batch.validate(full=True)
                columns = list(map(_of_arrow, batch.columns))
                lengths = (pc.utf8_length(c.strings) for c in columns if c.type == STRING)
                if any(pc.max(own).as_py() > limits.LINE_CHARACTERS for own in lengths):
                    raise too_long(path)
                yield Table(path, header, columns, done + 1 + np.arange(len(batch)))
                done += len(batch)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise damaged(path, "Parquet", error) from error
