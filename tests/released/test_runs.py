"""What a release stored opens whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

import keras_selcurr
from keras_selcurr.config.load import load_config
from tests.helpers import cli, cli_json, snapshot
from tests.released import cases, surface


def assert_answers(name, expected):
    given = surface.answers(name, cases.INPUTS[name])
    assert (given["label"], given["accept"]) == (expected["label"], expected["accept"])
    for key in ("probabilities", "confidence"):
        np.testing.assert_allclose(given[key], expected[key], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", cases.INPUTS)
def test_a_finished_run(release, name):
    run, stored = keras_selcurr.load(name), json.loads(Path(name, "metrics.json").read_text())
    assert_answers(name, release["answers"][name])
    figures = run.evaluate(report="report.html")
    for key in ("examples", "accuracy", "coverage", "selective_risk", "aurc", "nll"):
        assert figures[key] == pytest.approx(stored["test"][key])
    assert cli_json("compare", name)["rows"][0]["accuracy"]["mean"] == stored["test"]["accuracy"]
    assert snapshot(run.export("exported")) == snapshot(run.path / "saved_model")

    # This builds the export anew, from model.keras and the tokenizer.
    result = run.calibrate(selector=stored["selector"])
    if name != "recalibrated":  # the release forgot its calibration data here
        assert result["certificate"] is None or (
            stored["certificate"].items() <= result["certificate"].items()
        )
        assert result["threshold"] == pytest.approx(stored["threshold"])
    assert_answers(name, release["answers"][name])


@pytest.mark.parametrize("name, file", cases.INPUT_FILES.items())
def test_predict_on_an_export(release, name, file):
    """Its selcurr.json does not describe its input."""
    export = keras_selcurr.load(name).export("exported", version=1).parent
    assert cli_json("predict", export, file) == cli_json("predict", name, file)


@pytest.mark.parametrize(
    "command", [cases.INTERRUPTED, ["train", "--resume", *cases.BODY, "--out"]]
)
def test_an_interrupted_run_goes_on_and_ends_like_an_undisturbed_one(release, command):
    first_epoch = Path("interrupted/history.csv").read_text()
    assert "Reference model" not in cli(*command, "interrupted").stderr
    assert Path("interrupted/history.csv").read_text().startswith(first_epoch)
    ours, calm = (keras_selcurr.load(p).metrics for p in ("interrupted", "swept/method=mccl-mcls"))
    assert ours["test"]["nll"] == pytest.approx(calm["test"]["nll"], rel=0.02)


def test_a_sweep_is_finished_and_its_reference_model_is_used(release):
    assert cli(*cases.SWEEP).stderr.count("has already finished") == 2
    shutil.rmtree("swept/method=mccl-mcls")
    assert "Reference model" not in cli(*cases.SWEEP).stderr
    assert [row["arm"] for row in cli_json("compare", "swept")["rows"]] == ["plain", "mccl-mcls"]


def test_a_score_file(release):
    scored = ["--method", "mccl-mcls", "--set", "difficulty.file=scores.csv", "--epochs", 1]
    assert "Reference model" not in cli("train", *cases.PICTURES, *scored, "--out", "new").stderr
    assert Path("new/difficulty.csv").read_text() == Path("scores.csv").read_text()


@pytest.mark.parametrize("name", [*cases.TRAIN, "interrupted"])
def test_a_config_keeps_every_setting(release, name):
    stored = yaml.safe_load(Path(name, "config.yaml").read_text("utf-8"))
    now = load_config(Path(name, "config.yaml"), {"body": stored["body"]}).model_dump(mode="json")
    for key, value in stored.items():
        assert value.items() <= now[key].items() if isinstance(value, dict) else value == now[key]
