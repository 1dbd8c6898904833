"""Typed values, from rows of cells, data frames or JSON lines, as the Table of their CSV."""

import datetime
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr import limits
from keras_selcurr.data.tables.lines import read_lines, too_long
from keras_selcurr.data.tables.numbers import Columns, NumberReader, StoredNumber
from keras_selcurr.data.tables.rows import Row, is_filled
from keras_selcurr.data.tables.table import Layout, Table, place
from keras_selcurr.errors import InputError
from keras_selcurr.files import Spool
from keras_selcurr.names import plain, spelling, well_formed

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
    """Yield rows of cells, which are as wide as the header, as parts of a Table."""
    worded, numeric = layout.columns(path, header)

    def parts(rows: Iterable[Row]) -> Iterator[tuple[dict[str, list[str]], Columns, Sequence[int]]]:
        for chunk in _chunks(path, rows, max(1, _PART_CELLS // len(header))):
            lines, cells = zip(*chunk, strict=True)
            columns = list(zip(*cells, strict=True))
            texts = {header[i]: list(map(str, columns[i])) for i in worded}
            yield texts, {header[i]: columns[i] for i in numeric}, lines

    if not numeric:
        yield from (Table(path, texts, {}, lines, header) for texts, _, lines in parts(rows))
        return
    with Spool(rows) as held:  # the last row may show how the numbers of the first are written
        reader = NumberReader(path, layout, lambda: (p[1] for p in parts(held)), decimal_comma)
        for texts, typed, lines in parts(held):
            yield reader.table(texts, typed, lines, header)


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


def frame_table(source: str, frame: Any, layout: Layout) -> Table:
    """Make of a data frame the Table that its CSV would give. Its index is ignored."""
    header = layout.checked_header(source, frame.columns)
    if not len(frame):
        raise InputError(f"{source} has no rows.")
    worded, numeric = layout.columns(source, header)
    rows, typed = range(len(frame)), {header[i]: _frame_numbers(frame.iloc[:, i]) for i in numeric}
    texts = {header[i]: _frame_cells(frame.iloc[:, i]) for i in worded}
    return NumberReader(source, layout, lambda: [typed]).table(texts, typed, rows, header)


def records_table(source: str, records: Sequence[Mapping[Any, Any]], layout: Layout) -> Table:
    """Make a Table of rows that each have their values by name. None is an empty cell."""
    named = [{plain(str(key).strip()): value for key, value in row.items()} for row in records]
    keys = {plain(str(key).strip()): key for row in records for key in row}
    header = layout.checked_header(source, keys.values())
    for row, record in enumerate(named):
        for name in keys.keys() - record.keys():
            if layout.is_header({name}):
                raise InputError(f"{place(source, row)} lacks {keys[name]}. For a gap, give null.")
    cells = [[cell_text(record.get(name)) for record in named] for name in keys]
    worded, numeric = layout.columns(source, header)
    texts, typed = ({header[i]: cells[i] for i in places} for places in (worded, numeric))
    reader = NumberReader(source, layout, lambda: [typed])
    return reader.table(texts, typed, range(len(records)), header)


def _frame_numbers(column: Any) -> Any:
    if column.dtype.kind in "fiub":
        return column.to_numpy(float, na_value=np.nan)
    return [cell if _is_list(cell) else cell_text(cell) for cell in _frame_values(column)]


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or len(getattr(cell, "shape", ())) > 0


def _frame_cells(column: Any) -> list[str]:
    return [
        cell_text(cell) if isinstance(cell, str) else spelling(_listed(cell))
        for cell in _frame_values(column)
    ]


def _listed(cell: Any) -> Any:
    """Turn an array or a set into a list, whose text is whole and the same every time."""
    if isinstance(cell, set | frozenset):
        return sorted(cell, key=str)
    return cell.tolist() if isinstance(cell, np.ndarray) else cell


def _frame_values(column: Any) -> list[Any]:
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return ["" if missing else cell for cell, missing in cells]


def json_parts(path: Path, layout: Layout) -> Iterator[Table]:
    keys: dict[str, Any] = {}
    for _, record in _records(path, layout):
        keys |= dict.fromkeys(record)
        if len(keys) > limits.COLUMNS:
            raise InputError(f"A table may have {limits.COLUMNS:,} columns, but {path} has more.")
    header = layout.checked_header(path, keys)
    rows = ((line, [cell_text(r.get(key)) for key in keys]) for line, r in _records(path, layout))
    return parts_of_rows(path, header, (row for row in rows if is_filled(row[1])), layout)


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
