"""A table's columns, as texts and numbers."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np

from keras_selcurr import names
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import plain
from keras_selcurr.tables.rows import find_header, read_lines, read_rows

_TITLE_LINES = 30
_CHUNK_CELLS = 20_000
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Table:
    """Columns under their headers as typed, less outer spaces, and each row's line in the file."""

    path: Path
    texts: dict[str, list[str]]
    numbers: dict[str, np.ndarray]
    lines: list[int]

    def header(self, name: str) -> str | None:
        """The header that is `name` in any spelling."""
        found = [h for h in (*self.texts, *self.numbers) if plain(h) == plain(name)]
        if len(found) > 1:
            raise InputError(f"{self.path} has the columns {listed(found)}. Keep one of them.")
        return found[0] if found else None

    def filled(self, name: str) -> list[str] | None:
        """A column without outer spaces, in which every row must have a value."""
        header = self.header(name)
        if header is None:
            return None
        cells = [cell.strip() for cell in self.texts[header]]
        if "" in cells:
            self.refuse(cells.index(""), f"{header} is empty. Fill it in, or delete the row.")
        return cells

    def class_columns(self, prefix: str, labels: Sequence[str]) -> tuple[list[str], np.ndarray]:
        """The classes that headers such as `votes_cat` name, spelt as `labels` spells them."""
        headers = [header for header in self.numbers if plain(header).startswith(prefix)]
        if not headers:
            return [], np.empty((len(self.lines), 0))
        typed = [header[len(prefix) :] for header in headers]
        classes = names.name_classes(self.path, typed, sort=False)[0]
        if len(classes) < len(headers):
            raise InputError(f"{self.path} has two columns for one class among {listed(headers)}.")
        spelt = set(labels)
        for label, place in zip(labels, names.find_classes(labels, classes), strict=True):
            if place >= 0 and classes[place] not in spelt:
                classes[place] = label
        return classes, np.column_stack([self.numbers[header] for header in headers])

    def refuse(self, row: int, problem: str) -> NoReturn:
        raise InputError(f"{self.path}, line {self.lines[row]}: {problem}")


def read_table(
    path: Path,
    needs: str,
    is_header: Callable[[set[str]], bool],
    is_numeric: Callable[[str], bool] = lambda _: False,
    class_prefixes: tuple[str, ...] = (),
) -> Table:
    """Read the table below the first row that `is_header` accepts.

    Both tests see `plain` names. `needs` describes the header for the error message.
    Columns that begin with one of `class_prefixes` are numeric too. An empty numeric cell is NaN.
    """
    stream_lines = read_lines(path)
    top = list(itertools.islice(stream_lines, _TITLE_LINES))
    start, separator, header = find_header(path, top, needs, is_header)
    plains = list(map(plain, header))
    for prefix in class_prefixes:
        names.check_class_count(path, sum(name.startswith(prefix) for name in plains))
    below = itertools.chain(top[start + 1 :], stream_lines)
    rows = read_rows(path, below, separator, header, start + 2)
    named = {i: is_numeric(n) or n.startswith(class_prefixes) for i, n in enumerate(plains) if n}
    numeric = [i for i, is_number in named.items() if is_number]
    texts: dict[int, list[str]] = {i: [] for i, is_number in named.items() if not is_number}
    lines: list[int] = []
    blocks = []
    while chunk := list(itertools.islice(rows, max(1, _CHUNK_CELLS // len(header)))):
        at, cells = zip(*chunk, strict=True)
        columns = list(zip(*cells, strict=True))
        lines += at
        for i, column in texts.items():
            column += columns[i]
        blocks.append(_numbers(path, {header[i]: columns[i] for i in numeric}, at, separator))
    if not lines:
        raise InputError(f"{path} has a header but no rows.")
    numbers = np.concatenate(blocks, axis=1)
    return Table(
        path,
        {header[i]: column for i, column in texts.items()},
        {header[i]: column for i, column in zip(numeric, numbers, strict=True)},
        lines,
    )


def _numbers(
    path: Path, columns: dict[str, tuple[str, ...]], lines: Sequence[int], separator: str
) -> np.ndarray:
    try:
        return np.array(list(columns.values()), float).reshape(len(columns), len(lines))
    except ValueError:
        pass
    commas = [cell.strip() for column in columns.values() for cell in column if "," in cell]
    # Semicolons separate cells where the comma is the decimal mark. Elsewhere, a number such as
    # 0,25 has to show it.
    decimal = separator == ";" or not all(map(_MAYBE_THOUSANDS.fullmatch, commas))

    def number(cell: str, name: str, line: int) -> float:
        where = f"{path}, line {line}: {name}"
        if "," in cell and not decimal:
            raise InputError(
                f"{where} is {cell}, where the comma may mark thousands or decimals. "
                f"Write {cell.replace(',', '')} or {cell.replace(',', '.')}."
            )
        try:
            value = float(cell.replace(",", ".").replace("−", "-").removesuffix("%") or "nan")
        except ValueError:
            raise InputError(f"{where} must be a number, got {cell[:40]!r}.") from None
        return value / 100 if cell.endswith("%") else value

    return np.array(
        [
            [number(cell.strip(), name, line) for cell, line in zip(column, lines, strict=True)]
            for name, column in columns.items()
        ]
    )
