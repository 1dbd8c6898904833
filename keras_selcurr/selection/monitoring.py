"""Whether a model's answers, in time order, still agree with its promise and its calibration.

Each test bets that a rate is above a limit. While it is not, the bettor's wealth is a
supermartingale, and by Ville's inequality ever reaches 1/level with a chance of at most that level,
however often one looks. The first stake is spread over all rows at which a change could begin, so a
long calm spell costs little.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from keras_selcurr.names import group_identity
from keras_selcurr.selection.metrics import interval
from keras_selcurr.selection.records import Counts, Promise

# The rates that are bet on, as odds ratios to the limit.
_ODDS = (1.25, 1.5, 2, 3, 5, 10, 30)
# The stake that is left falls as 1/√rows, once the rows would have held this number of events.
_EVENTS = 20
# A share must move by this much, and beyond what calibration leaves uncertain.
_TOLERANCE = 0.01
# Like inputs come in bursts, so a share is judged on no fewer rows, or on all since the first.
_MIN_STRETCH = 200
# A check is overdue once many later ones are done, or a few that outnumber those still waiting.
_MANY_LATER_CHECKS = 100
_FEW_LATER_CHECKS = 20
_CHECKED_PER_WAITING = 2


@dataclass(frozen=True)
class Stream:
    """A model's answers in time order, by class name. `wrong` counts only where `checked`.

    For sure tags, it is the share of them that is wrong. `truths` are the checked classes by name.
    Chance has `marked` some rows to be checked, if that is not None. In a hierarchy, `parts` says
    for each level whether an answer is wrong there, and has NaN for one that does not reach it.
    """

    answers: np.ndarray
    accepted: np.ndarray
    foreign: np.ndarray
    checked: np.ndarray
    wrong: np.ndarray
    truths: np.ndarray | None = None
    marked: np.ndarray | None = None
    segments: np.ndarray | None = None
    parts: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Stream":
        arrays = {name: own for name, own in vars(self).items() if own is not None}
        return replace(self, **{name: own[rows] for name, own in arrays.items()})

    @property
    def unchecked(self) -> np.ndarray:
        """The marked rows that nobody has checked."""
        return np.zeros_like(self.checked) if self.marked is None else self.marked & ~self.checked

    @property
    def overdue(self) -> np.ndarray:
        """The unchecked rows that people have passed over, as later rows of their kind show."""
        overdue = np.zeros_like(self.checked)
        for kind in (self.accepted, ~self.accepted):  # abstentions are often checked sooner
            done, waiting = (
                np.cumsum((m & kind)[::-1])[::-1] for m in (self.checked, self.unchecked)
            )
            is_behind = (done >= _FEW_LATER_CHECKS) & (done >= _CHECKED_PER_WAITING * waiting)
            overdue |= kind & self.unchecked & (is_behind | (done >= _MANY_LATER_CHECKS))
        return overdue

    def in_segment(self, name: str) -> np.ndarray:
        if self.segments is None:
            return np.zeros_like(self.checked)
        spellings = [s for s in set(self.segments) if group_identity(s) == group_identity(name)]
        return np.isin(self.segments, spellings)

    def misses(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that are known to be of a class, and which were accepted as another."""
        rows = np.flatnonzero(self.truths == name)
        return rows, self.accepted[rows] & (self.answers[rows] != name)

    def check_weights(self, expected: Counts | None) -> np.ndarray | None:
        """Return weights of at most 1 with which the checked rows stand for all rows.

        Abstentions are often checked at another rate than accepted answers. Where either kind
        should be there and none of it is checked, no weights can do that, and this is None.
        """
        weights = np.zeros(len(self.checked))
        abstains = not expected or expected.accepted < expected.examples
        for kind, is_due in ((self.accepted, True), (~self.accepted, abstains)):
            if (own := kind & self.checked).any():
                weights[own] = kind.sum() / own.sum()
            elif is_due or kind.any():
                return None
        return weights / weights.max(initial=1)


@dataclass(frozen=True)
class RateTest:
    """A test that the rate of `events`, in the stream's `rows`, is at most `limit`.

    `kind` is one of those in docs/monitoring.md, and `label` its class, segment or level. An event
    may happen in part, and a row with one of the `weights` takes only that part of each bet.
    """

    kind: str
    rows: np.ndarray
    events: np.ndarray
    limit: float
    level: float
    least: int = 1
    label: str | None = None
    weights: np.ndarray | float = 1


@dataclass(frozen=True)
class Alarm:
    """A test that failed at the stream's `row`, having seen `events` of `count` `since` a row.

    `rate` is their share, with the test's weights.
    """

    test: RateTest
    row: int
    since: int
    events: int
    count: int
    rate: float


def alarms(
    stream: Stream,
    certificate: Promise | None,
    expected: Counts | None,
    delta: float,
    shares: bool = True,
    withheld: np.ndarray | bool = False,
) -> list[Alarm]:
    """Run all tests on a stream of answers, with half of δ for risks and half for shares.

    The rows that steering has `withheld` count as accepted in the shares.
    """
    tests = list(_risks(stream, certificate, expected, delta / 2))
    if expected and shares:
        tests += _shares(replace(stream, accepted=stream.accepted | withheld), expected, delta / 2)
    found = [alarm for test in tests if (alarm := first_alarm(test))]
    overall = next((test for test in tests if test.kind in ("risk", "level-risk")), None)
    if not overall or any(a.test is overall for a in found) or not (late := stream.overdue).any():
        return found
    rows = np.flatnonzero(stream.accepted & (stream.checked | late))
    wrong = stream.parts[:, 0] if stream.parts is not None and certificate else stream.wrong
    events = np.where(late, 1, wrong)[rows]
    at_worst = first_alarm(replace(overall, kind="unchecked", rows=rows, events=events, label=None))
    return [*found, at_worst] if at_worst else found


def first_alarm(test: RateTest) -> Alarm | None:
    count, limit = len(test.events), test.limit
    if not count or limit >= 1:
        return None
    later = 0.75 / np.sqrt(1 + np.arange(count) * min(limit, 1 - limit) / _EVENTS)
    stakes = np.log(-np.diff(later, prepend=1))
    # The last row on whose stake each row may draw.
    latest = np.maximum(np.arange(count) - (test.least - 1), 0)
    wealth = np.full(count, -np.inf)
    for before, after in _bets(test):
        placed = np.logaddexp.accumulate(stakes - before)
        wealth = np.logaddexp(wealth, placed[latest] + after)
    if not (reached := wealth >= np.log(len(_ODDS) / test.level)).any():
        return None
    last = int(reached.argmax())
    gains = [(stakes - before + after[last])[: latest[last] + 1] for before, after in _bets(test)]
    return _alarm(test, int(np.max(gains, axis=0).argmax()), last)


def _bets(test: RateTest) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, for each rate, the log-likelihood ratios before and after each event."""
    for rate in expit(logit(test.limit) + np.log(_ODDS)):
        gain = (rate - test.limit) / (test.limit * (1 - test.limit))
        steps = np.log1p(gain * test.weights * (test.events - test.limit))
        after = np.cumsum(steps)
        yield after - steps, after


def _alarm(test: RateTest, first: int, last: int) -> Alarm:
    stretch, weights = slice(first, last + 1), np.broadcast_to(test.weights, len(test.events))
    seen, row, since = test.events[stretch], int(test.rows[last]), int(test.rows[first])
    rate = float(np.average(seen, weights=weights[stretch]))
    return Alarm(test, row, since, round(float(seen.sum())), len(seen), rate)


def _risks(
    stream: Stream,
    certificate: Promise | None,
    expected: Counts | None,
    delta: float,
) -> Iterator[RateTest]:
    """Yield the tests of the overall risk, of the class risks and of the misses.

    With no certificate, the limit is the highest risk that calibration leaves plausible.
    """
    rows = np.flatnonzero(stream.accepted & stream.checked)
    if not certificate:
        if expected and expected.accepted:
            seen = expected.accepted_errors, expected.accepted
            limit = _highest_rate(*seen, expected, delta / 2)
            yield RateTest("risk", rows, stream.wrong[rows], limit, delta / 2)
        return
    if stream.parts is not None:
        risk, delta = certificate.max_risk, delta / stream.parts.shape[1]
        for level, wrong in enumerate(stream.parts.T, 1):
            own = rows[~np.isnan(wrong[rows])]
            yield RateTest("level-risk", own, wrong[own], risk, delta, label=str(level))
        return
    misses, weights = certificate.max_misses, stream.check_weights(expected)
    if misses and weights is not None:
        delta /= 2
        for name, limit in misses.items():
            own, missed = stream.misses(name)
            yield RateTest("miss", own, missed, limit, delta / len(misses), 1, name, weights[own])
    if segments := certificate.segments if stream.segments is not None else []:
        delta /= 2
        for name in segments:
            own, limit = rows[stream.in_segment(name)[rows]], certificate.max_risk
            yield RateTest(
                "segment-risk", own, stream.wrong[own], limit, delta / len(segments), label=name
            )
    risks = certificate.class_risks
    tested = sum(risk > 0 for risk in risks.values())
    yield RateTest(
        "risk", rows, stream.wrong[rows], certificate.max_risk, delta / (1 + (tested > 0))
    )
    for name, risk in risks.items():
        if risk:
            own = rows[stream.answers[rows] == name]
            yield RateTest(
                "class-risk", own, stream.wrong[own], risk, delta / 2 / tested, label=name
            )


def _shares(stream: Stream, expected: Counts, delta: float) -> Iterator[RateTest]:
    """Yield the three tests of shares. Each may fail itself, or in its bound from calibration."""
    rows, total, level = np.arange(len(stream.accepted)), expected.examples, delta / 6
    for kind, events, count in (
        ("fewer-accepted", ~stream.accepted, total - expected.accepted),
        ("more-accepted", stream.accepted, expected.accepted),
        ("more-foreign", stream.foreign, expected.foreign),
    ):
        limit = _highest_rate(count, total, expected, level) + _TOLERANCE
        yield RateTest(kind, rows, events, limit, level, _MIN_STRETCH)


def _highest_rate(count: int, total: int, expected: Counts, level: float) -> float:
    """Return the upper confidence bound of a rate at calibration, allowing for groups."""
    worth = (expected.independent or expected.examples) / expected.examples
    span = interval(count * worth, total * worth, level)
    return span[1] if span else 1
