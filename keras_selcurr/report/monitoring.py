"""What `monitor` found, and what to do about it, in plain sentences."""

from collections.abc import Sequence

from keras_selcurr.data.answers_file import AnswersFile
from keras_selcurr.report.text import percent
from keras_selcurr.selection.decisions import Decision
from keras_selcurr.selection.monitoring import Alarm
from keras_selcurr.selection.records import Counts, Record
from keras_selcurr.selection.targets import (
    Target,
)

_RECALIBRATE = (
    "Label a random sample of all recent inputs, accepted or not, and give it to calibrate RUN "
    "--data SAMPLE. Then export again, and begin a new file of answers."
)


class MissCounts(Record):
    """The `checked` rows of a class with a `limit` on misses, and the `rate` that they suggest."""

    limit: float
    watched: bool
    checked: int
    missed: int
    rate: float | None


class MonitorCounts(Record):
    """What a file of answers holds, beside what was `expected` and what was promised.

    For tags, `risk` is counted by the way to `accept` them.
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


def summary(reasons: Sequence[str], figures: MonitorCounts, decision: Decision) -> list[str]:
    rows, expected, checked = figures.rows, figures.expected, figures.checked
    whose = "" if figures.version is None else f" of version {figures.version}"
    seen = f"Of {rows:,} answers{whose}, {_shares(figures, rows)}."
    if expected:
        seen += f" At calibration, {_shares(expected, expected.examples)}."
    lines = [*(f"Alarm: {reason}" for reason in reasons)] or ["No alarm."]
    misses = [_misses(name, counts) for name, counts in figures.misses.items()]
    if not checked:
        return [*lines, seen, *misses]
    total = figures.errors if figures.risk is None else figures.risk * checked
    errors = decision.describe_errors(total, checked)
    promise = f" The promise is {100 * risk:g}%." if (risk := figures.max_risk) else ""
    risks = f"Of {checked:,} accepted answers that were checked, {errors}.{promise}"
    return [*lines, seen, risks, *misses]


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
    if test.kind in ("risk", "class-risk"):
        whose = "" if test.label is None else f" of the answer {test.label}"
        bound = f"the promised {100 * test.limit:g}%"
        if not figures.max_risk:
            bound = f"the {percent(test.limit)} that calibration left plausible"
        errors = decision.describe_errors((alarm.rate or 0) * count, count)
        return f"The risk{whose} is above {bound}. {where}, of {count:,} checked answers, {errors}."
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
    alarms: Sequence[Alarm], figures: MonitorCounts, shares_tested: bool, target: Target
) -> list[str]:
    kinds, lines = {alarm.test.kind for alarm in alarms}, []
    if kinds & {"risk", "miss"}:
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
            f"put their true {target.plural} in a column named truth.{target.blank_hint}"
        )
    return lines
