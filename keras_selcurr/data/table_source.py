"""A CSV or TSV of picture paths or texts, with labels or votes."""

import collections
from pathlib import Path

import numpy as np

from keras_selcurr.config.schema import Data
from keras_selcurr.data.listing import SPLIT_NAMES, Images, Listing, index_labels, row_names
from keras_selcurr.data.pictures import picture_files
from keras_selcurr.errors import InputError, listed
from keras_selcurr.progress import warn
from keras_selcurr.tables import Table, plain, read_table


def list_table(path: Path, settings: Data) -> Listing:
    prefix = plain(settings.votes_prefix)
    inputs = {plain(settings.image_column), plain(settings.text_column)}

    def is_header(names: set[str]) -> bool:
        voted = any(name.startswith(prefix) for name in names)
        return bool(inputs & names) and (voted or plain(settings.label_column) in names)

    needs = (
        f"{settings.image_column} or {settings.text_column}, and {settings.label_column} or "
        f"{settings.votes_prefix}CLASS (--set data.text_column=NAME, data.image_column and "
        "data.label_column name other columns)"
    )
    table = read_table(path, needs, is_header, lambda name: name.startswith(prefix))
    _check_named_columns(table, settings)
    typed = table.filled(settings.label_column)
    voted, votes = _votes(table, prefix, typed or [])
    typed = typed or [voted[best] for best in votes.argmax(axis=1)]
    if voted and (unknown := set(typed) - set(voted)):
        row = min(map(typed.index, unknown))
        table.refuse(row, f"the label {typed[row]} has no column {prefix}{typed[row]}. Add one.")
    classes, labels = index_labels(typed, voted)
    _warn_of_case(classes)
    content, names = _content(table, settings)
    splits, groups = _splits(table, settings.split_column), table.filled(settings.group_column)
    return Listing(
        str(path), content, names, classes, labels, splits, groups, votes if voted else None
    )


def picture_paths(table: Table, column: str) -> list[str]:
    return [cell.replace("\\", "/") for cell in table.filled(column) or []]


def _check_named_columns(table: Table, settings: Data) -> None:
    for key, default in Data():
        name = getattr(settings, key)
        if key.endswith("_column") and name != default and not table.header(name):
            raise InputError(
                f"data.{key} is {name}, but {table.path} has only {listed(table.texts, 20)}."
            )


def _content(table: Table, settings: Data) -> tuple[Images | list[str], list[str]]:
    image, text = table.header(settings.image_column), table.header(settings.text_column)
    if image and text:
        chosen = (
            settings.image_column != Data().image_column,
            settings.text_column != Data().text_column,
        )
        if chosen[0] == chosen[1]:
            raise InputError(
                f"{table.path} has both {image} and {text}, and a model reads one. Rename or "
                "remove the other column."
            )
        text = text if chosen[1] else None
    if text:
        return table.texts[text], row_names(len(table.lines))
    names = picture_paths(table, settings.image_column)
    return picture_files(table.path.parent, names), names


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
    for row, cell in enumerate(cells or []):
        if cell.lower() not in SPLIT_NAMES:
            table.refuse(row, f"{column} must be train, validation or test, got {cell}.")
    return cells and [SPLIT_NAMES[cell.lower()] for cell in cells]


def _warn_of_case(classes: list[str]) -> None:
    counts = collections.Counter(name.lower() for name in classes)
    if alike := [name for name in classes if counts[name.lower()] > 1]:
        warn(f"Labels that differ only in letter case are different classes: {listed(alike)}.")
