"""How a blend weighs, chooses and calibrates its views, and when it has a selection head."""

from dataclasses import replace

import keras
import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import log_loss, roc_auc_score

from keras_selcurr.models.blend import problem as problems
from keras_selcurr.models.blend.fitting import fit_blend
from keras_selcurr.models.blend.selection_head import fit_selection_head
from keras_selcurr.models.blend.view import Layout
from keras_selcurr.models.blend.weighing import choose_models, fit_weights, is_beyond_chance
from tests.helpers import only_views, problem_of, python

WITHOUT_TENSORFLOW = """
import sys; sys.modules.update(tensorflow=None, keras=None)
import numpy as np
from sklearn.datasets import load_digits
from keras_selcurr.models.blend.fitting import fit_blend
from keras_selcurr.models.blend.problem import Problem
x, y = load_digits(return_X_y=True)
for rows in (np.arange(40), np.arange(600)):
    blend = fit_blend(Problem(x[rows], y[rows], 10, rows, rows))
    print(np.mean(blend.scores(x[1000:]).argmax(axis=1) == y[1000:]))
"""


def test_a_blend_is_fitted_without_tensorflow():
    few, many = map(float, python("-c", WITHOUT_TENSORFLOW).stdout.split())
    assert few < 0.85 < 0.9 < many


def noisy_logits(count, strengths, seed=0):
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=count)
    each = [strength * np.eye(3)[labels] + random.normal(size=(count, 3)) for strength in strengths]
    return dict(zip("abc", each, strict=False)), problem_of(labels[:, None], labels)


def test_the_weights_have_the_lowest_cross_entropy():
    logits, problem = noisy_logits(4000, (1.5, 1.5, 0))
    weights = fit_weights(logits, problem)

    def entropy(point):
        blended = np.tensordot(point[:3], list(logits.values()), 1) + point[3:]
        return log_loss(problem.labels, softmax(blended, axis=1))

    best = np.append(list(weights.of_models.values()), weights.offsets)
    for step in 0.1 * np.vstack([np.eye(6), -np.eye(6)]):
        assert (best + step)[:3].min() < 0 or entropy(best) < entropy(best + step)
    # With unit noise, the true weight of a model is its strength.
    np.testing.assert_allclose(best[:3], [1.5, 1.5, 0], atol=0.2)


def test_a_few_right_answers_do_not_claim_certainty():
    labels = np.array([0, 1] * 4)
    weights = fit_weights({"a": np.eye(2)[labels]}, problem_of(labels[:, None], labels))
    # The label keeps 1 − 1/10, and half of the rest.
    assert expit(weights.of_models["a"]) == pytest.approx(0.95, abs=0.003)


def test_a_model_stays_only_if_its_gain_is_beyond_chance():
    kept = [
        "".join(choose_models(*noisy_logits(600, (1.5, 0.5, 0), seed)).of_models)
        for seed in range(40)
    ]
    assert kept.count("ab") >= 37


def test_a_gain_that_comes_from_one_group_may_be_chance():
    gains = np.repeat([1.0, *np.zeros(19)], 50)
    assert is_beyond_chance(gains, np.arange(1000))
    assert not is_beyond_chance(gains, np.arange(1000) // 50)


def blend_of(useful, seed):
    random = np.random.default_rng(seed)
    labels = random.integers(0, 3, 300)
    body, tokens = random.normal(size=(300, 8)), random.integers(0, 30, (300, 6))
    if useful == "body":
        body[:, :3] += 3 * np.eye(3)[labels]
    else:
        tokens[:, 2] = np.where(random.random(300) < 0.9, 40 + labels, 39)
    return fit_blend(problem_of(np.column_stack([body, tokens]), labels), Layout(8, token_count=6))


@pytest.mark.parametrize("useful", ["body", "words"])
def test_a_view_of_noise_is_dropped_but_for_chance(useful, monkeypatch):
    only_views(monkeypatch, "body", "words")
    blends = [blend_of(useful, seed) for seed in range(10)]
    assert min(blend.chosen["views"][useful] for blend in blends) > 0.8
    assert sum(list(blend.members) == [useful] for blend in blends) >= 9


@pytest.mark.parametrize("useful", ["body", "words"])
def test_the_layers_give_the_blends_own_logits(useful):
    blend, features = blend_of(useful, 0), keras.Input((14,))
    x = blend.problem.features
    outputs = keras.Model(features, blend.layers(features))(x)
    np.testing.assert_allclose(outputs["prediction"], blend.scores(x), atol=5e-4)


def test_rows_beyond_the_judged_sample_get_the_same_predictions_out_of_fold(monkeypatch):
    only_views(monkeypatch, "body")
    monkeypatch.setattr(problems, "_MAX_JUDGED_ROWS", 100)
    blend = blend_of("body", 0)
    member, rows = blend.members["body"], np.arange(300)
    expected = blend.weights.combine({"body": member.transformed(member.view.out_of_fold(rows))})
    own = softmax(expected, axis=1)[rows, blend.problem.labels]
    assert len(blend.problem.judged) == 100
    np.testing.assert_allclose(blend.suspects["confidence"], own, atol=1e-4)


def test_labels_that_a_model_gave_itself_do_not_make_it_too_sure():
    """People's labels are 20% noise. The model's own follow its rule without fail."""
    random = np.random.default_rng(0)
    x = random.normal(size=(4000, 6))
    clean = (x[:, 0] > 0).astype(int)
    noisy = clean ^ (random.random(4000) < 0.2)
    problem = problem_of(x[:2000], np.append(noisy[:300], clean[300:2000]))

    def overconfidence(trusted):
        p = softmax(fit_blend(replace(problem, trusted=trusted)).scores(x[2000:]), axis=1)
        return p.max(axis=1).mean() - np.mean(p.argmax(axis=1) == noisy[2000:])

    assert abs(overconfidence(300)) < 0.07 and overconfidence(None) > 0.1


def selection_head_on(count, hidden):
    """The log-odds are known in part, and the third signal tells the `hidden` rest."""
    random = np.random.default_rng(0)
    signals = random.normal([2, 0, 0, 0], 1, (count, 4))
    right = random.random(count) < expit(signals[:, 0] + hidden * signals[:, 2])
    return signals, right, fit_selection_head(signals, right, problem_of(signals, right * 1))


def test_the_selection_head_learns_what_the_log_odds_miss():
    signals, right, head = selection_head_on(8000, 1.5)
    np.testing.assert_allclose(head.weights, [1, 0, 1.5, 0, 0], atol=0.15)
    assert roc_auc_score(right, head.out_of_fold) > roc_auc_score(right, signals[:, 0]) + 0.1


@pytest.mark.parametrize("count, hidden", [(8000, 0), (20, 1.5)])
def test_a_selection_head_that_gains_no_more_than_chance_is_dropped(count, hidden):
    assert selection_head_on(count, hidden)[2] is None


def test_beside_a_calibrated_model_the_scale_of_another_does_not_matter():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=100)
    guess, other = (np.eye(3)[labels] + random.normal(size=(100, 3)) for _ in range(2))
    problem = problem_of(np.zeros((100, 1), np.float32), labels)
    blended = []
    for scale in (0.1, 30):
        logits = {"guess": guess, "other": scale * other}
        blended.append(fit_weights(logits, problem, ["guess"]).combine(logits))
    np.testing.assert_allclose(*blended, atol=0.02)
