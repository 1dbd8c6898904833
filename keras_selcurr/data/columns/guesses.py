"""The columns with an LLM's or a rule's guess at each row's class, and with its confidence."""

from collections.abc import Sequence

import numpy as np

from keras_selcurr import names
from keras_selcurr.data.columns.words import category
from keras_selcurr.data.tables import Table
from keras_selcurr.data.tables.table import checked_labels
from keras_selcurr.errors import InputError, listed, suggestion
from keras_selcurr.progress import warn
from keras_selcurr.runs.config.schema import CATEGORY, NUMBER
from keras_selcurr.runs.facts import Column


def guess_kinds(table: Table, guess: str | None, confidence: str | None) -> dict[str, str]:
    """Return the kinds of these columns by their headers, and refuse one that the table lacks."""
    kinds = {}
    for name, kind, flag in ((guess, CATEGORY, "guess"), (confidence, NUMBER, "confidence")):
        if name and (header := table.header(name)):
            kinds[header] = kind
        elif name:
            meant = suggestion(name, list(table.named))
            raise InputError(f"--{flag}-column names {name}, which {table.source} lacks. {meant}")
    return kinds


def guessed_classes(table: Table, guess: str, classes: list[str]) -> np.ndarray:
    """Return the class of each row's guess, or −1. Warn of guesses that are no class."""
    typed, places = np.unique(
        np.array(checked_labels(table, guess, classes), object), return_inverse=True
    )
    found = names.find_classes(typed, classes)
    odd = [cell for cell in typed[found < 0] if cell]
    if found.max() < 0:
        raise InputError(
            f"No guess in the column {guess} of {table.source} is a class: it has "
            f"{listed(odd) or 'only empty cells'}, and the classes are {listed(classes)}."
        )
    if odd:
        warn(f"These guesses are no class, and count as no guess: {listed(odd)}.")
    return found[places]


def with_classes(column: Column, classes: Sequence[str]) -> Column:
    """Give a column of guesses the usual spellings of each class as its categories.

    A model shows its classes anyway, and a guess is worth most for a class with few examples.
    """
    spelt = (
        names.plain(name).replace("_", space) if space else name
        for space in ("", " ", "_")
        for name in classes
    )
    keys = dict.fromkeys(category(name, column) for name in spelt)
    return column.with_(categories=list(filter(None, keys)))
