"""A pandas data frame as the Table that its CSV would give."""

from typing import Any

import numpy as np

from keras_selcurr.errors import InputError
from keras_selcurr.names import spelling
from keras_selcurr.tables.numbers import typed_numbers
from keras_selcurr.tables.table import Layout, Table


def frame_table(source: str, frame: Any, layout: Layout) -> Table:
    """Rows are taken by position, whatever the index."""
    header = layout.checked_header(source, frame.columns)
    if not len(frame):
        raise InputError(f"{source} has no rows.")
    worded, numeric = layout.columns(source, header)
    rows, numbers = range(len(frame)), {}
    for i in numeric:
        name, column = header[i], frame.iloc[:, i]
        if column.dtype.kind in "fiub":
            numbers[name] = column.to_numpy(float, na_value=np.nan)
        else:
            numbers[name] = typed_numbers(source, {name: _cells(column)}, rows, layout)[0]
    return Table(source, {header[i]: _cells(frame.iloc[:, i]) for i in worded}, numbers, rows)


def _cells(column: Any) -> list[str]:
    return [
        "" if missing else cell if isinstance(cell, str) else spelling(cell)
        for cell, missing in zip(column.tolist(), column.isna().tolist(), strict=True)
    ]
