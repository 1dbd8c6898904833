"""The commands that a report prints, whole and with full paths, and where its examples are."""

import shlex
from pathlib import Path
from typing import NamedTuple

from keras_selcurr import limits
from keras_selcurr.report.decision import suggested_risk
from keras_selcurr.runs.config.load import IN_MEMORY, assignment
from keras_selcurr.runs.config.resolved import BlendConfig, Resolved
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.records import RunRecord

# Settings with these in their names are given as flags, or are of splits or guesses, which an audit
# lacks.
_NOT_PASSED = ("source", "seed", "share", "validation", "migrated", "guess", "confidence")
_TO_CORRECT = "If a label is wrong, correct it there and train again."


class Commands(NamedTuple):
    """Two commands, and the sentences that lead to the examples `of_test` and `of_training`.

    Each is empty where it does not apply.
    """

    calibrate: str = ""
    audit: str = ""
    of_test: str = ""
    of_training: str = ""


def run_commands(run: RunFolder, about: RunRecord, source: str | None) -> Commands:
    """Return the commands for a run's report on its test split, or on another `source`."""
    place = (run.aside() if about.threshold is None else None) or run.home
    config, place = run.config(), place.resolve()
    data = config.data
    return Commands(
        calibrate_command(about, place),
        _audit_command(run, config, place.name),
        _where([source or data.test_source or data.source]),
        _where([data.source, *data.extra_sources]),
    )


def calibrate_command(about: RunRecord, *model: str | Path) -> str:
    """Return a command for one of the error targets that can be certified, if there is any."""
    own = about.certificate.max_risk if about.certificate else None
    others = [target for target in about.targets if target.max_risk != own]
    risk = suggested_risk(about.updated(targets=others))
    return _command("calibrate", *model, "--max-risk", f"{risk:g}") if risk else ""


def _audit_command(run: RunFolder, config: Resolved, name: str) -> str:
    data = config.data
    sources = {"--data": data.source, "--test-data": data.test_source}
    too_many = sum(run.facts().examples.values()) > limits.AUDITED
    if too_many or data.source is None or IN_MEMORY in sources.values():
        return ""
    flags = [part for flag, source in sources.items() if source for part in (flag, source)]
    for key, value in data.model_dump(mode="json", exclude_defaults=True).items():
        if not any(part in key for part in _NOT_PASSED):
            flags += ["--set", assignment(f"data.{key}", value)]
    if isinstance(config, BlendConfig) and config.body != "identity":
        flags += ["--body", config.body]
    outputs = "--out", f"{name}-findings.csv", "--report", f"{name}-findings.html"
    return _command("audit", *flags, *outputs)


def _command(*parts: str | Path) -> str:
    return shlex.join(["selcurr-keras", *map(str, parts)])


def _where(sources: list[str | None]) -> str:
    named = ("your data" if s in (None, IN_MEMORY) else str(s) for s in sources)
    return f"Below each is its place in {' or '.join(dict.fromkeys(named))}. {_TO_CORRECT}"
