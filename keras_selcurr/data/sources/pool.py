"""A pool: inputs of which few or none have a label, perhaps with guesses at their classes."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr import files, names
from keras_selcurr.data import tables
from keras_selcurr.data.columns.guesses import guess_kinds, guessed_classes
from keras_selcurr.data.columns.reading import read_numbers
from keras_selcurr.data.columns.roles import input_columns, label_among
from keras_selcurr.data.documents import read_document
from keras_selcurr.data.examples import Listing, row_names
from keras_selcurr.data.pictures import picture_files
from keras_selcurr.data.sources import inputs_below, list_source
from keras_selcurr.data.sources.memory import frame_listing, inputs_in
from keras_selcurr.data.sources.table import (
    check_named_columns,
    column_inputs,
    table_inputs,
)
from keras_selcurr.data.tables import Layout, Table
from keras_selcurr.data.tables.table import checked_labels
from keras_selcurr.errors import InputError, suggestion
from keras_selcurr.names import plain
from keras_selcurr.runs.config.schema import TEXT, DataSettings
from keras_selcurr.runs.facts import Column
from keras_selcurr.tag_sets import NO_TAG, are_lists, find_tags

NO_LABEL = -1


@dataclass(frozen=True)
class PoolListing(Listing):
    """A listing whose labels may be NO_LABEL.

    `guesses` has two numbers a row: the guessed class or NO_LABEL, and its confidence or NaN.
    Where the pool came with tags, its labels are places among those `sets`.
    """

    guesses: np.ndarray | None = None
    sets: list[str] | None = None


def list_pool(
    source: Any,
    settings: DataSettings,
    classes: list[str],
    guess: str | None = None,
    confidence: str | None = None,
    columns: Sequence[Column] = (),
) -> PoolListing:
    """List any source that `train` reads, a .txt with one text a line, or inputs alone.

    A table is read by its project's `columns`, once those are fitted.
    """
    if confidence and not guess:
        raise InputError("--confidence-column is that of a guess, so it needs --guess-column.")
    if guess:
        fix = "To read guessed tags as a column, use --columns."
        settings.target.require_one_class("--guess-column", fix)
    of_table = functools.partial(_of_table, settings, classes, guess, confidence, columns)
    path = Path(source) if isinstance(source, str) else None
    if hasattr(source, "iloc") and source.ndim == 2:
        return frame_listing(source, settings, of_table)
    if path and files.is_table(path) and path.is_file():
        return of_table(functools.partial(tables.read_table, path))
    if guess:
        raise InputError("--guess-column names a column, so the pool must be a table.")
    if path and path.is_dir():
        return _of_folder(path, settings, classes)
    if (inputs := _alone(source, path, settings)) is not None:
        if not (hasattr(inputs, "shape") or isinstance(inputs, list)) or not np.size(inputs[:1]):
            raise InputError("The pool must be a path, a data frame, or a list or array of inputs.")
        kind, content = inputs_in(inputs)
        count = inputs.shape[0] if hasattr(inputs, "shape") else len(inputs)
        unknown = np.full(count, NO_LABEL)
        return PoolListing(str(path or "x"), kind, content, row_names(count), classes, unknown)
    own = list_source(source, settings)
    typed = [name or NO_TAG for name in own.target.written(own.labels, own.classes)]
    settings = settings.for_target(own.target)
    given = _given(own.source, typed, classes, settings)
    return PoolListing(**vars(replace(own, splits=None, votes=None)) | given)


def _alone(source: Any, path: Path | None, settings: DataSettings) -> Any:
    """Return the inputs of a source that can have no labels, or None for any other."""
    if path is None:
        return None if isinstance(source, tuple) else getattr(source, "to_numpy", lambda: source)()
    suffix = path.suffix.lower() if path.is_file() else ""
    if suffix == ".txt":
        lines = tables.read_lines(path, settings.encoding)
        return [line.rstrip("\r\n") for line in lines if line.strip()]
    if suffix == ".npz":
        with files.open_npz(path) as archive:
            first, *others = files.array_names(archive) or ["", ""]
            return None if others else files.read_array(archive, first)
    return files.map_array(path) if suffix == ".npy" else None


def _of_folder(folder: Path, settings: DataSettings, classes: list[str]) -> PoolListing:
    """List the files at any depth. Those in a folder that is named as a class have that label."""
    found, has_texts = inputs_below(folder, None)
    if not found:
        raise InputError(f"{folder} has no pictures, and no .txt or .md documents.")
    labels = names.find_classes([Path(name).parent.name for name in found], classes)
    if not has_texts:
        return PoolListing(
            str(folder), "image", picture_files(folder, found), found, classes, labels
        )
    texts = [read_document(folder / name, settings.encoding) for name in found]
    return PoolListing(str(folder), TEXT, texts, found, classes, labels)


def _of_table(
    settings: DataSettings,
    classes: list[str],
    guess: str | None,
    confidence: str | None,
    columns: Sequence[Column],
    read: Callable[[Layout], Table],
) -> PoolListing:
    guessing = list(filter(None, (guess, confidence)))
    own = settings.model_copy(update={"guess_column": guess, "confidence_column": confidence})
    inputs = input_columns(own) - set(map(plain, guessing))
    table = read(Layout("a header", lambda n: math.inf if inputs & n else len(n), own.encoding))
    present = list(table.named)
    guess_kinds(table, guess, confidence)
    check_named_columns(table, settings, is_new=True)
    if guess and plain(guess) == plain(own.label_column):  # the pool then has no labels
        own = own.model_copy(update={"label_column": "\0"})
    found = column_inputs(table, columns) if columns else table_inputs(table, own, is_new=True)
    column = label_among(own, present)
    typed = checked_labels(table, "" if plain(column) == plain(guess or "") else column, classes)
    return PoolListing(
        str(table.source),
        **vars(replace(found, table=table)),
        **_given(table.source, typed, classes, settings),
        groups=table.filled(own.group_column),
        guesses=_guesses(table, guess, confidence, classes) if guess else None,
    )


def _guesses(table: Table, guess: str, confidence: str | None, classes: list[str]) -> np.ndarray:
    places = guessed_classes(table, guess, classes)
    sureness = read_numbers(table, [confidence])[0] if confidence else np.nan
    return np.column_stack(np.broadcast_arrays(places, sureness)).astype(np.float32)


def _find(typed: Sequence[str], classes: list[str]) -> np.ndarray:
    distinct, places = np.unique(np.array(typed, object), return_inverse=True)
    return names.find_classes(distinct, classes)[places]


def _given(
    source: object, typed: Sequence[str], classes: list[str], settings: DataSettings
) -> dict[str, Any]:
    """Return a listing's fields for these labels, and refuse one that is filled in and unknown."""
    filled = [label for label in dict.fromkeys(typed) if label]
    if settings.tags or (settings.tags is None and are_lists(filled)):
        found = {cell: find_tags(cell, classes, settings.tag_separator) for cell in filled}
        unknown = [tag for _, others in found.values() for tag in others]
        sets = {own: place for place, own in enumerate(sorted({own for own, _ in found.values()}))}
        labels = np.array([sets[found[cell][0]] if cell else NO_LABEL for cell in typed])
        given: dict[str, Any] = {"labels": labels, "sets": list(sets)}
    else:
        unknown = list(itertools.compress(filled, names.find_classes(filled, classes) < 0))
        given = {"labels": _find(typed, classes)}
    if unknown:
        raise InputError(
            f"{source} has the label {unknown[0]}, which is not among the classes. Add it to them, "
            f"or mend it. {suggestion(unknown[0], classes)}"
        )
    return given | {"classes": classes}
