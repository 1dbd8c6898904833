"""Which columns of a table are its inputs, and which its labels."""

import math
import shlex
from collections.abc import Callable, Sequence

from keras_selcurr.config.schema import Data
from keras_selcurr.data.vectors import FILL_IN
from keras_selcurr.names import plain
from keras_selcurr.tables.numbers import list_column
from keras_selcurr.tables.table import Layout

# scikit-learn's and Kaggle's name for the label. It serves where a table has no other.
TARGET = "target"
_MISSING = ("na", "n/a", "#n/a", "null", "none", "?", "-", ".")


def labelled_layout(settings: Data, features: Sequence[str] | None = None) -> Layout:
    """With neither pictures nor texts, the `features`, or else all other columns, are numbers."""
    prefix, inputs = plain(settings.votes_prefix), input_columns(settings)
    labels = {plain(settings.label_column)} | (
        {TARGET} if has_usual_name(settings, "label") else set()
    )
    is_wanted, reserved = holds_features(features or ()), reserved_columns(settings)
    is_named = not (has_usual_name(settings, "image") and has_usual_name(settings, "text"))

    def is_header(columns: set[str]) -> float:
        if not (labels & columns or any(name.startswith(prefix) for name in columns)):
            return 0
        # A title can hold the word "label" too, but the header has more cells.
        return math.inf if inputs & columns else len(columns - {""}) - 1

    def is_numeric(name: str, columns: set[str]) -> bool:
        if features:
            return is_wanted(name, columns)
        is_label = name == TARGET and takes_target(settings, columns)
        return not (is_named or inputs & columns or name in reserved or is_label)

    def advice(column: str, cell: str) -> str:
        return "" if plain(column).startswith(prefix) else not_a_number(column, cell, not features)

    needs = (
        f"{settings.label_column} or {settings.votes_prefix}CLASS, and {settings.image_column}, "
        f"{settings.text_column} or columns of numbers (--label-column NAME, and --set "
        "data.text_column=NAME or data.image_column=NAME, name other columns)"
    )
    return Layout(needs, is_header, is_numeric, (prefix,), advice, settings.encoding, lists=True)


def holds_features(features: Sequence[str]) -> Callable[[str, set[str]], bool]:
    """Return a test of whether a column, among others, is one of the features or a list of them."""
    wanted = set(map(plain, features))
    lists = set(map(list_column, wanted))
    return lambda name, columns: name in wanted or (name in lists and f"{name}[0]" not in columns)


def reserved_columns(settings: Data) -> set[str]:
    """Those that are never features."""
    roles = (settings.label_column, settings.split_column, settings.group_column)
    return {plain(name.strip()) for name in (*roles, *settings.ignore_columns)}


def not_a_number(column: str, cell: str, may_leave_out: bool = False) -> str:
    if cell.lower() in _MISSING:
        return FILL_IN
    return may_leave_out * (
        "A table with no text or image column is read as features, which must be numbers. If this "
        f"is the text, add --set {shlex.quote(f'data.text_column={column}')}; for pictures, "
        "data.image_column. Otherwise encode it, as pandas.get_dummies does, or leave it out with "
        f"--set {shlex.quote(f'data.ignore_columns={column}')}."
    )


def has_usual_name(settings: Data, role: str) -> bool:
    return getattr(settings, f"{role}_column") == role


def input_columns(settings: Data) -> set[str]:
    named = {plain(settings.image_column), plain(settings.text_column)}
    return named - reserved_columns(settings)


def takes_target(settings: Data, columns: set[str]) -> bool:
    if not has_usual_name(settings, "label") or "label" in columns or TARGET not in columns:
        return False
    return not any(name.startswith(plain(settings.votes_prefix)) for name in columns)
