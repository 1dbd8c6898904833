"""The columns that say whose each row is: its group, such as a customer, and its segment."""

import collections
import re
from collections.abc import Sequence

import numpy as np

from keras_selcurr import limits
from keras_selcurr.data.columns import fitting
from keras_selcurr.data.columns.words import is_gap
from keras_selcurr.data.tables import Table
from keras_selcurr.errors import InputError
from keras_selcurr.names import group_identity, spelling, words_of

NO_SEGMENT = "(empty)"
_OWNERS = (
    "customer|cust|client|user|account|acct|member|patient|subject|participant|person|student"
    "|employee|household|author|speaker|session|conversation|thread|device|order|case|e ?mail"
)
_OWNER_NAME = re.compile(rf"({_OWNERS}) ?(no|nr|num|number|key|code|ref|name|hash|address|id)?")
# Such as C100217, a UUID or an e-mail address. Codes with a meaning, as of diseases, are shorter.
_OPAQUE = re.compile(r"[A-Za-z]{1,8}[-_#]?\d{4,}|[\da-fA-F-]{16,}|\S+@\S+\.\w+")
# An identifier is the group if it has this many values, and the usual row's has at most this many
# rows. With more rows for each, a model can learn something about each value.
_MIN_GROUPS = 20
_MAX_ROWS_PER_GROUP = 20
_MIN_REPEATED_SHARE = 0.05


def find_group_column(table: Table, headers: Sequence[str]) -> str | None:
    """Return the identifier with a few rows for each value. Of several, the one with the fewest."""
    samples = dict(fitting.sampled_words(table, headers))
    counts = {}
    for header in headers:
        if not _is_identifier(table, header, samples.get(header)):
            continue
        keys = [group_identity(cell) for cell in table.cells(header).texts if not is_gap(cell)]
        _, places, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        repeats = len(keys) - len(sizes) >= _MIN_REPEATED_SHARE * len(table)
        if (
            repeats
            and len(sizes) >= _MIN_GROUPS
            and np.median(sizes[places]) <= _MAX_ROWS_PER_GROUP
        ):
            counts[header] = len(sizes) + len(table) - len(keys)
    return min(counts, key=counts.__getitem__, default=None)


def _is_identifier(table: Table, header: str, words: list[str] | None) -> bool:
    if fitting.ID_NAME.fullmatch(header) and not words_of(header).endswith(("index", "idx")):
        return True
    is_owner = bool(_OWNER_NAME.fullmatch(words_of(header)))
    if words is None:  # numbers, of which those with a fraction measure something
        return is_owner and all(cell.strip().isdigit() for cell in table.cells(header).texts[:50])
    if fitting.are_dates(words):
        return False
    return all(len(cell) <= 80 if is_owner else _OPAQUE.fullmatch(cell) for cell in words)


def read_groups(table: Table, name: str) -> list[str] | None:
    """Return each row's group. A row with a gap there is alone in its own.

    The column `group` is there for nothing else, so a gap in it is refused.
    """
    if name == "group" or (header := table.header(name)) is None:
        return table.filled(name)
    if all(map(is_gap, cells := table.cells(header).texts)):
        return None
    return [table.place(row) if is_gap(cell) else cell.strip() for row, cell in enumerate(cells)]


def read_segments(table: Table, name: str) -> np.ndarray | None:
    """Return each row's segment in its most frequent spelling, or None if none is named."""
    if not any(map(str.strip, cells := table.texts(name))):
        return None
    keys, spelt = {cell: group_identity(cell) for cell in set(cells)}, dict[str, str]()
    for cell, _ in collections.Counter(cells).most_common():
        spelt.setdefault(keys[cell], spelling(cell)[: limits.CLASS_CHARACTERS] or NO_SEGMENT)
    if len(spelt) > limits.SEGMENTS:
        raise InputError(
            f"A promise can have {limits.SEGMENTS:,} segments, but {name} has {len(spelt):,} "
            f"values in {table.source}. Merge some, or choose another --segment-column."
        )
    return np.array([spelt[keys[cell]] for cell in cells])
