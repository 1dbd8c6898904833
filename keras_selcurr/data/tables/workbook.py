"""An Excel workbook, with each cell as the CSV that Excel saves would have it."""

import contextlib
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.parsers import expat

from keras_selcurr import limits
from keras_selcurr.data.tables.cells import cell_text
from keras_selcurr.data.tables.lines import damaged
from keras_selcurr.data.tables.table import TITLE_LINES, Layout, Table
from keras_selcurr.data.tables.typed import parts_of_rows
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import plain
from keras_selcurr.progress import warn

# A format that shows 7 as 007.
_PADDED = re.compile(r"00+")
# _x000D_ stands for a character that XML cannot hold. openpyxl drops the mark that tells such an
# escape from typed text, so one of digits alone, as in tile_x0010_y0.png, is taken as typed.
_ESCAPE = re.compile(r"_x(005F|00[01][A-F]|D[89A-F][\dA-F]{2})_", re.IGNORECASE)

_Row = tuple[int, list[Any]]
# The left, top, right and bottom of a merged cell, counted from 1, with both ends.
_Merged = tuple[int, int, int, int]


def workbook_parts(path: Path, layout: Layout) -> Iterator[Table]:
    """Read the visible sheet whose header suits the layout best."""
    with _opened(path, values=True) as book:
        sheets = {s: _merged(book, s) for s in book.wb.worksheets if s.sheet_state == "visible"}
        sheet, above, header = _find_header(path, sheets, layout)
        named, width = [column for column, name in enumerate(header, 1) if name], len(header)
        # A cell across the whole table is a heading, and no value of every column.
        merged = [
            (left, top, left if left <= named[0] and right >= named[-1] else right, bottom)
            for left, top, right, bottom in sheets[sheet]
            if top > above
        ]
        rows = _unmerged(itertools.islice(_rows(path, sheet), above, None), merged)
        # Cells under no header are notes in the margin, which no separator can have shifted.
        cut = ((line, (cells + [""] * width)[:width]) for line, cells in rows)
        yield from parts_of_rows(path, header, (row for row in cut if _is_filled(row[1])))


def _is_filled(cells: list[Any]) -> bool:
    return any(str(cell).strip() for cell in cells)


@contextlib.contextmanager
def _opened(path: Path, values: bool) -> Iterator[Any]:
    """Yield openpyxl's reader of a workbook, which has the parts of its archive at hand."""
    from openpyxl.reader.excel import ExcelReader  # slow to import

    try:
        with path.open("rb") as stream:
            size = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
            if size > limits.WORKBOOK_BYTES:
                raise InputError(
                    f"A workbook may unpack to {limits.WORKBOOK_BYTES // 2**30} GB, but {path} "
                    f"takes {size / 2**30:,.1f} GB. Save the table as .csv or .parquet."
                )
            with warnings.catch_warnings(action="ignore"):  # of styles and features that it drops
                book = ExcelReader(stream, read_only=True, data_only=values)
                book.read()
            yield book
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged file can make the parser raise almost anything
        raise damaged(path, "unprotected .xlsx", error) from error


def _merged(book: Any, sheet: Any) -> list[_Merged]:
    """List a sheet's merged cells. They follow its rows, and openpyxl does not stream them."""
    from openpyxl.utils import range_boundaries

    found = []

    def note(tag: str, attributes: dict[str, str]) -> None:
        if tag.endswith("mergeCell") and all(ends := range_boundaries(attributes["ref"])):
            found.append(ends)

    parser = expat.ParserCreate()
    parser.StartElementHandler = note
    part = next(link.target for each, link in book.parser.find_sheets() if each.name == sheet.title)
    with book.archive.open(part) as source:
        parser.ParseFile(source)
    return found


def _unmerged(rows: Iterable[_Row], merged: list[_Merged]) -> Iterator[_Row]:
    """Copy each merged cell to all that it covers, in the rows that have a cell of their own."""
    waiting, values = sorted(merged, key=lambda m: -m[1]), dict[_Merged, Any]()
    for line, cells in rows:
        while waiting and waiting[-1][1] <= line:
            begun = waiting.pop()
            values[begun] = cells[begun[0] - 1] if begun[0] <= len(cells) else ""
        values = {m: value for m, value in values.items() if m[3] >= line}
        for (left, _, right, _), value in values.items() if _is_filled(cells) else ():
            cells += [""] * (right - len(cells))
            cells[left - 1 : right] = [value] * (right - left + 1)
        yield line, cells


def _find_header(
    path: Path, sheets: dict[Any, list[_Merged]], layout: Layout
) -> tuple[Any, int, list[str]]:
    tops = [
        (layout.is_header({plain(cell_text(cell).strip()) for cell in cells}), sheet, line, cells)
        for sheet, merged in sheets.items()
        for line, cells in _unmerged(
            itertools.islice(_rows(path, sheet), TITLE_LINES),
            [(left, top, left, bottom) for left, top, _, bottom in merged],  # one column a name
        )
        if _is_filled(cells)
    ]
    if not tops:
        raise InputError(f"{path} needs {layout.needs}, but its visible sheets are empty.")
    rating, sheet, line, cells = max(tops, key=lambda top: top[0])
    header = layout.checked_header(path, map(cell_text, cells))
    if others := {top[1].title: None for top in tops if top[0] == rating and top[1] is not sheet}:
        warn(
            f"{path}: only the sheet {sheet.title} is read, and not {listed(others)}. To read "
            "another, move it to the front."
        )
    return sheet, line, header


def _rows(path: Path, sheet: Any) -> Iterator[_Row]:
    """Yield a sheet's rows of values.

    A formula that no spreadsheet has computed is read as typed: pandas makes one of "=x".
    """
    from openpyxl.cell.read_only import EMPTY_CELL

    formulas = _formulas(path, sheet.title)
    sheet.reset_dimensions()  # some programs state them wrongly
    for line, cells in enumerate(sheet.iter_rows(), 1):
        values = list(map(_value, cells))
        blank = [i for i, c in enumerate(cells) if c.value is None and c is not EMPTY_CELL]
        if uncomputed := [i for i in blank if cells[i].data_type == "n"]:
            typed = next(row for number, row in formulas if number == line)
            for i in uncomputed:
                values[i] = cell_text(typed[i])
        yield line, values


def _formulas(path: Path, title: str) -> Iterator[tuple[int, tuple[Any, ...]]]:
    with _opened(path, values=False) as book:
        book.wb[title].reset_dimensions()
        yield from enumerate(book.wb[title].iter_rows(values_only=True), 1)


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value)
    if type(value) is int and _PADDED.fullmatch(cell.number_format):
        return f"{value:0{len(cell.number_format)}d}"
    return "" if value is None else value
