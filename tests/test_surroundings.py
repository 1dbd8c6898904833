"""Hardware, platforms and services that these machines lack, as far as they can be simulated."""

import importlib.util
import os

import pytest
import tensorflow as tf

from keras_selcurr import InputError
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.models.bodies.presets import loading
from keras_selcurr.training import devices
from tests.helpers import TINY, cli


@pytest.mark.parametrize("visible, warned", [("0", True), ("", False), ("-1", False)])
def test_a_gpu_that_did_not_load_is_named(tmp_path, monkeypatch, capsys, visible, warned):
    monkeypatch.setattr("keras_selcurr.environment._DRIVER_FILES", [tmp_path])
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: [])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    devices.warn_of_unused_gpu()
    assert ("could load no GPU" in capsys.readouterr().err) == warned


def test_gpu_memory_is_taken_as_needed(monkeypatch):
    monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH", raising=False)
    start_tensorflow()
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"


def test_running_out_of_memory_gives_advice(tmp_path, monkeypatch):
    def exhausted(*_, **__):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")

    monkeypatch.setattr("keras_selcurr.training.fit.Trainer.fit", exhausted)
    train = ["train", "--data", "digits", "--body", TINY, "--method", "plain", "--out", tmp_path]
    assert "--batch-size" in cli(*train, status=1).stderr


def test_texts_without_tensorflow_text(tmp_path, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name: None if name == "tensorflow_text" else find(name)
    )
    (tmp_path / "t.csv").write_text("text,label\nx,a\n")
    log = cli("train", "--data", tmp_path / "t.csv", "--out", tmp_path / "run", status=2).stderr
    assert "no build for Windows" in log


@pytest.mark.parametrize("cause", ["Cannot access gated repo", "Repository Not Found"])
def test_the_cause_of_a_refused_download_is_shown(cause):
    with pytest.raises(InputError, match=cause), loading("hf://some/model"):
        raise OSError(f"401 Client Error. (Request ID: 1)\n\n{cause} for url.")
