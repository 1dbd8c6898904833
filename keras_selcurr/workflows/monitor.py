"""A model's answers in use, held against its promise, and steering by them. No TensorFlow."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr.data.answers_file import AnswersFile, read_answers
from keras_selcurr.deploy.folder import linked_copy, verify_export, write_steered
from keras_selcurr.deploy.location import Location
from keras_selcurr.errors import InputError
from keras_selcurr.progress import warn
from keras_selcurr.report import monitoring as text
from keras_selcurr.report.monitoring import (
    LevelChecks,
    MissCounts,
    MonitorCounts,
    SegmentCounts,
    SteeringResult,
)
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection import steering
from keras_selcurr.selection.model import ModelRecord
from keras_selcurr.selection.monitoring import Stream, alarms
from keras_selcurr.selection.records import Counts, Promise
from keras_selcurr.selection.rules.rule import DELTA

# More rows than this share cannot have changed sides by the rounding of a spreadsheet.
_ROUNDED = 0.01
_LOCK_SECONDS = 30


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


def monitor(model: Path, answers: Any, steer: bool = False) -> MonitorResult:
    """Hold a model's answers against its promise and, with `steer`, move its threshold by them."""
    place = Location.of(model)
    about = _record(place)
    promise, expected = about.certificate, about.expected
    settings = place.settings().with_columns({"segment": about.segment_column})
    file = read_answers(answers, about.classes, place.version, about.decision, settings)
    stream = file.stream
    is_certified = about.certified_rule.passes(file.confidence, file.answers, about.answer_names)
    withheld = is_certified & ~stream.accepted & bool(about.before_steering)
    _warn_of_other_cut(file, is_certified & ~withheld)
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
    if stream.parts is not None:
        levels = [
            LevelChecks(level=level, checked=np.isfinite(own).sum(), errors=int(np.nansum(own)))
            for level, own in enumerate(stream.parts[checked].T, 1)
        ]
        figures = figures.updated(levels=levels)
    if stream.marked is not None:
        unchecked = np.sum(stream.unchecked & stream.accepted)
        figures = figures.updated(marked=int(stream.marked.sum()), unchecked=int(unchecked))
    if stream.segments is not None:
        figures = figures.updated(per_segment=_per_segment(stream, stream.segments))
    if steer:
        figures = figures.updated(steering=_steer(place, about, file, is_certified))
    found = alarms(stream, promise, expected, figures.delta, shares, withheld)
    reasons = [text.reason(alarm, figures, file, about.decision) for alarm in found]
    places = [
        {"kind": a.test.kind, "class": a.test.label, "line": int(file.lines[a.row])} for a in found
    ]
    advice = text.advice(found, figures, shares, about)
    return MonitorResult(
        reasons, places, advice, figures, text.summary(reasons, figures, about) + advice
    )


def _steer(
    place: Location, about: ModelRecord, file: AnswersFile, is_certified: np.ndarray
) -> SteeringResult:
    """Move the threshold to where the file's checks put it, if the promise can be steered."""
    promise, stream, certified = about.certificate, file.stream, about.certified_rule.threshold
    result = SteeringResult(
        threshold=about.threshold,
        certified_threshold=certified,
        debt=None,
        not_steered=text.not_steered(about, has_segments=stream.segments is not None),
    )
    if promise is None or not about.decision.can_be_steered:
        return result
    if np.isnan(file.confidence).all():
        raise InputError("--steer needs the column confidence, as predict and the server write it.")
    lowest, debt = steering.steer(
        stream, file.confidence, is_certified, promise.max_risk, promise.segments
    )
    if run := place.run:
        _steer_run(run, about, lowest)
    else:
        verify_export(place.folder)
        write_steered(place.folder, lowest)
    return result.updated(threshold=about.steered(lowest).threshold, debt=debt)


def _steer_run(run: RunFolder, about: ModelRecord, lowest: float) -> None:
    if about.steered(lowest) is about:
        return
    with run.locked(wait=_LOCK_SECONDS):
        if (record := run.record()).certified_rule != about.certified_rule:
            raise InputError(f"{run.path} has just been calibrated. Steer it by its new answers.")
        with run.update() as staged:
            if run.saved_model.is_dir():
                linked_copy(run.saved_model, staged.saved_model)
                write_steered(staged.saved_model, lowest)
            staged.write_record(record.steered(lowest), None)


def _per_segment(stream: Stream, segments: np.ndarray) -> dict[str, SegmentCounts]:
    found = {}
    for name in np.unique(segments).tolist():
        own = stream.take(segments == name)
        wrong = own.wrong[own.accepted & own.checked]
        found[name] = SegmentCounts(
            rows=len(own.accepted),
            accepted=own.accepted.sum(),
            coverage=own.accepted.mean(),
            checked=len(wrong),
            errors=round(float(wrong.sum())),
            selective_risk=wrong.mean() if len(wrong) else None,
        )
    return found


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
    record = place.record()
    if (run := place.run) and record.threshold is None:
        raise InputError(f"{run.path} has no threshold to monitor. You can {run.export_remedy}")
    return record


def _warn_of_other_cut(file: AnswersFile, now: np.ndarray) -> None:
    differ = np.sum((now != file.stream.accepted) & ~np.isnan(file.confidence))
    if differ > _ROUNDED * len(now):
        warn(
            f"The model's threshold would decide {differ:,} of these {len(now):,} rows the other "
            "way. After a calibration, begin a new file, or monitor the export that answered."
        )
