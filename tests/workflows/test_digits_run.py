"""One run of the default method, through every command that takes a run."""

import csv
import io
import json
import shutil
import signal
import zipfile

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from sklearn.metrics import roc_auc_score

import keras_selcurr
from keras_selcurr.runs.changes import exclusive
from keras_selcurr.runs.folder import RunFolder
from tests.helpers import TINY, cli, cli_json, digit_images, python, snapshot

X, Y = digit_images()


def stored(run, split="test"):
    with np.load(run.path / f"predictions/{split}.npz") as arrays:
        return dict(arrays) | {"rows": arrays["examples"].astype(int)}


def assert_consistent(run):
    """The metrics, the predictions, the report and the SavedModel tell one story."""
    metrics, test = run.metrics, stored(run)
    answers = run.predict(X[test["rows"]])
    np.testing.assert_allclose(answers.confidence, test["confidence"], rtol=1e-3, atol=1e-6)
    assert answers.accept.mean() == metrics["test"]["coverage"]
    assert f"Accepts {answers.accept.mean():.1%} of 360" in (run.path / "report.html").read_text()
    about = json.loads((run.path / "saved_model/assets.extra/selcurr.json").read_text())
    given = about.pop("input")
    assert not about.pop("pretrained")
    assert (given["kind"], given["shape"]) == ("image", [8, 8, 1])
    assert about == {key: metrics[key] for key in about}


def test_the_run_folder(digits_run):
    metrics, run = digits_run.metrics, RunFolder(digits_run.path)
    assert (metrics["format"], metrics["method"], metrics["certificate"]) == (2, "ranked", None)
    assert metrics["test"]["accuracy"] > 0.7
    test = stored(digits_run)
    wrong, accepted = (
        test["logits"].argmax(1) != test["labels"],
        test["confidence"] >= metrics["threshold"],
    )
    assert metrics["test"]["selective_risk"] == wrong[accepted].mean()
    assert roc_auc_score(~wrong, test["score_softmax"]) > 0.5
    assert metrics["validation"]["coverage"] == 231 / 288
    assert [(row["epoch"], row["step"]) for row in run.history()] == [
        (1, 18),
        (2, 36),
        (3, 54),
        (4, 72),
    ]
    assert {"loss", "val_loss", "examples_per_second"} <= run.history()[0].keys()
    with run.difficulty_file.open() as stream:
        scored = {int(row["example"]) for row in csv.DictReader(stream)}
    assert scored == set(range(1797)) - {
        *stored(digits_run)["rows"],
        *stored(digits_run, "validation")["rows"],
    }
    assert not run.stages.exists()


@pytest.mark.slow
def test_tensorflow_alone_reproduces_the_run(digits_run, tmp_path):
    test, metrics = stored(digits_run), digits_run.metrics["test"]
    np.save(tmp_path / "x.npy", X[test["rows"], ..., None])
    python(
        "tests/programs/serve.py",
        digits_run.path / "saved_model",
        tmp_path / "x.npy",
        tmp_path / "y.npz",
    )
    served = np.load(tmp_path / "y.npz")
    assert sorted(served.files) == ["accept", "confidence", "foreign", "label", "probabilities"]
    assert served["accept"].mean() == metrics["coverage"]
    assert (served["label"].astype(int) != Y[test["rows"]])[served["accept"]].mean() == metrics[
        "selective_risk"
    ]
    np.testing.assert_allclose(served["probabilities"], test["probabilities"], atol=1e-5)


def test_model_keras_holds_stock_layers_alone(digits_run):
    assert b"keras_selcurr" not in zipfile.ZipFile(digits_run.path / "model.keras").read(
        "config.json"
    )


@pytest.mark.slow
def test_the_stored_config_repeats_the_run(digits_run, tmp_path):
    result = python(
        "-m", "keras_selcurr", "train", digits_run.path / "config.yaml", "--out", tmp_path
    )
    assert keras_selcurr.load(tmp_path).metrics == digits_run.metrics
    assert result.stdout.startswith("Error target ")
    assert result.stderr.startswith("Data: 8×8 grey images")


@pytest.mark.slow
def test_a_score_file_stands_in_for_the_reference_model(tmp_path, no_export):
    data, own = ["--data", "digits", "--body", TINY, "--epochs", 2], tmp_path / "own"
    cli("score", *data, "--out", tmp_path / "d.csv")
    cli("train", *data, "--method", "curriculum", "--out", own)
    assert RunFolder(own).history()[0]["in_play"] < 1
    assert (tmp_path / "d.csv").read_bytes() == (own / "difficulty.csv").read_bytes()
    arguments = [*data, "--method", "curriculum", "--set", f"difficulty.file={tmp_path}/d.csv"]
    assert "Reference model" not in cli("train", *arguments, "--out", tmp_path / "run").stderr
    assert keras_selcurr.load(tmp_path / "run").metrics == keras_selcurr.load(own).metrics


def test_predict_and_both_signatures_see_the_same_pixels(digits_run, tmp_path):
    random = np.random.default_rng(0)
    for name, shape in {
        "=a.png": (8, 8),
        "b.png": (30, 21, 4),
        "c.JPG": (50, 64, 3),
        "d.jpg": (5, 9),
    }.items():
        Image.fromarray(random.integers(0, 256, shape, np.uint8)).save(tmp_path / name)
    paths = sorted(tmp_path.iterdir())
    rows = cli_json("predict", digits_run.path, tmp_path)["predictions"]
    model = tf.saved_model.load(str(digits_run.path / "saved_model"))
    encoded = model.signatures["encoded"](image_bytes=tf.constant([p.read_bytes() for p in paths]))
    np.testing.assert_allclose(
        encoded["confidence"], [row["confidence"] for row in rows], rtol=1e-4
    )
    raw = model.signatures["serving_default"](image=np.array(Image.open(paths[3]))[None, ..., None])
    assert float(raw["confidence"][0]) == pytest.approx(rows[3]["confidence"], rel=1e-4)
    assert json.loads(model.about().numpy())["threshold"] == digits_run.metrics["threshold"]
    (tmp_path / "list.csv").write_text("Image\n=a.png\n")
    [row] = csv.DictReader(
        io.StringIO(cli("predict", digits_run.path, tmp_path / "list.csv").stdout)
    )
    assert (list(row), row["input"], row["label"]) == (
        ["input", "label", "confidence", "accept"],
        "'=a.png",
        rows[0]["label"],
    )
    (tmp_path / "e.png").write_text("no picture")
    assert "e.png: it is none of" in cli("predict", digits_run.path, tmp_path, status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "selector", ["head", "softmax", "entropy", "margin", "pnorm", "mc-dropout"]
)
def test_every_selector_is_exported(run_copy, selector):
    result = run_copy.calibrate(coverage=0.5, selector=selector)
    assert (result["coverage"], run_copy.metrics["selector"]) == (0.5, selector)
    assert run_copy.metrics["test"]["auroc"] > 0.5
    assert_consistent(run_copy)


@pytest.mark.parametrize(
    "inputs, message",
    [
        (np.zeros((20, 20, 3), np.uint8), "looks like one image"),
        (X[:5] / 255, "Multiply by 255"),
        ([], "no images"),
        (["absent.png"], "absent.png: No such file"),
    ],
)
def test_predict_names_what_is_wrong_with_a_batch(digits_run, inputs, message):
    with pytest.raises(keras_selcurr.InputError, match=message):
        digits_run.predict(inputs)


def test_a_certified_risk(run_copy):
    before = run_copy.predict(X[:200]).accept
    result = cli_json("calibrate", run_copy.path, "--max-risk", 0.4, "--delta", 0.1)
    assert result["certificate"] == {"max_risk": 0.4, "delta": 0.1, "examples": 238}
    assert run_copy.predict(X[:200]).accept.sum() > before.sum()
    assert_consistent(run_copy)


def test_a_risk_that_cannot_be_certified_changes_nothing(run_copy):
    before = snapshot(run_copy.path)
    result = cli_json("calibrate", run_copy.path, "--max-risk", 0.001, status=3)
    assert result["threshold"] is None
    assert "--max-risk" in result["reason"]
    assert snapshot(run_copy.path) == before


@pytest.mark.slow
@pytest.mark.parametrize("moment, coverage", [(r"/\.commit$", 0.8), ("/run/saved_model$", 0.5)])
def test_a_killed_calibrate_leaves_the_old_state_or_the_new(run_copy, moment, coverage):
    arguments = ["calibrate", run_copy.path, "--coverage", 0.5]
    python(
        "tests/programs/interrupted.py",
        "SIGKILL",
        "rename",
        moment,
        1,
        *arguments,
        status=-signal.SIGKILL,
    )
    assert run_copy.metrics["target_coverage"] == coverage
    assert_consistent(run_copy)


def test_calibrating_on_other_data(run_copy, tmp_path):
    assert (
        "trained on 1,149 of these 1,797"
        in cli("calibrate", run_copy.path, "--data", "digits", "--coverage", 0.7, status=2).stderr
    )
    rows = [*stored(run_copy)["rows"][:60], *stored(run_copy, "validation")["rows"]]
    np.savez(tmp_path / "new.npz", x_train=X[rows], y_train=Y[rows])
    result = run_copy.calibrate(data=tmp_path / "new.npz", max_risk=0.4)
    assert result["certificate"]["examples"] == 60 + 238  # not those that tuned the selector
    assert run_copy.metrics["test"]["examples"] == run_copy.evaluate()["examples"] == 300


def test_evaluate_changes_nothing_and_warns_of_drift(digits_run, tmp_path):
    before, test = snapshot(digits_run.path), digits_run.metrics["test"]
    figures = cli_json("evaluate", digits_run.path)
    assert {key: figures[key] for key in test} == test
    assert cli_json("evaluate", digits_run.path, "--coverage", 1)["coverage"] == 1
    rows = stored(digits_run)["rows"]
    np.savez(tmp_path / "same.npz", x_train=X[:9], y_train=Y[:9], x_test=X[rows], y_test=Y[rows])
    result = cli("evaluate", digits_run.path, "--data", tmp_path / "same.npz", "--json")
    assert (json.loads(result.stdout)["selective_risk"], result.stderr) == (
        test["selective_risk"],
        "",
    )
    np.savez(tmp_path / "faint.npz", x_train=X[rows] // 8, y_train=Y[rows])
    result = cli(
        "evaluate",
        digits_run.path,
        "--data",
        tmp_path / "faint.npz",
        "--report",
        tmp_path / "r.html",
    )
    assert "where calibration predicts 80.2%" in result.stderr
    assert "Each true class" in (tmp_path / "r.html").read_text()
    assert snapshot(digits_run.path) == before


def test_export_adds_versions_and_replaces_none(digits_run, tmp_path):
    cli("export", digits_run.path, "--out", tmp_path / "m", "--version", 3)
    assert [path.name for path in (tmp_path / "m").iterdir()] == ["3"]
    assert snapshot(tmp_path / "m/3") == snapshot(digits_run.path / "saved_model")
    assert (
        "never replaces"
        in cli("export", digits_run.path, "--out", tmp_path / "m", "--version", 3, status=2).stderr
    )


def test_an_existing_run_is_guarded(run_copy):
    before, train = snapshot(run_copy.path), ["train", "--out", run_copy.path]
    assert "--overwrite" in cli(*train, "--data", "digits", status=2).stderr
    assert (
        "needs votes"
        in cli(*train, "--data", "digits", "--method", "hcls", "--overwrite", status=2).stderr
    )
    assert "epochs was 4, and is now 9" in cli(*train, "--resume", "--epochs", 9, status=2).stderr
    assert "already finished" in cli(*train, "--resume").stderr
    with exclusive(run_copy.path):
        assert "Another process" in cli(*train, "--data", "digits", "--overwrite", status=2).stderr
        assert (
            "Another process" in cli("calibrate", run_copy.path, "--coverage", 0.5, status=2).stderr
        )
    assert snapshot(run_copy.path) == before


def test_commands_that_need_no_tensorflow(digits_run, tmp_path):
    predictions, run = str(digits_run.path / "predictions/test.npz"), str(digits_run.path)
    commands = [
        ["--help"],
        ["train", "--help"],
        ["compare", run, "--report", str(tmp_path / "c.html")],
        ["evaluate", "--predictions", predictions, "--report", str(tmp_path / "e.html")],
        ["calibrate", "--predictions", predictions, "--max-risk", "0.4", "--selector", "auto"],
    ]
    program = f"""
import sys
sys.modules["tensorflow"] = sys.modules["keras"] = None
from keras_selcurr.cli import main
print([main(command, standalone_mode=False) or 0 for command in {commands!r}])
"""
    assert python("-c", program).stdout.endswith("[0, 0, 0, 0, 0]\n")


def test_a_newer_format_is_refused(digits_run, tmp_path):
    facts = json.loads((shutil.copytree(digits_run.path, tmp_path / "r") / "run.json").read_text())
    (tmp_path / "r/run.json").write_text(json.dumps(facts | {"format": 3}))
    assert "Upgrade" in cli("evaluate", tmp_path / "r", status=2).stderr
