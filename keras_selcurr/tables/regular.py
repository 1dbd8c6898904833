"""Tables of numbers as programs write them, which Arrow reads many times faster than `csv` does.

Arrow knows no line numbers, and passes over a stray quote in silence. So it gets only the files in
which each line is a whole row, and in which quotes stand only around a whole cell.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr.tables.table import Table


def regular_table(
    path: Path,
    opened: Callable[[], Any],
    skipped: int,
    above: int,
    mark: str,
    separator: str,
    header: list[str],
    worded: list[int],
    numeric: list[int],
) -> Table | None:
    """The rows below the stream's `skipped` lines, or None if any of them needs more care.

    The file has so many lines `above` them, and `mark` is the decimal mark.
    """
    import pyarrow as pa
    from pyarrow import csv

    keys = list(map(str, range(len(header))))
    types = dict.fromkeys(keys, pa.string()) | {keys[i]: pa.float64() for i in numeric}
    try:
        with opened() as stream:
            read = csv.read_csv(
                stream,
                csv.ReadOptions(skip_rows=skipped, column_names=keys),
                csv.ParseOptions(delimiter=separator, quote_char=False, ignore_empty_lines=False),
                csv.ConvertOptions(column_types=types, null_values=[""], decimal_point=mark),
            )
    except pa.ArrowInvalid:
        return None
    others = sorted(set(range(len(header))) - set(numeric))
    texts = {i: _unquoted(read[i]) for i in others}
    if any(column is None for column in texts.values()):
        return None
    numbers = {i: read[i].to_numpy() for i in numeric}
    kept = np.ones(len(read), bool)
    if all(read[i].null_count for i in numeric):  # there may be empty rows
        for row in np.flatnonzero(np.all([read[i].is_null() for i in numeric], axis=0)):
            kept[row] = any(column[row].strip() for column in texts.values())
    if not kept.any():
        return None
    return Table(
        path,
        {header[i]: texts[i][kept].tolist() for i in worded},
        {header[i]: column if kept.all() else column[kept] for i, column in numbers.items()},
        above + 1 + np.flatnonzero(kept),
    )


def _unquoted(column: Any) -> Any:
    """An array of the cells, or None if one has a quote or a byte-order mark of its own."""
    coded = column.combine_chunks().dictionary_encode()
    cells = [cell.lstrip(" ") for cell in coded.dictionary.to_pylist()]
    cells = [c[1:-1] if len(c) > 1 and c[0] == c[-1] == '"' else c for c in cells]
    if any('"' in cell or "\ufeff" in cell for cell in cells):
        return None
    return np.array(cells, object)[coded.indices.to_numpy()]
