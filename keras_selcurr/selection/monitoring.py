"""Whether a model's answers, in time order, still agree with its promise and its calibration.

Each test bets that a rate is above a limit. While it is not, the bettor's wealth is a
supermartingale, and by Ville's inequality ever reaches 1/level with a chance of at most that level,
however often one looks. The first stake is spread over all rows at which a change could begin, so a
long calm spell costs little.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from keras_selcurr.selection.metrics import interval

# The rates that are bet on, as odds ratios to the limit.
_ODDS = (1.25, 1.5, 2, 3, 5, 10, 30)
# The stake that is left falls as 1/√rows, once the rows would have held so many events.
_EVENTS = 20
# A share must move by this much, and beyond what calibration leaves uncertain.
_TOLERANCE = 0.01
# Like inputs come in bursts, so a share is judged on no fewer rows, or on all since the first.
_LEAST_STRETCH = 200


@dataclass(frozen=True)
class Stream:
    """One value a row. `wrong` counts only where `checked`, and `answers` are classes' names."""

    answers: np.ndarray
    accepted: np.ndarray
    foreign: np.ndarray
    checked: np.ndarray
    wrong: np.ndarray


@dataclass(frozen=True)
class Watch:
    """The rate of `events`, which are those of the stream's `rows`, is at most `limit`.

    `kind` is risk, class-risk, fewer-accepted, more-accepted or more-foreign.
    """

    kind: str
    rows: np.ndarray
    events: np.ndarray
    limit: float
    level: float
    least: int = 1
    label: str | None = None


@dataclass(frozen=True)
class Alarm:
    """It went off at the stream's `row`. From the row `since`, `events` of `count` were seen."""

    watch: Watch
    row: int
    since: int
    events: int
    count: int


def alarms(
    stream: Stream,
    certificate: Mapping[str, Any] | None,
    expected: Mapping[str, int] | None,
    delta: float,
    shares: bool = True,
) -> list[Alarm]:
    """Half of δ is for the risks, and half for the shares."""
    if expected and certificate and certificate.get("unit") == "group":
        expected = {"independent": certificate["examples"], **expected}  # 39711f9 stored none
    watches = list(_risks(stream, certificate, expected, delta / 2))
    if expected and shares:
        watches += _shares(stream, expected, delta / 2)
    return [alarm for watch in watches if (alarm := first_alarm(watch))]


def first_alarm(watch: Watch) -> Alarm | None:
    count, limit = len(watch.events), watch.limit
    if not count or limit >= 1:
        return None
    later = 0.75 / np.sqrt(1 + np.arange(count) * min(limit, 1 - limit) / _EVENTS)
    stakes = np.log(-np.diff(later, prepend=1))
    # The last row on whose stake each row may draw.
    latest = np.maximum(np.arange(count) - (watch.least - 1), 0)
    wealth = np.full(count, -np.inf)
    for before, after in _bets(watch):
        placed = np.logaddexp.accumulate(stakes - before)
        wealth = np.logaddexp(wealth, placed[latest] + after)
    if not (reached := wealth >= np.log(len(_ODDS) / watch.level)).any():
        return None
    last = int(reached.argmax())
    gains = [(stakes - before + after[last])[: latest[last] + 1] for before, after in _bets(watch)]
    return _alarm(watch, int(np.max(gains, axis=0).argmax()), last)


def _bets(watch: Watch) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each rate, the log-likelihood ratio up to each event, without it and with it."""
    for rate in expit(logit(watch.limit) + np.log(_ODDS)):
        steps = np.log(np.where(watch.events, rate / watch.limit, (1 - rate) / (1 - watch.limit)))
        after = np.cumsum(steps)
        yield after - steps, after


def _alarm(watch: Watch, first: int, last: int) -> Alarm:
    seen = watch.events[first : last + 1]
    return Alarm(watch, int(watch.rows[last]), int(watch.rows[first]), int(seen.sum()), len(seen))


def _risks(
    stream: Stream,
    certificate: Mapping[str, Any] | None,
    expected: Mapping[str, int] | None,
    delta: float,
) -> Iterator[Watch]:
    """With no certificate, the limit is the highest risk that calibration leaves plausible."""
    rows = np.flatnonzero(stream.accepted & stream.checked)
    if not certificate:
        if expected and expected["accepted"]:
            seen = expected["accepted_errors"], expected["accepted"]
            limit = _highest_rate(*seen, expected, delta / 2)
            yield Watch("risk", rows, stream.wrong[rows], limit, delta / 2)
        return
    risks = certificate.get("class_risks", {})
    tested = sum(risk > 0 for risk in risks.values())
    yield Watch(
        "risk", rows, stream.wrong[rows], certificate["max_risk"], delta / (1 + (tested > 0))
    )
    for name, risk in risks.items():
        if risk:
            own = rows[stream.answers[rows] == name]
            yield Watch("class-risk", own, stream.wrong[own], risk, delta / 2 / tested, label=name)


def _shares(stream: Stream, expected: Mapping[str, int], delta: float) -> Iterator[Watch]:
    """Each of the three may fail in its test, or in the bound that calibration gives."""
    rows, total, level = np.arange(len(stream.accepted)), expected["examples"], delta / 6
    for kind, events, count in (
        ("fewer-accepted", ~stream.accepted, total - expected["accepted"]),
        ("more-accepted", stream.accepted, expected["accepted"]),
        ("more-foreign", stream.foreign, expected["foreign"]),
    ):
        limit = _highest_rate(count, total, expected, level) + _TOLERANCE
        yield Watch(kind, rows, events, limit, level, _LEAST_STRETCH)


def _highest_rate(count: int, total: int, expected: Mapping[str, int], level: float) -> float:
    """The upper confidence bound of a rate at calibration, whose examples may be in groups."""
    worth = expected.get("independent", expected["examples"]) / expected["examples"]
    span = interval(count * worth, total * worth, level)
    return span[1] if span else 1
