"""One threshold keeps the promise within every segment that is large enough."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from keras_selcurr.selection.rules.certificate import ThresholdCounts
from keras_selcurr.selection.rules.rule import Goal
from tests.helpers import ranked

DRAWS, RISK = 400, 0.1


def drawn(seed, heights, shares=(0.5, 0.25, 0.25), count=2000):
    """A segment's risk above the threshold t is its height times (1 − t) / 2."""
    random = np.random.default_rng(seed)
    parts, scores = random.choice(3, count, p=shares), random.random(count)
    wrong = random.random(count) < np.take(heights, parts) * (1 - scores)
    return replace(ranked(scores, wrong), segments=np.array(["de", "en", "fr"])[parts])


def coverage(held_out, goal=None):
    rule = ThresholdCounts.of(held_out, goal or Goal()).certified(RISK)
    return 1 - max(0, rule.threshold) if rule else 0


@pytest.mark.parametrize("heights", [(0.1, 0.1, 0.3), (0.21, 0.21, 0.21)])
def test_some_segment_is_over_its_risk_in_at_most_delta_of_the_draws(heights):
    coverages = np.array([coverage(drawn(seed, heights)) for seed in range(DRAWS)])
    assert np.sum(max(heights) * coverages / 2 > RISK) <= binom.ppf(0.99, DRAWS, 0.05)
    assert coverages.mean() > 0.2


def test_the_overall_promise_alone_fails_a_hard_segment():
    held_out = drawn(0, (0.1, 0.1, 0.3), count=8000)
    for goal in (Goal(), Goal(class_risks={"a": 0.2})):
        assert coverage(replace(held_out, segments=None), goal) > 2 / 3 > coverage(held_out, goal)


def test_a_small_segment_is_named_and_does_not_block_the_others():
    held_out = drawn(0, (0.1, 0.1, 1), (0.5, 0.48, 0.02))
    promise = ThresholdCounts.of(held_out, Goal()).certified(RISK).certificate
    assert (promise.segments, promise.small_segments) == (["de", "en"], ["fr"])
