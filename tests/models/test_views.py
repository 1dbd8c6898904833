"""The views of a blend, against scikit-learn and by their properties."""

import keras
import numpy as np
import pytest
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

from keras_selcurr import SelcurrError
from keras_selcurr.models.blend import trees, words
from keras_selcurr.models.blend.columns import ColumnSpace
from keras_selcurr.models.blend.view import Layout
from keras_selcurr.models.pieces import MeanOfPieces, Pieces
from keras_selcurr.privacy import bin_edges
from keras_selcurr.runs.facts import Column
from tests.helpers import problem_of

NUMBER = Column(name="x", kind="number", means=[0], deviations=[1])


@pytest.fixture(autouse=True)
def shallow_trees(monkeypatch):
    monkeypatch.setattr(trees, "SETTINGS", [trees.SETTINGS[0] | {"learning_rate": 0.4}])
    monkeypatch.setattr(trees, "MAX_ROUNDS", 20)


def grown(problem, columns):
    view = trees.TreesView(Layout(space=ColumnSpace.of_columns(columns)), None)
    view.fit(problem)
    return view


@pytest.mark.parametrize("classes", [2, 3])
def test_a_forest_answers_as_scikit_learn_does(classes):
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 3)).astype(np.float32)
    x[:, 2] = np.float32(1) + random.integers(0, 3, 400) * np.finfo(np.float32).eps  # neighbours
    labels = ((x[:, 0] > 0) + (x[:, 2] > 1).astype(int)) % classes
    x[(random.random(400) < 0.5) & (labels == 0), 1] = np.nan
    problem = problem_of(x, labels)
    view, held = grown(problem, [NUMBER] * 3), problem.folds == 0
    bins = np.column_stack([np.searchsorted(bin_edges(own, 255), own) for own in x.T]) + 0 * x
    (settings,) = trees.plan_trees(problem, view.layout.space)
    model = HistGradientBoostingClassifier(
        early_stopping=True, random_state=0, **trees.COMMON_SETTINGS, **settings
    ).fit(bins[~held], labels[~held], X_val=bins[held], y_val=labels[held])
    x[:20, 0] = bins[:20, 0] = np.nan  # where training had no gap
    problem.features[:] = x
    logits = view.out_of_fold(np.flatnonzero(held))
    np.testing.assert_allclose(softmax(logits, 1), model.predict_proba(bins[held]), atol=1e-5)
    cells = keras.Input((3,))
    np.testing.assert_allclose(keras.Model(cells, view.layers(cells))(x), view.scores(x), atol=1e-5)


def test_a_row_and_its_copies_get_no_leaf_of_their_own(monkeypatch):
    monkeypatch.setattr(trees, "SETTINGS", [{"learning_rate": 0.5, "min_samples_leaf": 5}])
    x = np.random.default_rng(0).normal(size=(340, 2))
    x[300:], labels = x[300], np.append(x[:300, 0] > 3, [1] * 40).astype(int)
    labels[:3], rows = 1, np.minimum(np.arange(340), 300)
    view = grown(problem_of(x, labels, groups=rows, copies=rows), [NUMBER] * 2)
    forest, inputs = view._forest, view._inputs(np.float32(x[:301]), np)
    nodes = np.tile(forest.roots, (301, 1))
    for _ in range(forest.depth):
        is_above = np.take_along_axis(inputs, forest.inputs[nodes], 1) > forest.thresholds[nodes]
        nodes = forest.children[2 * nodes + is_above]
    assert forest.depth > 2 and np.unique(nodes, return_counts=True)[1].min() >= 5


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
        grown(problem_of(x, labels), [NUMBER])


@pytest.mark.parametrize("informative", [True, False])
def test_many_categories_are_learnt_without_leaking_out_of_fold(informative):
    random = np.random.default_rng(0)
    codes = 2 + random.integers(0, 300, 3000)
    labels = random.integers(0, 2, 302)[codes] if informative else random.integers(0, 2, 3000)
    column = Column(name="c", kind="category", shares=(np.bincount(codes) / 3000).tolist())
    x = codes[:, None].astype(np.float32)
    right = grown(problem_of(x, labels), [column]).out_of_fold(np.arange(3000)).argmax(1) == labels
    assert np.mean(right) == pytest.approx(1 if informative else 0.5, abs=0.03)


def test_the_words_view_is_a_ridge_on_tf_idf(monkeypatch):
    monkeypatch.setattr(words, "_TOLERANCE", 1e-5)
    random = np.random.default_rng(0)
    tokens = random.integers(0, 6, (200, 9)).astype(np.float32)
    tokens[np.arange(9) >= random.integers(2, 10, (200, 1))] = -1
    problem = problem_of(tokens, (tokens == 3).any(axis=1) + 2 * (tokens[:, 0] > 3))
    view, folds = words.WordsView(Layout(token_count=9), None), problem.folds
    view.fit(problem)
    texts = [" ".join(f"t{token:.0f}" for token in row if token >= 0) for row in tokens]
    x = TfidfVectorizer(binary=True, ngram_range=(1, 2)).fit_transform(texts).toarray()
    y = np.eye(4)[problem.labels]
    ridge, shares = Ridge(view.chosen["ridge"], fit_intercept=False), y.mean(axis=0)
    each = [ridge.fit(x[folds != k], y[folds != k] - shares).predict(x) for k in range(5)]
    each, rows = np.array(each) + shares, np.arange(200)
    np.testing.assert_allclose(view.out_of_fold(rows), each[folds, rows], atol=1e-3)
    np.testing.assert_allclose(view.scores(tokens), each.mean(axis=0), atol=1e-3)


def test_pieces_have_their_own_ends_and_do_not_depend_on_the_batch():
    tokens = np.array([[90, 1, 2, 3, 4, 5, 6, 7, 8, 91], [90, 1, 2, 3, 4, 91, *[-1] * 4]], "int32")
    pieces, shares = Pieces(length=5, most=2, end=91)(tokens)
    expected = [[90, 1, 2, 3, 91], [90, 4, 5, 6, 91], [90, 1, 2, 3, 91], [90, 4, 91, -1, -1]]
    assert pieces.numpy().tolist() == expected
    means = MeanOfPieces()(np.array([[7.0], [0], [5], [0]], "float32"), shares)
    np.testing.assert_allclose(means, [[4], [4]])
    pieces, shares = Pieces(length=5, most=2, end=91)(np.array([[90, 91]], "int32"))
    assert (pieces.numpy().tolist(), shares.numpy().tolist()) == ([[90, 91, -1]], [[1]])
