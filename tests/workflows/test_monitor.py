"""`monitor`, on files as `predict` writes them and as people save them again."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import keras_selcurr
from tests.helpers import ROOT, cli, cli_json, digit_images

X, Y = digit_images()


@pytest.fixture(scope="module")
def run(digits_run, tmp_path_factory):
    run = keras_selcurr.load(shutil.copytree(digits_run.path, tmp_path_factory.mktemp("m") / "run"))
    run.calibrate(max_risk=0.1)
    return run


@pytest.fixture(scope="module")
def calm(run):
    """A third of the rows are checked."""
    rows = np.random.default_rng(0).permutation(len(X))[:900]
    frame = run.predict(X[rows]).to_frame()[["label", "confidence", "accept"]]
    return frame.assign(truth=np.where(np.arange(900) % 3, "", Y[rows].astype(str)))


@pytest.fixture(scope="module")
def broken(calm):
    wrong = (calm.index > 450) & (calm.index % 6 == 0)
    return calm.assign(
        truth=calm.truth.mask(wrong, ((calm.label.astype(int) + 1) % 10).astype(str))
    )


def saved(frame, path, **options):
    frame.to_csv(path / "answers.csv", index=False, **options)
    return path / "answers.csv"


def test_a_kept_promise_raises_no_alarm(run, calm, tmp_path):
    result = cli_json("monitor", run.path, saved(calm, tmp_path))
    assert (result["alarm"], result["reasons"]) == (False, [])
    assert result["checked"] == (calm.accept & (calm.truth != "")).sum()
    assert run.monitor(calm) == result
    unchecked = cli("monitor", run.path, saved(calm.drop(columns="truth"), tmp_path)).stdout
    assert unchecked.startswith("No alarm.") and "a column named truth" in unchecked


def test_a_broken_promise_exits_with_4_for_a_run_and_its_export(run, broken, tmp_path):
    file, _ = saved(broken, tmp_path), run.export(tmp_path / "models", version=3)
    result = cli_json("monitor", run.path, file, status=4)
    assert result["alarm"] and "above the promised 10%" in result["reasons"][0]
    assert 450 < result["alarms"][0]["line"] < 750
    for export in ("models", "models/3"):
        assert cli_json("monitor", tmp_path / export, file, status=4) == result
    assert "calibrate RUN --data" in cli("monitor", run.path, file, status=4).stdout


def test_foreign_inputs_show_in_the_four_columns_of_predict(run, calm, tmp_path):
    noise = run.predict(np.random.default_rng(0).integers(0, 256, (100, 8, 8), np.uint8))
    frame = pd.concat([calm, noise.to_frame()])[["label", "confidence", "accept"]]
    result = cli_json("monitor", run.path, saved(frame, tmp_path, float_format="%.5E"), status=4)
    assert [alarm["kind"] for alarm in result["alarms"]] == ["fewer-accepted", "more-foreign"]


@pytest.mark.parametrize(
    "change, options",
    [
        (lambda f: f, {"sep": ";", "decimal": ",", "encoding": "utf-8-sig"}),
        (lambda f: f.rename(columns=str.upper).iloc[:, ::-1], {"sep": "\t"}),
        (lambda f: f.assign(accept=f.accept.map({True: "TRUE", False: "FALSE"})), {}),
        (lambda f: f.assign(accept=1.0 * f.accept, truth=pd.to_numeric(f.truth)), {}),
        (lambda f: f.assign(truth=f.truth.replace("", "N/A") + " "), {}),
    ],
)
def test_a_file_saved_in_another_way_gives_the_same_result(run, broken, tmp_path, change, options):
    clean = cli_json("monitor", run.path, saved(broken, tmp_path), status=4)
    result = cli(
        "monitor", run.path, saved(change(broken), tmp_path, **options), "--json", status=4
    )
    assert (json.loads(result.stdout), result.stderr) == (clean, "")


def test_days_may_be_joined_and_a_skipped_picture_is_no_answer(run, calm, tmp_path):
    days = [part.to_csv(index=False) for part in (calm[:400], calm[400:])]
    (tmp_path / "a.csv").write_text("Our answers\n\n" + "\n,,False,\n".join(days))
    assert cli_json("monitor", run.path, tmp_path / "a.csv") == run.monitor(calm)


def test_a_file_of_checked_rows_alone_says_nothing_of_the_shares(run, calm):
    result = run.monitor(calm[calm.accept & (calm.truth != "")])
    assert not result["alarm"] and "share was not tested" in result["advice"][0]


@pytest.mark.parametrize(
    "change, status, message",
    [
        (lambda f: f.drop(columns="accept"), 2, "needs a header with label and accept"),
        (lambda f: f.assign(accept="maybe"), 2, "line 2: accept must be true or false"),
        (lambda f: f.assign(label="cat"), 2, "the model has no class 'cat'"),
        (lambda f: f.assign(label=""), 2, "label is empty"),
        (lambda f: f.assign(truth="right"), 2, "truth must hold the true class"),
        (lambda f: f.assign(truth=f.truth.mask(f.index == 3, "spam")), 0, "(spam), so their"),
        (lambda f: f.assign(accept=f.accept & (f.index % 20 > 0)), 0, "begin a new file"),
    ],
)
def test_what_is_wrong_with_a_file_is_named(run, calm, tmp_path, change, status, message):
    file = saved(change(calm), tmp_path)
    assert message in cli("monitor", run.path, file, status=status).stderr


def test_a_released_run_and_its_export_can_be_monitored(tmp_path):
    stored = ROOT / "tests/stored/format-1"
    file = saved(pd.DataFrame({"label": ["cat"] * 300, "accept": False}), tmp_path)
    assert "accepted share has fallen" in cli("monitor", stored, file, status=4).stdout
    assert "does not record its calibration" in cli("monitor", stored / "saved_model", file).stdout
    assert "neither a run nor an export" in cli("monitor", tmp_path, file, status=2).stderr


def test_a_sorted_log_of_two_versions_with_retries_gives_the_newer_one(run, calm, broken, tmp_path):
    log = pd.concat([broken.assign(version=1), calm.assign(version=2)], ignore_index=True)
    log = log.assign(
        time=pd.date_range("2026-03-01", periods=len(log), freq="s"), request=log.index
    )
    log = pd.concat([log, *[log[~log.accept]] * 3]).sort_values("confidence")
    assert run.monitor(log) == run.monitor(calm) | {"version": 2}
    assert "Of 900 answers of version 2" in cli("monitor", run.path, saved(log, tmp_path)).stdout
    assert "From 2026-03-01 00:0" in run.monitor(log[log.version == 1])["reasons"][0]
