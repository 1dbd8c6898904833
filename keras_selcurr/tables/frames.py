"""A pandas data frame as the Table that its CSV would give."""

from typing import Any

import numpy as np

from keras_selcurr.errors import InputError
from keras_selcurr.names import spelling
from keras_selcurr.tables.cells import cell_text
from keras_selcurr.tables.numbers import NumberReader
from keras_selcurr.tables.table import Layout, Table


def frame_table(source: str, frame: Any, layout: Layout) -> Table:
    """Rows are taken by position, whatever the index."""
    header = layout.checked_header(source, frame.columns)
    if not len(frame):
        raise InputError(f"{source} has no rows.")
    worded, numeric = layout.columns(source, header)
    rows, typed = range(len(frame)), {header[i]: _numbers(frame.iloc[:, i]) for i in numeric}
    numbers = NumberReader(source, layout, lambda: [typed]).read(typed, rows)
    return Table(source, {header[i]: _cells(frame.iloc[:, i]) for i in worded}, numbers, rows)


def _numbers(column: Any) -> Any:
    if column.dtype.kind in "fiub":
        return column.to_numpy(float, na_value=np.nan)
    return [cell if _is_list(cell) else cell_text(cell) for cell in _values(column)]


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or len(getattr(cell, "shape", ())) > 0


def _cells(column: Any) -> list[str]:
    return [
        cell_text(cell) if isinstance(cell, str) else spelling(cell) for cell in _values(column)
    ]


def _values(column: Any) -> list[Any]:
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return ["" if missing else cell for cell, missing in cells]
