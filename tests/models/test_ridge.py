"""Out-of-fold predictions against scikit-learn, refitted without each group."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize

from keras_selcurr.models.solving import ridge
from keras_selcurr.models.solving import solution as search
from keras_selcurr.models.solving.ridge import FOLDS, Problem
from keras_selcurr.models.solving.selection_head import Schedule, SelectionProblem
from keras_selcurr.models.solving.solution import solve
from keras_selcurr.runs.config.resolved import ResolvedObjective

GAMMA, PENALTY = 2.0, 0.3


def blobs(count, classes=3, spread=1.0, groups=None, weights=None, width=8):
    random = np.random.default_rng(0)
    labels = random.permutation(np.arange(count) % classes)
    x = random.normal(size=(classes, width))[labels] + spread * random.normal(size=(count, width))
    members = np.arange(count) if groups is None else random.integers(groups, size=count)
    return Problem(x.astype(np.float32), labels, members, np.array(weights or [1.0] * classes))


def solved(problem, **settings):
    return solve(problem, ResolvedObjective(kind="solved", reward=2, **settings), 0)


@pytest.mark.parametrize("groups, weights", [(None, None), (12, None), (25, [0.5, 1.0, 4.0])])
def test_leaving_a_group_out_equals_refitting_without_it(groups, weights, monkeypatch):
    monkeypatch.setattr(ridge, "_CHUNK", 16)
    p = blobs(50, groups=groups, weights=weights)
    x, y, w = normalize(p.features), np.eye(3)[p.labels], p.class_weights[p.labels]
    fit, theirs = (
        ridge.exact(p, GAMMA, PENALTY),
        KernelRidge(PENALTY, kernel="rbf", gamma=GAMMA / 2),
    )
    np.testing.assert_allclose(
        fit.coefficients, theirs.fit(x, y, w).dual_coef_[fit.centres], atol=1e-4
    )
    for group in np.unique(p.groups):
        out = p.groups == group
        scores, nearest = fit.held_out(np.flatnonzero(out))
        expected = theirs.fit(x[~out], y[~out], w[~out]).predict(x[out])
        np.testing.assert_allclose(scores, expected, atol=1e-4)
        cosines = [(x[out] @ x[~out & (p.labels == c)].T).max(axis=1) for c in range(3)]
        np.testing.assert_allclose(nearest, np.transpose(cosines), atol=1e-5)


def test_landmarks_equal_a_linear_ridge_on_nystroms_features(monkeypatch):
    monkeypatch.setattr(ridge, "_CHUNK", 16)
    p = blobs(200, groups=40, weights=[0.5, 1.0, 4.0])
    x, y, w = normalize(p.features), np.eye(3)[p.labels], p.class_weights[p.labels]
    fit = ridge.on_landmarks(p, GAMMA, PENALTY, np.arange(30), folds := p.groups % FOLDS)
    kernel = rbf_kernel(x, x[fit.centres], GAMMA / 2).astype(float)
    values, vectors = np.linalg.eigh(kernel[fit.centres] + 1e-3 * np.eye(30))
    basis, theirs = kernel @ vectors / np.sqrt(values), Ridge(PENALTY, fit_intercept=False)
    expected = theirs.fit(basis, y, w).predict(basis)
    np.testing.assert_allclose(kernel @ fit.coefficients, expected, atol=1e-3)
    for out in (folds == fold for fold in range(FOLDS)):
        expected = theirs.fit(basis[~out], y[~out], w[~out]).predict(basis[out])
        np.testing.assert_allclose(fit.held_out(np.flatnonzero(out))[0], expected, atol=1e-3)


def test_on_landmarks_a_ridge_that_is_too_small_for_all_examples_is_raised(monkeypatch):
    random = np.random.default_rng(0)
    labels = random.integers(5, size=9000)
    x = random.normal(0, 0.25, (5, 60))[labels] + random.normal(size=(9000, 60))
    p = Problem(x[:4000], labels[:4000], np.arange(4000), np.ones(5))
    monkeypatch.setattr("keras_selcurr.models.solving.solution._RIDGES", (0.006,) * 7)
    free, fixed = (solved(p, landmarks=500, width=1, ridge=given) for given in (None, 0.006))
    errors = [np.mean(s.scores(x[4000:])[0].argmax(axis=1) != labels[4000:]) for s in (free, fixed)]
    assert fixed.ridge == 0.006 and free.ridge > 0.3 and errors[0] < errors[1] - 0.015


def test_a_rare_class_gets_landmarks_and_its_weight_gets_it_answered():
    p = blobs(1200, 2, spread=3.0)
    p = p.take(np.flatnonzero((p.labels == 0) | (np.arange(1200) < 60)))
    rare, ratio = p.labels == 1, (p.labels == 0).sum() / (p.labels == 1).sum()
    plain = solved(p, landmarks=20)
    assert np.bincount(plain.centre_labels).tolist() == [10, 10]
    weighted = solved(Problem(p.features, p.labels, p.groups, np.array([1, ratio])), landmarks=20)
    assert (weighted.answers[rare] == 1).mean() > (plain.answers[rare] == 1).mean() + 0.3


def test_the_search_smooths_noisy_labels_and_sharpens_for_a_fine_pattern():
    random = np.random.default_rng(0)
    angles = random.uniform(0, 2 * np.pi, 400)
    x = np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)
    stripes = Problem(x, (np.sin(6 * angles) > 0).astype(int), np.arange(400), np.ones(2))
    assert (fine := solved(stripes)).width > 2 and (fine.answers == stripes.labels).mean() > 0.9
    noisy = solved(blobs(400, spread=6.0, width=40))
    assert noisy.ridge > 0.1 or noisy.width < 1
    assert (solved(stripes, width=0.7, ridge=3).width, solved(stripes, ridge=3).ridge) == (0.7, 3)


def test_the_scale_recovers_true_logits_and_stays_modest_without_errors():
    random = np.random.default_rng(0)
    scores = random.uniform(0, 1, (5000, 3))
    labels = (7 * scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    assert search.fit_scale(scores, labels, np.ones(5000))[0] == pytest.approx(7, rel=0.06)
    # Eight right answers: the label keeps 1 − 1/10, and half of the doubt.
    scale, _ = search.fit_scale(np.eye(2)[[0, 1] * 4], np.array([0, 1] * 4), np.ones(8))
    assert expit(scale) == pytest.approx(0.95, abs=0.002)


def selection_head_on(count):
    """The log-odds are known in part, and the fourth signal tells the rest."""
    random = np.random.default_rng(0)
    given = random.normal([2, 0, 0, 0, 0], 1, (count, 5))
    right = random.random(count) < expit(given[:, 0] + 1.5 * given[:, 3])
    everything, folds = np.ones(count, bool), np.arange(count) % FOLDS
    problem = SelectionProblem(given, right, everything, folds)
    *_, (last, _) = problem.descend(Schedule(256, 0.2, 300), random)
    return given, right, last


def test_g_learns_what_the_log_odds_miss_but_not_from_a_few_examples():
    given, right, g = selection_head_on(8000)
    np.testing.assert_allclose(g.weights, [1, 0, 0, 1.5, 0], atol=0.12)
    assert roc_auc_score(right, g.held_out) > roc_auc_score(right, given[:, 0]) + 0.1
    np.testing.assert_allclose(selection_head_on(10)[2].weights, [1, 0, 0, 0, 0], atol=0.2)


@pytest.mark.parametrize("landmarks", [None, 4])
def test_examples_that_are_all_alike_get_even_odds(landmarks):
    same = Problem(np.ones((40, 5), np.float32), np.arange(40) % 2, np.arange(40), np.ones(2))
    np.testing.assert_allclose(solved(same, landmarks=landmarks).confidence, 0.5, atol=0.1)


@pytest.mark.parametrize("landmarks", [None, 100])
def test_votes_are_the_targets_only_where_they_help(landmarks):
    """The labels are drawn from known odds. Votes at those odds tell more, and random ones less."""
    random = np.random.default_rng(0)
    x = normalize(random.normal(size=(1400, 20))).astype(np.float32)
    odds = softmax(6 * x[:, :3], axis=1)
    labels = (np.log(odds) + random.gumbel(size=odds.shape)).argmax(axis=1)

    def logits(shares):
        problem = Problem(x, labels, np.arange(len(x)), np.ones(3), shares).take(np.arange(400))
        solution = solved(problem, landmarks=landmarks)
        return solution.from_votes, solution.predict(x[400:])[0]

    alone, helped, misled = map(logits, (None, odds, random.permutation(odds)))
    assert (alone[0], helped[0], misled[0]) == (False, True, False)
    np.testing.assert_array_equal(misled[1], alone[1])
    errors = [np.abs(softmax(z, axis=1) - odds[400:]).mean() for _, z in (alone, helped)]
    assert errors[1] < 0.7 * errors[0]


def test_one_example_a_class_is_still_learnt(capsys):
    p = blobs(3, spread=0)
    assert solved(p).predict(p.features)[0].argmax(axis=1).tolist() == p.labels.tolist()
    assert "not calibrated" in capsys.readouterr().err
