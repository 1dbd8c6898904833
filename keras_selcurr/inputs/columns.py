"""The columns of a table or a frame that hold unlabelled inputs, and those that go with them."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set, Sized
from pathlib import Path
from typing import Any

from PIL import Image

from keras_selcurr import tables
from keras_selcurr.arrays import by_position
from keras_selcurr.data.listing import Broken
from keras_selcurr.errors import InputError, listed
from keras_selcurr.inputs.base import Entry, Reading
from keras_selcurr.names import plain, well_formed
from keras_selcurr.tables.table import Layout, Table


def column_parts(path: Path, name: str, usual: str, how: Reading) -> Iterator[tuple[Table, str]]:
    """Parts of a table, and the header of the column that a run knows as `name`, or as `usual`."""
    wanted, kept = {plain(name), usual}, kept_names(how)
    layout = Layout(
        f"the column {name}",
        lambda columns: bool(wanted & columns) and 1 + len(kept & columns),
        encoding=how.settings.encoding,
    )
    for table in tables.read_parts(path, layout):
        yield table, table.header(name) or table.header(usual) or ""


def kept_names(how: Reading) -> frozenset[str]:
    return frozenset(plain(name.strip()) for name in how.keep)


def with_kept(
    table: Table, names: Iterable[str], items: Iterable[Any], how: Reading
) -> Iterator[Entry]:
    """`names` and `items` go by the table's rows."""
    headers = {name: table.header(name.strip()) or "" for name in how.keep}
    if lacking := [name for name, header in headers.items() if not header]:
        raise InputError(
            f"--keep names {listed(lacking)}, but {table.source} has only "
            f"{listed(table.texts | table.numbers, 20)}. Give --keep once for each column."
        )
    columns = [table.texts[header] for header in headers.values()]
    for name, item, *kept in zip(names, items, *columns, strict=True):
        yield Entry(name, item, list(map(well_formed, kept)))


def broken_row(table: Table, row: int, problem: str, how: Reading) -> Broken:
    if not how.skip_broken:
        table.refuse(row, problem)
    return Broken(f"{table.place(row)}: {problem.partition('. ')[0]}")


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
