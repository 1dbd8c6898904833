"""A model's answers in use, held against its promise. No TensorFlow."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr.data.answers_file import AnswersFile, read_answers
from keras_selcurr.deploy.folder import read_about
from keras_selcurr.deploy.location import Location
from keras_selcurr.errors import InputError
from keras_selcurr.progress import warn
from keras_selcurr.report import monitoring as text
from keras_selcurr.report.monitoring import MissCounts, MonitorCounts
from keras_selcurr.selection.model import ModelRecord
from keras_selcurr.selection.monitoring import Stream, alarms
from keras_selcurr.selection.records import Counts, Promise
from keras_selcurr.selection.rules.rule import DELTA, Rule

# More rows than this share cannot have changed sides by the rounding of a spreadsheet.
_ROUNDED = 0.01


@dataclass(frozen=True)
class MonitorResult:
    """What `monitor` found. `lines` says all of it in words."""

    reasons: list[str]
    alarms: list[dict[str, Any]]
    advice: list[str]
    figures: MonitorCounts
    lines: list[str]

    def as_json(self) -> dict[str, Any]:
        own = {"reasons": self.reasons, "alarms": self.alarms, "advice": self.advice}
        return {"alarm": bool(self.reasons)} | own | self.figures.as_json()


def monitor(model: Path, answers: Any) -> MonitorResult:
    place = Location.of(model)
    about = _record(place)
    promise, expected = about.certificate, about.expected
    separator = place.settings().tag_separator
    file = read_answers(answers, about.classes, place.version, about.decision, separator)
    stream = file.stream
    _warn_of_other_cut(file, about.rule, about.classes)
    checked = stream.accepted & stream.checked
    # A file of the checked answers alone says nothing of the share that is accepted.
    shares = bool(expected) and not checked.all()
    figures = MonitorCounts(
        version=file.version,
        rows=len(checked),
        accepted=stream.accepted.sum(),
        foreign=stream.foreign.sum(),
        checked=checked.sum(),
        errors=round(float(stream.wrong[checked].sum())),
        expected=expected,
        max_risk=promise.max_risk if promise else None,
        delta=promise.delta if promise else DELTA,
    )
    if about.accept:
        risk = float(stream.wrong[checked].mean()) if checked.any() else None
        figures = figures.updated(accept=about.accept, risk=risk)
    if promise and promise.max_misses:
        figures = figures.updated(misses=_misses(stream, promise, expected))
    found = alarms(stream, promise, expected, figures.delta, shares)
    reasons = [text.reason(alarm, figures, file, about.decision) for alarm in found]
    places = [
        {"kind": a.test.kind, "class": a.test.label, "line": int(file.lines[a.row])} for a in found
    ]
    advice = text.advice(found, figures, shares, about.decision.target)
    return MonitorResult(
        reasons, places, advice, figures, text.summary(reasons, figures, about.decision) + advice
    )


def _misses(stream: Stream, promise: Promise, expected: Counts | None) -> dict[str, MissCounts]:
    weights, found = stream.check_weights(expected), {}
    for name, limit in promise.max_misses.items():
        rows, missed = stream.misses(name)
        rate = None
        if weights is not None and len(rows):
            rate = float(np.average(missed, weights=weights[rows]))
        counts = {"checked": len(rows), "missed": missed.sum(), "rate": rate}
        found[name] = MissCounts(limit=limit, watched=weights is not None, **counts)
    return found


def _record(place: Location) -> ModelRecord:
    record = place.run.record() if place.run else read_about(place.folder)
    if (run := place.run) and record.threshold is None:
        raise InputError(f"{run.path} has no threshold to monitor. You can {run.export_remedy}")
    return record


def _warn_of_other_cut(file: AnswersFile, rule: Rule, classes: list[str]) -> None:
    now = rule.passes(file.confidence, file.answers, classes)
    differ = np.sum((now != file.stream.accepted) & ~np.isnan(file.confidence))
    if differ > _ROUNDED * len(now):
        warn(
            f"The model's threshold would decide {differ:,} of these {len(now):,} rows the other "
            "way. After a calibration, begin a new file, or monitor the export that answered."
        )
