"""A table of picture paths, texts or numbers, with labels or votes."""

import re
import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_selcurr import names
from keras_selcurr.data.columns import (
    TARGET,
    has_usual_name,
    input_columns,
    kind_columns,
    takes_target,
)
from keras_selcurr.data.examples import Listing, row_names
from keras_selcurr.data.readers import reader_class
from keras_selcurr.data.tables import Table
from keras_selcurr.data.vectors import table_vectors
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import plain
from keras_selcurr.progress import say, warn
from keras_selcurr.runs.config.bodies import Kind
from keras_selcurr.runs.config.schema import DataSettings

_IDENTIFIER = re.compile(r"(.*_)?(id|idx|index)")


def table_listing(
    table: Table, settings: DataSettings, features: Sequence[str] | None = None
) -> Listing:
    """List a table that was read by the `labelled_layout` of the same arguments."""
    _check_named_columns(table, settings, is_new=features is None)
    column, prefix = settings.label_column, plain(settings.votes_prefix)
    if takes_target(settings, set(map(plain, [*table.texts, *table.numbers]))):
        say(f"{table.source} has no column {column}, so {table.header(TARGET)} is the label.")
        column = TARGET
    classes, labels, votes = _labels(table, column, prefix)
    kind, content, examples = _content(table, settings, features)
    splits, groups = _splits(table, settings.split_column), table.filled(settings.group_column)
    return Listing(
        str(table.source), kind, content, examples, classes, labels, splits, groups, votes
    )


def _check_named_columns(table: Table, settings: DataSettings, is_new: bool) -> None:
    roles = ("image", "text", "label", "split", "group")
    named = [
        (f"{r}_column", getattr(settings, f"{r}_column"))
        for r in roles
        if not has_usual_name(settings, r)
    ]
    for key, name in named + [
        ("ignore_columns", name) for name in settings.ignore_columns if is_new
    ]:
        if not table.header(name.strip()):
            present = listed([*table.texts, *table.numbers], 20)
            raise InputError(f"data.{key} is {name}, but {table.source} has only {present}.")


def _content(
    table: Table, settings: DataSettings, features: Sequence[str] | None
) -> tuple[Kind, Any, list[str]]:
    inputs = set() if features else input_columns(settings)
    found = {
        kind: header
        for kind, name in kind_columns(settings).items()
        if plain(name) in inputs and (header := table.header(name))
    }
    # Of several, the one that the user has named is meant.
    named = [kind for kind in found if len(found) == 1 or not has_usual_name(settings, kind)]
    if len(named) == 1:
        return named[0], *reader_class(named[0]).from_column(table, found[named[0]])
    if found:
        raise InputError(
            f"{table.source} has both {' and '.join(found.values())}, and a model reads one. Leave "
            "the other out with --set data.ignore_columns=NAME."
        )
    columns = [n for n in table.numbers if not plain(n).startswith(plain(settings.votes_prefix))]
    vectors = table_vectors(table, columns)
    if features is None:
        _warn_of_identifiers(table, columns)
    return "vector", vectors, row_names(len(table.lines))


def _warn_of_identifiers(table: Table, columns: list[str]) -> None:
    """Warn of features that number the rows, as they give the label away in a sorted file."""

    def identifies(name: str, values: np.ndarray) -> bool:
        counts_up = len(values) > 10 and (np.diff(values) == 1).all()
        is_named = _IDENTIFIER.fullmatch(plain(name))
        return bool(counts_up or (is_named and len(np.unique(values)) > len(values) / 2))

    if found := [name for name in columns if identifies(name, table.numbers[name])]:
        option = shlex.quote(f"data.ignore_columns={','.join(found)}")
        warn(
            f"{listed(found)} in {table.source} looks like an identifier, but is read as a "
            f"feature, which can flatter the results. To leave it out, add --set {option}."
        )


def _labels(
    table: Table, column: str, prefix: str
) -> tuple[list[str], np.ndarray, np.ndarray | None]:
    typed = table.filled(column)
    named, labels = names.name_classes(table.source, typed or [])
    classes, votes = _votes(table, prefix, named)
    if not classes:
        return named, labels, None
    labels = names.find_classes(named, classes)[labels] if typed else votes.argmax(axis=1)
    if typed and labels.min() < 0:
        label = typed[labels.argmin()]
        problem = f"the label {label} has no column {prefix}{label}. Add one."
        table.refuse(int(labels.argmin()), problem)
    names.warn_of_unused(table.source, classes, labels)
    return classes, labels, votes


def _votes(table: Table, prefix: str, labels: list[str]) -> tuple[list[str], np.ndarray]:
    classes, votes = table.class_columns(prefix, labels)
    votes = np.where(np.isnan(votes), 0, votes)
    if classes:
        for bad, problem in (
            (~np.isfinite(votes).all(axis=1) | (votes < 0).any(axis=1), "negative or infinite"),
            (~votes.any(axis=1), "all zero"),
        ):
            if bad.any():
                table.refuse(
                    int(bad.argmax()),
                    f"the votes are {problem}: {listed(f'{v:g}' for v in votes[bad.argmax()])}. "
                    "They must be counts or shares, with at least one above 0.",
                )
    return classes, votes


def _splits(table: Table, column: str) -> list[str] | None:
    cells = table.filled(column)
    if cells is None:
        return None
    splits = {cell: names.split_of(cell) or "" for cell in dict.fromkeys(cells)}
    for cell, split in splits.items():
        if not split:
            problem = f"{column} must be train, validation or test, got {cell[:40]}."
            table.refuse(cells.index(cell), problem)
    return [splits[cell] for cell in cells]
