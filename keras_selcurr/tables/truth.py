"""The column in which people write the true class of the answers that they have checked."""

from collections.abc import Sequence, Set

from keras_selcurr import names
from keras_selcurr.tables.table import Table
from keras_selcurr.tables.writing import unescape

TRUTH = "truth"
# Beside `label`, these tell `predict`'s output and the server's log from ordinary data.
_SIGNS = frozenset({"input", "confidence", "accept"})
# As people and programs mark a cell that has no value.
_UNCHECKED = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "<na>")


def is_answers(columns: Set[str]) -> bool:
    """Whether these plain headers are those of a model's answers, even if some were deleted."""
    signs = len(_SIGNS & columns)
    return signs > 0 if TRUTH in columns else signs > 1 and "label" in columns


def checked_labels(table: Table, column: str, classes: Sequence[str]) -> list[str]:
    """What people wrote in a column, with "" for each row that they have not checked.

    A word such as NA means that, unless it is one of the `classes`.
    """
    header = table.header(column)
    cells = table.texts.get(header or "", [""] * len(table.lines))
    typed = {cell: unescape(cell).strip() for cell in set(cells)}
    blank = [cell for cell, text in typed.items() if names.spelling(text).lower() in _UNCHECKED]
    places = names.find_classes([typed[cell] for cell in blank], classes)
    typed |= {cell: "" for cell, place in zip(blank, places, strict=True) if place < 0}
    return [typed[cell] for cell in cells]
