"""Curricula among the other things that Keras and pandas offer."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import keras_selcurr
from keras_selcurr import (
    ConfidenceAwareLoss,
    ConfidenceCurriculum,
    CoverageCurriculum,
    InputError,
    SelectiveLoss,
)
from tests.training.test_curricula import curriculum, recording_body


def compiled(seen, selective):
    if not selective:
        model = keras.Sequential([recording_body(seen), keras.layers.Dense(2)])
        model.compile("sgd", ConfidenceAwareLoss())
        return model, curriculum(40, 0.8, 10, outputs=None)
    model = keras_selcurr.selective_net(recording_body(seen), classes=2)
    model.compile("sgd", {"selective": SelectiveLoss(), "auxiliary": ConfidenceAwareLoss()})
    return model, curriculum(40, 0.8, 10)


@pytest.mark.parametrize("kind", [CoverageCurriculum, ConfidenceCurriculum])
@pytest.mark.parametrize("columns", ["x", ["x"]])
def test_pandas_is_read_by_position(kind, columns):
    frame = pd.DataFrame({"x": range(50), "y": range(50)}).sample(frac=1, random_state=0)
    x, y, *_ = kind(frame[columns], frame.y, frame.x / 50, outputs=None)[0]
    assert np.ravel(x).tolist() == y.tolist()


def test_a_shuffled_column_of_texts_trains():
    frame = pd.DataFrame({"text": ["good", "bad"] * 20, "y": [1, 0] * 20})
    frame = frame.sample(frac=1, random_state=0)
    words = keras.layers.TextVectorization(vocabulary=["good", "bad"], output_mode="multi_hot")
    model = keras.Sequential([keras.Input((), dtype="string"), words, keras.layers.Dense(2)])
    model.compile(keras.optimizers.SGD(1.0), ConfidenceAwareLoss())
    batches = ConfidenceCurriculum(frame.text, frame.y, np.ones(40), batch_size=8)
    assert model.fit(batches, steps_per_epoch=10, epochs=2, verbose=0).history["loss"][1] < 0.2


def test_a_tensor_is_read_by_position():
    x, y = CoverageCurriculum(tf.range(50), range(50), range(50), outputs=None)[0]
    assert x.tolist() == y.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("selective", [True, False])
def test_backup_and_restore_goes_on(tmp_path, selective):
    seen = []
    for epochs in (2, 4):
        model, batches = compiled(seen, selective)
        backup = keras.callbacks.BackupAndRestore(tmp_path, delete_checkpoint=False)
        model.fit(batches, steps_per_epoch=4, epochs=epochs, callbacks=[backup], verbose=0)
    assert np.array_equal(seen, [batches.indices(step) for step in range(16)])


def test_from_step_holds_whichever_epoch_begins():
    model, batches = compiled(seen := [], selective=False)
    model.fit(batches.from_step(1), steps_per_epoch=4, initial_epoch=3, epochs=4, verbose=0)
    assert np.array_equal(seen, [batches.indices(step) for step in range(1, 5)])


class Endless(keras.callbacks.Callback):
    def on_test_batch_end(self, batch, logs=None):
        assert batch < 20

    on_predict_batch_end = on_test_batch_end


@pytest.mark.slow
@pytest.mark.parametrize("selective", [True, False])
def test_a_call_that_would_never_end_is_refused(selective):
    model, batches = compiled([], selective)
    options = {"verbose": 0, "callbacks": [Endless()]}
    for call in (
        lambda: model.evaluate(batches, **options),
        lambda: model.predict(batches, **options),
        lambda: model.fit(batches, steps_per_epoch=4, validation_data=batches, **options),
        lambda: model.fit(*batches[0], validation_data=batches, **options),
    ):
        with pytest.raises(InputError, match="without end"):
            call()
    model.fit(batches, steps_per_epoch=4, validation_data=batches, validation_steps=2, **options)


@pytest.mark.slow
def test_class_weights_equal_the_same_sample_weights():
    ends = []
    for by_class in (True, False):
        keras.utils.set_random_seed(0)
        model, batches = compiled([], selective=True)
        x, y = batches[0]
        if by_class:
            model.fit(batches, steps_per_epoch=1, class_weight={1: 5}, verbose=0)
        else:
            model.train_on_batch(x, y, 1 + 4 * y["auxiliary"])
        ends.append(model.get_layer("auxiliary").get_weights()[1])
    np.testing.assert_allclose(*ends, rtol=1e-5)
    other = keras.Model(model.inputs[0], model.output)
    other.compile("sgd", model.loss)
    with pytest.raises(InputError, match="class_weight only for a model with one output"):
        other.fit(batches, steps_per_epoch=1, class_weight={1: 5})


def test_mcd_takes_one_hot_labels():
    features, labels = np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % 2
    expected = keras_selcurr.mcd_difficulty(features, labels)
    assert np.array_equal(keras_selcurr.mcd_difficulty(features, np.eye(2)[labels]), expected)
