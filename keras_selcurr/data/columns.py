"""Which columns of a table are its inputs, and which its labels."""

import math
import shlex
from collections.abc import Callable, Sequence

from keras_selcurr.data.tables.numbers import list_column
from keras_selcurr.data.tables.table import Layout
from keras_selcurr.data.vectors import FILL_IN
from keras_selcurr.names import plain
from keras_selcurr.runs.config.bodies import KINDS, Kind
from keras_selcurr.runs.config.schema import DataSettings

# scikit-learn's and Kaggle's name for the label. It serves where a table has no other.
TARGET = "target"


_MISSING = ("na", "n/a", "#n/a", "null", "none", "?", "-", ".")


def labelled_layout(settings: DataSettings, features: Sequence[str] | None = None) -> Layout:
    """Return the layout of a table of labelled examples.

    With neither pictures nor texts, the `features`, or else all other columns, are numbers.
    """
    prefix, inputs = plain(settings.votes_prefix), input_columns(settings)
    labels = {plain(settings.label_column)} | (
        {TARGET} if has_usual_name(settings, "label") else set()
    )
    is_wanted, reserved = holds_features(features or ()), reserved_columns(settings)
    is_named = any(name != kind for kind, name in kind_columns(settings).items())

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


def reserved_columns(settings: DataSettings) -> set[str]:
    """Return the columns that are never features."""
    roles = (settings.label_column, settings.split_column, settings.group_column)
    return {plain(name.strip()) for name in (*roles, *settings.ignore_columns)}


def not_a_number(column: str, cell: str, may_leave_out: bool = False) -> str:
    if cell.lower() in _MISSING:
        return FILL_IN
    if not may_leave_out:
        return ""
    return (
        "A table with no text or image column is read as features, which must be numbers. If this "
        f"is the text, add --set {shlex.quote(f'data.text_column={column}')}; for pictures, "
        "data.image_column. Otherwise encode it, as pandas.get_dummies does, or leave it out with "
        f"--set {shlex.quote(f'data.ignore_columns={column}')}."
    )


def has_usual_name(settings: DataSettings, role: str) -> bool:
    return getattr(settings, f"{role}_column", role) == role


def kind_columns(settings: DataSettings) -> dict[Kind, str]:
    """Return the name of the column for each kind of input that a table holds in one."""
    in_column = (kind for kind, each in KINDS.items() if each.in_column)
    return {kind: getattr(settings, f"{kind}_column", kind) for kind in in_column}


def input_columns(settings: DataSettings) -> set[str]:
    return set(map(plain, kind_columns(settings).values())) - reserved_columns(settings)


def takes_target(settings: DataSettings, columns: set[str]) -> bool:
    if not has_usual_name(settings, "label") or "label" in columns or TARGET not in columns:
        return False
    return not any(name.startswith(plain(settings.votes_prefix)) for name in columns)
