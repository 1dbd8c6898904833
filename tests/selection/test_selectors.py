import keras
import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import log_loss

from keras_selcurr.research.differences import paired_difference
from keras_selcurr.selection.metrics import fit_temperature
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.selection.roles import NO_HASHES, ExampleHashes, assign_roles
from keras_selcurr.selection.selectors import Entropy, Margin, PNorm, Softmax
from keras_selcurr.selection.targets import Classes

LOGITS = np.random.default_rng(0).normal(0, 2, (50, 5)).astype(np.float32)
FROM_LOGITS = {"softmax": Softmax(), "entropy": Entropy(), "margin": Margin(), "pnorm": PNorm(3)}


@pytest.mark.parametrize("xp", [np, keras.ops], ids=["numpy", "keras"])
def test_scores_against_their_definitions(xp):
    p = np.sort(special.softmax(LOGITS.astype(float), axis=1))
    centred = LOGITS - LOGITS.mean(1, keepdims=True)
    expected = {
        "softmax": special.logit(p[:, -1]),
        "entropy": -stats.entropy(p, axis=1),
        "margin": -np.log(1 - (p[:, -1] - p[:, -2])),
        "pnorm": centred.max(1) / np.linalg.norm(centred, 3, axis=1),
    }
    for name, selector in FROM_LOGITS.items():
        score = selector.score(HeadOutputs(xp.array(LOGITS), xp=xp))
        np.testing.assert_allclose(score, expected[name], atol=1e-5)


@pytest.mark.parametrize("name", ["softmax", "entropy", "margin"])
def test_scores_still_rank_where_the_probability_is_one(name):
    logits = np.array([[gap, 0, -1] for gap in (20, 30, 40, 60)], np.float32)
    assert (special.softmax(logits, axis=1)[:, 0] == 1).all()
    assert (np.diff(FROM_LOGITS[name].score(HeadOutputs(logits))) > 0).all()


def test_equal_and_huge_logits_give_finite_scores():
    logits = np.array([[0, 0, 0], [1e4, -1e4, 0]], np.float32)
    assert all(np.isfinite(each.score(HeadOutputs(logits))).all() for each in FROM_LOGITS.values())


def test_pnorm_is_chosen_only_where_it_beats_softmax():
    scaled = HeadOutputs(LOGITS * np.random.default_rng(1).uniform(0.1, 10, (50, 1)))

    def power(wrong_below):
        labels = (LOGITS.argmax(1) + (wrong_below < np.median(wrong_below))) % 5
        return PNorm.fit(scaled, scaled.logits.argmax(axis=1) != labels).pnorm_power

    assert power(PNorm(2).score(HeadOutputs(LOGITS))) is not None
    assert power(Softmax().score(scaled)) is None


def test_the_temperature_recovers_a_known_one():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (20_000, 4))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
    temperature = fit_temperature(2.5 * logits, labels, Classes())
    assert temperature == pytest.approx(2.5, rel=0.03)
    before, after = (
        log_loss(labels, special.softmax(2.5 * logits / t, axis=1)) for t in (1, temperature)
    )
    assert after < before
    assert fit_temperature(logits, logits.argmax(1), Classes()) == 1


def test_validation_is_divided_by_group_and_one_of_each_certifies():
    groups = np.repeat(np.arange(30), 4)
    marks = ExampleHashes.from_arrays({"hashes": np.arange(1, 121, dtype=np.uint64)})
    roles = assign_roles(marks, groups, NO_HASHES, tunes=True)
    assert roles.tune.sum() == 40
    assert sorted(groups[roles.certify]) == sorted(set(groups) - set(groups[roles.tune]))


def test_paired_intervals_against_scipy():
    ours, theirs = {0: 1.0, 1: 2.5, 2: 2.0, 3: 9.0}, {2: 1.0, 1: 2.0, 0: 0.9}
    expected = stats.ttest_rel([1, 2.5, 2], [0.9, 2, 1]).confidence_interval()
    assert paired_difference(ours, theirs)["interval"] == pytest.approx(list(expected))
    assert paired_difference(ours, {0: 0.0}) == {"mean": 1.0, "interval": None, "pairs": 1}
