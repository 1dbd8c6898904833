import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_selcurr.config.load import load_config
from keras_selcurr.config.recipes import apply_recipe
from keras_selcurr.config.schema import Training
from keras_selcurr.runs.difficulty_file import Scores
from keras_selcurr.training.feeds import TrainingFeed, build_curriculum
from keras_selcurr.training.objectives import class_smoothing
from keras_selcurr.training.optimizers import Schedule
from keras_selcurr.training.trainer import TrimPadding
from keras_selcurr.training.tuned_layers import tuned
from tests.helpers import job_for, python


def test_two_logical_devices_equal_one(tmp_path):
    for count in (1, 2):
        python("-m", "tests.programs.replicas", count, tmp_path / str(count))
    one, two = (np.load(tmp_path / f"{count}/results.npz") for count in (1, 2))
    assert len(one.files) == 6
    for name in one.files:
        np.testing.assert_allclose(two[name], one[name], rtol=1e-4, atol=1e-5, err_msg=name)
    assert (tmp_path / "2/run/saved_model/saved_model.pb").exists()


def test_the_original_schedule():
    config = apply_recipe(load_config(None, {"body": "vgg16"}), "image", 50_000, 10, (32, 32, 3))
    schedule = Schedule(config.training, 300 * 391, 391)
    steps = [0, 25 * 391 - 1, 25 * 391, 299 * 391]
    expected = [
        rate / (1 + 1e-6 * step)
        for rate, step in zip([0.1, 0.1, 0.05, 0.1 / 2048], steps, strict=True)
    ]
    assert [float(schedule(tf.constant(step))) for step in steps] == pytest.approx(expected)


@pytest.mark.parametrize(
    "kind, expected",
    [("cosine", [0.05, 1, 0.8536]), ("linear", [0.05, 1, 0.75]), ("step", [0.05, 1, 0.25])],
)
def test_other_schedules_by_hand(kind, expected):
    settings = Training(
        learning_rate=1, schedule=kind, warmup=0.2, step_decay=0, decay_epochs=[3, 4, 9]
    )
    rates = [float(Schedule(settings, 100, 10)(tf.constant(step))) for step in (0, 20, 40)]
    assert rates == pytest.approx(expected, abs=1e-4)


def test_class_confidence_comes_from_the_training_split_alone(tmp_path):
    rows = [
        "a,train,3,1",
        "a,train,1,0",
        "b,train,2,3",
        "a,val,1,9",
        "b,val,9,1",
        "a,test,1,9",
        "b,test,9,1",
    ]
    (tmp_path / "t.csv").write_text(
        "label,split,votes_a,votes_b,text\n" + "\n".join(f"{r},{i}" for i, r in enumerate(rows))
    )
    for method, confidence in (("hcls", [0.875, 0.6]), ("mcls", [0.3, 0.9]), ("ls", [0, 0])):
        job = job_for(tmp_path / "t.csv", {"smoothing.gamma": 0.5}, method=method)
        smoothing = class_smoothing(
            job.config, job.splits.train, 2, Scores(None, np.array([0.2, 0.4, 0.9]))
        )
        assert smoothing == pytest.approx(0.1 + 0.5 * np.array(confidence))


def test_balanced_class_weights_give_each_class_the_same_total():
    config = load_config(
        None, {"method": "plain", "batch_size": 10}, {"objective.class_weights": "balanced"}
    )
    labels = np.repeat([0, 1], [8, 2])
    _, y, weights = TrainingFeed(config, build_curriculum(config, labels, labels, None), 1, 0)[0]
    assert np.bincount(y["prediction"][:, 0], weights).tolist() == [5, 5]


def test_a_text_batch_is_cut_to_its_longest():
    assert TrimPadding()(tf.constant([[5, -1, -1], [0, 6, -1]])).numpy().tolist() == [
        [5, -1],
        [0, 6],
    ]


def forward_and_back(layer, x, training):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = layer(x, training=training)
        loss = tf.reduce_sum(y * np.random.default_rng(1).normal(size=y.shape).astype(np.float32))
    return [y, *tape.gradient(loss, [x, *layer.trainable_weights]), *layer.get_weights()]


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    "make, shape",
    [
        (lambda: keras.layers.BatchNormalization(momentum=0.5), (3, 2, 2, 5)),
        (lambda: keras.layers.Conv2D(3, 3, padding="same", activation="relu"), (2, 2, 2, 256)),
        (lambda: keras.layers.Conv2D(3, 2, padding="same"), (2, 4, 3, 256)),
        (lambda: keras.layers.Conv2D(3, 3, padding="same", use_bias=False), (2, 1, 1, 256)),
        (lambda: keras.layers.Conv2D(3, 3, 2, padding="same"), (2, 4, 4, 256)),
    ],
)
def test_tuned_layers_match_stock_ones(make, shape, training):
    random = np.random.default_rng(0)
    model = keras.Sequential([keras.Input(shape[1:]), make()])
    weights, stock = [random.uniform(0.1, 1, w.shape) for w in model.weights], type(model.layers[0])
    x = tf.constant(random.normal(size=shape), tf.float32)
    model.set_weights(weights)
    expected = forward_and_back(model, x, training)
    model.set_weights(weights)
    with tuned(model):
        assert type(model.layers[0]) is not stock
        got = forward_and_back(model, x, training)
    assert type(model.layers[0]) is stock
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("rate", [0.1, 0.25, 0.4])
def test_tuned_dropout_drops_at_its_rate_and_keeps_the_mean(rate):
    model, x = (
        keras.Sequential([keras.Input((333,)), keras.layers.Dropout(rate, seed=0)]),
        tf.ones((301, 333)),
    )
    with tuned(model):
        first, second = (model(x, training=True).numpy() for _ in range(2))
        assert np.array_equal(model(x), x)
    assert ((first == 0).mean(), first.mean()) == pytest.approx((rate, 1), abs=0.01)
    assert ((first == 0) & (second == 0)).mean() == pytest.approx(rate**2, abs=0.01)
