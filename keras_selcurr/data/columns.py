"""Which columns of a table are its inputs, and which its labels."""

import math
import shlex
from collections.abc import Callable, Iterable, Mapping

from keras_selcurr.data.tables.numbers import list_column
from keras_selcurr.data.tables.table import Layout
from keras_selcurr.names import plain
from keras_selcurr.runs.config.bodies import KINDS, Kind
from keras_selcurr.runs.config.schema import NUMBER, DataSettings

# scikit-learn's and Kaggle's name for the label. It serves where a table has no other.
TARGET = "target"
# The kind of each column that a model reads, by its name.
Wanted = Mapping[str, str]


def labelled_layout(settings: DataSettings, wanted: Wanted, is_new: bool) -> Layout:
    """Return the layout of a table of labelled examples.

    A model may have `wanted` columns. Of a table that `is_new`, any column that is read may turn
    out to hold words.
    """
    prefix, inputs = plain(settings.votes_prefix), input_columns(settings)
    labels = {plain(settings.label_column)} | (
        {TARGET} if has_usual_name(settings, "label") else set()
    )
    is_wanted, is_read = holds_numbers(wanted), reads_column(settings)
    kinds = {
        plain(name): kind for kind, name in kind_columns(settings).items() if name != kind
    } | settings.given_kinds

    def is_header(columns: set[str]) -> float:
        if not (labels & columns or any(name.startswith(prefix) for name in columns)):
            return 0
        # A title can hold the word "label" too, but the header has more cells.
        return math.inf if inputs & columns else len(columns - {""}) - 1

    def is_numeric(name: str, columns: set[str]) -> bool:
        if wanted:
            return is_wanted(name, columns)
        return is_read(name, columns) and kinds.get(name, NUMBER) == NUMBER

    def may_be_words(name: str) -> bool:
        return is_new and name not in kinds and not name.startswith(prefix)

    def advice(column: str, cell: str) -> str:
        if not may_be_words(plain(column)):
            return ""
        option = shlex.quote(f"{column}=category")
        return f"Most of its cells are. Mend or empty this one, or add --column-kind {option}."

    needs = (
        f"{settings.label_column} or {settings.votes_prefix}CLASS, and {settings.image_column}, "
        f"{settings.text_column} or other columns to read (--label-column NAME, and --set "
        "data.text_column=NAME or data.image_column=NAME, name other columns)"
    )
    return Layout(
        needs,
        is_header,
        is_numeric,
        (prefix,),
        advice,
        settings.encoding,
        lists=True,
        may_be_words=may_be_words,
    )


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


def holds_numbers(wanted: Wanted) -> Callable[[str, set[str]], bool]:
    return holds_features(name for name, kind in wanted.items() if kind == NUMBER)


def holds_features(features: Iterable[str]) -> Callable[[str, set[str]], bool]:
    """Return a test of whether a column, among others, is one of the features or a list of them."""
    wanted = set(map(plain, features))
    lists = set(map(list_column, wanted))
    return lambda name, columns: name in wanted or (name in lists and f"{name}[0]" not in columns)


def reserved_columns(settings: DataSettings) -> set[str]:
    """Return the columns that are never features."""
    roles = (settings.label_column, settings.split_column, settings.group_column)
    return {plain(name.strip()) for name in (*roles, *settings.ignore_columns)}


def has_usual_name(settings: DataSettings, role: str) -> bool:
    return getattr(settings, f"{role}_column", role) == role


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


def takes_target(settings: DataSettings, columns: set[str]) -> bool:
    if not has_usual_name(settings, "label") or "label" in columns or TARGET not in columns:
        return False
    return not any(name.startswith(plain(settings.votes_prefix)) for name in columns)
