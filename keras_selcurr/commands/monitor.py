"""A model's answers in use, held against its promise. No TensorFlow."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr.errors import InputError
from keras_selcurr.export.location import Location, read_about
from keras_selcurr.progress import warn
from keras_selcurr.report import monitoring as text
from keras_selcurr.runs.answers_file import AnswersFile, read_answers
from keras_selcurr.selection.monitoring import alarms
from keras_selcurr.selection.rules.rule import DELTA, Rule

_COUNTS = ("examples", "accepted", "accepted_errors")
# More rows than this share cannot have changed sides by the rounding of a spreadsheet.
_ROUNDED = 0.01


@dataclass(frozen=True)
class Findings:
    """`figures` counts the answers, and `lines` says all of it in words."""

    reasons: list[str]
    alarms: list[dict[str, Any]]
    advice: list[str]
    figures: dict[str, Any]
    lines: list[str]

    def as_json(self) -> dict[str, Any]:
        own = {"reasons": self.reasons, "alarms": self.alarms, "advice": self.advice}
        return {"alarm": bool(self.reasons)} | own | self.figures


def monitor(model: Path, answers: Any) -> Findings:
    place = Location.of(model)
    about = _about(place)
    rule, expected = Rule.restore(about), about.get("expected")
    file = read_answers(answers, about["classes"], place.version)
    stream, delta = file.stream, rule.certificate["delta"] if rule.certificate else DELTA
    _warn_of_other_cut(file, rule, about["classes"])
    checked = stream.accepted & stream.checked
    # A file of the checked answers alone says nothing of the share that is accepted.
    shares = bool(expected) and not checked.all()
    figures = {
        "version": file.version,
        "rows": len(checked),
        "accepted": int(stream.accepted.sum()),
        "foreign": int(stream.foreign.sum()),
        "checked": int(checked.sum()),
        "errors": int(stream.wrong[checked].sum()),
        "expected": expected,
        "max_risk": rule.certificate and rule.certificate["max_risk"],
        "delta": delta,
    }
    found = alarms(stream, rule.certificate, expected, delta, shares)
    reasons = [text.reason(alarm, figures, file) for alarm in found]
    places = [
        {"kind": a.watch.kind, "class": a.watch.label, "line": int(file.lines[a.row])}
        for a in found
    ]
    advice = text.advice(found, figures, shares)
    return Findings(reasons, places, advice, figures, text.summary(reasons, figures) + advice)


def _about(place: Location) -> dict[str, Any]:
    """Of a run, an export, or the newest version in a folder of exports."""
    if run := place.run:
        about = run.metrics()
        if about["threshold"] is None:
            raise InputError(f"{run.path} has no threshold to monitor. You can {run.export_remedy}")
        if (seen := about["calibration"] or about["validation"]) and not about.get("expected"):
            about["expected"] = {key: seen[key] for key in _COUNTS} | {"foreign": 0}  # 777e5f5
        return about
    return read_about(place.folder)


def _warn_of_other_cut(file: AnswersFile, rule: Rule, classes: list[str]) -> None:
    now = rule.passes(file.confidence, file.places, classes)
    differ = np.sum((now != file.stream.accepted) & ~np.isnan(file.confidence))
    if differ > _ROUNDED * len(now):
        warn(
            f"The model's threshold would decide {differ:,} of these {len(now):,} rows the other "
            "way. After a calibration, begin a new file, or monitor the export that answered."
        )
