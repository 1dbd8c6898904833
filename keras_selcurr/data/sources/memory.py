"""A data frame, or a pair of inputs and labels."""

import functools
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from keras_selcurr.arrays import by_position
from keras_selcurr.data import tables
from keras_selcurr.data.examples import Listing, row_names
from keras_selcurr.data.pictures import is_picture, picture_objects
from keras_selcurr.data.sources.arrays import array_labels
from keras_selcurr.data.sources.reviewed import Purpose, list_table
from keras_selcurr.data.sources.table import found_roles, row_context, table_inputs
from keras_selcurr.data.tables import Layout, Table
from keras_selcurr.data.vectors import array_vectors
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import plain
from keras_selcurr.runs.config.bodies import Kind
from keras_selcurr.runs.config.schema import DataSettings
from keras_selcurr.selection.rules.goal_change import NONE
from keras_selcurr.selection.targets import (
    target_of,
)

_FRAME = "The data frame"
_NO_COLUMN = "\0"
_Listing = TypeVar("_Listing", bound=Listing)


def list_memory(data: Any, settings: DataSettings, purpose: Purpose) -> Listing:
    if hasattr(data, "iloc") and data.ndim == 2:
        return frame_listing(data, settings, lambda read: list_table(read, settings, purpose))
    if not (isinstance(data, tuple | list) and len(data) == 2):
        raise InputError(
            "The data must be a name, a path, a pandas data frame or a pair (x, y), got a "
            f"{type(data).__name__}."
        )
    x, y = data
    if not hasattr(x, "shape") and not isinstance(x, list | tuple):
        raise InputError(f"x must be an array, a list or a data frame, got a {type(x).__name__}.")
    count = len(x) if isinstance(x, list | tuple) else (*x.shape, 0)[0]
    classes, labels = array_labels("y", y, count, settings)
    settings = settings.for_target(target := target_of(labels))
    if hasattr(x, "iloc") and x.ndim == 2:
        own = [
            name for name in x.columns if plain(str(name).strip()) == plain(settings.label_column)
        ]
        frame = x.drop(columns=own).assign(
            **{settings.label_column: target.written(labels, classes)}
        )
        # Its labels are given beside it, so no column of it is a review of them.
        listing = list_memory(frame, settings, replace(purpose, may_be_reviewed=False))
        if listing.votes is not None:
            return listing
        return replace(listing, classes=classes, labels=labels)
    kind, content = inputs_in(x if isinstance(x, list | tuple) else by_position(x))
    return Listing("x", kind, content, row_names(count), classes, labels)


def frame_listing(
    frame: Any, settings: DataSettings, lister: Callable[[Callable[[Layout], Table]], _Listing]
) -> _Listing:
    """List a data frame as the `lister` does a table. Its pictures may be objects."""
    name = next(
        (n for n in frame.columns if plain(str(n).strip()) == plain(settings.image_column)), None
    )
    items = [] if name is None else frame[name].to_numpy().ravel().tolist()
    has_objects = any(isinstance(item, np.ndarray | Image.Image) for item in items)
    if has_objects:  # a table holds text, so their rows' numbers stand in for them
        frame = frame.copy(deep=False)
        frame[name] = [f"#{row}" for row in range(len(frame))]
    listing = lister(functools.partial(tables.frame_table, _FRAME, frame))
    if listing.kind != "image":
        return listing
    # With no stamp, they get no place in the cache, which tells sources apart by name.
    if not has_objects:
        return replace(listing, content=replace(listing.content, stamp=None))
    names = [name.removeprefix("#") for name in listing.names]
    content = picture_objects([items[int(name)] for name in names], _FRAME)
    return replace(listing, content=content, names=names, table=None)


def frame_fields(source: str, frame: Any, settings: DataSettings) -> dict[str, Any]:
    """Return a Listing's fields, but for its labels, from a data frame that has none.

    No column has a role because of its name alone, as `label` or `group` would in a file.
    """
    roles = ["label_column", "split_column", "votes_prefix"]
    own = dict.fromkeys(roles, _NO_COLUMN) | {"columns": settings.columns or ("all",)}
    table, settings = _whole(source, frame), settings.model_copy(update=own)
    is_open = "group_column" not in settings.model_fields_set
    found = found_roles(table.without(["group"] * is_open), settings)
    settings = settings.with_columns(({"group": NONE} if is_open else {}) | found)
    inputs = table_inputs(table, settings, is_new=True)
    return vars(inputs) | frame_context(source, frame, settings) | {"found": found}


def frame_context(source: str, frame: Any, settings: DataSettings) -> dict[str, Any]:
    """Read the columns of a data frame that the settings name for the time, group and segment."""
    table = _whole(source, frame)
    named = (name for name in settings.context_columns if name != "group")
    if lacking := [name for name in named if not table.header(name)]:
        raise InputError(
            f"{source} has no column {lacking[0]}, but only {listed(table.named, 20)}."
        )
    return row_context(table, settings, is_new=True)


def _whole(source: str, frame: Any) -> Table:
    return tables.frame_table(source, frame, Layout("columns", len))


def inputs_in(x: Any) -> tuple[Kind, Any]:
    """Tell the kind of input from the first one, and return it with a Listing's content.

    Strings are texts, unless all of them name pictures.
    """
    if hasattr(x, "toarray"):
        return "vector", array_vectors("x", x)
    first = x[0]
    if isinstance(first, str) and not all(isinstance(item, str) and is_picture(item) for item in x):
        return "text", x
    if isinstance(first, str | os.PathLike):
        return "image", replace(picture_objects(x, "x"), are_files=True)
    if isinstance(first, Image.Image) or np.ndim(first) > 1:
        return "image", picture_objects(x, "x")
    return "vector", array_vectors("x", x)
