"""What a release stored opens whole."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.base import clone

import keras_selcurr
from keras_selcurr.runs.config.load import load_config
from keras_selcurr.workflows.prepare import prepare
from tests.helpers import cli, cli_json, python, snapshot
from tests.released import cases, surface

BY_FOLDER = ["train", "--resume", *cases.BODY, "--out"]


def restricted(now, then):
    """Leave out the keys that have been added since a release, at any depth."""
    if isinstance(then, dict):
        return {key: restricted(now[key], value) for key, value in then.items()}
    if isinstance(then, list):
        return [restricted(*pair) for pair in zip(now, then, strict=True)]
    return now


def assert_answers(name, expected):
    given = surface.answers(name, (cases.INPUTS | cases.INPUTS_SINCE)[name])
    assert (given["label"], given["accept"]) == (expected["label"], expected["accept"])
    for key in ("probabilities", "confidence"):
        np.testing.assert_allclose(given[key], expected[key], rtol=1e-3, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", cases.INPUTS)
def test_a_finished_run(release, name):
    assert_opens_whole(release, name)


@pytest.mark.slow
@pytest.mark.parametrize("name", cases.TRAIN_SINCE)
def test_a_finished_run_of_a_later_kind(later_release, name):
    assert_opens_whole(later_release, name)


def assert_opens_whole(release, name):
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
        then, now = stored["certificate"], result["certificate"]
        assert now is None if then is None else then.items() <= now.items()
        assert result["threshold"] == pytest.approx(stored["threshold"])
    assert_answers(name, release["answers"][name])


@pytest.mark.slow
@pytest.mark.parametrize("name, file", cases.INPUT_FILES.items())
def test_predict_on_an_export(release, name, file):
    """Its selcurr.json does not describe its input."""
    export = keras_selcurr.load(name).export("exported", version=1).parent
    assert cli_json("predict", export, file) == cli_json("predict", name, file)


@pytest.mark.slow
@pytest.mark.parametrize(
    "release, command",
    [("777e5f5", cases.INTERRUPTED), ("39711f9", BY_FOLDER), ("ac11558", cases.INTERRUPTED)],
    indirect=["release"],
)
def test_an_interrupted_run_goes_on_and_ends_like_an_undisturbed_one(release, command, no_export):
    first_epoch = Path("interrupted/history.csv").read_text()
    assert "Reference model" not in cli(*command, "interrupted").stderr
    assert Path("interrupted/history.csv").read_text().startswith(first_epoch)
    ours, calm = (keras_selcurr.load(p).metrics for p in ("interrupted", "swept/method=mccl-mcls"))
    assert ours["test"]["nll"] == pytest.approx(calm["test"]["nll"], rel=0.02)


@pytest.mark.slow
def test_a_sweep_is_finished_and_its_reference_model_is_used(release):
    assert cli(*cases.SWEEP).stderr.count("has already finished") == 2
    shutil.rmtree("swept/method=mccl-mcls")
    assert "Reference model" not in cli(*cases.SWEEP).stderr
    assert [row["arm"] for row in cli_json("compare", "swept")["rows"]] == ["plain", "mccl-mcls"]


@pytest.mark.slow
def test_a_score_file(release, no_export):
    scored = ["--method", "mccl-mcls", "--set", "difficulty.file=scores.csv", "--epochs", 1]
    # The first releases split as a config of their format does, and the last as today.
    Path("splits.yaml").write_text("" if "later" in release else "format: 1")
    log = cli("train", "splits.yaml", *cases.PICTURES, *scored, "--out", "new").stderr
    assert "Reference model" not in log
    assert Path("new/difficulty.csv").read_text() == Path("scores.csv").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("name", [*cases.TRAIN, "interrupted"])
def test_a_config_keeps_every_setting(release, name):
    stored = yaml.safe_load(Path(name, "config.yaml").read_text("utf-8"))
    now = load_config(Path(name, "config.yaml"), {"body": stored["body"]}).model_dump(mode="json")
    assert (stored.pop("format"), now["format"]) == (1, 2)
    for key in ("split_version", "skip_identifiers"):  # test_a_stored_config_keeps_its_splits
        stored["data"].pop(key, None)
    for key, value in stored.items():
        assert value.items() <= now[key].items() if isinstance(value, dict) else value == now[key]


@pytest.mark.parametrize("name", cases.TRAIN_SINCE)
def test_a_stored_config_keeps_its_splits(later_release, name):
    body = yaml.safe_load(Path(name, "config.yaml").read_text("utf-8"))["body"]
    splits = prepare(load_config(Path(name, "config.yaml"), {"body": body})).splits
    for split, names in later_release["splits"][name].items():
        assert getattr(splits, split).names.tolist() == names


@pytest.mark.slow
@pytest.mark.parametrize("name, file", cases.ONNX.items())
def test_an_onnx_export(later_release, name, file):
    theirs, ours = (
        cli_json("predict", model, file)["predictions"] for model in (f"{name}-onnx", name)
    )
    assert [(r["label"], r["accept"]) for r in theirs] == [(r["label"], r["accept"]) for r in ours]


@pytest.mark.slow
def test_a_log_is_monitored_and_added_to(later_release):
    stored = later_release["monitor"]
    assert stored.items() <= cli_json("monitor", "vectors-onnx", "log.csv").items()
    surface.served("vectors-onnx", "log.csv", cases.ROWS[:1])
    assert cli_json("monitor", "vectors-onnx", "log.csv")["rows"] == stored["rows"] + 2


@pytest.mark.slow
def test_a_run_is_steered_and_returns_to_its_own_answers(release):
    run, inputs = keras_selcurr.load("certified"), cases.INPUTS["certified"]
    right, wrong = run.classes[:2]
    log = pd.DataFrame({"label": [right] * 20, "confidence": 1e3, "accept": True, "truth": wrong})
    run.monitor(log, steer=True)
    assert not any(surface.answers("certified", inputs)["accept"])
    run.monitor(log.assign(truth=right), steer=True)
    assert_answers("certified", release["answers"]["certified"])


@pytest.mark.parametrize("name", cases.ESTIMATORS)
def test_a_pickled_estimator(later_release, name):
    model = pickle.loads(Path(f"{name}.pickle").read_bytes())
    assert [model.selector_, model.threshold_, model.certificate_] == later_release[
        f"{name}'s rule"
    ]
    for key, given in surface.estimator_answers(model, cases.ROWS).items():
        if key in ("predict_proba", "confidence"):
            np.testing.assert_allclose(given, later_release[name][key], rtol=1e-3, atol=1e-4)
        else:
            assert given == later_release[name][key]
    assert model.calibrate(max_risk=0.3).certificate_["max_risk"] == 0.3
    assert clone(model).get_params()["max_risk"] == 0.2
    if model.estimator is not None:
        x = pd.read_csv("numbers.csv")
        assert clone(model).fit(x, x.pop("label")).certificate_["max_risk"] == 0.2


def test_a_pickled_run(later_release):
    answers = pickle.loads(Path("run.pickle").read_bytes()).predict(cases.ROWS)
    assert answers.accept.tolist() == later_release["answers"]["vectors"]["accept"]


def assert_same_rows(rows, stored):
    for row, then in zip(rows, stored, strict=True):
        assert row == then | {"confidence": pytest.approx(then["confidence"], abs=1e-3)}


@pytest.mark.parametrize("name", cases.TRAIN_TABLES)
def test_a_run_of_a_table_and_its_exports(latest, name):
    before = snapshot(Path(name))
    for model in (model for model in latest["later"] if model.startswith(name)):
        assert_same_rows(surface.later_answers(model), latest["later"][model])
    text, figures = Path(name, "metrics.json").read_text(), cli_json("evaluate", name)
    stored = json.loads(text, parse_float=lambda number: pytest.approx(float(number)))
    assert {key: figures[key] for key in stored["test"]} == stored["test"]
    assert snapshot(Path(name)) == before
    result = keras_selcurr.load(name).calibrate(use_validation=True)
    assert result["certificate"] == stored["certificate"]
    assert result["threshold"] == stored["threshold"]
    assert json.loads(Path(name, "metrics.json").read_text())["format"] == 2
    assert_same_rows(surface.later_answers(name), latest["later"][name])


@pytest.mark.slow
def test_a_project_goes_on_in_the_middle_of_its_checks(latest):
    stored = latest["project"]
    cli("label", "project", "--data", "pool.csv", "--json")  # its pool has moved
    project = keras_selcurr.LabellingProject("project")
    assert restricted(project.status, stored["status"]) == stored["status"]
    assert project.labels().to_dict("list") == stored["labels"]
    assert surface.finished(project) == stored["finished"]


def test_a_pickled_blend(latest):
    model = pickle.loads(Path("blend.pickle").read_bytes())
    given = surface.estimator_answers(model, pd.read_csv("mixed-later.csv").drop(columns="label"))
    assert [given[key] for key in ("predict", "accept")] == [
        latest["blend"][key] for key in ("predict", "accept")
    ]
    np.testing.assert_allclose(given["confidence"], latest["blend"]["confidence"], atol=1e-3)
    assert model.calibrate(max_risk=0.3).certificate_["class_risks"] == {"yes": 0.15}


def test_old_pickles_cost_no_modules_until_one_is_loaded():
    program = "import sys, keras_selcurr; print(*(m for m in sys.modules if 'selcurr.' in m))"
    assert len(python("-c", program).stdout.split()) <= 4
