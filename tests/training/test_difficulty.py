import numpy as np
import pytest
from sklearn.covariance import MinCovDet
from sklearn.metrics import roc_auc_score

from keras_selcurr import mcd_difficulty
from keras_selcurr.training.difficulty import transfer_difficulty


def relu_features(sizes, width, wrong_share=0.05):
    """Features of some class each, a few of them under another class's label."""
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    wrong = random.random(len(labels)) < wrong_share
    centres = random.normal(0, 1, (len(sizes), width))[(labels + wrong) % len(sizes)]
    features = np.maximum(centres + random.normal(0, 0.5, centres.shape), 0)
    return features.astype(np.float32), labels, wrong


@pytest.mark.parametrize("count", [200, 1600])
def test_the_shortened_search_gives_scikit_learns_distances(count):
    random = np.random.default_rng(0)
    features = random.normal(size=(count, 5)) @ random.normal(size=(5, 5))
    features[: count // 4] += 6
    expected = MinCovDet(random_state=0).fit(features).mahalanobis(features)
    ratio = mcd_difficulty(features, np.zeros(count)) / expected
    assert np.percentile(ratio, [5, 95]) == pytest.approx([1, 1], abs=0.1)


def test_cifar_100s_examples_and_features_a_class_with_dead_units():
    features, labels, wrong = relu_features([500] * 8, 512)
    features[:, ::2] = 0
    difficulty = mcd_difficulty(features, labels)
    assert len(np.unique(difficulty)) == len(labels)
    assert roc_auc_score(wrong, difficulty) > 0.99


def test_tiny_and_duplicated_classes():
    features, labels, wrong = relu_features([200, 200, 200, 200, 30, 3, 2, 1], 64)
    features[labels == 4] = features[800]
    difficulty = mcd_difficulty(features, labels)
    assert np.isfinite(difficulty).all()
    assert roc_auc_score(wrong[:800], difficulty[:800]) > 0.99


def test_features_that_never_vary_give_one_difficulty():
    assert mcd_difficulty(np.ones((40, 8)), np.arange(40) % 2).tolist() == [0] * 40


def test_gaussian_distances_follow_chi_square():
    features = np.random.default_rng(0).normal(size=(2000, 4)) * [1, 5, 0.2, 2]
    assert mcd_difficulty(features, np.arange(2000) % 2).mean() == pytest.approx(4, rel=0.2)


def test_transfer_finds_wrong_labels_even_with_a_class_absent():
    features, labels, wrong = relu_features([150] * 3, 32)
    difficulty = transfer_difficulty(features, 2 * labels)
    assert 0 <= difficulty.min() < difficulty.max() <= 1
    assert roc_auc_score(wrong, difficulty) > 0.99
