"""The forms in which inputs reach `predict`."""

import copy
import pickle

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from PIL import Image

import keras_selcurr
from keras_selcurr import InputError
from keras_selcurr.models.precision import without_tf32
from tests.helpers import ROOT, cli, cli_json, digit_images, unpack_release

X = digit_images()[0][:12]


@pytest.fixture(scope="module")
def text_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    unpack_release(ROOT / "tests/released/777e5f5.tar.xz", folder)
    return keras_selcurr.load(folder / "text")


@pytest.fixture
def paths(tmp_path):
    """Palette pictures, whose indices are the reverse of their shades."""
    for number, image in enumerate(X):
        picture = Image.fromarray(255 - image).convert("P")
        picture.putpalette([255 - index for index in range(256) for _ in "rgb"])
        picture.save(tmp_path / f"{number:02}.png")
    return sorted(tmp_path.iterdir())


def test_texts_in_a_frame_or_a_shuffled_column(text_run):
    frame = pd.DataFrame({"id": [1, 2, 3], "Text": ["good", "bad", "very bad"]}, index=[2, 0, 7])
    for inputs in (frame, frame.Text, frame.to_dict("list"), iter(frame.Text)):
        assert text_run.predict(inputs).label.tolist() == ["sí", "no", "no"]
    with pytest.raises(InputError, match="need the column text, but have id"):
        text_run.predict(frame[["id"]])
    with pytest.raises(InputError, match="input 1 is nan"):
        text_run.predict(pd.Series(["good", np.nan]))


def test_every_row_of_a_table_gets_an_answer(text_run, tmp_path):
    (tmp_path / "t.csv").write_text('text\ngood\n""\nbad\n')
    rows = cli_json("predict", text_run.path, tmp_path / "t.csv")["predictions"]
    assert [row["input"] for row in rows] == ["good", "", "bad"]


def test_pictures_in_any_form_get_the_same_answers(digits_run, paths):
    opened = [Image.open(path) for path in paths]
    frame = pd.DataFrame({"image": paths}, index=range(20, 8, -1))
    expected = digits_run.predict(X).probabilities
    for inputs in (opened, frame, frame.image, tf.constant(X), [X[0], opened[1], *paths[2:]]):
        np.testing.assert_allclose(digits_run.predict(inputs).probabilities, expected, atol=1e-5)
    assert len(digits_run.predict(opened[0]).label) == 1


def test_scaled_pixels_that_pass_one_are_refused(digits_run):
    with pytest.raises(InputError, match="from 0 to 1.02"):
        digits_run.predict(X / 250)


def test_a_broken_picture_can_be_skipped(digits_run, paths, tmp_path):
    paths[3].write_bytes(b"")
    assert "--skip-broken" in cli("predict", digits_run.path, tmp_path, status=2).stderr
    rows = cli_json("predict", digits_run.path, tmp_path, "--skip-broken")["predictions"]
    assert rows.pop(3) == {
        "input": str(paths[3]),
        "label": None,
        "confidence": None,
        "accept": False,
    }
    assert [row["label"] for row in rows] == np.delete(digits_run.predict(X).label, 3).tolist()
    assert cli("predict", digits_run.path, paths[3], "--skip-broken").stdout.endswith(",,,False\n")


def test_a_run_can_be_copied_after_it_has_predicted(digits_run):
    labels = digits_run.predict(X).label.tolist()
    for twin in (pickle.loads(pickle.dumps(digits_run)), copy.deepcopy(digits_run)):
        assert twin.predict(X).label.tolist() == labels


def test_the_products_of_the_head_and_the_gate_are_without_tf32(digits_run, tmp_path, monkeypatch):
    seen, matmul = set(), keras.ops.matmul
    is_on = tf.config.experimental.tensor_float_32_execution_enabled

    def noted(a, b):
        if tf.executing_eagerly():  # and not while the model is loaded
            seen.add(("gate" if isinstance(b, np.ndarray) else "head", is_on()))
        return matmul(a, b)

    monkeypatch.setattr(keras.ops, "matmul", noted)
    monkeypatch.setattr("keras.src.ops.matmul", noted)
    np.savez(tmp_path / "d.npz", x_train=X, y_train=np.arange(12) % 10)
    digits_run.evaluate(tmp_path / "d.npz")
    assert (seen, is_on()) == ({("head", False), ("gate", False)}, True)


def test_tf32_stays_off_until_the_last_of_overlapping_calls_has_ended():
    is_on = tf.config.experimental.tensor_float_32_execution_enabled
    first, second = without_tf32(), without_tf32()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert not is_on()
    assert is_on()
