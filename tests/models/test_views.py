"""The views of a blend, against scikit-learn and by their properties."""

import keras
import numpy as np
import pytest
from keras_selcurr.models.blend.blend import FeatureParts, fit_blend
from keras_selcurr.models.solving.ridge import Problem
from keras_selcurr.models.solving.solution import solve
from keras_selcurr.models.views import trees, words
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

from keras_selcurr import SelcurrError
from keras_selcurr.models.blend.columns import ColumnSpace
from keras_selcurr.models.blend.stock import as_layers
from keras_selcurr.models.pieces import MeanOfPieces, Pieces
from keras_selcurr.runs.config.resolved import ResolvedObjective
from keras_selcurr.runs.facts import Column

NUMBER = Column(name="x", kind="number", means=[0], deviations=[1])


def problem_of(x, labels):
    return Problem(x, labels, np.arange(len(x)), np.ones(labels.max() + 1))


def grown(problem, space):
    plan = trees.plan_trees(len(problem), space, problem.classes)
    plan = plan._replace(settings=[plan.settings[0] | {"max_iter": 12}])
    folds = np.arange(len(problem)) % 5
    return trees.fit_trees(problem, space, plan, folds, 0, lambda _: None), plan.settings[0], folds


@pytest.mark.parametrize("classes", [2, 3])
def test_a_forest_answers_as_scikit_learn_does(classes):
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 3)).astype(np.float32)
    x[:, 2] = np.float32(1) + random.integers(0, 3, 400) * np.finfo(np.float32).eps  # neighbours
    labels = ((x[:, 0] > 0) + (x[:, 2] > 1).astype(int)) % classes
    x[(random.random(400) < 0.5) & (labels == 0), 1] = np.nan
    fitted, settings, folds = grown(problem_of(x, labels), ColumnSpace.of_columns([NUMBER] * 3))
    model = HistGradientBoostingClassifier(
        early_stopping=True, random_state=0, **trees._COMMON, **settings
    ).fit(x[folds != 0], labels[folds != 0], X_val=x[folds == 0], y_val=labels[folds == 0])
    x[:20, 0] = np.nan  # where training had no gap
    logits = fitted.logits(fitted.forests[0][0], x)
    np.testing.assert_allclose(softmax(logits, 1), model.predict_proba(x), atol=1e-5)
    cells = keras.Input((3,))
    in_keras = keras.Model(cells, as_layers(fitted.forests[0][0], as_layers(fitted.inputs, cells)))
    np.testing.assert_allclose(in_keras(x), logits, atol=1e-5)


def with_gaps_the_other_way(nodes):
    changed = nodes.copy()
    changed["missing_go_to_left"] ^= 1
    return changed


@pytest.mark.parametrize("change", [with_gaps_the_other_way, lambda nodes: nodes[["value"]]])
def test_trees_whose_nodes_have_changed_their_meaning_are_refused(change, monkeypatch):
    x = np.random.default_rng(0).normal(size=(200, 1)).astype(np.float32)
    labels, read = (x[:, 0] > 0).astype(int), trees.tree_nodes
    x[x < -1] = np.nan
    monkeypatch.setattr(trees, "tree_nodes", lambda m: [map(change, each) for each in read(m)])
    with pytest.raises(SelcurrError, match="Install an earlier scikit-learn"):
        grown(problem_of(x, labels), ColumnSpace.of_columns([NUMBER]))


@pytest.mark.parametrize("informative", [True, False])
def test_many_categories_are_learnt_without_leaking_out_of_fold(informative):
    random = np.random.default_rng(0)
    codes = 2 + random.integers(0, 300, 3000)
    labels = random.integers(0, 2, 302)[codes] if informative else random.integers(0, 2, 3000)
    column = Column(name="c", kind="category", shares=(np.bincount(codes) / 3000).tolist())
    x = codes[:, None].astype(np.float32)
    fitted, _, folds = grown(problem_of(x, labels), ColumnSpace.of_columns([column]))
    right = [
        fitted.logits(forest, x[folds == fold]).argmax(1) == labels[folds == fold]
        for fold, forest in enumerate(fitted.forests[0])
    ]
    assert np.mean(right) == pytest.approx(1 if informative else 0.5, abs=0.03)


def test_the_words_view_is_a_ridge_on_tf_idf(monkeypatch):
    monkeypatch.setattr(words, "_TOLERANCE", 1e-5)
    random = np.random.default_rng(0)
    tokens = random.integers(0, 12, (200, 9)).astype(np.float32)
    tokens[np.arange(9) >= random.integers(2, 10, (200, 1))] = -1
    labels, folds = (tokens == 3).any(axis=1) + 2 * (tokens[:, 0] > 8), np.arange(200) % 5
    fit = words.fit_words(problem_of(tokens, labels), folds, lambda _: None)
    texts = [" ".join(f"t{token:.0f}" for token in row if token >= 0) for row in tokens]
    x = TfidfVectorizer(binary=True, ngram_range=(1, 2)).fit_transform(texts).toarray()
    y = np.eye(4)[labels] - fit.shares
    each = np.array(
        [
            Ridge(fit.ridge, fit_intercept=False).fit(x[folds != k], y[folds != k]).predict(x)
            for k in range(5)
        ]
    )
    np.testing.assert_allclose(fit.out_of_fold / fit.scale, each[folds, np.arange(200)], atol=1e-3)
    np.testing.assert_allclose(fit.words.logits(tokens) / fit.scale, each.mean(axis=0), atol=1e-3)


def blend_of(useful, seed):
    random = np.random.default_rng(seed)
    labels = random.integers(0, 3, 300)
    body, tokens = random.normal(size=(300, 8)), random.integers(0, 30, (300, 6))
    if useful == "body":
        body[:, :3] += 3 * np.eye(3)[labels]
    else:
        tokens[:, 2] = np.where(random.random(300) < 0.9, 40 + labels, 39)
    problem = problem_of(np.column_stack([body, tokens]).astype(np.float32), labels)
    parts = FeatureParts(8, None, 0, 6)
    return fit_blend(problem, parts, lambda own: solve(own, ResolvedObjective(), 0), 0)


@pytest.mark.parametrize("useful", ["body", "words"])
def test_a_view_of_noise_is_dropped_but_for_chance(useful):
    blends = [blend_of(useful, seed) for seed in range(10)]
    assert min(blend.weights[useful] for blend in blends) > 0.8
    assert sum([view.name for view in blend.views] == [useful] for blend in blends) >= 8


def test_pieces_have_their_own_ends_and_do_not_depend_on_the_batch():
    tokens = np.array([[90, 1, 2, 3, 4, 5, 6, 7, 8, 91], [90, 1, 2, 3, 4, 91, *[-1] * 4]], "int32")
    pieces, shares = Pieces(length=5, most=2, end=91)(tokens)
    expected = [[90, 1, 2, 3, 91], [90, 4, 5, 6, 91], [90, 1, 2, 3, 91], [90, 4, 91, -1, -1]]
    assert pieces.numpy().tolist() == expected
    means = MeanOfPieces()(np.array([[7.0], [0], [5], [0]], "float32"), shares)
    np.testing.assert_allclose(means, [[4], [4]])
    pieces, shares = Pieces(length=5, most=2, end=91)(np.array([[90, 91]], "int32"))
    assert (pieces.numpy().tolist(), shares.numpy().tolist()) == ([[90, 91, -1]], [[1]])
