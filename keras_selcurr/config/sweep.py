"""A sweep file: `base` settings, and a `grid` of values for any of them."""

import itertools
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras_selcurr import limits
from keras_selcurr.config.load import Settings, combine, for_method_of, layer, read_layer
from keras_selcurr.config.schema import Config, flatten
from keras_selcurr.config.yaml_file import read_yaml
from keras_selcurr.errors import InputError, suggestion

_KEYS = ("base", "grid")
_UNSAFE = re.compile(r"[^\w.+-]+")


def load_sweep(file: Path, overrides: Mapping[str, Any]) -> dict[str, Config]:
    """Every run's config under its folder's name. An override also replaces an axis of the grid."""
    sweep = {str(key).lower(): value for key, value in read_yaml(file).items()}
    for key in sweep.keys() - set(_KEYS):
        raise InputError(f"A sweep has base and grid, got {key}. {suggestion(key, _KEYS)}")
    base, grid = sweep.get("base") or {}, sweep.get("grid")
    if not isinstance(base, dict | str) or not isinstance(grid, dict) or not grid:
        raise InputError(
            f"{file} needs a grid such as 'grid: {{method: [plain, curriculum], seed: [0, 1]}}', "
            "and may have a base: settings, or the path of a config."
        )
    if isinstance(base, str):
        shared = read_layer(file.parent / base)
    else:
        shared = layer(base, file.parent, once=True)
    commanded = layer(overrides)
    axes = [_axis(key, values, file.parent, commanded) for key, values in flatten(grid).items()]
    if (count := math.prod(map(len, axes))) > limits.SWEEP_RUNS:
        raise InputError(f"A sweep may have {limits.SWEEP_RUNS:,} runs; {file} has {count:,}.")
    runs = {}
    for cell in itertools.product(*(axis.items() for axis in axes)):
        name = ",".join(part for part, _ in cell if part) or "run"
        chosen = {key: value for _, settings in cell for key, value in settings.items()}
        runs[name] = _config(shared, chosen, commanded, name)
    return runs


def _config(shared: Settings, chosen: Settings, commanded: Settings, name: str) -> Config:
    # The grid fills in the base, so the base's settings stand above the preset of a grid's method.
    try:
        return combine([for_method_of(chosen, shared) | chosen], commanded)
    except InputError as error:
        raise InputError(f"In the run {name}: {error}") from None


def _axis(key: str, values: Any, folder: Path, commanded: Settings) -> dict[str, Settings]:
    """Each value's part of a folder name, and its settings. A value may be several settings."""
    axis: dict[str, Settings] = {}
    if not isinstance(values, list) or not values:
        raise InputError(f"grid.{key} must be a list of values, got {values}. Write [{values}].")
    for value in values:
        typed = flatten(value) if isinstance(value, dict) else {key: value}
        kept = {k: v for k, v in typed.items() if not layer({k: v}).keys() & commanded.keys()}
        name = ",".join(f"{k}={_UNSAFE.sub('_', str(v))}" for k, v in kept.items())
        name = _UNSAFE.sub("_", str(kept["name"])).strip(".") if kept.get("name") else name
        if name in axis and kept == typed:
            raise InputError(f"grid.{key} gives the name {name} twice. Keep one such value.")
        axis[name] = layer(kept, folder)
    return axis
