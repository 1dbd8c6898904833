"""Numbers as people and spreadsheets type them."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from keras_selcurr.errors import InputError
from keras_selcurr.tables.table import Layout, place

_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_WORDS = {"": "nan", "true": "1", "false": "0"}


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
    commas = [cell.strip() for column in columns.values() for cell in column if "," in cell]
    decimal_comma = decimal_comma or not all(map(_MAYBE_THOUSANDS.fullmatch, commas))

    def number(cell: str, name: str, line: int) -> float:
        digits = cell.replace(",", ".").replace("−", "-").removesuffix("%")
        try:
            value = float(_WORDS.get(cell.lower(), digits))
        except ValueError:
            problem = f"{name} must be a number, got {cell[:40]!r}. {layout.advice(name, cell)}"
            raise InputError(f"{place(source, line)}: {problem}".strip()) from None
        if "," in cell and not decimal_comma:
            raise InputError(
                f"{place(source, line)}: {name} is {cell}, where the comma may mark thousands or "
                f"decimals. Write {cell.replace(',', '')} or {cell.replace(',', '.')}."
            )
        return value / 100 if cell.endswith("%") else value

    return np.array(
        [
            [number(cell.strip(), name, line) for cell, line in zip(column, lines, strict=True)]
            for name, column in columns.items()
        ]
    )
