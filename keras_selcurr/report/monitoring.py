"""What `monitor` found, and what to do about it, in plain sentences."""

from collections.abc import Sequence

from keras_selcurr.data.answers_file import AnswersFile
from keras_selcurr.report.text import percent
from keras_selcurr.selection.monitoring import Alarm
from keras_selcurr.selection.records import Counts, Record

_RECALIBRATE = (
    "Label a random sample of all recent inputs, accepted or not, and give it to calibrate RUN "
    "--data SAMPLE. Then export again, and begin a new file of answers."
)


class MonitorCounts(Record):
    """What a file of answers holds, beside what was `expected` and what was promised."""

    version: int | None
    rows: int
    accepted: int
    foreign: int
    checked: int
    errors: int
    expected: Counts | None
    max_risk: float | None
    delta: float


def summary(reasons: Sequence[str], figures: MonitorCounts) -> list[str]:
    rows, expected, checked = figures.rows, figures.expected, figures.checked
    whose = "" if figures.version is None else f" of version {figures.version}"
    seen = f"Of {rows:,} answers{whose}, {_shares(figures, rows)}."
    if expected:
        seen += f" At calibration, {_shares(expected, expected.examples)}."
    lines = [*(f"Alarm: {reason}" for reason in reasons)] or ["No alarm."]
    if not checked:
        return [*lines, seen]
    errors = f"{figures.errors:,} are wrong ({percent(figures.errors / checked, 2)})"
    promise = f" The promise is {100 * risk:g}%." if (risk := figures.max_risk) else ""
    return [*lines, seen, f"Of {checked:,} accepted answers that were checked, {errors}.{promise}"]


def _shares(counts: Counts | MonitorCounts, total: int) -> str:
    accepted, foreign = percent(counts.accepted / total), percent(counts.foreign / total)
    return f"{accepted} were accepted and {foreign} were foreign"


def reason(alarm: Alarm, figures: MonitorCounts, file: AnswersFile) -> str:
    test, events, count = alarm.test, alarm.events, alarm.count
    where = f"From {file.unit} {file.lines[alarm.since]:,} to {file.lines[alarm.row]:,}"
    if file.times:
        where = f"From {file.times[alarm.since]} to {file.times[alarm.row]}"
    if test.kind in ("risk", "class-risk"):
        whose = "" if test.label is None else f" of the answer {test.label}"
        bound = f"the promised {100 * test.limit:g}%"
        if not figures.max_risk:
            bound = f"the {percent(test.limit)} that calibration left plausible"
        return (
            f"The risk{whose} is above {bound}. {where}, {events:,} of {count:,} checked answers "
            f"were wrong ({percent(events / count)})."
        )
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


def advice(alarms: Sequence[Alarm], figures: MonitorCounts, shares_tested: bool) -> list[str]:
    kinds, lines = {alarm.test.kind for alarm in alarms}, []
    if "risk" in kinds:
        lines.append("Have people check the accepted answers until the model is calibrated again.")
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
        return [*lines, _RECALIBRATE]
    if not figures.expected:
        lines.append("This model does not record its calibration, so only a promise can be tested.")
    elif not shares_tested:
        lines.append("Every row is accepted and checked, so the accepted share was not tested.")
    if not figures.checked:
        lines.append(
            "The error is unknown. To watch it, check a random sample of the accepted rows, and "
            "put their true classes in a column named truth."
        )
    return lines
