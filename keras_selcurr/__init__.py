"""Keras classifiers that know when to abstain.

Names are imported on first use, so that the commands which need no TensorFlow start quickly.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from keras_selcurr.environment import choose_kernels
from keras_selcurr.errors import InputError, NotCertifiedError, SelcurrError
from keras_selcurr.old_pickles import OldPackages

if TYPE_CHECKING:
    from keras_selcurr.api import Export, Run, load
    from keras_selcurr.api.labelling import LabellingProject
    from keras_selcurr.api.training import audit, train
    from keras_selcurr.blocks import load_model
    from keras_selcurr.training.curricula import (
        ConfidenceCurriculum,
        CoverageCurriculum,
        ExponentialPacing,
    )
    from keras_selcurr.training.mcd import mcd_difficulty
    from keras_selcurr.training.objectives.cross_entropy import ConfidenceAwareLoss
    from keras_selcurr.training.objectives.selective import SelectiveLoss, selective_net
    from keras_selcurr.workflows.certify import certify

__version__ = "0.2.0"
__all__ = [
    "ConfidenceAwareLoss",
    "ConfidenceCurriculum",
    "CoverageCurriculum",
    "ExponentialPacing",
    "Export",
    "InputError",
    "LabellingProject",
    "NotCertifiedError",
    "Run",
    "SelcurrError",
    "SelectiveLoss",
    "audit",
    "certify",
    "load",
    "load_model",
    "mcd_difficulty",
    "selective_net",
    "train",
]
_MODULES = {
    **dict.fromkeys(("Export", "Run", "load"), "api"),
    **dict.fromkeys(("audit", "train"), "api.training"),
    "LabellingProject": "api.labelling",
    "certify": "workflows.certify",
}

choose_kernels()
sys.meta_path.append(OldPackages())
if sys.modules.get("keras"):
    # Costs nothing now, and lets Keras's own load_model find our losses.
    importlib.import_module("keras_selcurr.blocks")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _MODULES.get(name, "blocks")
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
