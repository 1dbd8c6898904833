"""Each faster way computes what the stock way does."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_selcurr
from keras_selcurr.models.speed.layers import ByLength, TrimPadding, Warp, tuned_layers
from keras_selcurr.models.speed.trainer import FusedAdamW, without_autotuning
from keras_selcurr.runs.config.load import load_config
from keras_selcurr.runs.config.schema import AugmentationSettings, SpeedSettings
from keras_selcurr.training import devices
from keras_selcurr.training.feeds import draw_transforms


@pytest.mark.parametrize("shape", [(9, 6, 11, 3), (2, 1, 4, 1)])
def test_the_compiled_warp_moves_pixels_as_the_stock_one_does(shape):
    images = np.random.default_rng(0).random(shape, np.float32)
    settings = AugmentationSettings(rotation=40, shift=0.3, flip=True)
    transforms = draw_transforms(settings, shape[0], shape[1:3], seed=0, step=0)
    stock = keras.ops.image.affine_transform(images, transforms, fill_mode="nearest")
    np.testing.assert_allclose(Warp()(images, transforms), stock, atol=1e-5)


def test_fused_adamw_takes_the_steps_of_the_stock_one():
    ends = []
    for kind in (FusedAdamW, keras.optimizers.AdamW):
        random = np.random.default_rng(0)
        weights = [
            keras.Variable(random.normal(size=(5, 2)), name=n, dtype="float32")
            for n in ("kernel", "bias")
        ]
        optimizer = kind(0.1, weight_decay=0.3)
        optimizer.exclude_from_weight_decay(var_names=["bias"])
        for _ in range(4):
            rows, dense = (tf.constant(random.normal(size=(n, 2)), tf.float32) for n in (2, 5))
            sparse = tf.IndexedSlices(rows, tf.constant([0, 3]), tf.constant([5, 2]))
            optimizer.apply([sparse, dense], weights)
        ends.append([w.numpy() for w in weights])
    np.testing.assert_allclose(*ends, atol=1e-5)


@pytest.mark.parametrize("lengths", [[2, 6, 1, 3, 1, 2, 2], [4]])
def test_reading_texts_by_length_changes_no_value_or_gradient(lengths):
    tokens = keras.Input((None,), dtype="int32")
    real = keras.ops.cast(tokens >= 0, "float32")[..., None]
    words = keras.layers.Embedding(9, 3)(keras.ops.maximum(tokens, 0))
    body, random = (
        keras.Model(tokens, keras.ops.sum(words * real, axis=1)),
        np.random.default_rng(0),
    )
    x = tf.constant([[*random.integers(0, 9, n), *[-1] * (7 - n)] for n in lengths], tf.int32)
    mixture, results = random.normal(size=(len(lengths), 3)), []
    for model in (ByLength(body), body):
        with tf.GradientTape() as tape:
            y = model(x)
            loss = tf.reduce_sum(y * mixture)
        results.append((y, tf.convert_to_tensor(tape.gradient(loss, body.weights[0]))))
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize(
    "chip, settings, precision",
    [
        ("avx2", {"body": "cnn"}, "float32"),
        ("avx2", {"body": "cnn", "speed.precision": "mixed_bfloat16"}, "mixed_bfloat16"),
        ("avx2 avx512_bf16", {"body": "cnn"}, "mixed_bfloat16"),
        ("avx2 avx512_bf16", {"body": "cnn", "speed.precision": "float32"}, "float32"),
        ("avx2 avx512_bf16", {"body": "small-cnn"}, "float32"),
        ((7, 5), {"body": "bert"}, "float32"),
        ((9, 0), {"body": "bert"}, "mixed_bfloat16"),
        ((9, 0), {"body": "bert", "model.frozen": True}, "float32"),
    ],
)
def test_the_precision_follows_the_hardware(monkeypatch, tmp_path, chip, settings, precision):
    (tmp_path / "cpuinfo").write_text(f"flags: {chip}\n")
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
    monkeypatch.setattr(devices, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(devices, "on_gpu", lambda: isinstance(chip, tuple))
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: ["GPU:0"])
    details = {"compute_capability": chip}
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _: details)
    config = load_config(None, None, settings)
    monkeypatch.delenv("ONEDNN_MAX_CPU_ISA", raising=False)
    assert devices.choose(config.speed, config.body, config.model.frozen).precision == precision


def test_bfloat16_is_not_chosen_where_onednn_is_kept_from_it(monkeypatch):
    monkeypatch.setattr(devices, "_cpu_has_bfloat16", lambda: True)
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
    for limit, precision in (("AVX2", "float32"), ("avx512_core_bf16", "mixed_bfloat16")):
        monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", limit)
        assert devices.choose(SpeedSettings(), "fast", False).precision == precision


can_run_bfloat16 = pytest.mark.skipif(devices.bfloat16_is_barred(), reason="oneDNN is limited")


@can_run_bfloat16
def test_bfloat16_is_used_inside_the_block_only():
    inner = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)], name="body")
    model, x = keras.Sequential([keras.Input((2,)), inner, keras.layers.Dense(1)]), tf.ones((1, 2))
    with devices.applied(devices.SpeedChoices("mixed_bfloat16", True, True, False), model):
        assert (inner(x).dtype, model(x).dtype) == (tf.bfloat16, tf.float32)
        assert tf.config.optimizer.get_jit() == "autoclustering"
    assert inner(x).dtype == tf.float32
    assert not tf.config.optimizer.get_jit()


@pytest.mark.slow
@can_run_bfloat16
def test_a_fast_run_in_bfloat16_learns_and_saves_a_float32_model(tmp_path):
    settings = {
        "speed.precision": "mixed_bfloat16",
        "augmentation.shift": 0,
        "training.max_steps": 25,
        "training.averaging": 0.2,
    }
    run = keras_selcurr.train(
        data="digits",
        out=tmp_path / "run",
        body="fast",
        method="plain",
        batch_size=32,
        settings=settings,
    )
    assert run.metrics["test"]["accuracy"] > 0.8
    run.calibrate(coverage=0.5)
    assert run.metrics["speed"]["precision"] == "mixed_bfloat16"
    saved = json.dumps(keras.saving.load_model(run.path / "model.keras").get_config())
    assert "bfloat16" not in saved


def test_no_iterator_of_a_strategy_is_autotuned(monkeypatch):
    dataset, seen = tf.data.Dataset.range(4).batch(2), []
    iterate = tf.data.Dataset.__iter__
    monkeypatch.setattr(tf.data.Dataset, "__iter__", lambda d: (seen.append(d), iterate(d))[1])
    with without_autotuning():
        next(iter(devices.strategy().experimental_distribute_dataset(dataset)))
    assert [each.options().autotune.enabled for each in seen] == [False]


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
        (lambda: keras.layers.Conv2D(3, 3, padding="same"), (2, 9, 2, 4)),
        (lambda: keras.layers.Conv2D(3, 5, padding="same"), (2, 3, 4, 4)),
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
    with tuned_layers(model):
        assert type(model.layers[0]) is not stock
        got = forward_and_back(model, x, training)
    assert type(model.layers[0]) is stock
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "shape, by_matmul",
    [((2, 2, 8), True), ((8, 2, 8), True), ((4, 4, 256), True), ((2, 3, 8), False)],
)
def test_the_maps_with_slow_gradients_use_matmuls(shape, by_matmul):
    model = keras.Sequential([keras.Input(shape), keras.layers.Conv2D(3, 3, padding="same")])
    with tuned_layers(model):
        graph = tf.function(model).get_concrete_function(tf.zeros((2, *shape))).graph
    assert any(op.type == "Conv2D" for op in graph.get_operations()) != by_matmul


@pytest.mark.parametrize("side", [2, 3, 4, 7, 16])
def test_winograd_gives_the_convolution_and_its_gradients(side):
    model = keras.Sequential(
        [keras.Input((side, side, 64)), keras.layers.Conv2D(72, 3, padding="same")]
    )
    x = tf.constant(np.random.default_rng(0).normal(size=(3, side, side, 64)), tf.float32)
    expected = forward_and_back(model, x, True)
    with tuned_layers(model):
        got = forward_and_back(model, x, True)
        assert tf.function(model)(x[:0]).shape == (0, side, side, 72)  # a replica may get no rows
    assert not np.array_equal(got[0], expected[0])
    for ours, theirs in zip(got, expected, strict=True):
        assert np.linalg.norm(ours - theirs) <= 2e-5 * np.linalg.norm(theirs)


@pytest.mark.parametrize(
    "shape, settings, is_used",
    [
        ((8, 8, 64), {}, True),
        ((8, 8, 64), {"dtype": "mixed_bfloat16"}, False),
        ((8, 8, 64), {"dilation_rate": 2}, False),
        ((8, 8, 64), {"groups": 2}, False),
        ((8, 8, 64), {"padding": "valid"}, False),
        ((8, 8, 64), {"kernel_size": 5}, False),
        ((8, 6, 64), {}, False),
        ((None, None, 64), {}, False),
    ],
)
def test_winograd_is_kept_to_the_convolutions_that_it_computes_well(shape, settings, is_used):
    layer = keras.layers.Conv2D(64, **{"kernel_size": 3, "padding": "same"} | settings)
    model = keras.Sequential([keras.Input(shape), layer])
    with tuned_layers(model):
        graph = tf.function(model).get_concrete_function(tf.TensorSpec((None, *shape))).graph
    assert any(op.type == "BatchMatMulV2" for op in graph.get_operations()) == is_used


# The last case gets Winograd's algorithm, and the others a matmul for each kernel position.
@pytest.mark.parametrize(
    ("shape", "filters"),
    [
        ((32, 2, 2, 32), 64),
        ((32, 4, 3, 256), 64),
        ((32, 2, 2, 128), 48),
        ((32, 4, 4, 256), 48),
        ((8, 8, 8, 64), 64),
    ],
)
def test_a_convolution_by_matmuls_rounds_the_same_way_every_time(shape, filters):
    layer = keras.layers.Conv2D(filters, 3, padding="same")
    model = keras.Sequential([keras.Input(shape[1:]), layer])
    x = tf.constant(np.random.default_rng(0).normal(size=shape), tf.float32)

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = model(x)
        return [y, *tape.gradient(y, [x, *model.trainable_weights], y)]

    with tuned_layers(model):
        results = {b"".join(each.numpy().tobytes() for each in step(x)) for _ in range(30)}
    assert len(results) == 1


@pytest.mark.parametrize("rate", [0.1, 0.25, 0.4])
def test_tuned_dropout_drops_at_its_rate_and_keeps_the_mean(rate):
    model, x = (
        keras.Sequential([keras.Input((333,)), keras.layers.Dropout(rate, seed=0)]),
        tf.ones((301, 333)),
    )
    with tuned_layers(model):
        first, second = (model(x, training=True).numpy() for _ in range(2))
        assert np.array_equal(model(x), x)
    assert ((first == 0).mean(), first.mean()) == pytest.approx((rate, 1), abs=0.01)
    assert ((first == 0) & (second == 0)).mean() == pytest.approx(rate**2, abs=0.01)
