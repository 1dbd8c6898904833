"""The JSON of TensorFlow Serving's REST API. Every format gets the SavedModel's signatures."""

import base64
import codecs
import io
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from keras_selcurr import limits
from keras_selcurr.data.listing import Broken
from keras_selcurr.data.pictures import picture_size, read_picture
from keras_selcurr.errors import InputError, listed
from keras_selcurr.export.shipped import Outputs
from keras_selcurr.inputs.base import Input

_DEFAULT = "serving_default"
_MAPS = {"instances": "predictions", "inputs": "outputs"}


class Refusal(Exception):
    """A reply with this HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    shape: tuple[int, ...] = ()

    def info(self) -> dict[str, Any]:
        sizes = [{"size": str(size), "name": ""} for size in (-1, *self.shape)]
        shape = {"dim": sizes, "unknown_rank": False}
        return {"dtype": f"DT_{self.dtype}", "tensor_shape": shape, "name": f"{self.name}:0"}


def signatures(reader: Input) -> dict[str, Tensor]:
    facts = reader.facts
    if facts.image_shape:
        pixels = Tensor(reader.name, "UINT8", (-1, -1, facts.image_shape[2]))
        return {_DEFAULT: pixels, "encoded": Tensor("image_bytes", "STRING")}
    if facts.features:
        return {_DEFAULT: Tensor(reader.name, "FLOAT", (facts.features.count,))}
    return {_DEFAULT: Tensor(reader.name, "STRING")}


def status(version: int) -> dict[str, Any]:
    fine = {"error_code": "OK", "error_message": ""}
    return {
        "model_version_status": [{"version": str(version), "state": "AVAILABLE", "status": fine}]
    }


def metadata(name: str, version: int, reader: Input) -> dict[str, Any]:
    outputs = [
        Tensor("label", "STRING"),
        Tensor("probabilities", "FLOAT", (len(reader.facts.classes),)),
        Tensor("confidence", "FLOAT"),
        Tensor("accept", "BOOL"),
        Tensor("foreign", "BOOL"),
    ]
    each = {
        signature: {
            "inputs": {given.name: given.info()},
            "outputs": {output.name: output.info() for output in outputs},
            "method_name": "tensorflow/serving/predict",
            "defaults": {},
        }
        for signature, given in signatures(reader).items()
    }
    return {
        "model_spec": {"name": name, "signature_name": "", "version": str(version)},
        "metadata": {"signature_def": {"signature_def": each}},
    }


@dataclass(frozen=True)
class Question:
    """`form` is the key that held its `instances`, which are still as JSON gave them."""

    form: str
    tensor: Tensor
    instances: list[Any]

    @classmethod
    def parse(cls, body: bytes, reader: Input) -> "Question":
        try:
            request = from_json(body.removeprefix(codecs.BOM_UTF8), cache_strings=False)
        except ValueError as error:
            raise InputError(f"The request is not JSON: {error}") from error
        forms = _MAPS.keys() & request if isinstance(request, dict) else set()
        if len(forms) != 1:
            raise InputError('The request must be an object with either "instances" or "inputs".')
        known, name = signatures(reader), request.get("signature_name", "")
        if not isinstance(name, str) or (name or _DEFAULT) not in known:
            raise InputError(f"There is no signature {name!r:.60}. Choose from {listed(known)}.")
        form, tensor = forms.pop(), known[name or _DEFAULT]
        values = _named(request[form], tensor) if form == "inputs" else request[form]
        if not isinstance(values, list) or not values:
            raise InputError(f'"{form}" must be a list with at least one instance.')
        if len(values) > limits.REQUEST_INSTANCES:
            raise Refusal(
                413,
                f"A request may have {limits.REQUEST_INSTANCES:,} instances, got {len(values):,}. "
                "Send them in several requests.",
            )
        return cls(form, tensor, [_named(each, tensor) for each in values])

    def inputs(self) -> list[Any]:
        """Texts or arrays. A string is never taken for the name of a file."""
        read = {"text": _text, "image_bytes": _file}.get(self.tensor.name, self._array)
        inputs = self._each(read, self.instances)
        if self.tensor.name != "image_bytes":
            return inputs
        pixels = sum(math.prod(size) for size in self._each(picture_size, inputs))
        if pixels > limits.REQUEST_PIXELS:
            raise Refusal(
                413,
                f"The pictures of a request may have {limits.REQUEST_PIXELS:,} pixels in all, got "
                f"{pixels:,}. Send fewer or smaller ones.",
            )
        return self._each(read_picture, inputs)

    def reply(self, outputs: Outputs) -> bytes:
        """As TensorFlow Serving does, this writes −∞ as -Infinity."""
        columns: Any = {name: values.tolist() for name, values in outputs.items()}
        if self.form == "instances":
            columns = [
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            ]
        return to_json({_MAPS[self.form]: columns}, inf_nan_mode="constants")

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

    def _array(self, value: Any) -> np.ndarray:
        cells, wanted = np.array(value, object), self.tensor.shape
        fits = cells.ndim == len(wanted) and cells.size and cells.shape[-1] == wanted[-1]
        is_picture = self.tensor.dtype == "UINT8"
        if not fits or not set(map(type, cells.flat)) <= ({int} if is_picture else {int, float}):
            shape = ", ".join(["height", "width"] * is_picture + [str(wanted[-1])])
            hint = '. For a file, give "signature_name": "encoded"' * is_picture
            raise ValueError(f"it must be {'whole ' * is_picture}numbers of shape [{shape}]{hint}")
        if is_picture and not 0 <= cells.min() <= cells.max() <= 255:
            raise ValueError("its pixels must be from 0 to 255")
        with np.errstate(over="ignore"):
            return cells.astype(np.uint8 if is_picture else np.float32)


def _named(value: Any, tensor: Tensor) -> Any:
    """A value may stand under its input's name."""
    if not isinstance(value, dict) or value.keys() == {"b64"}:
        return value
    if value.keys() != {tensor.name}:
        raise InputError(f"The model's one input is {tensor.name}, got {listed(value, 3):.100}.")
    return value[tensor.name]


def _bytes(value: Any) -> bytes:
    if not (isinstance(value, dict) and isinstance(value.get("b64"), str)):
        raise ValueError('it must be {"b64": "…"}, with its bytes in base64')
    return base64.b64decode("".join(value["b64"].split()), validate=True)


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return _bytes(value).decode(errors="replace")
    if not isinstance(value, str):
        raise ValueError("it must be a string")
    return value


def _file(value: Any) -> io.BytesIO:
    return io.BytesIO(_bytes(value))
