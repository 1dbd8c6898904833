"""Steering keeps the error near its target under drift, and costs little without any."""

import math

import numpy as np
import pytest
from scipy.special import expit

from keras_selcurr.selection.monitoring import Stream, alarms
from keras_selcurr.selection.records import Promise
from keras_selcurr.selection.steering import debt_due, steer

RISK, THRESHOLD, ROWS, EVERY = 0.1, 0.8, 12_000, 250
TIME = np.arange(ROWS)


def stream_of(accepted, marked, checked, wrong):
    return Stream(np.zeros(len(wrong)), accepted, accepted & False, checked, wrong, marked=marked)


def replayed(seed, shift=0, floor=0, delay=0, adversary=None):
    """With no drift, the certified threshold accepts 70% at 8% error."""
    random = np.random.default_rng(seed)
    scores, marked = random.normal(1.5, 1.3, ROWS), random.random(ROWS) < 0.1
    wrong = random.random(ROWS) < np.maximum(expit(shift - 1.2 * scores - 0.3), floor)
    certified, checked_at = scores >= THRESHOLD, TIME + random.uniform(0, 2 * delay, ROWS)
    accepted = certified.copy()
    for row in range(EVERY, ROWS, EVERY):
        past, coming = TIME[:row], slice(row, row + EVERY)
        stream = stream_of(accepted, marked, marked & (checked_at < row), wrong).take(past)
        lowest, _ = steer(stream, scores[past], certified[past], RISK, [])
        accepted[coming] &= scores[coming] >= lowest
        if adversary:
            wrong[coming] = accepted[coming] & (random.random(EVERY) < adversary)
    return accepted, certified, wrong, marked


@pytest.mark.parametrize(
    "shift, delay",
    [
        (1.3 * (TIME > 3000), 0),
        (2.2 * TIME / ROWS, 0),
        (1.6 * (TIME // 2000 % 2), 0),
        (1.3 * (TIME > 3000), 500),
    ],
    ids=["sudden", "gradual", "recurring", "late checks"],
)
def test_drift_breaks_the_certified_threshold_and_not_the_steered_one(shift, delay):
    runs = [replayed(seed, shift, delay=delay) for seed in range(8)]
    assert np.mean([wrong[certified].mean() for _, certified, wrong, _ in runs]) > 1.6 * RISK
    assert np.mean([wrong[accepted].mean() for accepted, _, wrong, _ in runs]) < 1.05 * RISK
    assert np.mean([accepted.mean() for accepted, *_ in runs]) > 0.25


@pytest.mark.parametrize("delay", [0, 500])
def test_with_no_drift_it_costs_under_a_tenth(delay):
    runs = [replayed(seed, -0.2, delay=delay) for seed in range(8)]
    assert np.mean([accepted.sum() / certified.sum() for accepted, certified, *_ in runs]) > 0.9


def test_it_stops_a_broken_model_and_returns_once_that_has_recovered():
    accepted, certified, *_ = replayed(0, -1, floor=0.9 * ((TIME >= 1000) & (TIME < 3000)))
    assert not accepted[1500:3000].any()
    assert (accepted == certified)[-2000:].all()


@pytest.mark.parametrize("error", [0.15, 0.5, 1])
def test_the_guarantee_holds_against_errors_that_come_only_where_it_accepts(error):
    accepted, certified, wrong, marked = replayed(0, adversary=error)
    mistakes = (accepted & marked & wrong).reshape(-1, EVERY).sum(axis=1)
    allowance, withheld = 12 + mistakes.max(), np.sum(marked & certified & ~accepted)
    excess = mistakes.sum() - 0.9 * RISK * np.sum(accepted & marked)
    assert 0 < excess <= allowance + math.sqrt(2 * allowance * RISK * withheld)


def test_the_debt_by_hand():
    every, wrong = np.ones(30, bool), np.isin(np.arange(30), [5, 20, 21, 22])
    # The first mistake is paid off by 11 right answers. Three more, and 7 right ones, follow.
    assert debt_due(stream_of(every, every, every, wrong), every, RISK) == pytest.approx(2.1)


def test_mistakes_that_nobody_checks_do_not_flatter():
    every, wrong = np.ones(400, bool), np.arange(400) % 4 == 0
    honest, hiding = (stream_of(every, every, seen, wrong) for seen in (every, ~wrong))
    assert debt_due(hiding, every, RISK) > 0.9 * debt_due(honest, every, RISK) > 12
    promise = Promise(max_risk=RISK, delta=0.05, examples=500)
    assert [alarm.test.kind for alarm in alarms(hiding, promise, None, 0.05)] == ["unchecked"]
    waiting = stream_of(every, every, np.arange(400) < 200, wrong & False)
    assert debt_due(waiting, every, RISK) == 0 and not alarms(waiting, promise, None, 0.05)
