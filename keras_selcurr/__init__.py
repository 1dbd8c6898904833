"""Keras classifiers that know when to abstain.

Names are imported on first use, so that the commands which need no TensorFlow start quickly.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from keras_selcurr.environment import choose_kernels
from keras_selcurr.errors import InputError, NotCertifiedError, SelcurrError

if TYPE_CHECKING:
    from keras_selcurr.api import Run, load, train
    from keras_selcurr.blocks import (
        ConfidenceAwareLoss,
        ConfidenceCurriculum,
        CoverageCurriculum,
        ExponentialPacing,
        SelectiveLoss,
        load_model,
        mcd_difficulty,
        selective_net,
    )

__version__ = "0.1.0"
__all__ = [
    "ConfidenceAwareLoss",
    "ConfidenceCurriculum",
    "CoverageCurriculum",
    "ExponentialPacing",
    "InputError",
    "NotCertifiedError",
    "Run",
    "SelcurrError",
    "SelectiveLoss",
    "load",
    "load_model",
    "mcd_difficulty",
    "selective_net",
    "train",
]

choose_kernels()
if sys.modules.get("keras"):
    # Costs nothing now, and lets Keras's own load_model find our losses.
    importlib.import_module("keras_selcurr.blocks")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "api" if name in ("Run", "load", "train") else "blocks"
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
