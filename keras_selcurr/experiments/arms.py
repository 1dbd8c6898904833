"""The runs below some paths, and which of them are repeats of one experiment: an arm."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_selcurr import files
from keras_selcurr.config.presets import METHODS
from keras_selcurr.errors import InputError
from keras_selcurr.runs.damage import reading
from keras_selcurr.runs.folder import History, RunFolder
from keras_selcurr.selection.predictions import Predictions

_NOT_AN_ARM = ("name", "method", "seed", "coverage")
# The second is no setting, but tells runs apart whose data has changed under one name.
_EXTRA, _TRAINING = "data.extra_sources", "data.training"


@dataclass(frozen=True)
class Trial:
    """One finished run with test results."""

    run: RunFolder
    settings: dict[str, Any]
    metrics: dict[str, Any]
    history: History
    test_data: str
    seconds: float | None
    split: str = "test"

    @property
    def name(self) -> str:
        return self.settings["name"] or self.settings["method"]

    def predictions(self) -> Predictions:
        stored = self.run.predictions(self.split)
        assert stored is not None
        return stored.unspent()

    @property
    def goal(self) -> str:
        if certificate := self.metrics["certificate"]:
            return f"risk {certificate['max_risk']:g}"
        return f"{self.metrics['target_coverage']:g}"


def find(paths: Sequence[Path], warnings: list[str]) -> tuple[list[Trial], list[Path]]:
    """Our runs, and the original code's result files."""
    folders: dict[Path, Path] = {}
    results = []
    for path in paths:
        if path.is_file():
            results.append(path)
            continue
        runs = (
            [path]
            if RunFolder(path).is_run
            else [inner for inner in sorted(path.glob("*/")) if RunFolder(inner).is_run]
        )
        loose = [] if runs or (path / "sweep.json").exists() else sorted(path.glob("*.json"))
        if not runs and not loose:
            problem = "holds no runs" if path.exists() else "does not exist"
            raise InputError(
                f"{path} {problem}. Give runs, sweeps or the original's results/*.json."
            )
        folders |= {run.resolve(): run for run in runs}
        results += loose
        if (path / "sweep.json").exists():
            with reading(path / "sweep.json", "run the sweep again, which keeps its runs."):
                planned = files.read_json(path / "sweep.json")["runs"]
            if missing := sum(not (path / name / "run.json").exists() for name in planned):
                warnings.append(f"{missing} of the {len(planned)} runs of {path} have not begun.")
    trials = [trial for path in folders.values() if (trial := _trial(path, warnings))]
    return trials, list(dict.fromkeys(results))


def _trial(path: Path, warnings: list[str]) -> Trial | None:
    if not RunFolder(path).metrics_file.exists():
        warnings.append(f"{path} has not finished: it has no metrics.json, and is left out.")
        return None
    run = RunFolder.finished(path)
    metrics = run.metrics()
    if metrics["test"] is None or metrics["threshold"] is None:
        warnings.append(f"{path} has no threshold or no test results, and is left out.")
        return None
    settings = run.config().flat()
    if settings["selector"] != "auto":
        settings["selector"] = metrics["selector"]  # calibrate may have changed it
    facts = run.facts()
    settings[_TRAINING] = f"{facts.examples.get('train')}-{facts.fingerprints.get('train', '')[:6]}"
    test_data = f"{facts.fingerprints['test']}/{metrics['test']['examples']}"
    return Trial(run, settings, metrics, run.history(), test_data, run.seconds())


def group(trials: list[Trial]) -> dict[str, list[Trial]]:
    """Name each arm by its name or method, and by the fewest settings that tell the arms apart."""
    if not trials:
        return {}
    # Where more examples have come in, the epochs differ only as a result.
    pairs = {(trial.test_data, trial.settings[_TRAINING]) for trial in trials}
    has_grown = len(pairs) > len(dict(pairs))
    first = ("data.source", _EXTRA, "body", *["epochs"] * (not has_grown))
    unnamed = [trial for trial in trials if not trial.settings["name"]]
    methods = {(trial.name, trial.settings["method"]) for trial in trials}
    keys = ["method"] if len(methods) > len(dict(methods)) else []

    def identity(trial: Trial, chosen: list[str]) -> tuple[str, ...]:
        return trial.name, *(str(trial.settings[key]) for key in chosen)

    def count(chosen: list[str]) -> int:
        return len({identity(trial, chosen) for trial in trials})

    for key in dict.fromkeys((*first, *[_TRAINING] * has_grown, *trials[0].settings)):
        always = key in first and len({str(trial.settings[key]) for trial in unnamed}) > 1
        if key not in _NOT_AN_ARM and (always or count([*keys, key]) > count(keys)):
            keys.append(key)
    arms: dict[str, list[Trial]] = {}
    for trial in sorted(trials, key=lambda trial: list(METHODS).index(trial.settings["method"])):
        details = [f"{key}={_short(key, trial, trials)}" for key in keys]
        arms.setdefault(" ".join([trial.name, *details]), []).append(trial)
    return arms


def _short(key: str, trial: Trial, trials: list[Trial]) -> str:
    """A path by its last part, and many paths by their ends, where that is enough."""

    def forms(value: Any) -> tuple[str, ...]:
        paths = (value or ["none"]) if key == _EXTRA else [str(value)]
        last = [Path(path).name for path in paths]
        ends = f"{last[0]}+…+{last[-1]}" if len(last) > 2 else "+".join(last)
        return ends, "+".join(last), "+".join(paths)

    counts = [
        len(set(each)) for each in zip(*(forms(t.settings[key]) for t in trials), strict=True)
    ]
    return forms(trial.settings[key])[counts.index(counts[-1])]
