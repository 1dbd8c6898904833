"""What a body's name means."""

import importlib.util
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from keras_selcurr.errors import InputError, suggestion

Kind = Literal["image", "text", "vector"]

HUB = "hf://"

# The kinds of input that each body reads.
BUILT_IN: dict[str, tuple[Kind, ...]] = {
    "small-cnn": ("image",),
    "fast": ("image",),
    "cnn": ("image",),
    "vgg16": ("image",),
    "dense": ("vector",),
    "identity": ("image", "vector"),
}
# The least height and width that each body's pooling layers leave a pixel of.
LEAST_SIDE = {"fast": 2, "cnn": 16, "vgg16": 32}


class Pretrained(NamedTuple):
    """A named body. Its `licence` is the one that its model card states."""

    kind: Kind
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

DEFAULT_BODY: dict[Kind, str] = {"image": "small-cnn", "text": "minilm", "vector": "dense"}
FROZEN_BODY: dict[Kind, str] = {"image": "dinov2", "text": "minilm", "vector": "identity"}
TRANSFER_BODY: dict[Kind, str] = {"image": "resnet18", "text": "minilm"}


def is_named(body: str) -> bool:
    return body in BUILT_IN or body in PRETRAINED


def is_custom(body: object) -> bool:
    """Whether the name has the form `module:function`."""
    return isinstance(body, str) and re.fullmatch(r"[\w.]+:\w+", body) is not None


def is_preset(body: str) -> bool:
    """Whether KerasHub loads it."""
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
    """It reads squares of any size, where other vision transformers have one size."""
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
    """KerasHub's own presets have names such as `resnet_50_imagenet` and `dinov2_base`."""
    return "_" in body and "/" not in body and body.replace("_", "-") not in BUILT_IN


def unknown(body: str) -> InputError:
    return InputError(
        "The body must be one of ours, a KerasHub preset, an hf:// name, a preset folder or "
        f"module:function, got {body}. {suggestion(body, [*BUILT_IN, *PRETRAINED])}"
    )


def reads(body: str) -> Sequence[Kind]:
    """The kinds of input that the body may read, as far as its name tells."""
    if not is_preset(body):
        return BUILT_IN.get(body, ("image", "vector"))
    return (known.kind,) if (known := named_as(body)) else ("image", "text")
