"""Targets, which say what a label is: one class, a path of classes, tags, or a number."""

import dataclasses
import pkgutil
from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_selcurr.selection.targets.base import SINGLE_LABEL, Target
from keras_selcurr.selection.targets.classes import Classes
from keras_selcurr.selection.targets.numbers import NUMBER, Numbers
from keras_selcurr.selection.targets.paths import PATH, Paths
from keras_selcurr.selection.targets.tags import TAGS, Tags

__all__ = ["SINGLE_LABEL", "TAGS", "TARGETS", "Classes", "Numbers", "Paths", "Tags", "Target"]

# Each target's `module:class`, under the name that the setting `task` takes.
TARGETS = {
    SINGLE_LABEL: f"{__name__}:Classes",
    TAGS: f"{__name__}:Tags",
    NUMBER: f"{__name__}:Numbers",
    PATH: f"{__name__}:Paths",
}


def restored_target(stored: Mapping[str, Any]) -> Target:
    """Rebuild the target whose `stored()` values are among these."""
    name = str(stored.get("task", SINGLE_LABEL))
    kind = pkgutil.resolve_name(TARGETS[name])
    keys = (each.name for each in dataclasses.fields(kind)[1:])
    return kind(name, **{key: str(stored[key]) for key in keys if key in stored})


def target_of(labels: np.ndarray) -> Target:
    """Return a target that holds its labels in an array of this form."""
    if labels.ndim == 2:
        return Tags()
    return Numbers() if labels.dtype.kind == "f" and len(labels) else Classes()
