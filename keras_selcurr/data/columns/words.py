"""Gaps and categories. The SavedModel applies the same patterns, so they suit RE2 and Python."""

import contextlib
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow.compute as pc

from keras_selcurr.names import identity
from keras_selcurr.runs.facts import Column

# As people and programs mark a gap among a model's inputs, in lower case.
GAPS = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "unknown", "missing"}
    | {"?", "-", "--", "."}
)
# A category's codes. Those that the model knows follow, the most frequent first.
GAP_CODE, UNKNOWN_CODE, FIRST_CODE = range(3)
# Spreadsheets and pandas make 1 of 001, and 1.5 of 1.50. These give every such spelling one form.
BY_VALUE = (
    (r"^(-?)0+([0-9]+(?:[.,][0-9]+)?)$", r"\1\2"),
    (r"^(-?[1-9][0-9]{0,2}),([0-9]{3})(?:,([0-9]{3}))?(?:,([0-9]{3}))?$", r"\1\2\3\4"),
    (r"^(-?[0-9]+)[.,]([0-9]*[1-9])0*$", r"\1.\2"),
    (r"^(-?[0-9]+)[.,]0+$", r"\1"),
)
_NUMERIC = re.compile(r"-?[0-9][0-9.,]*")


def is_gap(cell: str) -> bool:
    return cell.strip().lower() in GAPS


def matches(strings: Any, pattern: str) -> np.ndarray:
    """Return which of Arrow's strings hold a pattern."""
    return np.array(pc.match_substring_regex(strings, pattern), bool)


def category(cell: str, column: Column) -> str:
    """Return what all spellings of a category have in common, or "" for a gap."""
    if (key := identity(cell).lower()) in GAPS:
        return ""
    if column.match in ("value", "float") and _NUMERIC.fullmatch(key):
        for pattern, replacement in BY_VALUE:
            key = re.sub(pattern, replacement, key)
    if column.match == "float":
        with contextlib.suppress(ValueError):
            return f"{float(key):.17g}"
    return key


def with_match(column: Column, cells: Iterable[str]) -> Column:
    """Match numbers by their value, unless that would merge two categories, as 3.1 and 3.10."""
    typed, by_value = {identity(cell).lower() for cell in cells} - GAPS, column.with_(match="value")
    is_safe = len({category(cell, by_value) for cell in typed}) == len(typed)
    return by_value if is_safe else column.with_(match="text")


def category_codes(column: Column) -> dict[str, int]:
    known = {key: code for code, key in enumerate(column.categories, FIRST_CODE)}
    return {"": GAP_CODE} | known
