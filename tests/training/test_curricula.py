import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import keras_selcurr
from keras_selcurr import ConfidenceCurriculum, CoverageCurriculum, ExponentialPacing, InputError
from keras_selcurr.runs.config.schema import AugmentationSettings
from keras_selcurr.training.curricula import Batches
from keras_selcurr.training.devices import strategy
from keras_selcurr.training.feeds import draw_transforms
from tests.helpers import python


def curriculum(count, coverage, batch_size, **options):
    """An example's input and its difficulty are both its index."""
    index = np.arange(count, dtype=np.float32)
    return CoverageCurriculum(
        index[:, None], index % 2, index, coverage, batch_size=batch_size, **options
    )


def recording_body(seen):
    class Recorder(keras.layers.Layer):
        def call(self, x):
            tf.numpy_function(
                lambda batch: seen.append(batch[:, 0].astype(int)), [x], [], stateful=True
            )
            return x / 1000

    return keras.Sequential([keras.Input((1,)), Recorder()])


@pytest.mark.slow
@pytest.mark.parametrize(
    "coverage, batch_size, easy, first_pools",
    [(0.8, 128, 103, (16, 4)), (1, 64, 64, (20, 0)), (0.55, 100, 55, (11, 9))],
)
def test_batches_recorded_inside_fit(coverage, batch_size, easy, first_pools):
    batches, seen = (
        curriculum(500, coverage, batch_size, pacing=ExponentialPacing(step_length=2)),
        [],
    )
    with strategy().scope():
        model = keras_selcurr.selective_net(recording_body(seen), classes=2)
        model.compile(
            "sgd",
            loss={
                "selective": keras_selcurr.SelectiveLoss(coverage),
                "auxiliary": keras_selcurr.ConfidenceAwareLoss(),
            },
        )
    model.fit(batches, epochs=3, verbose=0)  # with Keras's default, shuffle=True
    model.fit(batches, initial_epoch=3, epochs=4, verbose=0)
    assert len(seen) == 4 * -(-500 // batch_size)
    assert tuple(map(len, batches.pools(0))) == first_pools
    for step, batch in enumerate(seen):
        assert batch.tolist() == batches.indices(step).tolist()
        easy_pool, hard_pool = map(len, batches.pools(step))
        assert (batch < easy_pool).sum() == easy
        assert (batch >= 500 - hard_pool).sum() == batch_size - easy
    assert easy_pool + hard_pool == 500


def test_any_model_gets_the_order():
    batches, seen = curriculum(100, 0.8, 10, outputs=None), []
    model = keras.Sequential([recording_body(seen), keras.layers.Dense(2)])
    model.compile("sgd", keras_selcurr.ConfidenceAwareLoss())
    model.fit(batches, steps_per_epoch=len(batches), epochs=2, verbose=0)
    assert np.array_equal(seen, [batches.indices(step) for step in range(20)])


@given(st.integers(2, 60), st.integers(1, 100), st.integers(1, 40), st.integers(0, 10**7))
def test_the_shares_hold_for_any_sizes(count, percent, batch_size, step):
    batches = curriculum(count, percent / 100, batch_size, pacing=ExponentialPacing(step_length=3))
    (easy, hard), batch = batches.pools(step), batches.indices(step)
    assert not set(easy) & set(hard)
    assert np.isin(batch, easy).sum() == -(-batch_size * percent // 100)
    assert len(batch) == batch_size
    assert np.isin(batch, [*easy, *hard]).all()


def test_pacing_by_hand():
    shares = [ExponentialPacing().share(step) for step in (0, 99, 100, 250, 600, 10**9)]
    assert shares == pytest.approx([0.04, 0.04, 0.076, 0.1444, 1, 1])


def test_balanced_pools_hold_each_class_in_proportion():
    y = np.repeat([0, 1], [750, 250])
    options = {"pacing": ExponentialPacing(start=0.1), "balanced": True}
    easy, hard = CoverageCurriculum(y, y, np.arange(1000), **options).pools(0)
    assert sorted(easy) == [*range(60), *range(750, 770)]
    assert np.bincount(y[hard]).tolist() == [15, 5]


def test_hard_examples_are_spread_over_the_batch_and_follow_the_seed():
    batch = curriculum(1000, 0.5, 100).indices(0)
    assert 10 < (batch[:50] >= 500).sum() < 40
    assert batch.tolist() != curriculum(1000, 0.5, 100, seed=1).indices(0).tolist()


def test_uniform_batches_show_every_example_in_each_epoch():
    batches = Batches(np.arange(25), np.zeros(25), batch_size=10)
    first, second = (np.concatenate([batches[e * 3 + i][0] for i in range(3)]) for e in (0, 1))
    assert set(first) == set(second) == set(range(25))
    assert first.tolist() != second.tolist()


def test_the_mask_opens_evenly_and_admits_all_from_epoch_e():
    confidence = np.arange(10) / 10
    batches = ConfidenceCurriculum(
        confidence, np.zeros(10), confidence, admitted=0.3, mask_epochs=2
    )
    admitted = [sorted(set(x[weights == 1])) for x, _, weights in map(batches.batch, range(4))]
    assert [values[0] for values in admitted] == [0.7, 0.4, 0, 0]
    assert list(map(len, admitted)) == [3, 6, 10, 10]


@pytest.mark.parametrize("difficulty", [[1, 2], [1, 2, np.nan]])
def test_a_bad_difficulty_is_refused(difficulty):
    with pytest.raises(InputError, match="one finite number for each of the 3"):
        CoverageCurriculum([0, 1, 2], [0, 1, 0], difficulty)


def test_augmentation_flips_about_half_and_shifts_within_its_bound():
    images = np.random.default_rng(0).random((1, 6, 10, 1), np.float32).repeat(200, axis=0)
    transforms = draw_transforms(AugmentationSettings(flip=True), 200, (6, 10), seed=0, step=3)
    changed = keras.ops.image.affine_transform(images, transforms).numpy()
    flipped = (changed == images[:, :, ::-1]).all(axis=(1, 2, 3))
    assert 70 < flipped.sum() < 130
    assert np.array_equal(changed[~flipped], images[~flipped])
    moved = draw_transforms(AugmentationSettings(shift=0.1), 200, (6, 10), seed=0, step=3)
    assert np.abs(moved[:, [2, 5]]).max(axis=0) == pytest.approx([1, 0.6], abs=0.03)
    turned = draw_transforms(AugmentationSettings(rotation=15), 200, (6, 10), seed=0, step=3)
    assert np.degrees(np.arcsin(np.abs(turned[:, 1]).max())) == pytest.approx(15, abs=0.5)


@pytest.mark.slow
def test_the_blocks_train_on_jax_without_tensorflow():
    backend, accuracy = python("tests/programs/on_jax.py").stdout.split()
    assert backend == "jax"
    assert float(accuracy) > 0.9


def test_a_shift_of_one_or_more_is_in_whole_pixels():
    shifts = draw_transforms(AugmentationSettings(shift=2), 5000, (8, 12), 0, 0)[:, [2, 5]]
    values, counts = np.unique(shifts, return_counts=True)
    assert values.tolist() == [-2, -1, 0, 1, 2]
    assert counts / shifts.size == pytest.approx(0.2, abs=0.02)
    with pytest.raises(ValueError, match="whole number of pixels"):
        AugmentationSettings(shift=1.5)
