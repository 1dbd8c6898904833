"""A file with one JSON object a line. Its columns are the keys that any line has."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_selcurr import limits
from keras_selcurr.errors import InputError
from keras_selcurr.tables.cells import cell_text, parts_of_rows
from keras_selcurr.tables.lines import read_lines
from keras_selcurr.tables.rows import is_filled
from keras_selcurr.tables.table import Layout, Table


def json_parts(path: Path, layout: Layout) -> Iterator[Table]:
    keys: dict[str, Any] = {}
    for _, record in _records(path, layout):
        keys |= dict.fromkeys(record)
        if len(keys) > limits.COLUMNS:
            raise InputError(f"A table may have {limits.COLUMNS:,} columns, but {path} has more.")
    header = layout.checked_header(path, keys)
    rows = ((line, [cell_text(r.get(key)) for key in keys]) for line, r in _records(path, layout))
    return parts_of_rows(path, header, (row for row in rows if is_filled(row[1])), layout)


def _records(path: Path, layout: Layout) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, text in enumerate(read_lines(path, layout.encoding), 1):
        if not text.strip():
            continue
        try:
            record = json.loads(text)
            if not isinstance(record, dict):
                raise ValueError(f"it begins {text.strip()[:40]!r}")
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path}, line {line} must be one JSON object, such as "
                f'{{"text": "Hello", "label": "greeting"}}: {getattr(error, "msg", error)}. pandas '
                'writes such lines with to_json(orient="records", lines=True).'
            ) from error
        yield line, record
