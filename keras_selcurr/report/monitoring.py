"""What `monitor` found, and what to do about it, in plain sentences."""

from collections.abc import Sequence

from keras_selcurr.report.text import Figures, percent
from keras_selcurr.runs.answers_file import AnswersFile
from keras_selcurr.selection.monitoring import Alarm

_RECALIBRATE = (
    "Label a random sample of all recent inputs, accepted or not, and give it to calibrate RUN "
    "--data SAMPLE. Then export again, and begin a new file of answers."
)


def summary(reasons: Sequence[str], figures: Figures) -> list[str]:
    rows, expected, checked = figures["rows"], figures["expected"], figures["checked"]
    whose = "" if figures["version"] is None else f" of version {figures['version']}"
    seen = f"Of {rows:,} answers{whose}, {_shares(figures, rows)}."
    if expected:
        seen += f" At calibration, {_shares(expected, expected['examples'])}."
    lines = [*(f"Alarm: {reason}" for reason in reasons)] or ["No alarm."]
    if not checked:
        return [*lines, seen]
    errors = f"{figures['errors']:,} are wrong ({percent(figures['errors'] / checked, 2)})"
    promise = f" The promise is {100 * risk:g}%." if (risk := figures["max_risk"]) else ""
    return [*lines, seen, f"Of {checked:,} accepted answers that were checked, {errors}.{promise}"]


def _shares(counts: Figures, total: int) -> str:
    accepted, foreign = (percent(counts[key] / total) for key in ("accepted", "foreign"))
    return f"{accepted} were accepted and {foreign} were foreign"


def reason(alarm: Alarm, figures: Figures, file: AnswersFile) -> str:
    watch, events, count = alarm.watch, alarm.events, alarm.count
    where = f"From {file.unit} {file.lines[alarm.since]:,} to {file.lines[alarm.row]:,}"
    if file.times:
        where = f"From {file.times[alarm.since]} to {file.times[alarm.row]}"
    if watch.kind in ("risk", "class-risk"):
        whose = "" if watch.label is None else f" of the answer {watch.label}"
        bound = f"the promised {100 * watch.limit:g}%"
        if not figures["max_risk"]:
            bound = f"the {percent(watch.limit)} that calibration left plausible"
        return (
            f"The risk{whose} is above {bound}. {where}, {events:,} of {count:,} checked answers "
            f"were wrong ({percent(events / count)})."
        )
    key = "foreign" if watch.kind == "more-foreign" else "accepted"
    verb, events = (
        ("fallen", count - events) if watch.kind == "fewer-accepted" else ("risen", events)
    )
    usual = figures["expected"][key] / figures["expected"]["examples"]
    return (
        f"The {key} share has {verb}. {where}, it was {percent(events / count)}, against "
        f"{percent(usual)} at calibration."
    )


def advice(alarms: Sequence[Alarm], figures: Figures, shares_tested: bool) -> list[str]:
    kinds, lines = {alarm.watch.kind for alarm in alarms}, []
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
    if not figures["expected"]:
        lines.append("This model does not record its calibration, so only a promise can be tested.")
    elif not shares_tested:
        lines.append("Every row is accepted and checked, so the accepted share was not tested.")
    if not figures["checked"]:
        lines.append(
            "The error is unknown. To watch it, check a random sample of the accepted rows, and "
            "put their true classes in a column named truth."
        )
    return lines
