"""The JSON of TensorFlow Serving's REST API. Every format gets the SavedModel's signatures."""

import base64
import codecs
import io
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from keras_selcurr import limits
from keras_selcurr.arrays import Arrays
from keras_selcurr.data.examples import Broken
from keras_selcurr.data.pictures import picture_size, read_picture
from keras_selcurr.data.readers.base import DEFAULT_SIGNATURE, Reader, SignatureInput
from keras_selcurr.data.readers.rows import RowReader
from keras_selcurr.errors import InputError, listed
from keras_selcurr.runs.facts import Column
from keras_selcurr.selection.answers import outputs_of
from keras_selcurr.selection.decisions import Decision

_MAPS = {"instances": "predictions", "inputs": "outputs"}
# An escaped backslash and a whole pair are matched too, so that no part of one counts as a half.
_SURROGATES = re.compile(
    r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(?P<half>\\ud[89a-f][\da-f]{2}|[\ud800-\udfff])", re.I
)
_FROM_URL_SAFE = str.maketrans("-_", "+/")


class Refusal(Exception):
    """A reply with this HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def status(version: int) -> dict[str, Any]:
    fine = {"error_code": "OK", "error_message": ""}
    return {
        "model_version_status": [{"version": str(version), "state": "AVAILABLE", "status": fine}]
    }


def metadata(name: str, version: int, reader: Reader, decision: Decision) -> dict[str, Any]:
    classes = (len(reader.facts.classes),)
    outputs = {
        o.name: _info(o.name, o.dtype, classes if o.per_class else ()) for o in outputs_of(decision)
    }
    each = {
        signature: {
            "inputs": {own.name: _info(own.name, own.dtype, own.shape) for own in inputs},
            "outputs": outputs,
            "method_name": "tensorflow/serving/predict",
            "defaults": {},
        }
        for signature, inputs in reader.signatures.items()
    }
    return {
        "model_spec": {"name": name, "signature_name": "", "version": str(version)},
        "metadata": {"signature_def": {"signature_def": each}},
    }


def _info(name: str, dtype: str, shape: tuple[int | None, ...]) -> dict[str, Any]:
    """Describe a tensor as TensorFlow Serving does, with the batch as its first axis."""
    sizes = [{"size": str(size or -1), "name": ""} for size in (None, *shape)]
    return {
        "dtype": f"DT_{dtype.upper().replace('FLOAT32', 'FLOAT')}",
        "tensor_shape": {"dim": sizes, "unknown_rank": False},
        "name": f"{name}:0",
    }


@dataclass(frozen=True)
class PredictRequest:
    """A parsed request to predict.

    `form` is the key that held its `instances`, which are still as JSON gave them. They are for one
    `tensor`, or else objects with the names of the columns that the `reader` has.
    """

    form: str
    tensor: SignatureInput
    instances: list[Any]
    reader: Reader

    @classmethod
    def parse(cls, body: bytes, reader: Reader) -> "PredictRequest":
        try:
            request = _json(body.removeprefix(codecs.BOM_UTF8))
        except ValueError as error:
            raise InputError(f"The request is not JSON: {error}") from error
        forms = _MAPS.keys() & request if isinstance(request, dict) else set()
        if len(forms) != 1:
            raise InputError('The request must be an object with either "instances" or "inputs".')
        known, name = reader.signatures, request.get("signature_name", "")
        if not isinstance(name, str) or (name or DEFAULT_SIGNATURE) not in known:
            raise InputError(f"There is no signature {name!r:.60}. Choose from {listed(known)}.")
        form, tensor = forms.pop(), known[name or DEFAULT_SIGNATURE][0]
        values = request[form]
        if form == "inputs":
            values = _by_row(values) if _names_columns(values, reader) else _named(values, tensor)
        if not isinstance(values, list) or not values:
            raise InputError(f'"{form}" must be a list with at least one instance.')
        if len(values) > limits.REQUEST_INSTANCES:
            raise Refusal(
                413,
                f"A request may have {limits.REQUEST_INSTANCES:,} instances, got {len(values):,}. "
                "Send them in several requests.",
            )
        if not _names_columns(values[0], reader):
            values = [_named(value, tensor) for value in values]
        return cls(form, tensor, values, reader)

    def inputs(self) -> list[Any]:
        """Decode the instances to texts or arrays. A string never names a file."""
        reader = self.reader
        if isinstance(reader, RowReader) and _names_columns(self.instances[0], reader):
            rows = self._each(_row_reader(reader.record_columns), self.instances)
            return list(reader.from_records("The request", rows))
        if self.tensor.name != "image_bytes":
            readers = {"string": _text, "uint8": self._pixels, "float32": self._vector}
            return self._each(readers[self.tensor.dtype], self.instances)
        inputs = self._each(_file, self.instances)
        pixels = sum(math.prod(size) for size in self._each(picture_size, inputs))
        if pixels > limits.REQUEST_PIXELS:
            raise Refusal(
                413,
                f"The pictures of a request may have {limits.REQUEST_PIXELS:,} pixels in all, got "
                f"{pixels:,}. Send fewer or smaller ones.",
            )
        return self._each(read_picture, inputs)

    def rows(self) -> list[dict[str, Any]] | None:
        """Return the instances as they came, under the table's own names, if they are rows."""
        if not isinstance(reader := self.reader, RowReader):
            return None
        if _names_columns(self.instances[0], reader):
            return self._each(_row_reader(reader.record_columns), self.instances)
        if names := self.tensor.columns:
            return [dict(zip(names, row, strict=True)) for row in self.instances]
        return [{self.tensor.name: row} for row in self.instances]

    def reply(self, outputs: Arrays, **more: Any) -> bytes:
        """Write the reply. As in TensorFlow Serving, −∞ becomes -Infinity."""
        columns: Any = {name: values.tolist() for name, values in outputs.items()}
        if self.form == "instances":
            columns = [
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            ]
        return to_json({_MAPS[self.form]: columns, **more}, inf_nan_mode="constants")

    @staticmethod
    def _each(read: Any, values: list[Any]) -> list[Any]:
        results = []
        for place, value in enumerate(values):
            try:
                results.append(read(value))
                if isinstance(results[-1], Broken):
                    raise ValueError(results[-1].reason)
            except (ValueError, OverflowError) as error:
                raise InputError(f"Instance {place} cannot be read: {error}.") from error
        return results

    def _pixels(self, value: Any) -> np.ndarray:
        cells, channels = np.array(value, object), self.tensor.shape[-1]
        fits = cells.ndim == 3 and cells.size and cells.shape[-1] == channels
        if not fits or set(map(type, cells.flat)) != {int}:
            raise ValueError(
                f"it must be whole numbers of shape [height, width, {channels}]. For a file, give "
                '"signature_name": "encoded"'
            )
        if not 0 <= cells.min() <= cells.max() <= 255:
            raise ValueError("its pixels must be from 0 to 255")
        return cells.astype(np.uint8)

    def _vector(self, value: Any) -> np.ndarray:
        """Read a row of numbers. As in a table, true is 1 and false is 0."""
        (count,), columns = self.tensor.shape, self.tensor.columns
        if not isinstance(value, list) or len(value) != count:
            got = f"{len(value):,} values" if isinstance(value, list) else _shown(value)
            raise ValueError(f"it must be numbers of shape [{count}], got {got}")
        for place, cell in enumerate(value):
            if not (isinstance(cell, int | float) or (cell is None and self.tensor.takes_gaps)):
                name = columns[place] if columns else f"feature {place}"
                raise ValueError(f"{name} must be a number, got {_shown(cell)}")
        with np.errstate(over="ignore"):
            return np.array(value, np.float32)


def _json(body: bytes) -> Any:
    """Parse JSON in which half a surrogate pair, as of an emoji that was cut, becomes U+FFFD."""
    try:
        return from_json(body, cache_strings=False)
    except ValueError:
        text = body.decode(errors="surrogatepass")
        mended = _SURROGATES.sub(lambda found: "\ufffd" if found["half"] else found[0], text)
        return from_json(mended, cache_strings=False)


def _shown(value: Any) -> str:
    return f"{to_json(value).decode():.40}"


def _names_columns(value: Any, reader: Reader) -> bool:
    """Say whether a value has cells under their columns' names. A vector may be a list instead."""
    if not isinstance(reader, RowReader):
        return False
    if not reader.facts.features:
        return True
    tensor = reader.signatures[DEFAULT_SIGNATURE][0]
    return isinstance(value, dict) and value.keys() != {tensor.name}


def _row_reader(columns: Sequence[Column]) -> Callable[[Any], dict[str, Any]]:
    """Return a reader of objects with a table's own column names, or with the signature's."""
    names, own = {c.input: c.name for c in columns if c.input}, {c.name for c in columns}

    def row(value: Any) -> dict[str, Any]:
        if not isinstance(value, dict):
            keys = listed(column.name for column in columns)
            raise ValueError(f"it must be an object with the keys {keys}")
        # One column's name may be another's in the signature.
        kept = set() if names.keys() <= value.keys() and not own <= value.keys() else own
        return {key if key in kept else names.get(key) or key: cell for key, cell in value.items()}

    return row


def _by_row(columns: Any) -> Any:
    """Turn an object that has a list for each column into an object for each row."""
    if not isinstance(columns, dict):
        return columns
    lengths = {len(cells) if isinstance(cells, list) else None for cells in columns.values()}
    if len(lengths) != 1 or None in lengths:
        raise InputError('"inputs" must have a list for each column, all of one length.')
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _named(value: Any, tensor: SignatureInput) -> Any:
    """Unwrap a value that stands under its input's name."""
    if not isinstance(value, dict) or value.keys() == {"b64"}:
        return value
    if value.keys() != {tensor.name}:
        raise InputError(f"The model's one input is {tensor.name}, got {listed(value, 3):.100}.")
    return value[tensor.name]


def _bytes(value: Any) -> bytes:
    if not (isinstance(value, dict) and isinstance(value.get("b64"), str)):
        raise ValueError('it must be {"b64": "…"}, with its bytes in base64')
    digits = "".join(value["b64"].split()).rstrip("=").translate(_FROM_URL_SAFE)
    return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return _bytes(value).decode(errors="replace")
    if not isinstance(value, str):
        raise ValueError("it must be a string")
    return value


def _file(value: Any) -> io.BytesIO:
    return io.BytesIO(_bytes(value))
