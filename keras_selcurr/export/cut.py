"""The part of a SavedModel that `calibrate` changes. No TensorFlow.

The graph holds every selector. It reads which one to use, and the thresholds, from two small asset
files as it is loaded, so a new cut needs no new graph.
"""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from keras_selcurr import files
from keras_selcurr.export import EXTRA, about_file
from keras_selcurr.selection.model import SelectiveModel

CUT, ABOUT = "cut.txt", "about.txt"
_ASSETS, _SELECTORS = "assets", "selectors.json"


def write_assets(
    folder: Path, model: SelectiveModel, selectors: list[str], about: dict[str, Any]
) -> None:
    """A line of `CUT` has the selector's place, and each further line a class's threshold."""
    thresholds = model.rule.thresholds(model.predictor.classes).astype("float32").tolist()
    lines = [selectors.index(model.selector), *thresholds]
    files.write_text(folder / CUT, "".join(f"{line!r}\n" for line in lines))
    files.write_text(folder / ABOUT, json.dumps(about) + "\n")


def write_extras(folder: Path, selectors: list[str], about: dict[str, Any]) -> None:
    files.write_text(about_file(folder), files.to_json(about))
    files.write_text(folder / EXTRA / _SELECTORS, files.to_json(selectors))


def can_recut(folder: Path, model: SelectiveModel) -> bool:
    """SavedModels of 777e5f5 have their threshold in the graph."""
    listing = folder / EXTRA / _SELECTORS
    return listing.exists() and model.selector in files.read_json(listing)


def recut(old: Path, new: Path, model: SelectiveModel) -> None:
    """Files are never changed in place, so the two folders can share the large ones."""
    shutil.copytree(old, new, copy_function=_link)
    selectors = files.read_json(old / EXTRA / _SELECTORS)
    about = files.read_json(about_file(old)) | model.about()
    write_assets(new / _ASSETS, model, selectors, about)
    write_extras(new, selectors, about)


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # the file system has no hard links
        shutil.copyfile(source, target)
