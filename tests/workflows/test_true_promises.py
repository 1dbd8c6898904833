"""Promises through the commands, on reviewed answers and on repeats, against fresh data."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import keras_selcurr
from tests.helpers import ROOT, cli, cli_json, job_for, unpack_release

FEATURES = ["x", "y", "z"]
KEEP = [f"--keep={name}" for name in FEATURES]


def cases(count, seed):
    """About a tenth of any model's answers are wrong, and hardly any where x is far from 0."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 3)).round(4)
    labels = np.where(x[:, 0] + 0.35 * random.normal(size=count) > 0, "refer", "keep")
    return pd.DataFrame(x, columns=FEATURES).assign(label=labels)


def with_stock(frame, seed):
    """A quarter of the rows become one default row, which is labelled 75 to 25."""
    random, frame = np.random.default_rng(seed), frame.copy()
    rows = random.random(len(frame)) < 0.25
    frame.loc[rows, FEATURES] = [2.5, 0, 0]
    frame.loc[rows, "label"] = np.where(random.random(rows.sum()) < 0.75, "refer", "keep")
    return frame


def saved(frame, path):
    frame.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run, and its answers to 600 new cases with all their truths."""
    folder = tmp_path_factory.mktemp("promises")
    data, new = saved(cases(900, 0), folder / "data.csv"), cases(600, 1)
    cli("train", "--data", data, "--method", "solved", "--out", folder / "run")
    cli("predict", folder / "run", saved(new, folder / "new.csv"), *KEEP, "--out", folder / "a.csv")
    return folder, pd.read_csv(folder / "a.csv").assign(truth=new.label)


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained[0] / "run", tmp_path / "run")


EDITS = {
    "as written": lambda a: a,
    "no confidence": lambda a: a.drop(columns="confidence"),
    "renamed and moved": lambda a: a.rename(columns={"accept": "ok", "truth": " Truth"}).iloc[
        :, ::-1
    ],
    "only label left": lambda a: a[[*FEATURES, "label", "truth"]],
    "no label": lambda a: a.drop(columns="label"),
}


@pytest.mark.slow
@pytest.mark.parametrize("edit", EDITS)
def test_the_truth_wins_in_every_reader(trained, tmp_path, edit):
    folder, answers = trained
    file = saved(EDITS[edit](answers), tmp_path / "reviewed.csv")
    own, extra = job_for(file), job_for(folder / "data.csv", extra_data=file)
    assert own.facts.features.names in (FEATURES, FEATURES[::-1]) or "renamed" in edit
    for job, part in ((own, own.splits.test), (extra, extra.splits.train.take(np.arange(-600, 0)))):
        rows = [int(name.rpartition(":")[2]) for name in part.names]
        assert part.label_names(job.facts.classes) == answers.truth[rows].tolist()
    assert job_for(folder / "data.csv", test_data=file).splits.test.labels.tolist() == [
        int(truth == "refer") for truth in answers.truth
    ]


def test_a_run_is_measured_certified_and_audited_by_the_truth(trained, run, tmp_path):
    answers = trained[1]
    file, error = saved(answers, tmp_path / "reviewed.csv"), np.mean(answers.label != answers.truth)
    assert 1 - cli_json("evaluate", run, "--data", file)["accuracy"] == pytest.approx(error)
    assert 1 - keras_selcurr.load(run).evaluate(answers)["accuracy"] == pytest.approx(error)
    cli("calibrate", run, "--data", file, "--max-risk", 0.002, status=3)
    assert 0.3 < cli_json("calibrate", run, "--data", file, "--max-risk", 0.05)["coverage"] < 0.95
    audited = keras_selcurr.audit(file).astype({"example": int}).sort_values("example")
    assert audited.label.tolist() == answers.truth.tolist()


@pytest.mark.parametrize("dropped", [[], ["confidence"], ["accept"]])
def test_a_models_own_answers_measure_nothing(trained, run, tmp_path, dropped):
    file = saved(trained[1].drop(columns=["truth", *dropped]), tmp_path / "answers.csv")
    out, data = ["--out", tmp_path / "new"], trained[0] / "data.csv"
    for command in (
        ["evaluate", run, "--data", file],
        ["calibrate", run, "--data", file, "--max-risk", 0.01],
        ["train", "--data", file, *out],
        ["train", "--data", data, "--test-data", file, *out],
        ["train", "--data", data, "--extra-data", file, *out],
    ):
        assert "a model's own answers" in cli(*command, status=2).stderr


def test_a_label_that_was_corrected_in_place_is_learnt_under_the_name_truth(trained, tmp_path):
    corrected = trained[1].drop(columns="truth").rename(columns={"label": "truth"})
    file = saved(corrected, tmp_path / "answers.csv")
    assert job_for(trained[0] / "data.csv", extra_data=file).facts.extra.examples == 600


@pytest.mark.parametrize("blank", ["", "NA", "#N/A", "null"])
def test_unchecked_rows_are_no_class_and_the_checked_do_not_certify(trained, run, tmp_path, blank):
    folder, answers = trained
    file = saved(
        answers.assign(truth=answers.truth.where(answers.index < 300, blank)), tmp_path / "a.csv"
    )
    job = job_for(folder / "data.csv", extra_data=file)
    assert (job.facts.extra.examples, job.facts.classes) == (300, ["keep", "refer"])
    for command in (["calibrate", run], ["train", "--out", tmp_path / "new"]):
        log = cli(*command, "--data", file, "--max-risk", 0.2, status=2).stderr
        assert "no random sample" in log and "have every row of it labelled" in log
    assert not job_for(file).data.validation_roles.certify.any()


def test_picked_rows_set_no_threshold(trained, run, tmp_path):
    answers = trained[1]
    partial = answers.assign(truth=answers.truth.where(answers.index < 300))
    for name, picked in (("partial", partial), ("accepted", answers[answers.accept])):
        file = saved(picked, tmp_path / f"{name}.csv")
        for goal in ("--max-risk", "--coverage"):
            log = cli("calibrate", run, "--data", file, goal, 0.3, status=2).stderr
            assert "random sample" in log


def test_na_stays_a_class_where_the_model_has_it(tmp_path):
    data = cases(60, 0).replace({"keep": "NA"})
    reviewed = cases(2, 1).assign(accept=True, truth=["NA", ""])
    job = job_for(saved(data, tmp_path / "d.csv"), extra_data=saved(reviewed, tmp_path / "r.csv"))
    assert job.facts.extra.examples == 1 and job.facts.classes[job.splits.train.labels[-1]] == "NA"


def test_reviewed_texts_and_a_predictions_table_go_by_the_truth(tmp_path):
    truth = ["a", "b"] * 15
    answers = pd.DataFrame({"input": [f"t{i}" for i in range(30)], "label": "a", "truth": truth})
    job = job_for(saved(answers.assign(accept=True, ticket="T-1"), tmp_path / "t.csv"))
    assert (job.facts.kind, job.facts.classes) == ("text", ["a", "b"])
    file = saved(answers.assign(p_a=0.9, p_b=0.1), tmp_path / "p.csv")
    assert cli_json("evaluate", "--predictions", file)["accuracy"] == 0.5


def fresh_risk(run, fresh):
    answers = keras_selcurr.load(run).predict(fresh)
    return np.sum((answers.label != fresh.label)[answers.accept]) / max(1, answers.accept.sum())


@pytest.mark.slow
def test_a_frequent_noisy_input_counts_and_is_named(trained, run, tmp_path):
    """The run has never seen it, and would accept it."""
    sample = saved(with_stock(cases(1500, 2), 2), tmp_path / "sample.csv")
    fresh = with_stock(cases(20_000, 3), 3)
    assert fresh_risk(run, fresh) > 0.06
    shown = cli("calibrate", run, "--data", sample, "--max-risk", 0.04).stdout
    assert "One input, example" in shown and "times among 1,500 held-out" in shown
    assert fresh_risk(run, fresh) <= 0.04
    assert "One input, example" in cli("calibrate", run, "--max-risk", 0.001, status=3).stderr


@pytest.mark.slow
def test_it_counts_where_the_model_has_trained_on_it(tmp_path):
    data, run = saved(with_stock(cases(1200, 0), 0), tmp_path / "d.csv"), tmp_path / "run"
    (tmp_path / "c.yaml").write_text("format: 1")  # whose splits put the stock input into training
    cli("train", tmp_path / "c.yaml", "--data", data, "--method", "solved", "--out", run)
    sample = saved(with_stock(cases(1500, 2), 2), tmp_path / "sample.csv")
    cli("calibrate", run, "--data", sample, "--skip-trained", "--max-risk", 0.15)
    stored = np.load(run / "predictions/calibration.npz")
    assert stored["drawn"].sum() == 1500 and 1000 < stored["certify"].sum() < 1200
    assert fresh_risk(run, with_stock(cases(20_000, 3), 3)) <= 0.15


def test_edited_copies_of_training_rows_and_of_each_other_certify_once(trained, run, tmp_path):
    known = pd.read_csv(trained[0] / "data.csv")
    held = [np.load(run / f"predictions/{s}.npz")["examples"] for s in ("validation", "test")]
    sample = pd.concat([known.drop(np.concatenate(held).astype(int)), *[cases(100, 4)] * 3])
    sample[FEATURES] += np.random.default_rng(0).uniform(1e-4, 1e-3, (len(sample), 3))
    line = ["calibrate", run, "--data", saved(sample, tmp_path / "s.csv"), "--max-risk", 0.3]
    assert cli_json(*line)["certificate"]["examples"] == 100


def test_a_released_run_counts_its_repeats_once_it_has_a_new_goal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    unpack_release(ROOT / "tests/released/39711f9.tar.xz", tmp_path)
    before = np.load("vectors/predictions/validation.npz")["certify"].sum()
    cli("calibrate", "vectors", "--max-risk", 0.3)
    after = np.load("vectors/predictions/validation.npz")
    assert after["drawn"].sum() == np.sum(~after["tune"]) > before == after["certify"].sum()
    assert "copies" in after


def test_the_report_of_a_solved_run_has_its_doubtful_labels(tmp_path, monkeypatch):
    data = cases(120, 0)
    data.loc[data.x.nlargest(6).index, "label"] = "keep"
    # As for texts and large sets, the report cannot solve it again in passing.
    monkeypatch.setattr("keras_selcurr.workflows.audit._MAX_IN_PASSING", 0)
    cli(
        "train",
        "--data",
        saved(data, tmp_path / "d.csv"),
        "--method=solved",
        "--out",
        tmp_path / "r",
    )
    assert json.loads(Path(tmp_path, "r/gallery.json").read_text())["doubtful"]
    assert "Doubtful training labels" in (tmp_path / "r/report.html").read_text()
