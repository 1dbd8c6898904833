import re

import numpy as np
import pytest

from keras_selcurr import NotCertifiedError
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.rules import fit_rule
from keras_selcurr.selection.rules.fallback import certified_threshold
from keras_selcurr.selection.rules.rule import Goal

# The chance of an error at a confidence that is uniform on [0, 1].
POPULATIONS = {
    "monotone": lambda s: 0.3 * (1 - s) ** 2,
    "just above the limit everywhere": lambda s: np.full_like(s, 0.0505),
    "not monotone": lambda s: np.where(s > 0.95, 0.2, np.where(s > 0.4, 0.01, 0.15)),
}


@pytest.mark.parametrize("name", POPULATIONS)
@pytest.mark.parametrize("size", [300, 2000])
def test_the_promise_holds_in_a_thousand_draws(monkeypatch, name, size):
    monkeypatch.setattr(
        "keras_selcurr.selection.rules.fallback.what_would_work", lambda *_: ""
    )  # slow
    chance, random, grid = POPULATIONS[name], np.random.default_rng(0), np.linspace(0, 1, 20_001)
    true_risk = (np.cumsum(chance(grid)[::-1]) / np.arange(1, len(grid) + 1))[::-1]
    broken = certified = 0
    for _ in range(1000):
        scores = random.random(size)
        try:
            threshold = certified_threshold(
                Curve.of(scores, random.random(size) < chance(scores)), 0.05, 0.05
            )
        except NotCertifiedError:
            continue
        certified += 1
        broken += np.interp(threshold, grid, true_risk) > 0.05
    assert broken <= 50
    if size == 2000 and name != "just above the limit everywhere":
        assert certified > 500  # the promise is not kept by never certifying


def flawless(count):
    return Curve.of(np.arange(count) * 1.0, np.zeros(count, bool))


def test_one_percent_takes_exactly_299_flawless_examples():
    assert certified_threshold(flawless(299), 0.01, 0.05) < 0
    with pytest.raises(NotCertifiedError):
        certified_threshold(flawless(298), 0.01, 0.05)


def test_the_advice_works():
    with pytest.raises(NotCertifiedError) as refusal:
        certified_threshold(flawless(100), 0.01, 0.05)
    risk, more = re.search(r"--max-risk ([\d.]+) .* about (\d+) more", str(refusal.value)).groups()
    assert 0.029 < float(risk) < 0.033
    assert 199 <= int(more) < 230
    assert certified_threshold(flawless(100), float(risk), 0.05) < 0


def test_a_model_that_is_too_poor_is_told_so():
    with pytest.raises(NotCertifiedError, match="more examples would not do"):
        certified_threshold(Curve.of(np.arange(1000.0), np.arange(1000) % 2 == 0), 0.01, 0.05)


def test_tuning_and_certifying_see_separate_labels():
    tune = np.arange(900) % 3 == 0
    wrong = np.arange(900) % 9 == 0  # every error is a tuning example
    scores = {"score_softmax": 1.0 * wrong, "score_head": -1.0 * wrong}
    rows = {"tune": tune, "certify": ~tune, **scores}
    p = Predictions.from_logits(["a", "b"], 1 * wrong, np.tile([1.0, 0], (900, 1)), rows=rows)
    assert p.by("auto").selector == "head"
    assert p.with_rows(tune=~tune).by("auto").selector == "softmax"
    assert fit_rule(p.by("softmax"), Goal(max_risk=0.01)).certificate["examples"] == 600
