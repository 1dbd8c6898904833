"""The gate, class risks and a new cut, through the commands and the export."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
import yaml
from PIL import Image

import keras_selcurr
from keras_selcurr.runs.config.load import load_config
from keras_selcurr.selection.ranking import FOREIGN, NEAR
from keras_selcurr.sklearn import SelectiveClassifier
from keras_selcurr.workflows.checks import announce_risks
from keras_selcurr.workflows.prepare import ResumeState, prepare
from tests.helpers import ROOT, TINY, cli, cli_json, digit_images, job_for, python, snapshot

X, Y = digit_images()
NOISE = np.random.default_rng(0).integers(0, 256, (40, 8, 8), np.uint8)
BLANKS = np.arange(0, 256, 15, np.uint8).repeat(64).reshape(-1, 8, 8)
WITHOUT_TENSORFLOW = """
import sys
sys.modules["tensorflow"] = sys.modules["keras"] = None
from keras_selcurr.cli import main
main(sys.argv[1:])
"""


def test_a_model_from_scratch_refuses_noise_and_blanks(run_copy, tmp_path):
    run_copy.calibrate(max_risk=0.5)  # which accepts all that is not foreign
    strange, ordinary = run_copy.predict([*NOISE, *BLANKS]), run_copy.predict(X)
    assert strange.foreign.all() and not strange.accept.any()
    assert (strange.confidence == FOREIGN).all()
    assert ordinary.foreign.mean() < 0.03
    assert ordinary.accept.tolist() == (~ordinary.foreign).tolist()
    for number, picture in enumerate([*NOISE[:9], X[0]]):
        Image.fromarray(picture).save(tmp_path / f"{number}.png")
    shutil.move(run_copy.path, run := tmp_path.with_name(f"{tmp_path.name}-run"))
    assert "Accepts 1 of 10 foreign inputs" in cli("evaluate", run, "--foreign", tmp_path).stdout
    figures = keras_selcurr.load(run).evaluate(foreign=NOISE, coverage=1)["foreign"]
    assert (figures["accepted"], figures["foreign_share"]) == (40, 1)


def test_rows_of_numbers_far_from_the_data_are_refused():
    rows = X.reshape(-1, 64)[:600] * 1.0
    model = SelectiveClassifier(method="selectivenet", epochs=3, coverage=0.95).fit(rows, Y[:600])
    strange = np.vstack([rows[:20] * 10, np.zeros((1, 64)), NOISE.reshape(-1, 64)])
    assert model.foreign(strange).all() and not model.accept(strange).any()
    assert model.foreign(X.reshape(-1, 64)[600:]).mean() < 0.1


@pytest.mark.slow
def test_the_gate_is_on_except_in_the_papers_configs_and_in_runs_that_had_none(
    digits_run, tmp_path
):
    assert digits_run.metrics["gate"] == {"share": 0.02}
    gated = [f.name for f in (ROOT / "configs").glob("*.yaml") if load_config(f).gate.share]
    assert sorted(gated) == ["quickstart.yaml", "recommended-text.yaml", "recommended.yaml"]
    assert load_config(ROOT / "tests/stored/format-1/config.yaml", {"body": TINY}).gate.share == 0
    quick = {"data": "digits", "body": TINY, "method": "plain", "epochs": 1}
    run = keras_selcurr.train(**quick, out=tmp_path, settings={"gate.share": 0})
    assert run.metrics["gate"] is run.metrics["test"]["foreign_share"] is None
    assert not run.predict(NOISE).foreign.any()


@pytest.mark.slow
def test_class_risks_reach_the_export_and_the_figures(tmp_path):
    risks = ["--max-risk", 0.2, "--class-risk", "8=0", "--class-risk", "0=15%"]
    quick = ["--data", "digits", "--body", TINY, "--method", "plain", "--epochs", 20]
    result = cli("train", *quick, *risks, "--set", "training.learning_rate=0.01", "--out", tmp_path)
    assert "at most 15% as 0. Nothing is accepted as 8." in " ".join(result.stdout.split())
    run, test = keras_selcurr.load(tmp_path), np.load(tmp_path / "predictions/test.npz")
    answers, metrics = run.predict(X[test["examples"].astype(int)]), run.metrics
    cuts = {"8": np.inf, "0": metrics["class_thresholds"]["0"]}
    expected = answers.confidence >= [cuts.get(a, metrics["threshold"]) for a in answers.label]
    assert answers.accept.tolist() == expected.tolist()
    for name, rates in metrics["test"]["per_predicted_class"].items():
        assert rates["accepted"] == answers.accept[answers.label == name].sum()
        assert bool(rates["accepted"]) == (name != "8")
    stored = yaml.safe_load((tmp_path / "config.yaml").read_text())["class_risk"]
    assert (
        stored
        == load_config(tmp_path / "config.yaml", {"body": TINY}).class_risk
        == {"8": 0, "0": 0.15}
    )
    assert run.calibrate(selector="margin")["certificate"]["class_risks"] == stored
    cli("calibrate", tmp_path, "--class-risk", "8=none")
    assert run.metrics["certificate"]["class_risks"] == {"0": 0.15}
    assert "8" in (again := run.predict(X)).label[again.accept]


def test_class_risks_for_a_predictions_file(digits_run):
    file = ["calibrate", "--predictions", digits_run.path / "predictions/test.npz"]
    result = cli_json(*file, "--max-risk", 0.4, "--class-risk", "3=0", "--class-risk", "0=0.3")
    assert result["certificate"]["examples"] == 360
    assert result["class_thresholds"]["3"] is None and result["class_thresholds"]["0"]


@pytest.mark.slow
def test_a_new_cut_needs_no_tensorflow_and_changes_no_weight(run_copy):
    folder = run_copy.path / "saved_model"
    before, old = snapshot(folder), tf.saved_model.load(str(folder))
    python(
        "-c",
        WITHOUT_TENSORFLOW,
        "calibrate",
        run_copy.path,
        "--coverage",
        0.3,
        "--selector",
        "head",
    )
    changed = {name for name, digest in snapshot(folder).items() if before[name] != digest}
    assert {name.partition("/")[0] for name in changed} == {"assets", "assets.extra"}
    new, pictures = tf.saved_model.load(str(folder)), X[..., None]
    assert json.loads(new.about().numpy())["selector"] == "head"
    accepted = [
        m.signatures["serving_default"](image=pictures)["accept"].numpy() for m in (old, new)
    ]
    assert accepted[0].mean() > 0.7 > 0.4 > accepted[1].mean()  # each keeps the cut that it loaded
    # As TensorFlow Serving loads it: into a session, which fills the tables from the assets.
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        graph = tf.compat.v1.saved_model.load(session, ["serve"], str(folder))
        names = graph.signature_def["serving_default"]
        served = session.run(names.outputs["accept"].name, {names.inputs["image"].name: pictures})
    assert served.tolist() == accepted[1].tolist()


@pytest.mark.parametrize(
    "settings, validation",
    [
        ({}, 288),
        ({"max_risk": 0.2}, 288),
        ({"max_risk": 0.05}, 406),  # 50 tune, beside six times the 59 that it takes at least
        ({"max_risk": 0.01}, 719),
        ({"max_risk": 0.2, "class_risk": {"3": 0.2}}, 558),
        ({"max_risk": 0.2, "class_risk": {"3": 0.001}}, 288),  # no split would do
        ({"max_risk": 0.05, "data.validation_share": 0.2}, 288),
    ],
)
def test_validation_is_sized_for_the_risk(settings, validation):
    examples = job_for("digits", settings).facts.examples
    assert (examples["validation"], examples["test"]) == (validation, 360)


def test_a_run_that_has_begun_keeps_its_split():
    config, begun = load_config(None, {"data": "digits", "max_risk": 0.05}), job_for("digits")
    job = prepare(config, resumed=ResumeState(begun.facts, begun.config.data, False))
    assert job.facts == begun.facts


def test_the_plan_says_what_the_data_cannot_do(capsys):
    announce_risks(job_for("digits", {"max_risk": 0.006, "class_risk": {"3": 0.01}}))
    log = capsys.readouterr().err
    assert "647 examples can certify. For 0.6%, at least 498 must be accepted" in log
    assert "0 may be wrong" in log and "nearly always right" in log
    assert "the risk of 3 (" in log and " of 368)" in log


@pytest.mark.slow
def test_examples_that_all_tie_at_the_limits_are_ordinary_in_the_export_too(tmp_path):
    """Flat pictures, in which the gate has nothing but rounding to go by."""
    labels = np.arange(400) % 2
    pictures = (200 * labels + 23).astype(np.uint8).repeat(7 * 9 * 3).reshape(-1, 7, 9, 3)
    run = keras_selcurr.train(
        data=(pictures, labels), out=tmp_path, body=TINY, method="plain", epochs=2
    )
    assert run.metrics["test"]["foreign_share"] == 0
    for batch in (pictures[:1], pictures[:77]):
        assert (run.predict(batch).confidence > NEAR).all()
