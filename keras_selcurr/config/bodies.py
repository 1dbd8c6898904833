"""What a body's name means."""

import importlib.util
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from keras_selcurr.errors import InputError, suggestion

Kind = Literal["image", "text", "vector"]

BUILT_IN: dict[str, Kind] = {
    "small-cnn": "image",
    "fast": "image",
    "cnn": "image",
    "vgg16": "image",
    "dense": "vector",
    "identity": "vector",
}
# The least height and width that each body's pooling layers leave a pixel of.
LEAST_SIDE = {"fast": 2, "cnn": 16, "vgg16": 32}

PRETRAINED: dict[str, tuple[Kind, str]] = {
    "resnet18": ("image", "hf://timm/resnet18.a1_in1k"),
    "resnet34": ("image", "hf://timm/resnet34.a1_in1k"),
    "densenet121": ("image", "hf://timm/densenet121.tv_in1k"),
    "dinov2": ("image", "hf://facebook/dinov2-small"),
    "dinov2-base": ("image", "hf://facebook/dinov2-base"),
    "bert": ("text", "hf://google-bert/bert-base-cased"),
    "distilbert": ("text", "hf://distilbert/distilbert-base-uncased"),
    "minilm": ("text", "hf://sentence-transformers/all-MiniLM-L6-v2"),
    "minilm-l12": ("text", "hf://sentence-transformers/all-MiniLM-L12-v2"),
    "minilm-multilingual": (
        "text",
        "hf://sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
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
    return PRETRAINED[body][1] if body in PRETRAINED else body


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
        is_bound = body in BUILT_IN and body != "identity"
        return [BUILT_IN[body]] if is_bound else ["image", "vector"]
    known = [kind for kind, preset in PRETRAINED.values() if preset == preset_of(body)]
    return known or ["image", "text"]
