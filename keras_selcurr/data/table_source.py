"""A CSV or TSV of picture paths or texts, with labels or votes."""

from pathlib import Path

import numpy as np

from keras_selcurr import names
from keras_selcurr.config.schema import Data
from keras_selcurr.data.listing import Images, Listing, row_names
from keras_selcurr.data.pictures import picture_files
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import plain
from keras_selcurr.tables import Table, read_table


def list_table(path: Path, settings: Data) -> Listing:
    prefix = plain(settings.votes_prefix)
    inputs = {plain(settings.image_column), plain(settings.text_column)}

    def is_header(columns: set[str]) -> bool:
        voted = any(name.startswith(prefix) for name in columns)
        return bool(inputs & columns) and (voted or plain(settings.label_column) in columns)

    needs = (
        f"{settings.image_column} or {settings.text_column}, and {settings.label_column} or "
        f"{settings.votes_prefix}CLASS (--set data.text_column=NAME, data.image_column and "
        "data.label_column name other columns)"
    )
    table = read_table(path, needs, is_header, class_prefixes=(prefix,))
    _check_named_columns(table, settings)
    classes, labels, votes = _labels(table, settings.label_column, prefix)
    content, examples = _content(table, settings)
    splits, groups = _splits(table, settings.split_column), table.filled(settings.group_column)
    return Listing(str(path), content, examples, classes, labels, splits, groups, votes)


def _labels(
    table: Table, column: str, prefix: str
) -> tuple[list[str], np.ndarray, np.ndarray | None]:
    typed = table.filled(column)
    named, labels = names.name_classes(table.path, typed or [])
    classes, votes = _votes(table, prefix, named)
    if not classes:
        return named, labels, None
    labels = names.find_classes(named, classes)[labels] if typed else votes.argmax(axis=1)
    if typed and labels.min() < 0:
        label = typed[labels.argmin()]
        problem = f"the label {label} has no column {prefix}{label}. Add one."
        table.refuse(int(labels.argmin()), problem)
    names.warn_of_unused(table.path, classes, labels)
    return classes, labels, votes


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
    paths = picture_paths(table, settings.image_column)
    return picture_files(table.path.parent, paths), paths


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
