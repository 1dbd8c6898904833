"""An Excel workbook, with each cell as the CSV that Excel saves would have it."""

import contextlib
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.parsers import expat

from keras_selcurr import limits
from keras_selcurr.data.tables.cells import cell_text, parts_of_rows
from keras_selcurr.data.tables.lines import damaged
from keras_selcurr.data.tables.rows import TITLE_LINES, Row, under_header
from keras_selcurr.data.tables.table import Layout, Table
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import plain
from keras_selcurr.progress import warn

# A format that shows 7 as 007.
_PADDED = re.compile(r"00+")
# _x000D_ stands for a character that XML cannot hold, and _x005F_ for the _ that begins such text.
_ESCAPE = re.compile(r"_x(005F|00[01][\dA-F]|D[89A-F][\dA-F]{2}|FFF[EF])_", re.IGNORECASE)
# pandas and openpyxl write no shared strings and escape nothing, so there _x0010_ is as typed.
_INLINE_ESCAPE = re.compile(r"_x(005F|00[01][A-F]|D[89A-F][\dA-F]{2})_", re.IGNORECASE)


class _Merged(NamedTuple):
    """The columns and rows of a merged cell, counted from 1, with both ends."""

    left: int
    top: int
    right: int
    bottom: int

    def first_column(self) -> "_Merged":
        return _Merged(self.left, self.top, self.left, self.bottom)


def workbook_parts(path: Path, layout: Layout) -> Iterator[Table]:
    """Read the visible sheet whose header suits the layout best."""
    with _opened(path, values=True) as book:
        sheets = {s: _merged(book, s) for s in book.wb.worksheets if s.sheet_state == "visible"}
        escape = _ESCAPE if book.shared_strings else _INLINE_ESCAPE
        sheet, above, header = _find_header(path, sheets, escape, layout)
        named = [column for column, name in enumerate(header, 1) if name]
        # A cell across the whole table is a heading, and no value of every column.
        merged = [
            m.first_column() if m.left <= named[0] and m.right >= named[-1] else m
            for m in sheets[sheet]
            if m.top > above
        ]
        rows = _unmerged((row for row in _rows(path, sheet, escape) if row[0] > above), merged)
        # Cells under no header are notes in the margin, which no separator can have shifted.
        cut = ((line, cells[: len(header)]) for line, cells in rows)
        filled = (row for row in cut if "".join(row[1]).strip())
        yield from parts_of_rows(path, header, under_header(path, filled, header), layout)


@contextlib.contextmanager
def _opened(path: Path, values: bool) -> Iterator[Any]:
    """Open a workbook with its strings as they are stored, and yield openpyxl's reader of it."""
    from openpyxl.cell.text import Text  # slow to import
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
    from openpyxl.xml.functions import iterparse

    class Reader(ExcelReader):
        def read_strings(self) -> None:
            # openpyxl's own drops every "x005F_", after which text and escapes look alike.
            if part := self.package.find(SHARED_STRINGS):
                with self.archive.open(part.PartName[1:]) as source:
                    for _, node in iterparse(source):
                        if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                            self.shared_strings.append(Text.from_tree(node).content)
                            node.clear()

    with _reading(path), path.open("rb") as stream:
        size = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
        if size > limits.WORKBOOK_BYTES:
            raise InputError(
                f"A workbook may unpack to {limits.WORKBOOK_BYTES // 2**30} GB, but {path} takes "
                f"{size / 2**30:,.1f} GB. Save the table as .csv or .parquet."
            )
        with warnings.catch_warnings(action="ignore"):  # of styles and features that it drops
            book = Reader(stream, read_only=True, data_only=values)
            book.read()
        yield book


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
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
            found.append(_Merged(*ends))

    parser = expat.ParserCreate()
    parser.StartElementHandler = note
    part = next(link.target for each, link in book.parser.find_sheets() if each.name == sheet.title)
    with book.archive.open(part) as source:
        parser.ParseFile(source)
    return found


def _unmerged(rows: Iterable[Row], merged: list[_Merged]) -> Iterator[Row]:
    """Copy each merged cell to all that it covers, in the rows that have a cell of their own."""
    waiting, values = sorted(merged, key=lambda m: -m.top), dict[_Merged, str]()
    for line, cells in rows:
        while waiting and waiting[-1].top <= line:
            begun = waiting.pop()
            values[begun] = cells[begun.left - 1] if begun.left <= len(cells) else ""
        values = {m: value for m, value in values.items() if m.bottom >= line}
        if any(cells):
            for m, value in values.items():
                cells += [""] * (m.right - len(cells))
                cells[m.left - 1 : m.right] = [value] * (m.right - m.left + 1)
        yield line, cells


def _find_header(
    path: Path, sheets: dict[Any, list[_Merged]], escape: re.Pattern[str], layout: Layout
) -> tuple[Any, int, list[str]]:
    tops = [
        (layout.is_header({plain(cell.strip()) for cell in cells}), sheet, line, cells)
        for sheet, merged in sheets.items()
        for line, cells in _unmerged(
            itertools.islice(_rows(path, sheet, escape), TITLE_LINES),
            [m.first_column() for m in merged],  # a name belongs to one column
        )
        if any(cells)
    ]
    if not tops:
        raise InputError(f"{path} needs {layout.needs}, but its visible sheets are empty.")
    rating, sheet, line, cells = max(tops, key=lambda top: top[0])
    header = layout.checked_header(path, cells)
    if others := {top[1].title: None for top in tops if top[0] == rating and top[1] is not sheet}:
        warn(
            f"{path}: only the sheet {sheet.title} is read, and not {listed(others)}. To read "
            "another, move it to the front."
        )
    return sheet, line, header


def _rows(path: Path, sheet: Any, escape: re.Pattern[str]) -> Iterator[Row]:
    """Yield a sheet's rows as text.

    A formula that no spreadsheet has computed is read as typed: pandas makes one of "=x".
    """
    from openpyxl.cell.read_only import EMPTY_CELL

    formulas = _formulas(path, sheet.title)
    sheet.reset_dimensions()  # some programs state them wrongly
    for line, cells in enumerate(sheet.iter_rows(), 1):
        texts = [_shown(cell, escape) for cell in cells]
        blank = [i for i, c in enumerate(cells) if c.value is None and c is not EMPTY_CELL]
        if uncomputed := [i for i in blank if cells[i].data_type == "n"]:
            typed = next(row for number, row in formulas if number == line)
            for i in uncomputed:
                texts[i] = cell_text(typed[i])
        yield line, texts


def _formulas(path: Path, title: str) -> Iterator[tuple[int, tuple[Any, ...]]]:
    with _opened(path, values=False) as book:
        book.wb[title].reset_dimensions()
        yield from enumerate(book.wb[title].iter_rows(values_only=True), 1)


def _shown(cell: Any, escape: re.Pattern[str]) -> str:
    value = cell.value
    if isinstance(value, str):
        value = escape.sub(lambda found: chr(int(found[1], 16)), value)
    if type(value) is int and _PADDED.fullmatch(cell.number_format):
        return f"{value:0{len(cell.number_format)}d}"
    return cell_text(value)
