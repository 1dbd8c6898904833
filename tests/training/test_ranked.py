import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit, logit, softmax

from keras_selcurr import InputError, SelectiveLoss
from keras_selcurr.models.heads import RankedHeads, log_odds
from keras_selcurr.runs.changes import Store
from keras_selcurr.training.fitters import fitter_for
from keras_selcurr.training.objectives.abstaining import MatchedGamblersLoss
from keras_selcurr.training.objectives.base import TargetData, build_objective
from keras_selcurr.training.objectives.ranked import DistillingLoss, RankedLoss
from tests.helpers import job_for, resolved
from tests.text_preset import sentences, write_preset

OUTPUTS = np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32)


def targets(labels, indices):
    objective = build_objective(resolved(method="ranked"), 3)
    return objective.targets(TargetData(np.array(labels), indices))["selective"]


def test_the_head_starts_as_the_log_odds_and_passes_no_gradient():
    features = keras.Input((4,))
    outputs = RankedHeads(resolved(method="ranked").objective, 3).build(features, "paper", 0)
    heads, x = keras.Model(features, outputs), tf.constant(OUTPUTS)
    with tf.GradientTape() as tape:
        tape.watch(x)
        both = heads(x)["selective"]
        g = both[:, -1]
    np.testing.assert_allclose(g, logit(softmax(both[:, :-1], axis=1).max(axis=1)), atol=1e-5)
    assert not np.any(tape.gradient(g, x))
    assert float(log_odds(np.float32([[300, 0, 0]]))[0, 0]) == pytest.approx(300 - np.log(2))


def test_the_ranking_term_goes_by_earlier_turns():
    loss, answers = RankedLoss(0.8, examples=5, ranking=3, teaching=0), OUTPUTS[:, :3].argmax(1)
    right = np.array([[1, 1, 0, 0], [1, 0, 0, 1]])
    first, second = ((answers + 1 - turn) % 3 for turn in right)

    def term(labels, indices):
        return float(loss(targets(labels, indices), OUTPUTS) - SelectiveLoss(0.8)(labels, OUTPUTS))

    assert term(first, np.arange(4)) == pytest.approx(0, abs=1e-6)
    term(second, np.arange(4))
    assert term(first, -1) == pytest.approx(0, abs=1e-6)  # held out, and not counted
    np.testing.assert_allclose(loss.scores().difficulty, [1 / 4, 2 / 4, 3 / 4, 2 / 4, 1 / 2])
    t, g = right.mean(axis=0), expit(OUTPUTS[:, 3])
    pairs = [
        max(0, abs(t[i] - t[j]) - np.sign(t[i] - t[j]) * (g[i] - g[j]))
        for i, j in itertools.product(range(4), repeat=2)
    ]
    assert term(first, np.arange(4)) == pytest.approx(3 * np.mean(pairs), rel=1e-4)


def test_distilling_adds_the_squared_error_where_there_is_a_teacher():
    loss, outputs = DistillingLoss(np.zeros(2), 8), [[0.0, 0.0, 1.0, 3.0]]
    assert float(loss([[1.0, 0.0, 1.0]], outputs)) == pytest.approx(np.log(2) + 8 * 2.5)
    assert float(loss([[1.0]], outputs)) == pytest.approx(np.log(2))


@pytest.mark.slow
def test_a_student_learns_its_teachers_features(tmp_path):
    rows = "".join(f"{text},{label}\n" for text, label in sentences(200))
    (tmp_path / "t.csv").write_text(f"text,label\n{rows}")
    preset = str(write_preset(tmp_path / "bert"))
    settings = {"objective.teacher": preset, "training.learning_rate": 0.01}
    job = job_for(tmp_path / "t.csv", settings, method="distilled", body=preset, epochs=8)
    learnt = (fitter := fitter_for(job)).fit(Store())
    tokens, wanted = (
        fitter.network.encoding.prepared(job.splits.train.inputs),
        learnt.scores.features,
    )
    got = fitter.network.classifier(tokens[:])["auxiliary"][:, 2:]
    assert np.mean(wanted**2) == pytest.approx(1) and np.mean((got - wanted) ** 2) < 0.7
    assert len(learnt.scores.difficulty) == len(wanted)


def test_distilling_needs_its_objective_and_a_teacher():
    with pytest.raises(InputError, match="does not read objective.distillation"):
        resolved({"objective.distillation": 1}, method="plain")
    with pytest.raises(InputError, match="needs a pretrained teacher, got cnn"):
        resolved({"objective.teacher": "cnn"}, method="distilled")


@pytest.mark.parametrize("p, reward", [(0.25, 6), (0.9, 2.2), (0.1, 9.1)])
def test_the_gamblers_reward_follows_the_warm_up(p, reward):
    loss, outputs = MatchedGamblersLoss(10, 0), np.log([[p, *[(1 - p) / 9] * 9, 1]])
    for _ in range(100):
        loss([[0, 0, 0]], outputs)
    loss([[1, -1, 0]], outputs), loss([[1, 0, 1]], outputs)  # neither of these moves it
    assert float(loss([[0, 0, 1]], outputs)) == pytest.approx(-np.log(p / 2 + 0.5 / reward), 1e-3)
