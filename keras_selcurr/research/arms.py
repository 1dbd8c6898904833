"""The runs below some paths, and which of them are repeats of one experiment: an arm."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_selcurr import files
from keras_selcurr.errors import InputError, NotCertifiedError
from keras_selcurr.progress import warn
from keras_selcurr.runs.config.presets import METHODS
from keras_selcurr.runs.config.schema import Config
from keras_selcurr.runs.damage import reading
from keras_selcurr.runs.folder import History, RunFolder
from keras_selcurr.runs.records import RunRecord
from keras_selcurr.selection.metrics import evaluate
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules.rule import Goal
from keras_selcurr.selection.selectors import AUTO
from keras_selcurr.workflows.thresholds import rule_for, selector_for

_NOT_AN_ARM = ("name", "method", "seed", "coverage")
_EXTRA = "data.extra_sources"
# This is no setting, but tells runs apart whose data has changed under one name.
_TRAINING = "data.training"


@dataclass(frozen=True)
class Trial:
    """One finished run with test results."""

    run: RunFolder
    settings: dict[str, Any]
    record: RunRecord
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
        if certificate := self.record.certificate:
            return f"risk {certificate.max_risk:g}"
        coverage = self.record.target_coverage
        return "least cost" if coverage is None else f"{coverage:g}"


def find(paths: Sequence[Path], warnings: list[str]) -> tuple[list[Trial], list[Path]]:
    """Find our runs, and the original code's result files, below some paths."""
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
    record = run.record()
    if record.test is None or record.threshold is None:
        warnings.append(f"{path} has no threshold or no test results, and is left out.")
        return None
    settings = Config().flat() | run.config().flat()  # methods differ in the settings they have
    if settings["selector"] != "auto":
        settings["selector"] = record.selector  # calibrate may have changed it
    facts = run.facts()
    settings[_TRAINING] = f"{facts.examples.get('train')}-{facts.fingerprints.get('train', '')[:6]}"
    test_data = f"{facts.fingerprints['test']}/{record.test.examples}"
    return Trial(run, settings, record, run.history(), test_data, run.seconds())


def group(trials: list[Trial]) -> dict[str, list[Trial]]:
    """Name each arm by its name or method, and by the fewest settings that tell the arms apart."""
    if not trials:
        return {}
    # Where more examples have come in, the epochs differ only as a result.
    pairs = {(trial.test_data, trial.settings[_TRAINING]) for trial in trials}
    has_grown = len(pairs) > len(dict(pairs))
    first = ("data.source", _EXTRA, "body", *([] if has_grown else ["epochs"]))
    unnamed = [trial for trial in trials if not trial.settings["name"]]
    methods = {(trial.name, trial.settings["method"]) for trial in trials}
    keys = ["method"] if len(methods) > len(dict(methods)) else []

    def identity(trial: Trial, chosen: list[str]) -> tuple[str, ...]:
        return trial.name, *(str(trial.settings[key]) for key in chosen)

    def count(chosen: list[str]) -> int:
        return len({identity(trial, chosen) for trial in trials})

    for key in dict.fromkeys((*first, *([_TRAINING] if has_grown else []), *trials[0].settings)):
        always = key in first and len({str(trial.settings[key]) for trial in unnamed}) > 1
        if key not in _NOT_AN_ARM and (always or count([*keys, key]) > count(keys)):
            keys.append(key)
    arms: dict[str, list[Trial]] = {}
    for trial in sorted(trials, key=lambda trial: list(METHODS).index(trial.settings["method"])):
        details = [f"{key}={_short(key, trial, trials)}" for key in keys]
        arms.setdefault(" ".join([trial.name, *details]), []).append(trial)
    return arms


def _short(key: str, trial: Trial, trials: list[Trial]) -> str:
    """Shorten a setting that holds paths, as far as the trials can still be told apart."""

    def forms(value: Any) -> tuple[str, ...]:
        paths = (value or ["none"]) if key == _EXTRA else [str(value)]
        last = [Path(path).name for path in paths]
        ends = f"{last[0]}+…+{last[-1]}" if len(last) > 2 else "+".join(last)
        return ends, "+".join(last), "+".join(paths)

    counts = [
        len(set(each)) for each in zip(*(forms(t.settings[key]) for t in trials), strict=True)
    ]
    return forms(trial.settings[key])[counts.index(counts[-1])]


def restated(
    trials: list[Trial], split: str, selectors: Sequence[str], coverages: Sequence[float]
) -> list[Trial]:
    """Restate runs under other selectors or coverages, as `calibrate` would cut them.

    With no selectors or no coverages, a trial keeps its own.
    """
    if split == "test" and not selectors and not coverages:
        return trials
    found = [view for trial in trials for view in _views(trial, split, selectors, coverages)]
    if trials and not found:
        raise InputError(f"None of the runs has results by {' or '.join(selectors)}.")
    return found


def _views(
    trial: Trial, split: str, selectors: Sequence[str], coverages: Sequence[float]
) -> Iterator[Trial]:
    validation, latest = trial.run.predictions("validation"), trial.run.held_out()
    assert validation is not None and latest is not None  # a run with test results has both
    shown = dataclasses.replace(trial, split=split).predictions()
    own = trial.record
    goals: list[Goal | None] = [Goal(coverage) for coverage in coverages]
    for wanted in selectors or [own.selector]:
        if wanted not in (AUTO, *validation.scores):
            continue
        selector = selector_for(wanted, validation, trial.run.out_of_fold())
        settings = trial.settings | ({"selector": wanted} if selectors else {})
        for goal in goals or [own.rule.goal]:
            record = own
            if goal and (coverages or selector != own.selector):
                try:
                    rule = rule_for(latest.by(selector), goal)
                except NotCertifiedError:
                    warn(f"{trial.run.path} certifies nothing by {selector}, and is left out.")
                    continue
                record = own.with_rule(rule).updated(selector=selector)
            record = record.updated(**{split: evaluate(shown.by(selector), record.rule)})
            yield dataclasses.replace(trial, settings=settings, record=record, split=split)
