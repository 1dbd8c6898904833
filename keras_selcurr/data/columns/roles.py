"""Which columns of a table are its inputs, and which its labels."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from keras_selcurr import names
from keras_selcurr.data.columns.numbers import list_column
from keras_selcurr.data.columns.reading import read_numbers
from keras_selcurr.data.tables import Layout, Table
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import plain
from keras_selcurr.runs.config.bodies import KINDS, Kind
from keras_selcurr.runs.config.schema import DataSettings

# scikit-learn's and Kaggle's name for the label. It serves where a table has no other.
TARGET = "target"


def labelled_layout(settings: DataSettings) -> Layout:
    prefix, inputs = plain(settings.votes_prefix), input_columns(settings)
    labels = {plain(settings.label_column), *([TARGET] * has_usual_name(settings, "label"))}

    def is_header(columns: set[str]) -> float:
        if not (count_classes(columns, prefix) or labels & columns):
            return 0
        # A title can hold the word "label" too, but the header has more cells.
        return math.inf if inputs & columns else len(columns - {""}) - 1

    needs = (
        f"{settings.label_column} or {settings.votes_prefix}CLASS, and {settings.image_column}, "
        f"{settings.text_column} or other columns to read (--label-column NAME, and --set "
        "data.text_column=NAME or data.image_column=NAME, name other columns)"
    )
    return Layout(needs, is_header, settings.encoding)


def count_classes(columns: set[str], prefix: str) -> int:
    """Count headers such as `votes_cat`, and refuse too many before any row is read."""
    count = sum(name.startswith(prefix) for name in columns)
    names.check_class_count("the table", count)
    return count


def class_columns(table: Table, prefix: str, labels: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """Return the classes that headers such as `votes_cat` name, and those columns.

    Each class is spelt as in `labels`.
    """
    headers = [header for header in table.named if plain(header).startswith(prefix)]
    if not headers:
        return [], np.empty((len(table), 0))
    classes = names.name_classes(table.source, [h[len(prefix) :] for h in headers], sort=False)[0]
    if len(classes) < len(headers):
        raise InputError(f"{table.source} has two columns for one class among {listed(headers)}.")
    spelt = set(labels)
    for label, found in zip(labels, names.find_classes(labels, classes), strict=True):
        if found >= 0 and classes[found] not in spelt:
            classes[found] = label
    return classes, np.column_stack(read_numbers(table, headers))


def reads_column(settings: DataSettings) -> Callable[[str, set[str]], bool]:
    """Return a test of whether a column, among others, is read as one of several."""
    reserved, inputs = reserved_columns(settings), input_columns(settings)
    chosen, prefix = chosen_columns(settings), plain(settings.votes_prefix)
    is_named = not settings.columns and any(k != n for k, n in kind_columns(settings).items())

    def is_read(name: str, columns: set[str]) -> bool:
        if name in reserved or name.startswith(prefix) or is_named or inputs & columns:
            return False
        if name == TARGET and takes_target(settings, columns):
            return False
        return chosen is None or name in chosen or list_column(name) in chosen

    return is_read


def chosen_columns(settings: DataSettings) -> set[str] | None:
    """Return the columns that `--columns` names, or None if it leaves out none."""
    chosen = {plain(name.strip()) for name in settings.columns}
    return None if chosen <= {"all"} else chosen


def asked_for_columns(settings: DataSettings) -> set[str]:
    """Return the columns that `--columns` or `--column-kind` names."""
    return settings.given_kinds.keys() | (chosen_columns(settings) or ())


def reserved_columns(settings: DataSettings) -> set[str]:
    """Return the columns that are never features."""
    roles = [settings.label_column, settings.split_column]
    roles += filter(None, map(settings.column_for, ("group", "segment")))
    return {plain(name.strip()) for name in (*roles, *settings.ignore_columns)}


def has_usual_name(settings: DataSettings, role: str) -> bool:
    return getattr(settings, f"{role}_column", role) in (role, None)


def kind_columns(settings: DataSettings) -> dict[Kind, str]:
    """Return the name of the column for each kind of input that a table holds in one."""
    in_column = (kind for kind, each in KINDS.items() if each.in_column)
    return {kind: getattr(settings, f"{kind}_column", kind) for kind in in_column}


def input_columns(settings: DataSettings) -> set[str]:
    """Return the columns that, if a table has one, are read alone."""
    given, chosen = settings.given_kinds, chosen_columns(settings)
    return {
        name
        for kind, typed in kind_columns(settings).items()
        if given.get(name := plain(typed), kind) == kind
        and (not settings.columns or chosen == {name})
    } - reserved_columns(settings)


def label_among(settings: DataSettings, headers: Iterable[str]) -> str:
    """Return the name of the label's column in a table with these headers."""
    return TARGET if takes_target(settings, set(map(plain, headers))) else settings.label_column


def takes_target(settings: DataSettings, columns: set[str]) -> bool:
    if not has_usual_name(settings, "label") or "label" in columns or TARGET not in columns:
        return False
    return not any(name.startswith(plain(settings.votes_prefix)) for name in columns)
