"""A table's columns as texts and numbers, and the column `truth` that people fill in."""

import collections
import re
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np

from keras_selcurr import names
from keras_selcurr.data.tables.lines import unescape
from keras_selcurr.errors import InputError, listed
from keras_selcurr.files import UTF8
from keras_selcurr.names import plain

# What pandas calls a column with no header, such as the index that it saved.
_UNNAMED = re.compile(r"Unnamed: \d+")
TRUTH = "truth"
# Beside `label`, these tell `predict`'s output and the server's log from ordinary data.
ANSWER_SIGNS = frozenset({"input", "confidence", "accept"})


@dataclass(frozen=True)
class Layout:
    """What a reader wants of a table. The functions see `plain` names.

    Of the first lines, the one that `is_header` rates highest, and above 0, is the header; `needs`
    describes it. `is_numeric` takes a name and the whole header. Columns that begin with one of
    `class_prefixes` are numeric too. `advice` takes a column and a cell in it that is no number.
    The `kept` columns are given as text even if they are numeric too. `encoding` is as for
    `read_lines`. If `lenient`, a cell that is no number counts as infinite. With `lists`, a
    numeric column may hold lists, whose items become the columns `name[0]`, `name[1]` and so on,
    and words such as NA for its gaps. One that `may_be_words` is given as text if it has others.
    """

    needs: str
    is_header: Callable[[set[str]], float]
    is_numeric: Callable[[str, set[str]], bool] = lambda *_: False
    class_prefixes: tuple[str, ...] = ()
    advice: Callable[[str, str], str] = lambda *_: ""
    encoding: str | None = UTF8
    kept: frozenset[str] = frozenset()
    lenient: bool = False
    lists: bool = False
    may_be_words: Callable[[str], bool] = lambda _: False

    def checked_header(self, source: object, columns: Iterable[object]) -> list[str]:
        header = [names.well_formed(str(name)).strip() for name in columns]
        if self.is_header(set(map(plain, header))) <= 0:
            present = listed((name[:40] for name in header if name), 20) or "no columns"
            raise InputError(f"{source} needs {self.needs}, but has {present}.")
        return header

    def columns(self, source: object, header: list[str]) -> tuple[list[int], list[int]]:
        """Return the places of the text columns and of the numeric ones, but for unnamed ones."""
        if twice := [name for name, k in collections.Counter(header).items() if name and k > 1]:
            raise InputError(f"{source} has two columns {listed(twice)}. Keep one of them.")
        named = {i: plain(n) for i, n in enumerate(header) if is_named(n)}
        for prefix in self.class_prefixes:
            names.check_class_count(source, sum(n.startswith(prefix) for n in named.values()))
        present = set(named.values())
        numeric = {
            i
            for i, name in named.items()
            if name.startswith(self.class_prefixes) or self.is_numeric(name, present)
        }
        return [i for i in named if i not in numeric or named[i] in self.kept], sorted(numeric)


@dataclass(frozen=True)
class Table:
    """Columns under their headers as typed, less outer spaces. An empty numeric cell is NaN.

    `lines` has each row's line in a file, or its position in a data frame. `order` has the whole
    header, with any columns that have no name.
    """

    source: Path | str
    texts: dict[str, list[str]]
    numbers: dict[str, np.ndarray]
    lines: Sequence[int] | np.ndarray
    order: Sequence[str] = ()

    @classmethod
    def joined(cls, parts: list["Table"]) -> "Table":
        if len(parts) == 1:
            return parts[0]
        first = parts[0]
        return cls(
            first.source,
            {name: [cell for part in parts for cell in part.texts[name]] for name in first.texts},
            {name: np.concatenate([p.numbers[name] for p in parts]) for name in first.numbers},
            np.concatenate([part.lines for part in parts]),
            first.order,
        )

    def take(self, rows: np.ndarray) -> "Table":
        texts = {name: [cells[row] for row in rows] for name, cells in self.texts.items()}
        numbers = {name: values[rows] for name, values in self.numbers.items()}
        return Table(self.source, texts, numbers, np.asarray(self.lines)[rows], self.order)

    @property
    def folder(self) -> Path:
        """Where the table's relative paths begin."""
        return self.source.parent if isinstance(self.source, Path) else Path()

    def header(self, name: str) -> str | None:
        """Return the header that is `name` in any spelling."""
        found = [h for h in self.texts | self.numbers if plain(h) == plain(name)]
        if len(found) > 1:
            raise InputError(f"{self.source} has the columns {listed(found)}. Keep one of them.")
        return found[0] if found else None

    def filled(self, name: str) -> list[str] | None:
        """Return a column without outer spaces, and refuse a row that has no value in it."""
        header = self.header(name)
        if header is None:
            return None
        cells = [cell.strip() for cell in self.texts[header]]
        if "" in cells:
            self.refuse(cells.index(""), f"{header} is empty. Fill it in, or delete the row.")
        return cells

    def class_columns(self, prefix: str, labels: Sequence[str]) -> tuple[list[str], np.ndarray]:
        """Return the classes that headers such as `votes_cat` name, and those columns.

        Each class is spelt as in `labels`.
        """
        headers = [header for header in self.numbers if plain(header).startswith(prefix)]
        if not headers:
            return [], np.empty((len(self.lines), 0))
        typed = [header[len(prefix) :] for header in headers]
        classes = names.name_classes(self.source, typed, sort=False)[0]
        if len(classes) < len(headers):
            raise InputError(
                f"{self.source} has two columns for one class among {listed(headers)}."
            )
        spelt = set(labels)
        for label, found in zip(labels, names.find_classes(labels, classes), strict=True):
            if found >= 0 and classes[found] not in spelt:
                classes[found] = label
        return classes, np.column_stack([self.numbers[header] for header in headers])

    def place(self, row: int) -> str:
        return place(self.source, self.lines[row])

    def refuse(self, row: int, problem: str) -> NoReturn:
        raise InputError(f"{self.place(row)}: {problem}")


def is_named(header: str) -> bool:
    return bool(header) and not _UNNAMED.fullmatch(header)


def place(source: Path | str, line: int) -> str:
    return f"{source}, {unit(source)} {line}"


def unit(source: Path | str) -> str:
    has_lines = isinstance(source, Path) and source.suffix.lower() not in (".xlsx", ".parquet")
    return "line" if has_lines else "row"


def is_answers(columns: Set[str]) -> bool:
    """Return whether these plain headers are those of a model's answers, or some of them."""
    signs = len(ANSWER_SIGNS & columns)
    return signs > 0 if TRUTH in columns else signs > 1 and "label" in columns


def checked_labels(table: Table, column: str, classes: Sequence[str]) -> list[str]:
    """Return what people wrote in a column, with "" for each row that they have not checked.

    A word such as NA means that, unless it is one of the `classes`.
    """
    header = table.header(column)
    cells = table.texts.get(header or "", [""] * len(table.lines))
    typed = {cell: unescape(cell).strip() for cell in set(cells)}
    blank = [cell for cell, text in typed.items() if names.spelling(text).lower() in names.BLANKS]
    places = names.find_classes([typed[cell] for cell in blank], classes)
    typed |= {cell: "" for cell, place in zip(blank, places, strict=True) if place < 0}
    return [typed[cell] for cell in cells]
