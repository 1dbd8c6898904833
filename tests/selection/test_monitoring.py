"""Streams whose truth is known."""

import numpy as np
import pytest

from keras_selcurr.selection.metrics import expectation
from keras_selcurr.selection.monitoring import Stream, alarms
from keras_selcurr.selection.records import Counts, Promise
from keras_selcurr.selection.rules.rule import Rule
from tests.helpers import ranked

PROMISE = Promise(max_risk=0.02, delta=0.05, examples=2000)
EXPECTED = Counts(examples=2000, accepted=1600, accepted_errors=20, foreign=40)


def stream(random, risks, coverage=1.0, foreign=0.02):
    """`risks` has each row's chance of an error. Every accepted row is checked."""
    count = len(risks)
    luck, answers = random.random(count), np.where(random.random(count) < 0.2, "a", "b")
    wrong = random.random(count) < risks
    return Stream(answers, luck < coverage, luck > 1 - foreign, np.ones(count, bool), wrong)


def first(rows, count):
    return Stream(*(values[:count] for values in vars(rows).values() if values is not None))


def kinds(rows, promise=PROMISE, expected=EXPECTED):
    return [alarm.test.kind for alarm in alarms(rows, promise, expected, 0.05)]


@pytest.mark.slow
def test_streams_at_the_very_limit_seldom_raise_an_alarm():
    """Each has a calibration of its own. An alarm at any row stays, as the next test shows."""
    random, raised = np.random.default_rng(0), 0
    for _ in range(1000):
        accepted, _, foreign = random.multinomial(500, [0.8, 0.18, 0.02])
        expected = Counts(examples=500, accepted=accepted, accepted_errors=0, foreign=foreign)
        rows = stream(random, np.full(2000, 0.02), 0.8)
        raised += bool(kinds(rows, PROMISE.updated(class_risks={"a": 0.02}), expected))
    assert raised <= 50


@pytest.mark.parametrize("seed", range(3))
def test_looking_after_every_row_finds_the_same_alarm_as_looking_once(seed):
    rows = stream(np.random.default_rng(seed), np.repeat([0.02, 0.3, 0], 150))
    [alarm] = alarms(rows, PROMISE, None, 0.05)
    looks = [bool(kinds(first(rows, count), expected=None)) for count in range(1, 451)]
    assert looks == [row >= alarm.row for row in range(450)]
    assert alarm.events == rows.wrong[alarm.since : alarm.row + 1].sum()


def test_a_rise_after_a_long_calm_is_found_soon():
    random, delays = np.random.default_rng(0), []
    for _ in range(200):
        found = alarms(stream(random, np.repeat([0.02, 0.06], [5000, 2000])), PROMISE, None, 0.05)
        delays.append(found[0].row - 5000 if found else np.inf)
    assert np.median([delay for delay in delays if delay >= 0]) <= 600


@pytest.mark.parametrize(
    "coverage, foreign, expected",
    [
        (0.8, 0.02, []),
        (0.65, 0.02, ["fewer-accepted"]),
        (0.92, 0.02, ["more-accepted"]),
        (0.8, 0.1, ["more-foreign"]),
    ],
)
def test_a_share_that_has_moved_is_found_with_no_labels(coverage, foreign, expected):
    assert kinds(stream(np.random.default_rng(0), np.zeros(2000), coverage, foreign)) == expected


def test_a_short_burst_of_like_inputs_is_no_change():
    coverage = np.repeat([0.8, 0.3, 0.8], [1000, 40, 1000])
    assert kinds(stream(np.random.default_rng(0), np.zeros(2040), coverage)) == []


def test_a_class_can_break_its_own_promise_alone():
    rows = stream(np.random.default_rng(0), np.full(5000, 0.08), 0.8)
    rows.wrong[rows.answers != "a"] = False
    assert kinds(rows) == []
    assert kinds(rows, PROMISE.updated(class_risks={"a": 0.01, "c": 0})) == ["class-risk"]


@pytest.mark.parametrize("risk, expected", [(0.015, []), (0.08, ["risk"])])
def test_with_no_promise_the_risk_is_held_against_calibration(risk, expected):
    assert kinds(stream(np.random.default_rng(0), np.full(2000, risk), 0.8), None) == expected


def test_an_alarm_in_a_short_file_stays_as_the_file_grows():
    rows = stream(np.random.default_rng(0), np.zeros(600), np.repeat([0, 0.8], [12, 588]))
    assert {tuple(kinds(first(rows, count))) for count in (12, 100, 200, 600)} == {
        ("fewer-accepted",)
    }


def test_a_calibration_on_few_groups_seldom_raises_a_false_alarm():
    """Each group has a share of its own that is accepted. Over all groups it is 80%."""
    random, raised, groups = np.random.default_rng(0), 0, np.arange(20).repeat(100)
    for _ in range(200):
        scores = 1.0 * (random.random(2000) < random.beta(2, 0.5, 20)[groups])
        held_out = ranked(scores, groups < 0, group_hashes=groups + 1, grouped=groups >= 0)
        expected = expectation(held_out, Rule(0.5))
        raised += bool(kinds(stream(random, np.zeros(3000), 0.8, 0), PROMISE, expected))
    assert raised <= 10
    assert kinds(stream(random, np.zeros(3000), 0.2, 0), PROMISE, expected) == ["fewer-accepted"]
