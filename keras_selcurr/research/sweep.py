"""Sweeps: a file of `base` settings and a `grid` of values, and the training of its runs."""

import collections
import contextlib
import itertools
import math
import re
import time
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tqdm import tqdm

from keras_selcurr import files, limits
from keras_selcurr.errors import InputError, SelcurrError, out_of_memory, suggestion
from keras_selcurr.progress import say
from keras_selcurr.runs import migrations
from keras_selcurr.runs.changes import Store, exclusive, is_vacant
from keras_selcurr.runs.config.load import (
    beneath,
    combine,
    for_method_of,
    is_stored,
    layer,
    read_layer,
    read_yaml,
)
from keras_selcurr.runs.config.presets import METHODS
from keras_selcurr.runs.config.schema import Config, flatten
from keras_selcurr.runs.config.unread import Settings, check_read, reads
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.selectors import AUTO
from keras_selcurr.workflows.prepare import Datasets
from keras_selcurr.workflows.resume import fit_key
from keras_selcurr.workflows.train import SweepPart, train_run

_KEYS = ("base", "grid")
_UNSAFE = re.compile(r"[^\w.+-]+")


def sweep(runs: dict[str, Config], out: Path, export: bool = True) -> None:
    """Train the runs one after another, with their reference models in common.

    Finished runs are checked and passed over, and a run that fails does not stop the rest.
    """
    loaded: Datasets = {}
    kept = _kept(out)
    runs = {name: beneath(config, kept) for name, config in runs.items()}
    twins = collections.defaultdict(list)
    for name, config in runs.items():
        twins[fit_key(config)].append(RunFolder(out / name))
    if not is_vacant(out) and not (out / "sweep.json").exists():
        raise InputError(f"{out} exists and is no sweep. Choose a new or empty folder as --out.")
    failures: dict[str, str] = {}
    mistakes = 0
    seconds: list[float] = []
    with exclusive(out):
        listing = {"format": migrations.FORMAT, "runs": list(runs)}
        files.write_text(out / "sweep.json", files.to_json(listing))
        files.remove_partials(out / "shared")
        waiting = {name for name in runs if not RunFolder(out / name).metrics_file.exists()}
        for number, (name, config) in enumerate(runs.items(), 1):
            left = sum(seconds) / len(seconds) * len(waiting) if seconds else None
            estimate = f" (about {tqdm.format_interval(left)} left in all)" if left else ""
            say(f"\nRun {number} of {len(runs)}: {name}{estimate}")
            began = time.monotonic()
            try:
                part = SweepPart(Store(out / "shared"), export, loaded, twins[fit_key(config)])
                train_run(config, RunFolder(out / name), resume=True, sweep=part)
            except Exception as error:
                cause = out_of_memory(error)
                failures[name] = cause or str(error).strip() or type(error).__name__
                mistakes += isinstance(error, InputError)
                expected = cause or isinstance(error, SelcurrError | OSError)
                say(f"Failed: {failures[name]}" if expected else traceback.format_exc())
            if name in waiting:
                waiting.remove(name)
                seconds.append(time.monotonic() - began)
    if failures:
        causes = "".join(f"\n  {name}: {cause.splitlines()[0]}" for name, cause in failures.items())
        raise (InputError if mistakes == len(runs) else SelcurrError)(
            f"{len(failures)} of {len(runs)} runs failed:{causes}\nThe others are in {out}. "
            "The same command tries these again; first delete any whose settings you change."
        )


def _kept(out: Path) -> Settings:
    """Return what the runs of a migrated sweep pass on to those that join it."""
    for run in map(RunFolder, sorted(out.glob("*/"))):
        with contextlib.suppress(InputError):  # it is no run, or training names what is damaged
            return migrations.kept_in_sweep(run.stored_format, run.config().flat())
    return {}


def load_sweep(file: Path, overrides: Mapping[str, Any]) -> dict[str, Config]:
    """Read a sweep file, and return every run's config under its folder's name.

    An override also replaces an axis of the grid.
    """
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
    runs, users = {}, collections.defaultdict(list)
    for cell in itertools.product(*(axis.items() for axis in axes)):
        name = ",".join(part for part, _ in cell if part) or "run"
        chosen = {key: value for _, settings in cell for key, value in settings.items()}
        runs[name] = _run_config(shared, chosen, commanded, name)
        origins = [("base", [] if is_stored(shared) else shared), ("command", commanded), *cell]
        flat = runs[name].flat()
        for origin, settings in origins:
            for key in settings:
                users[origin, key].append(flat)
    # A setting may be meant for only some of its runs, or for a method that the base names.
    preset = METHODS.get(str(shared.get("method")))
    for (origin, key), configs in users.items():
        readers = configs + ([preset | shared] if preset and origin == "base" else [])
        if not any(each["method"] == AUTO or reads(each, key) for each in readers):
            check_read(configs[0], [key])
    return runs


def _run_config(shared: Settings, chosen: Settings, commanded: Settings, name: str) -> Config:
    # The grid fills in the base, so the base's settings stand above the preset of a grid's method.
    try:
        return combine(for_method_of(chosen, shared) | chosen, commanded)
    except InputError as error:
        raise InputError(f"In the run {name}: {error}") from None


def _axis(key: str, values: Any, folder: Path, commanded: Settings) -> dict[str, Settings]:
    """Return each value's part of a folder name, and its settings, which may be several."""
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
