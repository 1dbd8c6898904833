"""Numbers as people and spreadsheets type them."""

import collections
import contextlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from keras_selcurr.data.tables.table import Layout, Table, place
from keras_selcurr.errors import InputError
from keras_selcurr.names import boolean, plain

# By header: an array of floats, or cells, each of which is a text or a list of numbers.
Columns = Mapping[str, Sequence[Any] | np.ndarray]

# 1,234 and 1.234 do not show whether their mark is for thousands or for decimals.
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., \u00a0\u202f'’])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_ITEM = re.compile(r"(.+)\[\d+\]", re.DOTALL)
_NAMES = {",": "comma", ".": "point"}
_CURRENCIES = "$€£¥₹"
# As people and programs mark a gap among a model's inputs, in lower case.
GAPS = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "unknown", "missing"}
    | {"?", "-", "--", "."}
)
# So many different numbers, beside so few words or so small a share of them, are no categories.
_MANY_NUMBERS, _FEW_WORDS, _STRAY_SHARE = 20, 3, 0.05


class StoredNumber(str):
    """The text of a number that the file stores as one, so that its point marks decimals."""

    __slots__ = ()


class _Census:
    """Counts the numbers and the words in a column, to tell whether it is one of numbers."""

    def __init__(self) -> None:
        self._cells, self._kinds = [0, 0], (set[str](), set[str]())

    @property
    def words(self) -> int:
        return self._cells[True]

    def add(self, cell: str, count: int, is_word: bool) -> None:
        self._cells[is_word] += count
        if len(self._kinds[is_word]) <= _MANY_NUMBERS:
            self._kinds[is_word].add(cell)

    @property
    def has_words(self) -> bool:
        """Whether the column holds words, and not numbers with a few slips among them."""
        (numbers, words), (different, spellings) = self._cells, map(len, self._kinds)
        are_slips = words < numbers * (1 if spellings <= _FEW_WORDS else _STRAY_SHARE)
        return words > 0 and not (are_slips and different > _MANY_NUMBERS)


class NumberReader:
    """Reads a table's numeric columns a part at a time, each in one way throughout the table.

    `parts` goes through the whole table, so that a late cell can show what an early 1.234 means.
    Without `decimal_comma`, a number such as 0,25 has to show that commas mark decimals.
    """

    def __init__(
        self,
        source: Path | str,
        layout: Layout,
        parts: Callable[[], Iterable[Columns]],
        decimal_comma: bool = False,
    ) -> None:
        self._source, self._layout, self._decimal_comma = source, layout, decimal_comma
        # By mark, the columns in which some cell plainly uses it so.
        self._thousands = collections.defaultdict[str, set[str]](set)
        self._decimals = collections.defaultdict[str, set[str]](set)
        self._lengths = collections.defaultdict[str, collections.Counter[int]](collections.Counter)
        self._censuses = collections.defaultdict[str, _Census](_Census)
        self._is_plain = all(_floats(list(part.values()), 2) is not None for part in parts())
        if not self._is_plain:
            for part in parts():
                for name, cells in part.items():
                    self._survey(name, cells)
        self._worded = [
            name
            for name, census in self._censuses.items()
            if census.has_words and census.words > sum(self._lengths.get(name, {}).values())
        ]
        for columns in (*self._thousands.values(), *self._decimals.values()):
            columns.difference_update(self._worded)

    def table(
        self,
        texts: dict[str, list[str]],
        columns: Columns,
        lines: Sequence[int] | np.ndarray,
        header: Sequence[str],
    ) -> Table:
        """Make a Table of one part. Columns that turned out to hold words join the `texts`."""
        words = {name: list(map(str, columns[name])) for name in self._worded}
        numeric = {name: cells for name, cells in columns.items() if name not in words}
        return Table(self._source, texts | words, self._read(numeric, lines), lines, header)

    def _read(self, columns: Columns, lines: Sequence[int] | np.ndarray) -> dict[str, np.ndarray]:
        """Read one part. A column of lists gives a column for each of their items."""
        if self._is_plain:
            return dict(zip(columns, np.array(list(columns.values()), float), strict=True))
        numbers: dict[str, np.ndarray] = {}
        for name, cells in columns.items():
            if name in self._lengths:
                items = self._items(name, cells, lines)
                if twice := next((item for item in items if item in columns), None):
                    raise InputError(f"{self._source} has both {name} and {twice}. Rename one.")
                numbers |= items
                continue
            is_usual = _is_read(cells) or self._meaning(name, ".") == "decimals"
            if not is_usual or (values := _floats(cells, 1)) is None:
                rows = zip(cells, lines, strict=True)
                values = np.array([self._number(name, cell, line) for cell, line in rows], float)
            numbers[name] = values
        return numbers

    def _survey(self, name: str, cells: Any) -> None:
        if _is_read(cells):
            return
        is_open = self._layout.may_be_words(plain(name))
        if self._layout.lists and not plain(name).startswith(self._layout.class_prefixes):
            lengths = [_length(cell, is_open) for cell in cells]
            if any(lengths):
                self._lengths[name].update(filter(None, lengths))
                cells = [cell for cell, length in zip(cells, lengths, strict=True) if not length]
        for typed, count in collections.Counter(c for c in cells if isinstance(c, str)).items():
            if is_open and not is_gap(typed):
                self._censuses[name].add(typed, count, is_word := not is_number(typed))
                if is_word:
                    continue
            cell = _bare(typed)
            if not _EITHER.fullmatch(cell):
                if grouped := _GROUPED.fullmatch(cell):
                    self._thousands[grouped[1]].add(name)
                    cell = cell.replace(grouped[1], "")
                for mark in re.findall(r"\d([.,])\d", cell):
                    self._decimals[mark].add(name)

    def _meaning(self, name: str, mark: str) -> str | None:
        """Say what the mark in 1.234 or 1,234 means, by this column or else by all the others."""
        thousands, decimals = name in self._thousands[mark], name in self._decimals[mark]
        if not (thousands or decimals):
            thousands, decimals = bool(self._thousands[mark]), bool(self._decimals[mark])
        if thousands:
            return None if decimals else "thousands"
        is_usual = self._decimal_comma if mark == "," else not self._decimals[","]
        return "decimals" if decimals or is_usual else None

    def _number(self, name: str, cell: Any, line: int) -> float:
        if isinstance(cell, StoredNumber):
            return float(cell)
        cell = str(cell).strip()
        digits = _bare(cell)
        if either := _EITHER.fullmatch(digits):
            mark = either[1]
            if (meaning := self._meaning(name, mark)) is None:
                self._refuse(
                    line,
                    f"{name} is {cell}, where the {_NAMES[mark]} may mark thousands or decimals. "
                    f"Write {cell.replace(mark, '')} or {digits.replace(',', '.')}0.",
                )
            if meaning == "thousands":
                digits = digits.replace(mark, "")
        elif grouped := _GROUPED.fullmatch(digits):
            digits = digits.replace(grouped[1], "")
        try:
            return float(digits.replace(",", ".")) / (100 if cell.endswith("%") else 1)
        except ValueError:
            if (value := boolean(cell)) is not None:
                return value
        if not cell or self._takes_gaps(name, cell):
            return np.nan
        if not self._layout.lenient:
            advice = self._layout.advice(name, cell)
            self._refuse(line, f"{name} must be a number, got {cell[:40]!r}. {advice}")
        return np.inf

    def _takes_gaps(self, name: str, cell: str) -> bool:
        layout = self._layout
        return layout.lists and is_gap(cell) and not plain(name).startswith(layout.class_prefixes)

    def _items(self, name: str, cells: Any, lines: Any) -> dict[str, np.ndarray]:
        [(length, _)] = self._lengths[name].most_common(1)
        values = np.full((len(cells), length), np.nan)
        for row, cell in enumerate(cells):
            items = _floats(_list(cell), 1)
            if items is not None and len(items) == length:
                values[row] = items
            elif is_gap(str(cell)):
                continue
            elif self._layout.lenient:
                values[row] = np.inf
            else:
                got = f"a list of {len(items):,}" if items is not None and len(items) else ""
                self._refuse(
                    lines[row],
                    f"{name} must be a flat list of {length:,} numbers in every row, got "
                    f"{got or repr(str(cell)[:40])}. Mend the row, or leave the column out with "
                    "the setting data.ignore_columns.",
                )
        return {f"{name}[{place}]": column for place, column in enumerate(values.T)}

    def _refuse(self, line: int, problem: str) -> NoReturn:
        raise InputError(f"{place(self._source, line)}: {problem}".strip())


def list_column(feature: str) -> str | None:
    """Return the column of lists that a feature such as `embedding[3]` may come from."""
    return item[1] if (item := _ITEM.fullmatch(feature)) else None


def is_gap(cell: str) -> bool:
    return cell.strip().lower() in GAPS


def is_number(cell: str) -> bool:
    """Return whether a cell is a number or a boolean, in any way of writing those."""
    digits = _bare(cell)
    try:
        float(digits.replace(",", "."))
    except ValueError:
        return bool(_GROUPED.fullmatch(digits)) or boolean(digits) is not None
    return True


def _bare(cell: str) -> str:
    cell = cell.strip().replace("−", "-").removesuffix("%").strip(_CURRENCIES).strip()
    return "-" + cell[1:].lstrip(_CURRENCIES) if cell.startswith("-") else cell


def _is_read(cells: Any) -> bool:
    return isinstance(cells, np.ndarray)


def _floats(cells: Any, dimensions: int) -> np.ndarray | None:
    """Convert cells that are all numbers as Python writes them, or return None."""
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        values = np.asarray(cells, float)
        if values.ndim == dimensions or not len(values):
            return values
    return None


def _length(cell: Any, may_be_words: bool) -> int:
    """Return the length of a cell that is a list, but 0 for a list of words where those may be."""
    items = _list(cell)
    return 0 if len(items) and may_be_words and _floats(items[:1], 1) is None else len(items)


def _list(cell: Any) -> Sequence[Any]:
    """Return a cell's items if it is a list, or one that JSON or NumPy wrote as text."""
    if not isinstance(cell, str):
        return cell
    if not ((text := cell.strip()).startswith("[") and text.endswith("]")):
        return ()
    for word, number in (("null", "nan"), ("true", "1"), ("false", "0")):
        text = text.replace(word, number)
    return text[1:-1].replace(",", " ").split()
