"""Labels that are numbers, and labels that only look like them."""

from dataclasses import replace

import numpy as np

from keras_selcurr.data.columns.fitting import read_values
from keras_selcurr.data.columns.numbers import parse_numbers
from keras_selcurr.data.examples import Listing
from keras_selcurr.data.tables import Cells, Table
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import typed_rate
from keras_selcurr.selection.targets.numbers import OUTCOMES

# With no more distinct numbers than this, labels are grades or codes.
_FEW_NUMBERS = 20
_RARE = 3  # a class with fewer examples cannot be split
_MIN_RARE_SHARE = 0.1
_MIN_HUMP = 1.5
_MIN_LIKENESS = 0.7
_LARGEST = 1e30


def number_labels(table: Table, column: str) -> tuple[list[str], np.ndarray, None]:
    """Return a Listing's classes, labels and votes for a column of numbers."""
    if (header := table.header(column)) is None:
        raise InputError(f"The numbers stand in the column {column}, which {table.source} lacks.")
    labels = read_values(table, header, cells := table.texts(header))
    if (bad := ~(np.abs(labels) <= _LARGEST)).any():
        row = int(bad.argmax())
        problem = f"{header} must be a number, got {cells[row][:40]!r}."
        table.refuse(row, f"{problem} Fill it in, or delete the row.")
    return list(OUTCOMES), labels, None


def as_numbers(source: object, labels: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return a Listing's classes and labels for an array of numbers, or of their names."""
    typed = labels.tolist()
    values = np.array([typed_rate(x) if isinstance(x, str) else x for x in typed], object)
    if odd := [t for t, x in zip(typed, values, strict=True) if not _is_number(x)]:
        raise InputError(
            f"With --tolerance, each label must be a number, but {source} has "
            f"{listed(dict.fromkeys(map(str, odd)), 4)}."
        )
    return list(OUTCOMES), values.astype(float)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) <= _LARGEST


def with_numbers(listing: Listing) -> Listing:
    """Take the classes of a source, such as its folders, for the numbers that they are named by."""
    classes, labels = as_numbers(listing.source, np.array(listing.classes, object)[listing.labels])
    return replace(listing, classes=classes, labels=labels, votes=None)


def refuse_measurements(listing: Listing) -> None:
    """Refuse classes that look like the values of a measurement.

    Those are many numbers, which have fractions, or are often rare, or grow more frequent towards
    a middle as a histogram does. The numbers of real classes have no such order.
    """
    if len(listing.classes) <= _FEW_NUMBERS or listing.labels.ndim > 1:
        return
    sizes = listing.target.sizes(listing.labels, len(listing.classes))
    values = next(parse_numbers([Cells(list(listing.classes))])).values
    if np.mean(is_number := np.isfinite(values)) < 0.9:
        return
    values, sizes = values[is_number], sizes[is_number][np.argsort(values[is_number])]
    has_fractions = np.mean(values % 1 != 0) >= 0.4
    if has_fractions or np.mean(sizes < _RARE) >= _MIN_RARE_SHARE or _is_humped(sizes):
        raise InputError(
            f"The labels of {listing.source} look like a measurement: they are "
            f"{len(values):,} different numbers, from {values.min():.12g} to {values.max():.12g}. "
            "To predict the number, say how far off an answer may be, as in --tolerance 5 or "
            "--tolerance 10%. If they are classes, add --tolerance none."
        )


def _is_humped(sizes: np.ndarray) -> bool:
    """Return whether neighbours have like sizes, which are far larger than at both ends."""
    ends, logs = max(sizes[:3].mean(), sizes[-3:].mean()), np.log1p(sizes)
    if np.sort(sizes)[-5] < _MIN_HUMP * ends:
        return False
    return bool(np.corrcoef(logs[1:], logs[:-1])[0, 1] >= _MIN_LIKENESS)
