import re

import numpy as np
import pytest
from scipy.stats import binom

from keras_selcurr import NotCertifiedError
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules import fit_rule
from keras_selcurr.selection.rules.rule import Goal
from tests.helpers import certified_threshold, ranked

# The chance of an error at a confidence that is uniform on [0, 1].
POPULATIONS = {
    "monotone": lambda s: 0.3 * (1 - s) ** 2,
    "just above the limit everywhere": lambda s: np.full_like(s, 0.0505),
    "not monotone": lambda s: np.where(s > 0.95, 0.2, np.where(s > 0.4, 0.01, 0.15)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", POPULATIONS)
@pytest.mark.parametrize("size", [300, 2000])
def test_the_promise_holds_in_a_thousand_draws(name, size):
    chance, random, grid = POPULATIONS[name], np.random.default_rng(0), np.linspace(0, 1, 20_001)
    true_risk = (np.cumsum(chance(grid)[::-1]) / np.arange(1, len(grid) + 1))[::-1]
    broken = certified = 0
    for _ in range(1000):
        scores = random.random(size)
        threshold = certified_threshold(scores, random.random(size) < chance(scores), 0.05)
        if threshold is None:
            continue
        certified += 1
        broken += np.interp(threshold, grid, true_risk) > 0.05
    assert broken <= 50
    if size == 2000 and name != "just above the limit everywhere":
        assert certified > 500  # the promise is not kept by never certifying


def flawless(count):
    return np.arange(count) * 1.0, np.zeros(count, bool)


def test_one_percent_takes_exactly_299_flawless_examples():
    assert certified_threshold(*flawless(299), 0.01) < 0
    assert certified_threshold(*flawless(298), 0.01) is None


def test_the_advice_works():
    with pytest.raises(NotCertifiedError) as refusal:
        fit_rule(ranked(*flawless(100)), Goal(max_risk=0.01))
    risk, more = re.search(r"--max-risk ([\d.]+) .* about (\d+) more", str(refusal.value)).groups()
    assert 0.029 < float(risk) < 0.033
    assert 199 <= int(more) < 230 and "labels would automate 100%" in str(refusal.value)
    assert certified_threshold(*flawless(100), float(risk)) < 0


def test_a_model_that_is_too_poor_is_told_so():
    with pytest.raises(NotCertifiedError, match="more examples would not do"):
        fit_rule(ranked(np.arange(1000.0), np.arange(1000) % 2 == 0), Goal(max_risk=0.01))


def by_the_manual(scores, wrong, risk, delta):
    """How many are accepted, by docs/thresholds.md and one threshold at a time."""
    count, level, best, unreleased = len(scores), 0, 0, [1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4]
    for threshold in sorted(set(scores), reverse=True):
        accepted, errors = np.sum(scores >= threshold), np.sum(wrong[scores >= threshold])
        while unreleased and accepted >= unreleased[0] * count:
            level, unreleased = level + delta / 5, unreleased[1:]
        counted = accepted if accepted == count else max(accepted - 1, errors)
        if binom.cdf(errors, counted, risk) <= level:
            best = accepted
        elif errors:
            level = 0
    return best


@pytest.mark.parametrize("digits", [1, 2, 9])
def test_the_procedure_is_the_manuals(digits):
    random, results = np.random.default_rng(0), set()
    for _ in range(25):
        scores, risk = (
            random.random(random.integers(30, 200)).round(digits),
            random.uniform(0.05, 0.3),
        )
        wrong = random.random(len(scores)) < 0.4 * (1 - scores) ** 2
        threshold = certified_threshold(scores, wrong, risk, 0.1)
        accepted = 0 if threshold is None else np.sum(scores >= threshold)
        assert accepted == by_the_manual(scores, wrong, risk, 0.1)
        results.add(np.ceil(2 * accepted / len(scores) - 1e-9) + (accepted == len(scores)))
    assert len(results) >= 3


@pytest.mark.parametrize("name", ["monotone", "not monotone"])
def test_a_looser_target_never_automates_less(name):
    random, steps = np.random.default_rng(0), 0
    for size in random.integers(200, 1500, 60):
        scores = random.random(size)
        wrong = random.random(size) < POPULATIONS[name](scores)
        found = [certified_threshold(scores, wrong, risk) for risk in np.geomspace(0.01, 0.2, 14)]
        accepted = [0 if cut is None else np.sum(scores >= cut) for cut in found]
        assert accepted == sorted(accepted)
        steps += len(set(accepted)) - 1
    assert steps > 120


def test_tuning_and_certifying_see_separate_labels():
    tune = np.arange(900) % 3 == 0
    wrong = np.arange(900) % 9 == 0  # every error is a tuning example
    scores = {"score_softmax": 1.0 * wrong, "score_head": -1.0 * wrong}
    rows = {"tune": tune, "certify": ~tune, **scores}
    p = Predictions.from_logits(["a", "b"], 1 * wrong, np.tile([1.0, 0], (900, 1))).with_arrays(
        rows
    )
    assert p.by("auto").selector == "head"
    assert p.with_arrays(rows | {"tune": ~tune}).by("auto").selector == "softmax"
    assert fit_rule(p.by("softmax"), Goal(max_risk=0.01)).certificate.examples == 600
