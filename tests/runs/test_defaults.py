"""One set of defaults for every route, and no setting that is passed over."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import keras_selcurr
from keras_selcurr import InputError
from keras_selcurr.research.sweep import load_sweep
from keras_selcurr.runs.config.load import load_config
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.sklearn import SelectiveClassifier
from tests.helpers import ROOT, cli, job_for

# Settings that the default model of a table does not read.
UNREAD = {
    "epochs": 3,
    "batch_size": 8,
    "training.learning_rate": 0.01,
    "training.max_steps": 5,
    "model.dropout": 0.3,
    "model.head": "original",
    "objective.kind": "selective",
    "objective.alpha": 0.3,
    "objective.teaching": 1,
    "objective.ranking": 1,
    "objective.distillation": 1,
    "objective.reward": 1.5,
    "objective.momentum": 0.5,
    "objective.warmup": 0.5,
    "smoothing": "uniform",
    "smoothing.gamma": 0.1,
    "difficulty": "transfer",
    "difficulty.file": "scores.csv",
    "difficulty.dimensions": 4,
    "curriculum": "mask",
    "curriculum.start": 0.2,
    "curriculum.admitted": 0.5,
    "speed.xla": True,
}


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Numbers in the order of their labels, with an identifier and copies."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 3)).round(3)
    frame = pd.DataFrame(x, columns=list("xyz"))
    frame["label"] = np.where(x[:, 0] + random.normal(0, 0.5, 200) > 0, "a", "b")
    frame = pd.concat([frame, frame[:60]]).sort_values("label").reset_index(drop=True)
    frame.rename_axis("id").to_csv("t.csv")
    return frame


@pytest.mark.usefixtures("no_export", "few_trees")
def test_flags_a_file_a_sweep_and_python_give_the_same_run(table, tmp_path):
    (tmp_path / "c.yaml").write_text("data: t.csv\nmax_risk: 0.3\n")
    (tmp_path / "s.yaml").write_text("base: c.yaml\ngrid: {seed: [0]}\n")
    cli("train", "--data", "t.csv", "--max-risk", 0.3, "--out", "flags")
    cli("train", "c.yaml", "--out", "file")
    cli("sweep", "s.yaml", "--out", "swept")
    keras_selcurr.train(data="t.csv", max_risk=0.3, out="python")
    first, *others = (RunFolder(tmp_path / n) for n in ("flags", "file", "swept/seed=0", "python"))
    record = first.record()
    assert (record.method, record.gate.share, list(record.columns)) == ("blend", 0.02, [*"xyz"])
    for other in others:
        assert (other.config(), other.record()) == (first.config(), record)


def test_the_estimator_has_the_same_defaults(table):
    model = SelectiveClassifier(max_risk=0.3).fit(table[[*"xyz"]], table.label)
    ours, theirs = (
        config.flat()
        for config in (
            model.model_.predictor.config,
            job_for("t.csv", method="auto", max_risk=0.3).config,
        )
    )
    sized_by_the_data = {"data.source", "batch_size", "epochs", "curriculum.mask_epochs"}
    assert {key for key in ours if ours[key] != theirs[key]} <= sized_by_the_data
    with pytest.raises(InputError, match="blend does not read --epochs"):
        SelectiveClassifier(epochs=3).fit(table[[*"xyz"]], table.label)
    with pytest.raises(InputError, match="epochs is a setting of the network"):
        SelectiveClassifier(LogisticRegression(), epochs=3).fit(table[[*"xyz"]], table.label)


@pytest.mark.parametrize("key, value", UNREAD.items())
def test_an_unread_setting_is_refused_and_the_method_that_is_named_takes_it(table, key, value):
    log = cli(
        "train", "--data", "t.csv", "--set", f"{key}={value}", "--out", "run", status=2
    ).stderr
    method = re.search(r"--method ([\w-]+)", log)[1]
    assert load_config(None, {"method": method}, {key: value}).method == method


def test_fine_tuning_takes_epochs_as_the_message_says(table):
    log = cli("train", "--data", "t.csv", "--epochs", 3, "--out", "run", status=2).stderr
    assert "The method blend does not read --epochs, got 3" in log and "--fine-tune" in log
    config = job_for("t.csv", {"model.frozen": False}, method="auto", epochs=3).config
    assert (config.epochs, config.model.frozen) == (3, False)


@pytest.mark.parametrize(
    "flags",
    [
        "--method plain --set curriculum.start=0.2",
        "--method plain --set objective.penalty=8",
        "--method plain --effort best",
        "--method curriculum --set smoothing.alpha=0.2",
        "--method curriculum --set objective.ridge=1",
        "--method solved --batch-size 8",
    ],
)
def test_a_named_method_refuses_what_it_does_not_read(tmp_path, flags):
    log = cli("train", *shlex.split(flags), "--out", tmp_path / "run", status=2).stderr
    assert f"The method {flags.split()[1]} does not read" in log


def test_a_setting_may_be_meant_for_another_method_of_a_file_or_a_sweep(tmp_path):
    file = tmp_path / "c.yaml"
    file.write_text("method: ls\nsmoothing.alpha: 0.2\n")
    assert load_config(file, {"method": "plain"}).smoothing.kind == "none"
    (sweep := tmp_path / "s.yaml").write_text("base: c.yaml\ngrid: {method: [plain, ls]}\n")
    assert len(load_sweep(sweep, {})) == 2
    sweep.write_text("base: {smoothing.alpha: 0.2}\ngrid: {method: [plain, sat]}\n")
    with pytest.raises(InputError, match="plain does not read smoothing.alpha"):
        load_sweep(sweep, {})


@pytest.mark.parametrize("key", ["data.split_version", "data.skip_identifiers", "data.migrated"])
def test_earlier_ways_to_split_and_read_are_no_settings(tmp_path, key):
    (tmp_path / "c.yaml").write_text(f"{key}: 1\n")
    for arguments in ((tmp_path / "c.yaml",), (None, None, {key: 1})):
        with pytest.raises(InputError, match=f"There is no setting {key}"):
            load_config(*arguments)


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("configs/sweeps/**/*.yaml")), ids=lambda f: f.stem
)
def test_the_papers_runs_name_their_method_and_have_no_gate(file):
    configs = load_sweep(file, {}).values()
    assert {(config.method == "auto", config.gate.share) for config in configs} == {(False, 0)}
