"""A table's cells as they were given, and the column `truth` that people fill in."""

import collections
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import numpy as np

from keras_selcurr import names
from keras_selcurr.data.tables.cells import Cells
from keras_selcurr.data.tables.lines import unescape
from keras_selcurr.errors import InputError, listed
from keras_selcurr.files import UTF8
from keras_selcurr.names import plain
from keras_selcurr.selection.answers import CHECK

# What pandas calls a column with no header, such as the index that it saved.
_UNNAMED = re.compile(r"Unnamed: \d+")
# The header is looked for in this number of lines.
TITLE_LINES = 30
PART_CHARACTERS = 2**20  # A file is read in parts of about this size.
TRUTH = "truth"
_MARKS = {"yes": True, "1": True, "no": False, "0": False, "": False}
# Beside `label`, these tell `predict`'s output and the server's log from ordinary data.
ANSWER_SIGNS = frozenset({"input", "confidence", "accept"})


class NoRowsError(InputError):
    """A table has only its header."""


@dataclass(frozen=True)
class Layout:
    """How a table's header is known, and the `encoding` of its file, as for `read_lines`.

    Of the first lines, the one whose `plain` names `is_header` rates highest, and above 0, is the
    header. `needs` describes it.
    """

    needs: str
    is_header: Callable[[set[str]], float]
    encoding: str | None = UTF8

    def checked_header(self, source: object, columns: Iterable[object]) -> list[str]:
        header = [names.well_formed(str(name)).strip() for name in columns]
        if self.is_header(set(map(plain, header))) <= 0:
            present = listed((name[:40] for name in header if name), 20) or "no columns"
            raise InputError(f"{source} needs {self.needs}, but has {present}.")
        return header


@dataclass(frozen=True, eq=False)
class Table:
    """The `columns` under their headers in `order`, which are as typed, less outer spaces.

    `lines` has each row's line in a file, or its position in a data frame. Only a CSV has a
    `separator`.
    """

    source: Path | str
    order: list[str]
    columns: list[Cells]
    lines: np.ndarray
    separator: str = ""

    @classmethod
    def joined(cls, parts: Sequence["Table"]) -> "Table":
        columns = list(map(Cells.joined, zip(*(part.columns for part in parts), strict=True)))
        return replace(parts[0], columns=columns, lines=np.concatenate([p.lines for p in parts]))

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: np.ndarray) -> "Table":
        return replace(self, columns=[c.take(rows) for c in self.columns], lines=self.lines[rows])

    def having(self, columns: Mapping[str, Cells]) -> "Table":
        """Return the same rows with other columns."""
        return replace(self, order=list(columns), columns=list(columns.values()))

    def without(self, unwanted: Iterable[str]) -> "Table":
        left_out = set(map(plain, unwanted))
        kept = [place for place, header in enumerate(self.order) if plain(header) not in left_out]
        order, columns = [self.order[at] for at in kept], [self.columns[at] for at in kept]
        return replace(self, order=order, columns=columns)

    @cached_property
    def named(self) -> dict[str, list[Cells]]:
        """The columns under each header, but for those that have no name."""
        found = collections.defaultdict(list)
        for header, cells in zip(self.order, self.columns, strict=True):
            if is_named(header):
                found[header].append(cells)
        return dict(found)

    @property
    def folder(self) -> Path:
        """Where the table's relative paths begin."""
        return self.source.parent if isinstance(self.source, Path) else Path()

    def header(self, name: str) -> str | None:
        """Return the header that is `name` in any spelling."""
        found = [header for header in self.named if plain(header) == plain(name)]
        if len(found) > 1:
            raise InputError(f"{self.source} has the columns {listed(found)}. Keep one of them.")
        return found[0] if found else None

    def cells(self, header: str) -> Cells:
        """Return the column under a header, which may stand twice only with the same cells."""
        first, *others = self.named[header]
        if any(other.texts != first.texts for other in others):
            raise InputError(f"{self.source} has two columns {header}. Keep one of them.")
        return first

    def texts(self, name: str) -> list[str]:
        """Return the column `name` in any spelling, or empty cells if there is none."""
        header = self.header(name)
        return self.cells(header).texts if header else [""] * len(self)

    def filled(self, name: str) -> list[str] | None:
        """Return a column without outer spaces, and refuse a row that has no value in it."""
        if (header := self.header(name)) is None:
            return None
        cells = [cell.strip() for cell in self.cells(header).texts]
        if "" in cells:
            self.refuse(cells.index(""), f"{header} is empty. Fill it in, or delete the row.")
        return cells

    def shown(self, rows: Sequence[int], most: int) -> dict[str, list[str]]:
        """Return some rows of the first columns for people to read, each under its own name."""
        shown: dict[str, list[str]] = {}
        for place, (header, cells) in enumerate(zip(self.order[:most], self.columns, strict=False)):
            if is_named(header):
                name = f"{header} ({place + 1})" if header in shown else header
                shown[name] = cells.take(rows).texts
        return shown

    def place(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.lines[row]}"

    @property
    def unit(self) -> str:
        is_file = isinstance(self.source, Path)
        has_lines = is_file and Path(self.source).suffix.lower() not in (".xlsx", ".parquet")
        return "line" if has_lines else "row"

    def refuse(self, row: int, problem: str) -> NoReturn:
        raise InputError(f"{self.place(row)}: {problem}")


def is_named(header: str) -> bool:
    return bool(header) and not _UNNAMED.fullmatch(header)


def is_answers(columns: Set[str]) -> bool:
    """Return whether these plain headers are those of a model's answers, or some of them."""
    signs = len(ANSWER_SIGNS & columns)
    return signs > 0 if TRUTH in columns else signs > 1 and "label" in columns


def booleans(table: Table, name: str) -> np.ndarray:
    """Read a column of true and false, in which an empty cell is false."""
    cells, meanings = _meanings(table, name)
    if None in meanings.values():
        row = next(row for row, cell in enumerate(cells) if meanings[cell] is None)
        table.refuse(row, f"{name} must be true or false, got {cells[row].strip()[:40]!r}.")
    return np.array([meanings[cell] for cell in cells], bool)


def _meanings(table: Table, name: str) -> tuple[list[str], dict[str, bool | None]]:
    cells = table.texts(name)
    keys = {cell: names.identity(unescape(cell)) for cell in set(cells)}
    return cells, {cell: _MARKS.get(key.lower(), names.boolean(key)) for cell, key in keys.items()}


def spot_checks(table: Table) -> np.ndarray | None:
    """Return which answers `--check-share` has marked, or None if it has not been used.

    A column of that name that mostly holds other words is the user's own.
    """
    cells, meanings = _meanings(table, CHECK)
    known = [meanings[cell] is not None for cell in cells if cell.strip()]
    return booleans(table, CHECK) if 2 * sum(known) > len(known) else None


def checked_labels(table: Table, column: str, classes: Sequence[str]) -> list[str]:
    """Return what people wrote in a column, with "" for each row that they have not checked.

    A word such as NA means that, unless it is one of the `classes`.
    """
    cells = table.texts(column)
    typed = {cell: unescape(cell).strip() for cell in set(cells)}
    blank = [cell for cell, text in typed.items() if names.spelling(text).lower() in names.BLANKS]
    places = names.find_classes([typed[cell] for cell in blank], classes)
    typed |= {cell: "" for cell, place in zip(blank, places, strict=True) if place < 0}
    return [typed[cell] for cell in cells]
