"""The modules that pickles of 39711f9 name. They are made only when such a pickle is loaded."""

import functools
import importlib
import sys
import types
from importlib.machinery import ModuleSpec
from typing import Any

_PREFIX = "keras_selcurr."
# Where each module's public classes are now. The classes of those with None are only read as state.
_MOVED: dict[str, str | None] = {
    "curricula.batches": "training.curricula",
    "curricula.confidence": "training.curricula",
    "curricula.coverage": "training.curricula",
    "curricula.pacing": "training.curricula",
    "export.answers": "selection.answers",
    "objectives.cross_entropy": "training.objectives.cross_entropy",
    "objectives.selective": "training.objectives.selective",
    "objectives.selective_net": "training.objectives.selective",
    "pipeline.certify": "workflows.certify",
    "config.resolved": None,
    "config.schema": None,
    "inputs.vectors": None,
    "predictors.estimator": None,
    "predictors.network": None,
    "selection.gating.distance": None,
    "selection.gating.gate": None,
    "selection.selectors.head": None,
    "selection.selectors.mc_dropout": None,
    "selection.selectors.pnorm": None,
    "selection.selectors.probability": None,
}
_PACKAGES = {_PREFIX + name.rpartition(".")[0] for name in _MOVED}


class OldObject:
    """The arguments or the attributes of a pickled object whose class is gone."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state.get("__dict__", state))  # pydantic keeps its fields one level down


class OldPackages:
    """An entry for the end of `sys.meta_path`, which imports the packages that are gone."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in _PACKAGES else None  # type: ignore[arg-type]

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, _: types.ModuleType) -> None:
        """Make all the old modules, since Python asks no finder for those below a plain module."""
        for old, new in _MOVED.items():
            module = sys.modules.setdefault(_PREFIX + old, types.ModuleType(_PREFIX + old))
            vars(module)["__getattr__"] = functools.partial(_old_class, new)


def _old_class(module: str | None, name: str) -> type:
    if not name[0].isupper():  # tools search every module for attributes of their own
        raise AttributeError(name)
    return getattr(importlib.import_module(_PREFIX + module), name) if module else OldObject
