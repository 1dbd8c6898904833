import zipfile
from math import log

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_selcurr
from keras_selcurr import ConfidenceAwareLoss, InputError, SelectiveLoss
from keras_selcurr.training.objectives.abstaining import GamblersLoss, SelfAdaptiveLoss
from keras_selcurr.training.objectives.base import NOT_TRAINING, UNKNOWN, columns
from keras_selcurr.training.objectives.selective import GuidedSelectiveLoss
from tests import bodies
from tests.helpers import python

# p(true) is 3/4 and 1/2; g is 1/2 and 1/4, so the coverage is 3/8.
OUTPUTS = np.array([[log(3), 0, 0], [0, 0, -log(3)]], np.float32)
WEIGHTED = log(4 / 3) / 2 + log(2) / 4


def value_and_gradient(loss, y, outputs, weights=None):
    outputs = tf.Variable(outputs, dtype=tf.float32)
    with tf.GradientTape() as tape:
        value = loss(y, tf.identity(outputs), weights)
    return float(value), tape.gradient(value, outputs).numpy()


@pytest.mark.parametrize(
    "y", [[0, 1], [[0], [1]], [[1, 0], [0, 1]]], ids=["flat", "column", "one-hot"]
)
@pytest.mark.parametrize(
    "loss, expected",
    [
        (SelectiveLoss(0.5), WEIGHTED / 0.75 + 32 / 64),
        (SelectiveLoss(0.5, form="original"), WEIGHTED / 2 + 32 / 64),
        (SelectiveLoss(0.3), WEIGHTED / 0.75),
    ],
)
def test_selective_loss_by_hand(loss, expected, y):
    assert float(loss(np.array(y), OUTPUTS)) == pytest.approx(expected)


def test_selective_gradient_against_finite_differences():
    loss, outputs = SelectiveLoss(0.9), np.random.default_rng(0).normal(size=(4, 4))
    _, gradient = value_and_gradient(loss, [0, 1, 2, 0], outputs)
    for place in np.ndindex(4, 4):
        step = np.zeros((4, 4))
        step[place] = 0.01
        change = float(loss([0, 1, 2, 0], outputs + step) - loss([0, 1, 2, 0], outputs - step))
        assert gradient[place] == pytest.approx(change / 0.02, abs=2e-3)


def test_rejecting_everything_stays_finite():
    value, gradient = value_and_gradient(SelectiveLoss(0.8), [0], [[300.0, -300, -200]])
    assert np.isfinite([value, *gradient[0]]).all()


def test_uniform_smoothing_against_keras():
    logits, y = np.random.default_rng(0).normal(size=(6, 3)), np.arange(6) % 3
    stock = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.2)
    assert float(ConfidenceAwareLoss(0.2)(y, logits)) == pytest.approx(
        float(stock(np.eye(3)[y], logits))
    )


def test_smoothing_by_class_by_hand():
    # The targets are 0.8 + 0.1 and 0.2, divided by 1.1.
    expected = (0.9 * log(4 / 3) + 0.2 * log(4)) / 1.1
    assert float(ConfidenceAwareLoss([0.2, 0.4])([0], [[log(3), 0]])) == pytest.approx(expected)
    with pytest.raises(InputError, match="2 values for 3 classes"):
        ConfidenceAwareLoss([0.2, 0.4])([0], [[0.0, 0, 0]])


def test_the_entropy_term_by_hand():
    assert float(ConfidenceAwareLoss(entropy=0.5)([0], [[0.0, 0]])) == pytest.approx(1.5 * log(2))
    assert float(SelectiveLoss(0.5, entropy=0.5)([0], [[0.0, 0, 0]])) == pytest.approx(1.5 * log(2))


@pytest.mark.parametrize("loss", [ConfidenceAwareLoss(0.1, entropy=0.1), SelectiveLoss(0.9)])
def test_the_mask(loss):
    outputs, y = np.random.default_rng(0).normal(size=(3, 3)), np.array([0, 1, 1])
    value, gradient = value_and_gradient(loss, y, outputs, [1, 0, 1])
    assert value == pytest.approx(float(loss(y[::2], outputs[::2])))
    assert gradient.any(axis=1).tolist() == [True, False, True]
    value, gradient = value_and_gradient(loss, y, outputs, [0, 0, 0])
    assert value == 0
    assert not gradient.any()


# The probabilities are 1/2, 1/6 and, to abstain, 1/3; over the classes alone, 3/4 and 1/4.
ABSTAINING = np.log([[3.0, 1, 2]])


def test_gamblers_by_hand():
    loss = GamblersLoss(reward=2)
    assert float(loss(columns([0], 0, True), ABSTAINING)) == pytest.approx(-log(1 / 2 + 1 / 6))
    assert float(loss(columns([0], 0, False), ABSTAINING)) == pytest.approx(-log(3 / 4))


def test_self_adaptive_by_hand():
    loss = SelfAdaptiveLoss(examples=3, momentum=0.9)
    assert float(loss(columns([0], 1, False), ABSTAINING)) == pytest.approx(-log(3 / 4))
    loss(columns([0], NOT_TRAINING, True), ABSTAINING)
    assert loss.targets.numpy().tolist() == [1, 1, 1]
    value = float(loss(columns([0], 1, True), ABSTAINING))
    assert value == pytest.approx(0.975 * log(2) + 0.025 * log(3))
    loss(columns([0, 0], 1, True), ABSTAINING.repeat(2, axis=0))
    assert loss.targets.numpy() == pytest.approx([1, 0.9 * 0.975 + 0.075, 1])


@pytest.mark.slow
def test_a_compiled_model_survives_a_fresh_process(tmp_path):
    model = keras_selcurr.selective_net(bodies.tiny((4,)), classes=2)
    selective = SelectiveLoss(0.7, penalty=5, form="original", smoothing=[0.1, 0.2], entropy=0.1)
    model.compile("sgd", loss={"selective": selective, "auxiliary": ConfidenceAwareLoss(0.3)})
    y = np.array([0, 1])
    expected = model.evaluate(np.ones((2, 4)), {"selective": y, "auxiliary": y}, verbose=0)[0]
    model.save(tmp_path / "m.keras")
    program = f"""
import keras, numpy as np, keras_selcurr
y = dict.fromkeys(["selective", "auxiliary"], np.array([0, 1]))
model = keras.saving.load_model({str(tmp_path / "m.keras")!r})
print(model.evaluate(np.ones((2, 4)), y, verbose=0)[0])
"""
    assert float(python("-c", program).stdout) == pytest.approx(expected)


@pytest.mark.parametrize("selecting, main", [(True, 32 / 16 + np.log(2)), (False, np.log(2))])
def test_the_guided_loss_by_hand(selecting, main):
    # g is 3/4 and 1/4, and both have the cross-entropy ln 2.
    outputs = np.array([[0, 0, np.log(3)], [0, 0, -np.log(3)]], np.float32)
    loss, labels = GuidedSelectiveLoss(0.75, teaching=2), np.array([0, 1])
    taught = float(loss(columns(labels, np.array([1, 1]), selecting), outputs))
    assert taught == pytest.approx(main - np.log(3 / 4) - np.log(1 / 4))
    assert float(loss(columns(labels, UNKNOWN, selecting), outputs)) == pytest.approx(main)


def test_a_model_that_names_the_modules_of_777e5f5_still_loads(tmp_path):
    model = keras_selcurr.selective_net(
        keras.Sequential([keras.Input((2,)), keras.layers.Dense(3)]), 2
    )
    model.compile("sgd", {"selective": SelectiveLoss(0.7), "auxiliary": ConfidenceAwareLoss(0.1)})
    model.save(tmp_path / "new.keras")
    with (
        zipfile.ZipFile(tmp_path / "new.keras") as new,
        zipfile.ZipFile(tmp_path / "old.keras", "w") as old,
    ):
        config = new.read("config.json").decode()
        assert (model_class := '.training.objectives.selective", "class_name": "Curr') in config
        config = config.replace(model_class, '.models.selective_net", "class_name": "Curr')
        for now, then in (
            ("selective", "losses.selective"),
            ("cross_entropy", "losses.confidence_aware"),
        ):
            assert f'"keras_selcurr.training.objectives.{now}"' in config
            config = config.replace(
                f'"keras_selcurr.training.objectives.{now}"', f'"keras_selcurr.{then}"'
            )
        for name in new.namelist():
            old.writestr(name, config if name == "config.json" else new.read(name))
    assert keras_selcurr.load_model(tmp_path / "old.keras").loss["selective"].coverage == 0.7
