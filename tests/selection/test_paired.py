"""The intervals between two models on one test set, against repeated draws of that set."""

import numpy as np
import pytest

from keras_selcurr.report.comparison import verdict
from keras_selcurr.research.differences import differences, influences


def draw(random, count, size=1):
    """Two models of equal merit that err on much the same inputs. Groups are `size` copies."""
    ease, found = random.normal(size=count), []
    for _ in range(2):
        confidence = ease + 0.5 * random.normal(size=count)
        wrong = confidence + random.normal(size=count) < -1.2
        found.append(
            influences(*(np.repeat(v, size) for v in (confidence, wrong, confidence > -1)))
        )
    return differences(*found, np.repeat(np.arange(count), size))


@pytest.mark.parametrize("size", [1, 3])
def test_the_intervals_have_the_width_that_repeats_show(size):
    random = np.random.default_rng(0)
    draws = [draw(random, 1000, size) for _ in range(400)]
    for name in ("coverage", "selective_risk", "aurc", "accuracy"):
        means, highs = np.array([(d[name]["mean"], d[name]["interval"][1]) for d in draws]).T
        assert np.mean(np.abs(means) > highs - means) <= 0.065
        assert np.mean(highs - means) < 1.3 * 1.96 * means.std()


def test_three_changed_answers_prove_nothing():
    confidence, wrong = np.arange(500.0), np.zeros(500, bool)
    a, b, c = (influences(confidence, wrong, confidence >= cut) for cut in (100, 103, 130))
    few, many = (differences(a, other, np.arange(500))["coverage"]["interval"] for other in (b, c))
    assert few[0] < 0 < many[0]


@pytest.mark.parametrize(
    "target, interval, word",
    [
        (None, [1, 2], "better"),
        (None, [-2, -1], "worse"),
        (0.8, [1, 2], "worse"),
        (0.8, [-1, 1], "unclear"),
    ],
)
def test_the_verdict_goes_by_what_the_goal_leaves_open(target, interval, word):
    measures = {"selective_risk" if target else "coverage": {"interval": interval}}
    assert verdict({"target_coverage": target, "differences": {}, "on_examples": measures}) == word
