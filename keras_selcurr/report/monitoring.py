"""What `monitor` found, and what to do about it, in plain sentences."""

from collections.abc import Sequence

from keras_selcurr.data.answers_file import AnswersFile
from keras_selcurr.errors import listed
from keras_selcurr.report.text import percent, steered, table
from keras_selcurr.selection.answers import CHECK
from keras_selcurr.selection.decisions import Decision
from keras_selcurr.selection.model import ModelRecord
from keras_selcurr.selection.monitoring import Alarm
from keras_selcurr.selection.ranking import ACCEPT_NONE
from keras_selcurr.selection.records import Counts, Record
from keras_selcurr.selection.steering import share_kept

_WHOSE_RISK = {
    "risk": "The risk",
    "class-risk": "The risk of the answer {}",
    "segment-risk": "The risk in the segment {}",
    "level-risk": "The risk at level {}",
}
_OVERALL = {"risk", "segment-risk", "level-risk"}
_RECALIBRATE = (
    "Label a random sample of all recent inputs, accepted or not, and give it to calibrate RUN "
    "--data SAMPLE. Then export again, and begin a new file of answers."
)
_RECALIBRATE_ON_MARKS = (
    "Once the marked rows are checked, give this file to calibrate RUN --data, or train again with "
    "recent rows. Then export again, and begin a new file of answers."
)


class SegmentCounts(Record):
    """A segment's rows, and the `errors` among its accepted answers that were `checked`."""

    rows: int
    accepted: int
    coverage: float
    checked: int
    errors: int
    selective_risk: float | None


class LevelChecks(Record):
    """The accepted answers that reach a `level` and were `checked`, and the `errors` at it."""

    level: int
    checked: int
    errors: int


class SteeringResult(Record):
    """The `threshold` in force, for a `debt` of mistakes that is None if nothing can be steered."""

    threshold: float | None
    certified_threshold: float | None
    debt: float | None
    not_steered: list[str]


class MissCounts(Record):
    """The `checked` rows of a class with a `limit` on misses, and the `rate` that they suggest."""

    limit: float
    watched: bool
    checked: int
    missed: int
    rate: float | None


class MonitorCounts(Record):
    """What a file of answers holds, beside what was `expected` and what was promised.

    For tags, `risk` is counted by the way to `accept` them. Of the rows that were `marked` for a
    check, `unchecked` counts the accepted ones that have no truth.
    """

    version: int | None
    rows: int
    accepted: int
    foreign: int
    checked: int
    errors: int
    expected: Counts | None
    max_risk: float | None
    delta: float
    misses: dict[str, MissCounts] = {}
    accept: str | None = None
    risk: float | None = None
    marked: int | None = None
    unchecked: int = 0
    per_segment: dict[str, SegmentCounts] = {}
    levels: list[LevelChecks] = []
    steering: SteeringResult | None = None


def summary(reasons: Sequence[str], figures: MonitorCounts, about: ModelRecord) -> list[str]:
    rows, expected, checked = figures.rows, figures.expected, figures.checked
    whose = "" if figures.version is None else f" of version {figures.version}"
    seen = f"Of {rows:,} answers{whose}, {_shares(figures, rows)}."
    if expected:
        seen += f" At calibration, {_shares(expected, expected.examples)}."
    lines = [*(f"Alarm: {reason}" for reason in reasons)] or ["No alarm."]
    misses = [_misses(name, counts) for name, counts in figures.misses.items()]
    lines.append(seen)
    total = figures.errors if figures.risk is None else figures.risk * checked
    if checked:
        errors = about.decision.describe_errors(total, checked)
        promise = f" The promise is {100 * risk:g}%." if (risk := figures.max_risk) else ""
        overall = "" if figures.levels else promise
        lines.append(f"Of {checked:,} accepted answers that were checked, {errors}.{overall}")
        lines += [
            f"Of the {own.checked:,} that reach level {own.level}, "
            f"{about.decision.describe_errors(own.errors, own.checked)} at that level.{promise}"
            for own in figures.levels
            if own.checked
        ]
    elif figures.marked is None:
        lines.append("No row is marked for a check. Give predict or serve --check-share 0.1.")
    if waiting := figures.unchecked:
        lines.append(
            f"{waiting:,} accepted answers are marked for a check, and have no truth. If those are "
            f"wrong, the error is {percent((total + waiting) / (checked + waiting))}."
        )
    return [*lines, *misses, *_segments(figures, about), *_steering(figures.steering, about)]


def _segments(figures: MonitorCounts, about: ModelRecord) -> list[str]:
    if about.segment_column and not figures.per_segment:
        return [f"Segments are not watched, as the file has no column {about.segment_column}."]
    rows = [
        [name, f"{c.rows:,}", percent(c.coverage), f"{c.checked:,}", percent(c.selective_risk)]
        for name, c in figures.per_segment.items()
    ]
    header = ["Segment", "Answers", "Accepted", "Checked", "Wrong if accepted"]
    return ["", table([header, *rows]), ""] if rows else []


def _steering(result: SteeringResult | None, about: ModelRecord) -> list[str]:
    if result is None:
        return list(filter(None, [steered(about)]))
    if result.debt is None:
        return result.not_steered
    debt = f"Steering: the checks show a debt of {result.debt:.1f} mistakes, so"
    if result.threshold == result.certified_threshold:
        line = f"{debt} the threshold is the certified one."
    elif result.threshold == ACCEPT_NONE:
        line = (
            f"{debt} nothing is accepted. Go on checking the marked rows, as they alone can show "
            "that the model has recovered."
        )
    else:
        line = (
            f"{debt} the threshold is {result.threshold:.6g}, and not the certified "
            f"{result.certified_threshold:.6g}. That keeps about {share_kept(result.debt):.0%} of "
            "the answers that would be accepted."
        )
    return [line, *result.not_steered]


def not_steered(about: ModelRecord, has_segments: bool) -> list[str]:
    """Name each of a model's promises that steering does not keep."""
    if (promise := about.certificate) is None:
        return [
            "Nothing is steered, as the model has no error target to steer by. It is still "
            "watched. To set one, run calibrate --max-risk."
        ]
    if not about.decision.can_be_steered:
        option = f"--accept {about.accept}" if about.accept else "--hierarchy"
        return [
            f"The promise of {option} is not steered, as its threshold changes the "
            "answers themselves. It is still watched."
        ]
    parts = {
        "The class risk of {} is": [name for name, risk in promise.class_risks.items() if risk],
        "The limit on misses of {} is": list(promise.max_misses),
    }
    lines = [
        f"{words.format(listed(names))} not steered, but still watched."
        for words, names in parts.items()
        if names
    ]
    if promise.segments and not has_segments:
        lines.append("Only the error over all segments together is steered.")
    return lines


def _misses(name: str, counts: MissCounts) -> str:
    if not counts.watched:
        return (
            f"Misses of {name} are not watched. That takes the truth of abstentions too, as they "
            "count among the true cases: check a random sample of them and of the accepted rows."
        )
    if counts.rate is None:
        return f"No checked row is a true {name}, so nothing is known of its misses yet."
    return (
        f"Of {counts.checked:,} checked rows that are truly {name}, {counts.missed:,} were "
        f"accepted as another class. Over all rows that is about {percent(counts.rate)}, and the "
        f"promise is {100 * counts.limit:g}%."
    )


def _shares(counts: Counts | MonitorCounts, total: int) -> str:
    accepted, foreign = percent(counts.accepted / total), percent(counts.foreign / total)
    return f"{accepted} were accepted and {foreign} were foreign"


def reason(alarm: Alarm, figures: MonitorCounts, file: AnswersFile, decision: Decision) -> str:
    test, events, count = alarm.test, alarm.events, alarm.count
    where = f"From {file.unit} {file.lines[alarm.since]:,} to {file.lines[alarm.row]:,}"
    if file.times:
        where = f"From {file.times[alarm.since]} to {file.times[alarm.row]}"
    if test.kind == "miss":
        return (
            f"Misses of {test.label} are above the promised {100 * test.limit:g}%. {where}, "
            f"{events:,} of {count:,} checked cases were accepted as another class (about "
            f"{percent(alarm.rate)} of all cases)."
        )
    if test.kind == "unchecked":
        return (
            f"Marked answers have been passed over, and the risk may be above {percent(test.limit)}"
            f". {where}, {events:,} of {count:,} marked answers were wrong or never checked."
        )
    if whose := _WHOSE_RISK.get(test.kind):
        bound = f"the promised {100 * test.limit:g}%"
        if not figures.max_risk:
            bound = f"the {percent(test.limit)} that calibration left plausible"
        errors = decision.describe_errors((alarm.rate or 0) * count, count)
        risk = whose.format(test.label)
        return f"{risk} is above {bound}. {where}, of {count:,} checked answers, {errors}."
    key = "foreign" if test.kind == "more-foreign" else "accepted"
    verb, events = (
        ("fallen", count - events) if test.kind == "fewer-accepted" else ("risen", events)
    )
    assert figures.expected
    usual = getattr(figures.expected, key) / figures.expected.examples
    return (
        f"The {key} share has {verb}. {where}, it was {percent(events / count)}, against "
        f"{percent(usual)} at calibration."
    )


def advice(
    alarms: Sequence[Alarm], figures: MonitorCounts, shares_tested: bool, about: ModelRecord
) -> list[str]:
    kinds, lines = {alarm.test.kind for alarm in alarms}, []
    target = about.decision.target
    is_steered = figures.steering and figures.steering.debt is not None
    if "unchecked" in kinds:
        lines.append("Have every marked row checked, above all the hard ones.")
    elif "miss" in kinds or (kinds & _OVERALL and not is_steered):
        lines.append("Have people check the accepted answers until the model is calibrated again.")
        if "miss" not in kinds and about.certificate and about.decision.can_be_steered:
            lines.append("With --steer, the threshold tightens by itself while the error is high.")
    elif kinds & _OVERALL:
        lines.append("Steering lowers the error by accepting less. A new model may accept more.")
    elif "class-risk" in kinds:
        lines.append("Have people check the answers of that class until it is calibrated again.")
    elif kinds:
        lines.append(
            "The inputs have changed, unless the rows are not in time order. The error may or may "
            "not have changed with them."
        )
    if "more-foreign" in kinds:
        lines.append(
            "Look at the foreign inputs. If they are a new class or source, train on them."
        )
    if kinds:
        return [*lines, _RECALIBRATE_ON_MARKS if figures.marked else _RECALIBRATE]
    if not figures.expected:
        lines.append("This model does not record its calibration, so only a promise can be tested.")
    elif not shares_tested:
        lines.append("Every row is accepted and checked, so the accepted share was not tested.")
    if not figures.checked:
        rows = (
            f"the rows marked {CHECK}" if figures.marked else "a random sample of the accepted rows"
        )
        lines.append(
            f"The error is unknown. To watch it, check {rows}, and put their true {target.plural} "
            f"in a column named truth.{target.blank_hint}"
        )
    return lines
