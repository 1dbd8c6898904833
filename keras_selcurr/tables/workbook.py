"""An Excel workbook, with each cell as the CSV that Excel saves would have it."""

import contextlib
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_selcurr import limits
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import plain
from keras_selcurr.progress import warn
from keras_selcurr.tables.cells import cell_text, parts_of_rows
from keras_selcurr.tables.lines import damaged
from keras_selcurr.tables.rows import TITLE_LINES, Row, under_header
from keras_selcurr.tables.table import Layout, Table

# A format that shows 7 as 007.
_PADDED = re.compile(r"00+")


def workbook_parts(path: Path, layout: Layout) -> Iterator[Table]:
    """Of the visible sheet whose header suits the layout best."""
    with _opened(path, values=True) as book:
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        sheet, above, header = _find_header(path, sheets, layout)
        rows = (row for row in _rows(path, sheet) if row[0] > above)
        # Cells under no header are notes in the margin, which no separator can have shifted.
        cut = ((line, cells[: len(header)]) for line, cells in rows)
        filled = (row for row in cut if "".join(row[1]).strip())
        yield from parts_of_rows(path, header, under_header(path, filled, header), layout)


@contextlib.contextmanager
def _opened(path: Path, values: bool) -> Iterator[Any]:
    import openpyxl  # slow to import

    with _reading(path), path.open("rb") as stream:
        size = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
        if size > limits.WORKBOOK_BYTES:
            raise InputError(
                f"A workbook may unpack to {limits.WORKBOOK_BYTES // 2**30} GB, but {path} takes "
                f"{size / 2**30:,.1f} GB. Save the table as .csv or .parquet."
            )
        with warnings.catch_warnings(action="ignore"):  # of styles and features that it drops
            book = openpyxl.load_workbook(stream, read_only=True, data_only=values)
        yield book


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged file can make the parser raise almost anything
        raise damaged(path, "unprotected .xlsx", error) from error


def _find_header(path: Path, sheets: list[Any], layout: Layout) -> tuple[Any, int, list[str]]:
    tops = [
        (layout.is_header({plain(cell.strip()) for cell in cells}), sheet, line, cells)
        for sheet in sheets
        for line, cells in itertools.islice(_rows(path, sheet), TITLE_LINES)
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


def _rows(path: Path, sheet: Any) -> Iterator[Row]:
    """A formula that no spreadsheet has computed is read as typed: pandas makes one of "=x"."""
    from openpyxl.cell.read_only import EMPTY_CELL

    formulas = _formulas(path, sheet.title)
    sheet.reset_dimensions()  # some programs state them wrongly
    for line, cells in enumerate(sheet.iter_rows(), 1):
        texts = [_shown(cell) for cell in cells]
        blank = [i for i, c in enumerate(cells) if c.value is None and c is not EMPTY_CELL]
        if uncomputed := [i for i in blank if cells[i].data_type == "n"]:
            typed = next(row for number, row in formulas if number == line)
            for i in uncomputed:
                texts[i] = cell_text(typed[i])
        yield line, texts


def _formulas(path: Path, title: str) -> Iterator[tuple[int, tuple[Any, ...]]]:
    with _opened(path, values=False) as book:
        book[title].reset_dimensions()
        yield from enumerate(book[title].iter_rows(values_only=True), 1)


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str) and "_x" in value:
        from openpyxl.utils.escape import unescape

        return str(unescape(value))
    if type(value) is int and _PADDED.fullmatch(cell.number_format):
        return f"{value:0{len(cell.number_format)}d}"
    return cell_text(value)
