import numpy as np
import pytest
from scipy.spatial.distance import cdist

from keras_selcurr.selection.gate import (
    NEAR,
    Distance,
    GateExamples,
    fit_gate,
    gated,
    is_foreign,
)
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.selection.ranking import FOREIGN

MEANS = np.random.default_rng(0).normal(size=(4, 20))


def draw(random, count, spread=0.5):
    labels = random.integers(3, size=count)  # the last of the means is foreign
    return (MEANS[labels] + random.normal(0, spread, (count, 20))).astype(np.float32), labels


def outputs(features):
    return HeadOutputs(features @ MEANS[:3].T.astype(np.float32), features)


def gate_from(random, count, share, distance):
    x, y = draw(random, count)
    ranked = Predictions.from_logits(list("abc"), y, outputs(x).logits)
    return fit_gate(share, distance, None, outputs(x), distance(x), ranked)


def examples(x, y):
    return GateExamples(x, y, np.arange(len(y)))


def refused(gate, x):
    return is_foreign(gate.outlier_score(outputs(x)), np).mean()


def test_the_distance_is_that_of_mahalanobis_under_a_shrunk_covariance():
    (x, y), (new, _) = draw(np.random.default_rng(0), 500), draw(np.random.default_rng(1), 50, 2)
    x, new = (each * np.linspace(0.2, 3, 20, dtype=np.float32) for each in (x, new))
    u, v = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (x, new))
    means = np.array([u[y == label].mean(axis=0) for label in range(3)])
    covariance = np.cov((u - means[y]).T, bias=True)
    sphere = 0.9 * np.trace(covariance) / 20
    precision = np.linalg.inv(0.1 * covariance / sphere + np.eye(20))
    expected = cdist(v, means, "mahalanobis", VI=precision).min(axis=1)
    np.testing.assert_allclose(Distance.fit(examples(x, y))(new), expected, rtol=1e-3)


def test_out_of_fold_a_group_does_not_see_its_own_copies():
    x, y = draw(np.random.default_rng(0), 12)
    x, y, groups = x.repeat(10, axis=0), y.repeat(10), np.arange(12).repeat(10)
    apart, leaky = (
        Distance.out_of_fold(examples(x, y), g).mean() for g in (groups, np.arange(120))
    )
    assert apart > 1.3 * leaky


@pytest.mark.parametrize("count, share", [(12, 0.02), (100, 0.02), (1000, 0.02), (300, 0.1)])
def test_it_refuses_its_share_of_ordinary_inputs_and_most_foreign_ones(count, share):
    random = np.random.default_rng(0)
    distance, new = Distance.fit(examples(*draw(random, 1000))), draw(random, 4000)[0]
    gates = [gate_from(random, count, share, distance) for _ in range(60)]
    assert share / 3 < np.mean([refused(gate, new) for gate in gates]) < 1.25 * share
    foreign = (MEANS[3] + random.normal(0, 0.5, (200, 20))).astype(np.float32)
    assert np.mean([refused(gate, foreign) for gate in gates]) > 0.95


def test_it_is_loosened_where_validation_is_stranger_and_never_tightened():
    random = np.random.default_rng(0)
    gate = gate_from(random, 1000, 0.02, Distance.fit(examples(*draw(random, 1000))))
    wider, narrower = draw(random, 999, 0.6)[0], draw(random, 999, 0.4)[0]
    assert refused(gate, wider) > 0.04
    assert refused(gate.for_validation(gate.signs(outputs(wider))), wider) == 20 / 999
    assert (gate.for_validation(gate.signs(outputs(narrower))).weights == gate.weights).all()
    moved = gate.for_calibration(gate.signs(outputs(wider)))
    assert refused(moved, wider) == 20 / 999
    assert refused(moved.for_calibration(None), wider) == refused(gate, wider)


def test_inputs_near_the_gate_come_last_and_foreign_ones_lowest():
    outlier_score = np.array([-1, 0.25, 0.5, 1.5, np.inf, np.nan], np.float32)
    confidence = gated(np.full(6, 7, np.float32), outlier_score, np)
    assert confidence.tolist() == [7, NEAR - 0.25, NEAR - 0.5, FOREIGN, FOREIGN, FOREIGN]
