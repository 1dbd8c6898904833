"""Numbers as people and spreadsheets type them."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keras_selcurr.data.columns.words import is_gap, matches
from keras_selcurr.data.tables.cells import Cells, is_numeric
from keras_selcurr.names import boolean
from keras_selcurr.runs.facts import Column

# How a cell is written. `STORED` is a fraction that its source holds as a number.
WHOLE, GAP, WORD, STORED, DURATION = range(5)
# By mark: it shows decimals, as in 0.5, or thousands, as in 1.234,5, or either, as in 1.234.
DECIMAL, THOUSANDS, EITHER = ({".": form, ",": form + 1} for form in (5, 7, 9))
FORMS = 11
_OTHER_MARK = {".": ",", ",": "."}
_MARK_NAMES = {",": "comma", ".": "point"}

_PLAIN = r"^[+-]?(\d+\.?|\d*[.,]\d+)([eE][+-]?\d+)?$"
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_SPACES = " \t\r\n\u00a0\u202f"
_CURRENCIES = "$€£¥₹"
_AROUND = f"[{_SPACES}{_CURRENCIES}]*"
_AMOUNT = rf"{_AROUND}[\d.,](.*[\d.])?{_AROUND}%?{_AROUND}"
_SIGNED = rf"^{_AROUND}([-+−]?{_AMOUNT}|\({_AMOUNT}\){_AROUND})$"
_GROUPED = {
    ".": r"^[1-9]\d{0,2}\.\d{3}((\.\d{3})+(,\d+)?|,\d+)$",
    ",": r"^[1-9]\d{0,2}((,\d\d\d?)+,\d{3}(\.\d+)?|,\d{3}\.\d+)$",  # India writes 12,34,567
}
_SPACERS = " \u00a0\u202f'’"
_SPACED = rf"^[1-9]\d{{0,2}}([{_SPACERS}]\d{{3}})+([.,]\d+)?$"
# As pandas, Python and spreadsheets write a length of time, and as ISO 8601 does.
_DURATIONS = (
    re.compile(r"(?:(-?\d+) days?,? ?\+?)?(?:(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?))?"),
    re.compile(r"P(?=T?-?\d)(?:(-?\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?"),
)
_SECONDS = 86_400, 3600, 60, 1
_ITEM = re.compile(r"(.+)\[\d+\]", re.DOTALL)
_CELLS_AT_ONCE = 2**22


class Numbers(NamedTuple):
    """Each cell's value and form. The value of a cell that may be `EITHER` is that of a decimal."""

    values: np.ndarray
    forms: np.ndarray

    @classmethod
    def stored(cls, values: np.ndarray) -> "Numbers":
        forms = np.select([np.isnan(values), values != np.floor(values)], [GAP, STORED], WHOLE)
        return cls(values, forms.astype(np.uint8))

    def read(self, column: Column) -> np.ndarray:
        values = self.values.copy()
        for mark in column.thousands:
            rows = self.forms == EITHER[mark]
            values[rows] = np.round(values[rows] * 1000)
        return values

    def refused(self, column: Column) -> np.ndarray:
        """Return which cells are no number, or none that the column reads in one way."""
        decimal = "." if column.decimal is None else column.decimal
        is_refused = np.zeros(FORMS, bool)
        is_refused[WORD], is_refused[DURATION] = True, not column.is_duration
        for mark in _OTHER_MARK:
            is_refused[EITHER[mark]] = (mark in decimal) == (mark in column.thousands)
            is_refused[THOUSANDS[mark]] = column.decimal == mark
        return is_refused[self.forms]

    def problem(self, column: Column, row: int, cell: str) -> str:
        form = self.forms[row]
        if form in (WORD, DURATION):
            return f"must be a number, got {cell[:40]!r}."
        mark = "." if form in (EITHER["."], THOUSANDS["."]) else ","
        if form == EITHER[mark]:
            return (
                f"is {cell}, where the {_MARK_NAMES[mark]} may mark thousands or decimals. Write "
                f"such numbers as {cell.replace(mark, '')}, or as {self.values[row]:.4f}."
            )
        return (
            f"is {cell[:40]}, but the model learnt it with a decimal {_MARK_NAMES[mark]}. Write "
            f"{self.values[row]:.15g}."
        )

    @staticmethod
    def shown(counts: np.ndarray) -> set[Any]:
        """Return the decimal marks that a column shows, from its count of each form."""
        return {m for m in _OTHER_MARK if counts[DECIMAL[m]] or counts[THOUSANDS[_OTHER_MARK[m]]]}

    @staticmethod
    def learnt(column: Column) -> set[Any]:
        return set(column.decimal or "")

    @classmethod
    def settled(
        cls, column: Column, counts: np.ndarray, others: set[Any], separator: str
    ) -> Column:
        """Choose a column's marks in a file: by its own cells, by `others`, or as it was stored."""
        either, stored = {mark for mark in _OTHER_MARK if counts[EITHER[mark]]}, cls.learnt(column)
        thousands, decimal = {m for m in _OTHER_MARK if counts[THOUSANDS[m]]}, cls.shown(counts)
        if not (decimal or either):
            return column
        decimal = decimal or (others if len(others) == 1 else set())
        if len(decimal) == 1:
            thousands |= either - decimal
        elif not decimal:
            # Semicolons separate cells where the comma is the decimal mark.
            usual = {";": {","}, ",": {"."}}.get(separator, set())
            is_alike = (separator == ";") == column.semicolons or usual <= stored or others
            if column.decimal is None:
                decimal = (usual or {"."}) if column.is_fitted else usual | {"."}
            elif either <= stored | set(column.thousands):
                return column if is_alike else column.with_(decimal="", thousands="")
            elif stored and not is_alike:
                decimal = usual
        return column.with_(decimal="".join(sorted(decimal)), thousands="".join(sorted(thousands)))

    @staticmethod
    def described(column: Column) -> str:
        return f"with a decimal {' or '.join(_MARK_NAMES[mark] for mark in column.decimal or '.')}"


def parse_numbers(columns: Sequence[Cells]) -> Iterator[Numbers]:
    """Parse columns of one length. Many go through Arrow together, as a table may be wide."""
    step = max(1, _CELLS_AT_ONCE // len(columns[0])) if columns else 1
    for some in (columns[start : start + step] for start in range(0, len(columns), step)):
        typed = [cells.strings.chunks for cells in some if not is_numeric(cells.type)]
        text = pa.chunked_array([chunk for chunks in typed for chunk in chunks], pa.large_string())
        parsed = zip(*(x.reshape(-1, len(some[0])) for x in _parsed(text)), strict=True)
        for cells in some:
            if (stored := cells.stored_numbers()) is not None:
                yield Numbers.stored(stored)
                continue
            values, forms = next(parsed)
            forms[(forms > DURATION) & cells.are_stored_numbers()] = STORED
            yield Numbers(values, forms)


def _parsed(text: Any) -> Numbers:
    """Parse all that is a plain number at once, and any other cell only once however often."""
    values, forms = _plain(text)
    if (rest := forms == WORD).any():
        coded = text.filter(rest).combine_chunks().dictionary_encode()
        places = coded.indices.to_numpy()
        values[rest], forms[rest] = (x[places] for x in _decorated(coded.dictionary))
    return Numbers(values, forms)


def _plain(text: Any) -> Numbers:
    """Parse digits with at most a sign, one mark and an exponent. Anything else is a `WORD`."""
    try:
        values = np.asarray(text.cast(pa.float64())).copy()
        is_number, has_comma = ~np.isnan(values), np.zeros(len(text), bool)
    except pa.ArrowInvalid:
        is_number, has_comma = matches(text, _PLAIN), np.array(pc.match_substring(text, ","))
        digits = pc.replace_substring(text, ",", ".") if has_comma.any() else text
        values = np.asarray(pc.if_else(is_number, digits, None).cast(pa.float64())).copy()
    # Only where its value has at most three decimals does the text of a number say more.
    with np.errstate(invalid="ignore", over="ignore"):
        is_short = is_number & (np.abs(values * 1000 - np.round(values * 1000)) < 1e-6)
    short, has_mark, is_either = text.filter(is_short), is_number.copy(), is_short.copy()
    has_mark[is_short] = has_comma[is_short] | np.array(pc.match_substring(short, "."))
    is_either[is_short] = matches(short, _EITHER)
    marked = np.where(is_either, np.uint8(EITHER["."]), np.uint8(DECIMAL["."])) + has_comma
    return Numbers(values, np.where(has_mark, marked, np.uint8(WORD) * ~is_number))


def _decorated(text: Any) -> Numbers:
    """Parse numbers with thousands marks, a currency, a percent sign or brackets for minus."""
    digits = pc.utf8_trim(text, f"{_SPACES}{_CURRENCIES}+-−()%")
    grouped = {mark: matches(digits, pattern) for mark, pattern in _GROUPED.items()}
    # Those who put one of these signs first mark decimals with a point.
    grouped[","] |= matches(text, r"[$£¥₹][^\d]*[1-9]\d{0,2},\d{3}[^\d.,]*$")
    for marks, found in {**grouped, _SPACERS: matches(digits, _SPACED)}.items():
        for mark in marks if found.any() else ():
            digits = pc.if_else(found, pc.replace_substring(digits, mark, ""), digits)
    values, forms = _plain(digits)
    for mark, found in grouped.items():
        forms[found & (forms != WORD)] = THOUSANDS[mark]
    values[matches(text, r"^[^\d]*[-−(]")] *= -1
    values[is_share := np.array(pc.match_substring(text, "%"))] /= 100
    forms[is_share & (forms >= EITHER["."])] -= EITHER["."] - DECIMAL["."]  # 1.234% is no 1234%
    rest = np.flatnonzero((forms == WORD) | ~matches(text, _SIGNED))
    for place, cell in zip(rest, text.take(rest).to_pylist(), strict=True):
        values[place], forms[place] = _worded(cell.strip())
    return Numbers(values, forms)


def _worded(cell: str) -> tuple[float, int]:
    if is_gap(cell):
        return np.nan, GAP
    if (truth := boolean(cell)) is not None:
        return truth, WHOLE
    if found := next(filter(None, (each.fullmatch(cell) for each in _DURATIONS)), None):
        parts = zip(found.groups("0"), _SECONDS, strict=True)
        return sum(float(part) * seconds for part, seconds in parts), DURATION
    if "_" not in cell:  # Python would make 112 of 1_12
        with contextlib.suppress(ValueError):
            return float(cell.replace("−", "-")), STORED  # such as digits of other scripts
    return np.nan, WORD


def list_column(feature: str) -> str | None:
    """Return the column of lists that a feature such as `embedding[3]` may come from."""
    return item[1] if (item := _ITEM.fullmatch(feature)) else None


def parse_lists(cells: Cells) -> list[np.ndarray | None]:
    """Return the numbers in each cell, as JSON or NumPy write lists. A gap has none."""
    if is_numeric(getattr(cells.type, "value_type", pa.null())):
        rows = list(cells.values.to_numpy())
    else:
        rows = cells.values if isinstance(cells.values, list) else cells.texts
    return list(map(_items, rows))


def _items(cell: Any) -> np.ndarray | None:
    if not isinstance(cell, list | tuple | np.ndarray):
        if is_gap(text := str(cell).strip()):
            return np.empty(0)
        if not (text.startswith("[") and text.endswith("]")):
            return None
        for word, number in (("null", "nan"), ("true", "1"), ("false", "0"), (",", " ")):
            text = text.replace(word, number)
        cell = text[1:-1].split()
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        if (items := np.asarray(cell, float)).ndim == 1 and len(items):
            return items
    return None
