"""Unlabelled pictures and texts, which are one column of a table or a frame."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Set, Sized
from pathlib import Path
from typing import Any

from PIL import Image

from keras_selcurr import tables
from keras_selcurr.arrays import by_position
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import plain
from keras_selcurr.tables.table import Layout, Table


def table_column(path: Path, name: str, usual: str) -> tuple[Table, str]:
    """The table, and the header of the column that a run knows as `name`, or else as `usual`."""
    wanted = {plain(name), usual}
    table = tables.read_table(path, Layout(f"the column {name}", lambda h: bool(wanted & h)))
    return table, table.header(name) or table.header(usual) or ""


def in_order(inputs: Any, usual: str, name: Callable[[], str]) -> Sequence[Any]:
    """One item an input. A data frame or a dictionary gives its column `name()`."""
    if isinstance(inputs, str | os.PathLike | Image.Image):
        return [inputs]
    if isinstance(inputs, Mapping) or hasattr(inputs, "columns"):
        headers = {plain(str(each).strip()): each for each in getattr(inputs, "columns", inputs)}
        found = next((each for each in (plain(name()), usual) if each in headers), None)
        if found is None:
            raise InputError(
                f"The inputs need the column {name()}, but have {listed(headers.values())}. Pass "
                "the column itself."
            )
        return in_order(inputs[headers[found]], usual, name)
    if isinstance(inputs, Set) or not isinstance(inputs, Iterable):
        raise InputError(f"predict takes {usual}s in order, got a {type(inputs).__name__}.")
    if isinstance(inputs, list | tuple) or not isinstance(inputs, Sized):
        return list(inputs)  # images may differ in size, so they make no array
    return by_position(inputs)
