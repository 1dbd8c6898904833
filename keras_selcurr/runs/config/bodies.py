"""The tables of the kinds of input and of the bodies, and what a body's name means."""

import importlib.util
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from keras_selcurr.errors import InputError, suggestion

HUB = "hf://"
_READERS = "keras_selcurr.data.readers"
_ENCODINGS = "keras_selcurr.models.encodings"
_MIXED = f"{_READERS}.mixed:MixedReader", "keras_selcurr.models.mixed_encoding:MixedEncoding"
_BODIES = "keras_selcurr.models.bodies.built_in"
# A name in KINDS.
Kind = str
# What a body reads: pixels, token ids or a row of numbers.
Form = Literal["image", "text", "vector"]


class InputKind(NamedTuple):
    """A kind of input. `reader` and `encoding` name its classes as `module:class`.

    `form` is what the encoding makes of it. The bodies are the defaults for training, for a
    blend and for transfer difficulty. With `in_column`, a table holds it in a column of its name.
    """

    reader: str
    encoding: str
    form: Form
    default_body: str
    frozen_body: str
    transfer_body: str | None = None
    in_column: bool = True


KINDS = {
    "image": InputKind(
        f"{_READERS}.image:ImageReader",
        f"{_ENCODINGS}:ImageEncoding",
        "image",
        "small-cnn",
        "dinov2",
        "resnet18",
    ),
    "text": InputKind(
        f"{_READERS}.text:TextReader",
        f"{_ENCODINGS}:TextEncoding",
        "text",
        "minilm",
        "minilm",
        "minilm",
    ),
    "vector": InputKind(
        f"{_READERS}.vectors:VectorReader",
        f"{_ENCODINGS}:VectorEncoding",
        "vector",
        "dense",
        "identity",
        in_column=False,
    ),
    # Columns of several kinds, without a column of texts and with one.
    "table": InputKind(*_MIXED, "vector", "dense", "identity", in_column=False),
    "text-table": InputKind(*_MIXED, "text", "minilm", "minilm", "minilm", in_column=False),
}


class BuiltIn(NamedTuple):
    """A body of ours. `function` names the `module:function` that builds its layers.

    Its pooling needs images of at least `least_side` pixels. One that `is_fixed` has nothing to
    learn, so a blend can be fitted on its features.
    """

    function: str
    reads: tuple[Form, ...]
    least_side: int = 1
    is_fixed: bool = False


BUILT_IN = {
    "small-cnn": BuiltIn(f"{_BODIES}:small_cnn", ("image",)),
    "fast": BuiltIn(f"{_BODIES}:fast", ("image",), least_side=2),
    "cnn": BuiltIn(f"{_BODIES}:cnn", ("image",), least_side=16),
    "vgg16": BuiltIn(f"{_BODIES}:vgg16", ("image",), least_side=32),
    "dense": BuiltIn(f"{_BODIES}:dense", ("vector",)),
    "identity": BuiltIn(f"{_BODIES}:identity", ("image", "vector"), is_fixed=True),
}


class Pretrained(NamedTuple):
    """A named body. Its `licence` is the one that its model card states."""

    kind: Form
    preset: str
    licence: str


PRETRAINED = {
    "resnet18": Pretrained("image", "hf://timm/resnet18.a1_in1k", "apache-2.0"),
    "resnet34": Pretrained("image", "hf://timm/resnet34.a1_in1k", "apache-2.0"),
    "densenet121": Pretrained("image", "hf://timm/densenet121.tv_in1k", "apache-2.0"),
    "dinov2": Pretrained("image", "hf://facebook/dinov2-small", "apache-2.0"),
    "dinov2-base": Pretrained("image", "hf://facebook/dinov2-base", "apache-2.0"),
    "bert": Pretrained("text", "hf://google-bert/bert-base-cased", "apache-2.0"),
    "distilbert": Pretrained("text", "hf://distilbert/distilbert-base-uncased", "apache-2.0"),
    "minilm": Pretrained("text", "hf://sentence-transformers/all-MiniLM-L6-v2", "apache-2.0"),
    "minilm-l12": Pretrained("text", "hf://sentence-transformers/all-MiniLM-L12-v2", "apache-2.0"),
    "minilm-multilingual": Pretrained(
        "text", "hf://sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "apache-2.0"
    ),
}


def is_named(body: str) -> bool:
    return body in BUILT_IN or body in PRETRAINED


def is_custom(body: object) -> bool:
    """Return whether the name has the form `module:function`."""
    return isinstance(body, str) and re.fullmatch(r"[\w.]+:\w+", body) is not None


def is_preset(body: str) -> bool:
    """Return whether KerasHub loads the body."""
    return body not in BUILT_IN and not is_custom(body)


def preset_of(body: str) -> str:
    return PRETRAINED[body].preset if body in PRETRAINED else body


def split_revision(body: str) -> tuple[str, str | None]:
    """Return a body's preset, and the revision that `hf://NAME@REVISION` adds to it."""
    preset = preset_of(body)
    if not preset.startswith(HUB):
        return preset, None
    name, _, revision = preset.partition("@")
    return name, revision or None


def named_as(body: str) -> Pretrained | None:
    """Find the named body that has the same preset, however that is spelt."""
    preset = split_revision(body)[0]
    return next((known for known in PRETRAINED.values() if known.preset == preset), None)


def is_dinov2(body: str) -> bool:
    """Return whether the body is DINOv2, which reads squares of any size."""
    settings = Path(body, "config.json")
    is_folder = not is_named(body) and settings.is_file()
    return (
        is_preset(body)
        and b"dinov2" in (settings.read_bytes() if is_folder else body.encode()).lower()
    )


def check_name(body: str) -> None:
    """Refuse what cannot name a body, as far as that can be told without KerasHub."""
    if is_custom(body):
        package = re.split(r"[.:]", body)[0]
        here = Path(package).is_dir() or Path(f"{package}.py").exists()
        if not (here or package in sys.modules or importlib.util.find_spec(package)):
            raise InputError(
                f"The body {body} could not be built (No module named {package!r}). It must be in "
                "a module that is installed or in this folder."
            )
    elif split_revision(body)[1]:
        raise InputError(
            f"A body is named without a revision, got {body}. Give that as --set revisions={body}."
        )
    elif not (is_named(body) or "://" in body or Path(body).is_dir() or could_be_preset(body)):
        raise unknown(body)


def could_be_preset(body: str) -> bool:
    """Return whether a name looks like KerasHub's own, such as `resnet_50_imagenet`."""
    return "_" in body and "/" not in body and body.replace("_", "-") not in BUILT_IN


def unknown(body: str) -> InputError:
    return InputError(
        "The body must be one of ours, a KerasHub preset, an hf:// name, a preset folder or "
        f"module:function, got {body}. {suggestion(body, [*BUILT_IN, *PRETRAINED])}"
    )


def reads(body: str) -> Sequence[Form]:
    """Return the forms of input that the body may read, as far as its name tells."""
    if not is_preset(body):
        return BUILT_IN[body].reads if body in BUILT_IN else ("image", "vector")
    return (known.kind,) if (known := named_as(body)) else ("image", "text")


def needs_no_training(body: str) -> bool:
    """Return whether the body is known to give useful features as it comes."""
    return BUILT_IN[body].is_fixed if body in BUILT_IN else is_preset(body)
