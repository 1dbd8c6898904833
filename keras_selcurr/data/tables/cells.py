"""One column of a table as it was given: text, or values of the source's own types."""

import datetime
import json
import math
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from keras_selcurr.names import well_formed

STRING = pa.large_string()


class Cells:
    """An Arrow array, or a list where the values may differ in type, as a workbook's do."""

    def __init__(self, values: Any) -> None:
        self.values = pa.chunked_array([values]) if isinstance(values, pa.Array) else values

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        if isinstance(parts[0].values, list):
            return cls([value for part in parts for value in part.values])
        return cls(pa.chunked_array([chunk for part in parts for chunk in part.values.chunks]))

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Any) -> "Cells":
        if isinstance(self.values, list):
            return Cells([self.values[row] for row in rows])
        return Cells(self.values.take(np.asarray(rows, int)))

    @property
    def type(self) -> Any:
        return pa.null() if isinstance(self.values, list) else self.values.type

    @cached_property
    def texts(self) -> list[str]:
        """Each cell as a CSV would have it."""
        if self.type == STRING:
            return self.values.fill_null("").to_pylist()
        return list(map(cell_text, self.objects()))

    def objects(self) -> list[Any]:
        """Return each cell as a Python value of its own type."""
        values = self.values
        if self.type == pa.float32():  # so that 0.1 does not become 0.10000000149
            values = values.cast(STRING).cast(pa.float64())
        return values if isinstance(values, list) else values.to_pylist()

    @property
    def strings(self) -> Any:
        """The cells as Arrow's strings, to be parsed."""
        if self.type == STRING or pa.types.is_timestamp(self.type):
            return self.values.cast(STRING).fill_null("")
        return pa.chunked_array([pa.array(map(well_formed, self.texts), STRING)])

    def distinct(self) -> tuple[list[str], np.ndarray]:
        """Return the different texts, and each cell's place among them."""
        coded = self.strings.combine_chunks().dictionary_encode()
        return coded.dictionary.to_pylist(), coded.indices.to_numpy()

    @property
    def has_timedeltas(self) -> bool:
        """Whether the cells are stored as lengths of time, which look like times of day as text."""
        if isinstance(self.values, list):
            return any(isinstance(value, datetime.timedelta) for value in self.values)
        return bool(pa.types.is_duration(self.type))

    def stored_numbers(self) -> np.ndarray | None:
        """Return the column as floats, if its type is one of numbers."""
        if is_numeric(self.type):
            return self.values.cast(pa.float64(), safe=False).to_numpy()
        return None

    def are_stored_numbers(self) -> list[bool] | bool:
        """Say which cells are stored as fractions, so that the point in their text is decimal."""
        if isinstance(self.values, list):
            return [isinstance(value, float | np.floating | Decimal) for value in self.values]
        return bool(pa.types.is_decimal(self.type))


def is_numeric(kind: Any) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or kind == pa.bool_())


def cell_text(value: object) -> str:
    if isinstance(value, str):
        return well_formed(value, may_be_path=True)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, np.ndarray):
        return cell_text(value.tolist())
    if isinstance(value, set | frozenset):
        return cell_text(sorted(value, key=str))
    if isinstance(value, list | tuple | dict):
        return well_formed(json.dumps(value, ensure_ascii=False, default=_in_json))
    return str(value)


def _in_json(value: object) -> object:
    return value.item() if isinstance(value, np.number) else cell_text(value)
