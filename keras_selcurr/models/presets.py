"""The files of a pretrained body, and the true cause where it cannot be had."""

import contextlib
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

from keras_selcurr import files
from keras_selcurr.config import bodies
from keras_selcurr.errors import InputError, out_of_memory

_HUB = "hf://"


@contextlib.contextmanager
def loading(body: str) -> Iterator[str]:
    """Yield the body's preset, and turn any failure to fetch it into a clear error."""
    preset = bodies.preset_of(body)
    if "://" not in preset and not Path(preset).is_dir():
        import keras_hub  # takes seconds

        if preset not in keras_hub.models.Backbone.presets:
            raise bodies.unknown(body)
    try:
        yield preset
    except Exception as error:
        if isinstance(error, InputError) or out_of_memory(error):
            raise
        # KerasHub reports a hub that cannot be reached as a file that does not exist.
        true = error.__cause__ if isinstance(error.__cause__, LocalEntryNotFoundError) else error
        # Hugging Face gives the status first, and tells a gated model from a wrong name later.
        cause = textwrap.shorten(str(true), 700) or type(true).__name__
        if "no converter" in cause:
            raise InputError(
                f"The body {preset} is of a family that cannot be loaded: {cause}\nThese families "
                "work: BERT, DistilBERT, RoBERTa, XLM-R, ViT, DINOv2, timm's ResNet and DenseNet."
            ) from error
        raise InputError(
            f"The pretrained body {preset} could not be downloaded or loaded: {cause}\nCheck the "
            "name and the network, or pass a folder that holds the preset as --body."
        ) from error


def preset_file(preset: str, name: str) -> str | None:
    """The path of a file of a folder or of an `hf://` model, or None if that has no such file."""
    if not preset.startswith(_HUB):
        return str(path) if (path := Path(preset, name)).is_file() else None
    try:
        return huggingface_hub.hf_hub_download(preset.removeprefix(_HUB), name)
    except RemoteEntryNotFoundError:
        return None


def published(body: str, name: str) -> Any:
    """The content of one of the body's JSON files, or None."""
    with loading(body) as preset:
        path = preset_file(preset, name)
    return files.read_json(Path(path)) if path else None


def why_unavailable(body: str) -> str | None:
    """Download a named body's weights, or say why that fails. This needs no TensorFlow."""
    huggingface_hub.logging.set_verbosity_error()  # or each retry is printed
    try:
        for name in ("config.json", "model.safetensors"):
            preset_file(bodies.preset_of(body), name)
    except Exception as error:
        return textwrap.shorten(str(error), 160) or type(error).__name__
    return None
