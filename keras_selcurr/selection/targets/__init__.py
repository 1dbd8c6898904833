"""Targets, which say what a label is: one class, or any number of tags."""

import pkgutil

import numpy as np

from keras_selcurr.selection.targets.base import Target
from keras_selcurr.selection.targets.classes import SINGLE_LABEL, Classes
from keras_selcurr.selection.targets.tags import TAGS, Tags

__all__ = ["SINGLE_LABEL", "TAGS", "TARGETS", "Classes", "Tags", "Target"]

# Each target's `module:class`, under the name that the setting `task` takes.
TARGETS = {
    SINGLE_LABEL: f"{__name__}:Classes",
    TAGS: f"{__name__}:Tags",
}


def target_named(name: str) -> Target:
    return pkgutil.resolve_name(TARGETS[name])(name)


def target_of(labels: np.ndarray) -> Target:
    """Return the target that holds its labels in an array of this form."""
    return Tags() if labels.ndim == 2 else Classes()
