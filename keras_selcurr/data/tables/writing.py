"""A table that comes in parts, written as CSV, Parquet, Excel or JSON Lines."""

import contextlib
import datetime
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from keras_selcurr import files, limits
from keras_selcurr.data.tables.cells import STRING, Cells, cell_text
from keras_selcurr.data.tables.lines import csv_lines
from keras_selcurr.errors import InputError
from keras_selcurr.names import well_formed

# A list has values of ours, with None for a gap. Cells are copied from the user's table.
Column = list[Any] | Cells
# Some rows, by column. All parts of a table have the same columns, and are read more than once.
Part = dict[str, Column]

_ROW_GROUP_BYTES = 2**25
_EXCEL_DIGITS = 15
_EXCEL_YEARS = range(1900, 10_000)
# Excel writes a character that XML cannot hold as _x000D_, so such text must itself be escaped.
_EXCEL_ESCAPED = re.compile(r"[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[\dA-Fa-f]{4}_)")


def write_table(path: Path, parts: Iterable[Part]) -> None:
    """Write the format that the path's suffix names."""
    WRITERS[path.suffix.lower()](path, parts)


def check_fits(path: Path, header: list[str], parts: Iterable[Part]) -> None:
    """Refuse a table that a workbook could hold only in part."""
    if path.suffix.lower() != ".xlsx":
        return
    rows, longest = 0, 0
    for part in parts:
        rows += len(next(iter(part.values())))
        texts = (_in_excel(cell) for column in part.values() for cell in values(column))
        longest = max(longest, *map(len, texts))
    for found, most, noun in (
        (rows, limits.SHEET_ROWS, "rows"),
        (len(header), limits.SHEET_COLUMNS, "columns"),
        (longest, limits.SHEET_CELL_CHARACTERS, "characters in a cell"),
    ):
        if found > most:
            raise InputError(
                f"A workbook holds {most:,} {noun}, but {path} would need {found:,}. Write a "
                ".parquet, .csv or .jsonl instead."
            )


def values(column: Column) -> list[Any]:
    """Return a column as a CSV has it, in which the user's cells are text."""
    return list(map(well_formed, column.texts)) if isinstance(column, Cells) else column


def records(
    parts: Iterable[Part], cells: Callable[[Column], list[Any]] = values
) -> Iterator[dict[str, Any]]:
    """Yield each row by its columns' names."""
    for part in parts:
        for row in zip(*map(cells, part.values()), strict=True):
            yield dict(zip(part, row, strict=True))


def as_csv(parts: Iterable[Part]) -> Iterator[str]:
    for number, part in enumerate(parts):
        yield from csv_lines([] if number else [part])
        yield from csv_lines(zip(*map(values, part.values()), strict=True))


def _typed(column: Column) -> list[Any]:
    return column.objects() if isinstance(column, Cells) else column


def _encodable(text: str) -> str:
    """Spell out the bytes of a file's name that are not UTF-8, as our text files do."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _write_csv(path: Path, parts: Iterable[Part]) -> None:
    with files.open_text(path, "w") as stream:
        stream.writelines(as_csv(parts))


def _write_json_lines(path: Path, parts: Iterable[Part]) -> None:
    with files.open_text(path, "w") as stream:
        for row in records(parts, _typed):
            stream.write(json.dumps(_in_json(row), ensure_ascii=False, allow_nan=False) + "\n")


def _in_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _in_json(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_in_json, value))
    if isinstance(value, float) and not math.isfinite(value):
        return cell_text(value) or None
    return value if isinstance(value, int | float | None) else cell_text(value)


def _write_workbook(path: Path, parts: Iterable[Part]) -> None:
    from openpyxl import Workbook  # slow to import
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("answers")
    sheet.freeze_panes = "A2"

    def cell(value: Any) -> Any:
        if _excel_holds(value):
            return value
        if not (text := _in_excel(value)):
            return None
        own = WriteOnlyCell(sheet, text)
        own.data_type = "s"  # or "=x" would become a formula
        return own

    for number, row in enumerate(records(parts, _typed)):
        if not number:
            sheet.append(list(map(cell, row)))
        sheet.append(list(map(cell, row.values())))
    book.save(path)


def _excel_holds(value: Any) -> bool:
    """Say whether Excel has a type that keeps this value. Any other is written as text."""
    if isinstance(value, datetime.date):
        return value.year in _EXCEL_YEARS and getattr(value, "tzinfo", None) is None
    if isinstance(value, int):
        return abs(value) < 10**_EXCEL_DIGITS
    return isinstance(value, float) and math.isfinite(value)


def _in_excel(value: Any) -> str:
    return _EXCEL_ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", _encodable(cell_text(value)))


def _write_parquet(path: Path, parts: Iterable[Part]) -> None:
    from pyarrow import parquet  # slow to import

    found: dict[str, set[Any]] = {}
    for part in parts:
        for name, column in part.items():
            found.setdefault(name, set()).add(_in_arrow(column).type)
    schema = pa.schema({name: _common_type(name, own, parts) for name, own in found.items()})
    with parquet.ParquetWriter(path, schema) as writer:
        waiting, size = [], 0
        for part in parts:
            columns = list(map(_as_type, part.values(), schema.types))
            waiting.append(pa.table(columns, schema=schema))
            if (size := size + waiting[-1].nbytes) >= _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(waiting))
                waiting, size = [], 0
        if waiting:
            writer.write_table(pa.concat_tables(waiting))


def _in_arrow(column: Column) -> Any:
    """Return a column in its own type, or as text if its values have no one plain type."""
    if isinstance(column, Cells) and not isinstance(column.values, list):
        return column.values
    own = _typed(column)
    if isinstance(column, Cells):  # a workbook's empty cells come as ""
        own = [None if value == "" else value for value in own]
    kinds = set(map(type, own)) - {type(None)}
    if kinds <= {int, float} or kinds in ({bool}, {str}, {datetime.datetime}):
        with contextlib.suppress(pa.ArrowInvalid, OverflowError, UnicodeError):
            return pa.array(own, STRING if str in kinds else None)
    return _as_text(column)


def _as_text(column: Column) -> Any:
    texts = (None if value is None else _encodable(cell_text(value)) for value in _typed(column))
    return pa.array(texts, STRING)


def _common_type(name: str, types: set[Any], parts: Iterable[Part]) -> Any:
    """Choose a type that holds a column's values in all the parts."""
    types = types - {pa.null()}
    if len(types) == 1:
        return types.pop()
    if types and all(pa.types.is_integer(own) or pa.types.is_floating(own) for own in types):
        for wider in [pa.int64()] * all(map(pa.types.is_integer, types)) + [pa.float64()]:
            with contextlib.suppress(pa.ArrowInvalid):  # digits would be lost
                for part in parts:
                    _as_type(part[name], wider)
                return wider
    return STRING


def _as_type(column: Column, wanted: Any) -> Any:
    own = _in_arrow(column)
    return _as_text(column) if wanted == STRING and own.type != STRING else own.cast(wanted)


WRITERS: dict[str, Callable[[Path, Iterable[Part]], None]] = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".xlsx": _write_workbook,
    ".jsonl": _write_json_lines,
}
