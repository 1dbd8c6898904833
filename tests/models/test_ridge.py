"""The kernel views: their out-of-fold predictions against scikit-learn, and their settings."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize

from keras_selcurr.models.blend import kernels, ridge
from keras_selcurr.models.blend.fitting import fit_blend
from keras_selcurr.runs.config.objectives import SolvedSettings
from tests.helpers import only_views, problem_of

GAMMA, PENALTY = 2.0, 0.3


@pytest.fixture(autouse=True)
def kernel_alone(monkeypatch):
    only_views(monkeypatch, "body")


def blobs(count, classes=3, spread=1.0, groups=None, weights=None, width=8):
    random = np.random.default_rng(0)
    labels = random.permutation(np.arange(count) % classes)
    x = random.normal(size=(classes, width))[labels] + spread * random.normal(size=(count, width))
    members = np.arange(count) if groups is None else random.integers(groups, size=count)
    return problem_of(x, labels, groups=members, class_weights=weights and np.array(weights))


def solved(problem, **settings):
    return fit_blend(problem, settings=SolvedSettings(**settings))


@pytest.mark.parametrize("groups, weights", [(None, None), (12, None), (25, [0.5, 1.0, 4.0])])
def test_leaving_a_group_out_of_the_exact_ridge_equals_refitting_without_it(groups, weights):
    p = blobs(50, groups=groups, weights=weights)
    x, y = normalize(p.features), np.eye(3)[p.labels]
    ours = ridge.exact_out_of_fold(p, GAMMA, PENALTY)
    theirs = KernelRidge(PENALTY, kernel="rbf", gamma=GAMMA / 2)
    for out in (p.groups == group for group in np.unique(p.groups)):
        expected = theirs.fit(x[~out], y[~out], p.weights[~out]).predict(x[out])
        np.testing.assert_allclose(ours[out], expected, atol=1e-4)


@pytest.mark.parametrize("groups", [None, 40, 4])  # four groups are each larger than a chunk
def test_the_ridge_on_centres_equals_a_linear_one_on_nystroms_features(groups, monkeypatch):
    monkeypatch.setattr(ridge, "CHUNK_ROWS", 16)
    p = blobs(120, groups=groups, weights=[0.5, 1.0, 4.0])
    x, y = normalize(p.features), np.eye(3)[p.labels]
    centres = normalize(np.random.default_rng(1).normal(size=(30, 8))).astype(np.float32)
    ours = ridge.Ridge(p, centres, GAMMA)
    kernel = rbf_kernel(x, centres, GAMMA / 2).astype(float)
    values, vectors = np.linalg.eigh(rbf_kernel(centres, gamma=GAMMA / 2) + 1e-3 * np.eye(30))
    basis, theirs = kernel @ vectors / np.sqrt(values), Ridge(PENALTY, fit_intercept=False)
    expected = theirs.fit(basis, y, p.weights).predict(basis)
    np.testing.assert_allclose(kernel @ ours.solve(PENALTY), expected, atol=1e-3)
    asked = np.arange(0, 120, 2)  # half of each group, whose other half must be left out too
    for row, scores in zip(asked, ours.out_of_fold(asked), strict=True):
        rest = p.groups != p.groups[row]
        expected = theirs.fit(basis[rest], y[rest], p.weights[rest]).predict(basis[[row]])
        np.testing.assert_allclose(scores, expected[0], atol=2e-3)


def test_progress_counts_each_row_once_and_ends_with_the_pass():
    p, counted = blobs(120), []
    fitted = ridge.Ridge(p, normalize(p.features[:30]), GAMMA, counted.append)
    fitted.solve(PENALTY)
    fitted.out_of_fold(np.arange(120))
    assert sum(counted) == 120


def test_a_penalty_that_is_too_small_for_all_examples_is_raised(monkeypatch):
    random = np.random.default_rng(0)
    labels = random.integers(5, size=9000)
    x = random.normal(0, 0.25, (5, 60))[labels] + random.normal(size=(9000, 60))
    monkeypatch.setattr(kernels, "_PENALTIES", (0.006,) * 7)
    monkeypatch.setattr(kernels, "_RAISED_ABOVE_ROWS", 3000)
    p = problem_of(x[:4000], labels[:4000])
    free, fixed = (solved(p, landmarks=500, width=1, ridge=given) for given in (None, 0.006))
    errors = [np.mean(s.scores(x[4000:]).argmax(axis=1) != labels[4000:]) for s in (free, fixed)]
    assert fixed.chosen["body_ridge"] == 0.006 and free.chosen["body_ridge"] > 0.3
    assert errors[0] < errors[1] - 0.015


def test_a_rare_class_is_answered_once_it_is_weighted():
    p = blobs(1200, 2, spread=3.0)
    p = p.take(np.flatnonzero((p.labels == 0) | (np.arange(1200) < 60)))
    rare, ratio = p.labels == 1, (p.labels == 0).sum() / (p.labels == 1).sum()
    plain, weighted = (
        solved(replace(p, class_weights=weights), landmarks=20).suspects["suggested"][rare].mean()
        for weights in (None, np.array([1, ratio]))
    )
    assert weighted > plain + 0.3


def test_the_search_smooths_noisy_labels_and_sharpens_for_a_fine_pattern():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 400)
    labels = (np.sin(6 * angles) > 0).astype(int)
    stripes = problem_of(np.column_stack([np.cos(angles), np.sin(angles)]), labels)
    fine = solved(stripes)
    assert fine.chosen["body_width"] > 2 and np.mean(fine.suspects["suggested"] == labels) > 0.9
    noisy = solved(blobs(400, spread=6.0, width=40)).chosen
    assert noisy["body_ridge"] > 0.1 or noisy["body_width"] < 1
    given = solved(stripes, width=0.7, ridge=3).chosen
    assert (given["body_width"], given["body_ridge"]) == (0.7, 3)


@pytest.mark.parametrize("width", [4, 200])
def test_random_labels_are_not_known_out_of_fold(width):
    """A centre made from rows of one class would give their label away."""
    random = np.random.default_rng(0)
    p = problem_of(random.normal(size=(1000, width)), random.integers(2, size=1000))
    view = solved(p, width=8, ridge=0.025).members["body"].view
    assert np.mean(view.out_of_fold(p.judged).argmax(axis=1) == p.labels) < 0.55


def test_out_of_fold_predictions_are_as_good_as_those_for_new_rows():
    whole = blobs(6000, classes=10, spread=4.0, width=100)
    blend = solved(whole.take(np.arange(1000)))
    new = whole.target.log_loss(blend.scores(whole.features[1000:]), whole.labels[1000:])
    out_of_fold = whole.target.log_loss(blend.judged_logits, whole.labels[:1000])
    assert out_of_fold == pytest.approx(new, rel=0.08)


@pytest.mark.parametrize("landmarks", [None, 4])
def test_examples_that_are_all_alike_get_even_odds(landmarks):
    same = problem_of(np.ones((40, 5)), np.arange(40) % 2)
    blend = solved(same, landmarks=landmarks)
    np.testing.assert_allclose(blend.suspects["confidence"], 0.5, atol=0.1)


@pytest.mark.parametrize("landmarks", [None, 100])
def test_votes_are_the_targets_only_where_they_help(landmarks):
    """The labels are drawn from known odds. Votes at those odds tell more, and random ones less."""
    random = np.random.default_rng(0)
    x = normalize(random.normal(size=(1400, 20))).astype(np.float32)
    odds = softmax(6 * x[:, :3], axis=1)
    labels = (np.log(odds) + random.gumbel(size=odds.shape)).argmax(axis=1)

    def logits(votes):
        blend = solved(problem_of(x, labels, votes=votes).take(np.arange(400)), landmarks=landmarks)
        return blend.chosen.get("body_votes"), blend.scores(x[400:])

    alone, helped, misled = map(logits, (None, odds, random.permutation(odds)))
    assert (alone[0], helped[0], misled[0]) == (None, True, False)
    np.testing.assert_array_equal(misled[1], alone[1])
    errors = [np.abs(softmax(z, axis=1) - odds[400:]).mean() for _, z in (alone, helped)]
    assert errors[1] < 0.7 * errors[0]


def test_one_example_a_class_is_still_learnt(capsys):
    p = blobs(3, spread=0)
    assert solved(p).scores(p.features).argmax(axis=1).tolist() == p.labels.tolist()
    assert "not calibrated" in capsys.readouterr().err
