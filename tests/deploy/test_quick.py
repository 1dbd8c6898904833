"""A run's quick form, which answers from the cache in place of its SavedModel."""

import io
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import keras_selcurr
from keras_selcurr import InputError
from keras_selcurr.deploy import quick, quick_writer
from keras_selcurr.deploy.location import Location
from keras_selcurr.runs.folder import RunFolder
from tests.deploy.test_loading import NEW, assert_same_answers, wrong_answers
from tests.deploy.test_server import serving
from tests.helpers import cli, cli_json, digit_images, python, quickly, without_tensorflow
from tests.mixed import customers

X, Y = digit_images()


@pytest.fixture
def texts_copy(texts_run, tmp_path):
    return keras_selcurr.load(shutil.copytree(texts_run.path, tmp_path / "run"))


@pytest.fixture
def conversions(tmp_path, monkeypatch):
    """The folders of the conversions that are begun, in a new cache. Each fails."""
    begun = []

    def run(line, **_):
        begun.append(line[-1])
        return subprocess.CompletedProcess(line, 1)

    monkeypatch.setenv("SELCURR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(quick, "_prefers_tensorflow", lambda: False)
    monkeypatch.setattr(quick.subprocess, "run", run)
    return begun


@pytest.mark.slow
def test_the_first_command_converts_and_no_later_one_needs_tensorflow(
    texts_run, tmp_path, monkeypatch
):
    monkeypatch.setenv("SELCURR_CACHE", str(tmp_path / "cache"))
    NEW.to_csv(data := tmp_path / "new.csv", index=False)
    first = python("-m", "keras_selcurr", "predict", texts_run.path, data)
    later = python(*without_tensorflow("predict", texts_run.path, data))
    assert "Converting" in first.stderr and "Converting" not in later.stderr
    assert first.stdout == later.stdout
    expected = cli("predict", texts_run.path, data).stdout
    assert_same_answers(*(pd.read_csv(io.StringIO(text)) for text in (later.stdout, expected)))
    measured = python(*without_tensorflow("evaluate", texts_run.path, "--data", data, "--json"))
    assert json.loads(measured.stdout)["accepted"] == texts_run.evaluate(data)["accepted"]
    with serving(texts_run.path) as server:
        reply = server.ask("/v1/models/m:predict", {"instances": NEW.Message.tolist()})
    assert_same_answers(served := pd.DataFrame(reply["predictions"]), texts_run.predict(NEW))
    assert set(served) == {"label", "probabilities", "confidence", "accept", "foreign"}


def test_it_follows_calibration_and_steering_with_no_new_conversion(texts_copy):
    def accepted():
        expected = keras_selcurr.load(texts_copy.path).predict(NEW)
        with quickly(texts_copy.path):
            assert_same_answers(keras_selcurr.load(texts_copy.path).predict(NEW), expected)
        return quick.quick_folder(RunFolder(texts_copy.path)), expected.accept.sum()

    found = [accepted()]
    texts_copy.monitor(wrong_answers(texts_copy), steer=True)
    found.append(accepted())
    texts_copy.calibrate(coverage=0.95)
    found.append(accepted())
    folders, (certified, steered, calibrated) = zip(*found, strict=True)
    assert len(set(folders)) == 1 and steered < min(certified, calibrated)
    texts_copy.calibrate(
        selector={"softmax": "entropy"}.get(texts_copy.metrics["selector"], "softmax")
    )
    assert quick.quick_folder(RunFolder(texts_copy.path)) not in folders


@pytest.mark.slow
def test_evaluate_gives_the_figures_of_the_network(digits_run, table_onnx, tmp_path):
    np.savez(pictures := tmp_path / "d.npz", x_train=np.roll(X[:200], 1, 2), y_train=Y[:200])
    customers(300, seed=2).to_csv(table := tmp_path / "t.csv", index=False)
    for run, data in ((digits_run.path, pictures), (table_onnx[0].with_name("run"), table)):
        expected = cli_json("evaluate", run, "--data", data)
        with quickly(run):
            got = cli_json("evaluate", run, "--data", data)
        assert got.keys() == expected.keys() and got["per_class"] == expected["per_class"]
        for key in ("accepted", "aurc", "nll", "ece_unscaled", "head_coverage", "foreign_share"):
            assert got[key] == pytest.approx(expected[key], abs=1e-3), key


def test_a_failed_conversion_is_tried_once_and_the_saved_model_answers(digits_run, conversions):
    for _ in range(2):
        runtime = Location.of(digits_run.path).load()
    assert len(conversions) == 1 and type(runtime).__name__ == "SavedModelRuntime"


def test_a_cache_that_cannot_be_written_costs_no_conversion(digits_run, conversions):
    Path(os.environ["SELCURR_CACHE"]).write_text("no folder")
    assert Location.of(digits_run.path).load().answer(X[:2]) and not conversions


def test_a_damaged_form_is_made_again_and_old_ones_make_room(digits_run, conversions):
    own = quick.quick_folder(run := RunFolder(digits_run.path))
    for age in range(10):
        (other := own.with_name(f"other-{age}")).mkdir(parents=True)
        os.utime(other, (100 - age, 100 - age))
    own.mkdir()
    (own / "model.onnx").write_bytes(b"half")
    assert quick.quick_runtime(run) is None and conversions == [own]
    assert {p.name for p in own.parent.glob("*/")} == {own.name, *(f"other-{n}" for n in range(7))}


def test_a_damaged_run_is_named_though_its_form_is_whole(texts_copy):
    with quickly(texts_copy.path), pytest.raises(InputError, match="saved_model.pb is damaged"):
        (texts_copy.path / "saved_model/saved_model.pb").write_bytes(b"half")
        texts_copy.predict(NEW)


@pytest.mark.slow
def test_a_form_that_answers_otherwise_than_the_saved_model_is_not_kept(texts_copy, tmp_path):
    about = json.loads((file := texts_copy.path / "metrics.json").read_text())
    file.write_text(json.dumps(about | {"temperature": 5 * about["temperature"]}))
    with pytest.raises(InputError, match="saved-model export answers"):
        quick_writer.write(RunFolder(texts_copy.path), tmp_path / "form")
    assert not (tmp_path / "form").exists()
