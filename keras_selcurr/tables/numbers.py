"""Numbers as people and spreadsheets type them."""

import contextlib
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from keras_selcurr.errors import InputError
from keras_selcurr.tables.table import Layout, place

_WORDS = {"": "nan", "true": "1", "false": "0"}
# 1,234 and 1.234 do not show whether their mark is for thousands or for decimals.
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., \u00a0\u202f'’])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_RATE = re.compile(r"(\d+(?:\.\d+)?|0,\d+|\d+,\d\d?) ?(%?)")
_NAMES = {",": "comma", ".": "point"}


def typed_numbers(
    source: Path | str,
    columns: Mapping[str, Sequence[str]],
    lines: Sequence[int],
    layout: Layout,
    decimal_comma: bool = False,
) -> np.ndarray:
    """`[columns, rows]`. Without `decimal_comma`, a number such as 0,25 has to show it."""
    with contextlib.suppress(ValueError):
        return np.array(list(columns.values()), float).reshape(len(columns), len(lines))
    thousands, decimals = _marks_shown(cell for column in columns.values() for cell in column)
    is_decimal = {
        ",": decimal_comma or "," in decimals,
        ".": "." in decimals or "," not in decimals,
    }

    def number(cell: str, name: str, line: int) -> float:
        digits = _bare(cell)
        if either := _EITHER.fullmatch(digits):
            mark = either[1]
            if mark in thousands - decimals:
                digits = digits.replace(mark, "")
            elif mark in thousands or not is_decimal[mark]:
                raise InputError(
                    f"{place(source, line)}: {name} is {cell}, where the {_NAMES[mark]} may mark "
                    f"thousands or decimals. Write {cell.replace(mark, '')} or "
                    f"{digits.replace(',', '.')}0."
                )
        elif grouped := _GROUPED.fullmatch(digits):
            digits = digits.replace(grouped[1], "")
        try:
            value = float(_WORDS.get(cell.lower(), digits.replace(",", ".")))
        except ValueError:
            if layout.lenient:
                return np.nan
            problem = f"{name} must be a number, got {cell[:40]!r}. {layout.advice(name, cell)}"
            raise InputError(f"{place(source, line)}: {problem}".strip()) from None
        return value / 100 if cell.endswith("%") else value

    return np.array(
        [
            [number(cell.strip(), name, line) for cell, line in zip(column, lines, strict=True)]
            for name, column in columns.items()
        ]
    )


def typed_rate(text: str) -> float | None:
    """One number such as 0.8, 0,8 or 80%, or None for any other text."""
    if number := _RATE.fullmatch(text.strip()):
        return float(number[1].replace(",", ".") + "e-2" * bool(number[2]))
    with contextlib.suppress(ValueError):
        return float(text)
    return None


def _bare(cell: str) -> str:
    return cell.replace("−", "-").removesuffix("%").strip()


def _marks_shown(cells: Iterable[str]) -> tuple[set[str], set[str]]:
    """The marks that some cell plainly uses for thousands, and those that one uses for decimals."""
    thousands, decimals = set(), set()
    for cell in (_bare(cell.strip()) for cell in set(cells)):
        if not _EITHER.fullmatch(cell):
            if grouped := _GROUPED.fullmatch(cell):
                thousands.add(grouped[1])
                cell = cell.replace(grouped[1], "")
            decimals.update(re.findall(r"\d([.,])\d", cell))
    return thousands, decimals
