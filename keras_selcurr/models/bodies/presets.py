"""The files of a pretrained body, and the true cause where it cannot be had."""

import contextlib
import functools
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import huggingface_hub
from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

from keras_selcurr import files
from keras_selcurr.errors import InputError, out_of_memory
from keras_selcurr.runs.config import bodies


@contextlib.contextmanager
def loading(body: str) -> Iterator[str]:
    """Yield the body's preset, and turn any failure to fetch it into a clear error.

    For `hf://NAME@REVISION`, every file that the block downloads is of that revision.
    """
    preset, revision = bodies.split_revision(body)
    if "://" not in preset and not Path(preset).is_dir():
        import keras_hub  # takes seconds

        if preset not in keras_hub.models.Backbone.presets:
            raise bodies.unknown(body)
    # KerasHub has no argument for a revision, and looks this function up at each download.
    download = functools.partial(huggingface_hub.hf_hub_download, revision=revision)
    try:
        with mock.patch.object(huggingface_hub, "hf_hub_download", download):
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
        advice = "Check the name and the network, or pass a folder that holds the preset as --body."
        if revision:
            advice += f" Revision {revision} was asked for; --set revisions=[] takes the newest."
        raise InputError(
            f"The pretrained body {preset} could not be downloaded or loaded: {cause}\n{advice}"
        ) from error


@contextlib.contextmanager
def undrawn() -> Iterator[None]:
    """Build layers with zeros, where drawing weights that are then replaced would take seconds."""
    from keras import initializers

    with contextlib.ExitStack() as undo:
        for kind in (initializers.TruncatedNormal, initializers.VarianceScaling):
            undo.enter_context(mock.patch.object(kind, "__call__", initializers.Zeros()))
        yield


def preset_file(preset: str, name: str) -> str | None:
    """Return the path of a file of a folder or an `hf://` model, or None if it has none."""
    if not preset.startswith(bodies.HUB):
        return str(path) if (path := Path(preset, name)).is_file() else None
    try:
        return huggingface_hub.hf_hub_download(preset.removeprefix(bodies.HUB), name)
    except RemoteEntryNotFoundError:
        return None


def published(body: str, name: str) -> Any:
    """Read one of the body's JSON files, or return None if it has no such file."""
    with loading(body) as preset:
        path = preset_file(preset, name)
    return files.read_json(Path(path)) if path else None


def why_unavailable(body: str) -> str | None:
    """Download a named body's weights, or say why that fails. This needs no TensorFlow."""
    huggingface_hub.logging.set_verbosity_error()  # or each retry is printed
    try:
        with loading(body) as preset:
            for name in ("config.json", "model.safetensors"):
                preset_file(preset, name)
    except InputError as error:
        return textwrap.shorten(str(error.__cause__), 160) or type(error.__cause__).__name__
    return None


def at_commit(body: str) -> str | None:
    """Name a body of the hub as `hf://NAME@COMMIT`, or return None for any other.

    Without a revision, that is the hub's newest commit or, with no network, the cache's.
    """
    if not bodies.preset_of(body).startswith(bodies.HUB):
        return None
    with loading(body) as preset:
        if (path := preset_file(preset, "config.json")) is None:
            raise FileNotFoundError("It has no config.json.")
    return f"{preset}@{Path(path).parent.name}"  # the cache has a folder for each commit


def origin(body: str) -> dict[str, str | None]:
    """Describe a pretrained body for an export: its source, its revision and its licence."""
    source, revision = bodies.split_revision(body)
    known = bodies.named_as(body)
    licence = known.licence if known else _stated_licence(body)
    # A folder's path means nothing where the export goes.
    source = Path(source).name if Path(source).is_absolute() else source
    return {"source": source, "revision": revision, "licence": licence}


def _stated_licence(body: str) -> str | None:
    """Read the licence from a body's model card, if it has one that can be reached."""
    if not (body.startswith(bodies.HUB) or Path(body).is_dir()):
        return None
    with contextlib.suppress(InputError), loading(body) as preset:
        card = preset_file(preset, "README.md")
        stated = (card and huggingface_hub.metadata_load(card)) or {}
        if licence := stated.get("license_name") or stated.get("license"):
            return ", ".join(licence) if isinstance(licence, list) else str(licence)
    return None
