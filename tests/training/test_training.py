import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_selcurr
from keras_selcurr.models.speed.muon import ConvolutionMuon
from keras_selcurr.runs.config.load import load_config
from keras_selcurr.runs.config.recipes import DataSummary, resolve
from keras_selcurr.runs.config.schema import AugmentationSettings, TrainingSettings
from keras_selcurr.training.confidence import class_smoothing
from keras_selcurr.training.curricula import Batches
from keras_selcurr.training.feeds import TrainingFeed, build_curriculum, easy_examples
from keras_selcurr.training.objectives.base import build_objective
from keras_selcurr.training.optimizers import LearningRate, WeightAverage, build_optimizer
from tests.helpers import ROOT, job_for, resolved
from tests.processes import forked


def feed_of(config, x, y, steps, easy=None):
    """The inputs are also their own difficulty."""
    uniform = Batches(x, y, batch_size=config.batch_size)
    is_cut_short = steps == config.training.max_steps
    batches = build_curriculum(config.curriculum, uniform, x, config.coverage, steps, is_cut_short)
    objective = build_objective(config, 2)
    return TrainingFeed(batches, objective, AugmentationSettings(), steps, easy)


@pytest.mark.slow
def test_two_logical_devices_equal_one(tmp_path):
    for count in (1, 2):
        forked("-m", "tests.programs.replicas", count, tmp_path / str(count))
    one, two = (np.load(tmp_path / f"{count}/results.npz") for count in (1, 2))
    assert len(one.files) == 11
    for name in one.files:
        np.testing.assert_allclose(two[name], one[name], rtol=1e-4, atol=1e-5, err_msg=name)
    assert (tmp_path / "2/run/saved_model/saved_model.pb").exists()
    on_one_device = keras_selcurr.load(tmp_path / "2/solved").predict(one["x"])
    np.testing.assert_allclose(on_one_device.confidence, one["solved"], rtol=1e-4, atol=1e-5)
    masks = np.load(tmp_path / "2/masks.npy")
    assert len(np.unique(masks, axis=0)) == len(masks) == 2 * (3 + 2)


@pytest.mark.parametrize("settings", [{}, {"objective.alpha": 0.2}, {"curriculum.delay": 0.5}])
def test_the_entropy_term_is_added_to_the_whole_loss(settings):
    totals = []
    for beta in (0, 0.1):
        fixed = {"batch_size": 2, "curriculum.step_length": 1, "objective.entropy": beta}
        feed = feed_of(resolved(settings | fixed), np.arange(2), np.arange(2), 10)
        objective, targets = feed.objective.losses(np.zeros(2), 2), feed[0][1]
        loss = objective.loss["selective"](targets["selective"], np.zeros((2, 3)))
        totals.append(objective.loss_weights["selective"] * float(loss))
    assert totals[1] - totals[0] == pytest.approx(0.1 * np.log(2), rel=1e-4)


@pytest.mark.parametrize(
    "file, settings",
    [
        (None, {"epochs": 3}),
        (None, {"body": "vgg16"}),
        (ROOT / "configs/curriculum-cifar10.yaml", {}),
    ],
)
def test_the_first_steps_leave_the_selection_head_a_gradient(file, settings):
    """The real heads, loss and optimizer learn from features that stand in for the body's."""
    config = load_config(file, {"method": "selectivenet"}, settings)
    config = resolve(config, DataSummary("image", 1149, 10, (32, 32, 3)))
    keras.utils.set_random_seed(0)
    random, steps = np.random.default_rng(0), config.steps(1149)
    x, y = random.normal(size=(64, 16)).astype(np.float32), random.integers(0, 10, 64)
    body = keras.Sequential([keras.Input((16,)), keras.layers.Identity()])
    model = keras_selcurr.selective_net(body, 10, head=config.model.head)
    losses = build_objective(config, 10).losses(np.zeros(10), 64)
    optimizer = build_optimizer(config.training, steps, steps // config.epochs, tuned=False)
    model.compile(optimizer, losses.loss, losses.loss_weights)
    for _ in range(40):
        model.train_on_batch(x, dict.fromkeys(losses.loss, y[:, None]))
    assert np.min(model(x, training=True)["selective"][:, -1]) < 8


@pytest.mark.parametrize("method", ["curriculum", "mccl-mcls"])
@pytest.mark.parametrize("steps", [12, 40])
def test_a_run_that_is_cut_short_still_reaches_all_its_data(method, steps):
    config = load_config(None, {"method": method}, {"training.max_steps": steps})
    config, y = resolve(config, DataSummary("image", 1149, 10, (8, 8, 1))), np.arange(1149)
    batches = feed_of(config, y, y, steps).batches
    assert batches.share_in_play(0) < 1 == batches.share_in_play(steps // 2)


def test_the_original_schedule():
    config = resolve(
        load_config(None, {"body": "vgg16"}), DataSummary("image", 50_000, 10, (32, 32, 3))
    )
    schedule = LearningRate(config.training, 300 * 391, 391)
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
    settings = TrainingSettings(
        learning_rate=1, schedule=kind, warmup=0.2, step_decay=0, decay_epochs=[3, 4, 9]
    )
    rates = [float(LearningRate(settings, 100, 10)(tf.constant(step))) for step in (0, 20, 40)]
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
        job = job_for(
            tmp_path / "t.csv", {"smoothing.gamma": 0.5} if any(confidence) else {}, method=method
        )
        smoothing = class_smoothing(
            job.config.smoothing, job.splits.train, 2, np.array([0.2, 0.4, 0.9])
        )
        assert smoothing == pytest.approx(0.1 + 0.5 * np.array(confidence))


def test_balanced_class_weights_give_each_class_the_same_total():
    config = resolved({"objective.class_weights": "balanced"}, method="plain", batch_size=10)
    labels = np.repeat([0, 1], [8, 2])
    _, y, weights = feed_of(config, labels, labels, 1)[0]
    assert np.bincount(y["prediction"][:, 0], weights).tolist() == [5, 5]


def test_a_delayed_curriculum_follows_a_plain_phase_and_g_is_told_the_easy_examples():
    settings = {"curriculum.delay": 0.4, "curriculum.step_length": 50, "objective.teaching": 1}
    config = resolved(settings, batch_size=10)
    x, y = np.arange(200), np.zeros(200, int)
    feed = feed_of(config, x, y, 50, easy_examples(x, None, config.coverage, seed=0))
    seen = [feed[step][0]["input"] for step in range(21)]
    assert sorted(np.concatenate(seen[:20])) == list(x)
    assert set(seen[20]) <= {*range(7), 199}
    assert [feed[step][1]["selective"][0, 2] for step in (19, 20)] == [0, 1]
    assert feed[3][1]["selective"][:, 1].tolist() == (seen[3] < 160).tolist()


def test_the_last_weights_are_averaged():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False)])
    average = WeightAverage(model, steps=10, share=0.3)
    for step in range(1, 11):
        model.set_weights([np.array([[step**2]])])
        average.after(step)
    assert model.get_weights()[0].item() == pytest.approx((64 + 81 + 100) / 3)


def test_muon_moves_the_selection_head_at_a_tenth_of_the_rate():
    model = keras_selcurr.selective_net(
        keras.Sequential([keras.Input((3,)), keras.layers.ReLU()]), 2
    )
    weights = model.trainable_weights
    before = [w.numpy() for w in weights]
    ConvolutionMuon(0.1, weight_decay=None).apply([tf.ones(w.shape) for w in weights], weights)
    moved = {w.path.split("/")[0]: np.mean(old - w) for old, w in zip(before, weights, strict=True)}
    slow = dict.fromkeys(("selection_hidden", "selection_norm", "selection"), 0.01)
    assert moved == pytest.approx(slow | {"prediction": 0.1, "auxiliary": 0.1}, rel=1e-3)


def test_muon_updates_a_kernel_as_keras_would_its_matrix():
    gradients = np.random.default_rng(0).normal(size=(3, 18, 4)).astype(np.float32)
    ends = []
    for kind, shape in ((ConvolutionMuon, (3, 3, 2, 4)), (keras.optimizers.Muon, (18, 4))):
        kernel, optimizer = keras.Variable("ones", shape), kind(0.1, weight_decay=0.5)
        for gradient in gradients:
            optimizer.apply([tf.reshape(gradient, shape)], [kernel])
        ends.append(kernel.numpy().ravel())
    np.testing.assert_allclose(*ends, atol=1e-5)
