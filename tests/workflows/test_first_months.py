"""A model of orders through its first months, by the commands that the manual gives."""

import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import keras_selcurr
from keras_selcurr.sklearn import SelectiveClassifier
from keras_selcurr.workflows import predict
from tests.deploy.test_server import PREDICT, serving, until
from tests.helpers import cli, cli_json, snapshot

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("few_trees")]
TRAIN = "--max-risk", 0.1, "--segment-column", "region", "--data"


def orders(count, start, seed, drift=0.0):
    """North is the harder region, and with `drift` the boundary has moved."""
    random = np.random.default_rng(seed)
    region = random.choice(["North", "South", "Isles"], count, p=[0.39, 0.6, 0.01])
    amount, channel = random.normal(size=count).round(3), random.choice(["web", "shop"], count)
    noise = random.normal(size=count) * np.where(region == "North", 0.7, 0.3)
    minutes = np.sort(random.integers(0, 90 * 1440, count))
    columns = {"created_at": pd.Timestamp(start) + pd.to_timedelta(minutes, "m"), "region": region}
    columns |= {"amount": amount, "channel": channel, "idle": random.normal(size=count).round(2)}
    is_late = amount + 1.2 * (channel == "web") + noise + drift > 0.6
    return pd.DataFrame(columns | {"label": np.where(is_late, "late", "ok")})


@pytest.fixture(scope="module")
def made(made_once, with_plots, few_trees):
    def make(folder):
        orders(3000, "2025-01-01", 0).to_csv(folder / "orders.csv", index=False)
        with with_plots():
            result = cli("train", *TRAIN, folder / "orders.csv", "--out", folder / "run")
        (folder / "said.txt").write_text(result.output)
        cli("export", folder / "run", "--format", "onnx", "--out", folder / "onnx")

    return made_once("orders", make)


@pytest.fixture
def here(made, tmp_path, monkeypatch):
    coin = np.random.default_rng(0)
    monkeypatch.setattr(predict, "check_marks", lambda count, share: coin.random(count) < share)
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "here"))
    return tmp_path / "here"


def answers_to(model, frame, *flags):
    frame.drop(columns="label").to_csv("new.csv", index=False)
    return pd.read_csv(io.StringIO(cli("predict", model, "new.csv", *flags).stdout))


def reviewed(model, frame, file="answers.csv", share=0.3):
    """People give the truth of the marked rows and of the abstentions."""
    answers = answers_to(model, frame, "--check-share", share)
    answers["truth"] = frame.label.where(answers.check | ~answers.accept)
    answers.to_csv(file, index=False)
    return answers


def test_the_run_names_its_columns_and_segments_and_later_rows_are_as_welcome(here):
    said, metrics = (here / "said.txt").read_text(), keras_selcurr.load("run").metrics
    assert (metrics["time_column"], metrics["group_column"]) == ("created_at", None)
    assert said.index("a segment needs 87 certifying rows") < said.index("Views:")
    assert "It does not cover Isles" in said and "already moving" not in said
    assert metrics["certificate"]["segments"] == ["North", "South"]
    assert (
        metrics["validation"]["over_time"][-1]["last"] <= metrics["test"]["over_time"][0]["first"]
    )
    page = (here / "run/report.html").read_text()
    assert "Does it hold over time?" in page and "Does it hold in each segment?" in page

    later = orders(3000, "2026-06-01", 1)
    later.assign(region=later.region.str.upper()).to_csv("later.csv", index=False)
    figures = cli_json("evaluate", "run", "--data", "later.csv")
    assert figures["coverage"] == pytest.approx(metrics["test"]["coverage"], abs=0.06)
    assert figures["per_segment"]["NORTH"]["selective_risk"] <= 0.1
    today = answers_to("onnx", later.drop(columns="region").assign(created_at="2031-05-05"))
    assert today.equals(answers_to("onnx", later))
    later.drop(columns="region").to_csv("later.csv", index=False)
    assert "column region" in cli("evaluate", "run", "--data", "later.csv", status=2).output


def test_the_summary_says_when_the_data_is_moving_already(here, no_export):
    parts = orders(2400, "2025-01-01", 0), orders(600, "2025-04-01", 1, drift=1.5)
    pd.concat(parts).to_csv("moving.csv", index=False)
    said = cli("train", "--max-risk", 0.1, "--data", "moving.csv", "--out", "moving").output
    assert "already moving: the error among accepted" in said and "--steer" in said


def test_a_blank_is_accepted_only_where_it_does_not_matter_or_has_certified(here):
    rows = orders(5, "2025-05-01", 2).assign(amount=[2, None, 2, 2, 2], idle=[0, 0, None, 0, 0])
    rows["channel"] = ["web", "web", "web", "wbe", None]
    for model in ("run", "onnx"):
        answers = answers_to(model, rows, "--top", 2)
        assert answers.accept.tolist() == [True, False, True, False, False]
        assert answers.label.notna().all()
        assert answers.unproven.dropna().tolist() == [
            "amount is empty",
            "channel is an unknown category",
            "channel is empty",
        ]
    recent = orders(1500, "2025-05-01", 3)
    recent.loc[recent.index[recent.channel == "web"][:60], "channel"] = "wbe"
    recent.to_csv("recent.csv", index=False)
    cli("calibrate", "run", "--data", "recent.csv")
    assert answers_to("run", rows).accept.tolist() == [True, False, True, True, False]
    cli("calibrate", "run", "--use-validation")
    assert answers_to("run", rows).accept.tolist() == [True, False, True, False, False]


def test_one_file_of_answers_is_watched_learnt_certified_and_compared_on(here):
    answers = reviewed("onnx", orders(4000, "2025-04-01", 4, drift=1.0))
    assert answers.check.mean() == pytest.approx(0.3, abs=0.04)
    marked = answers[answers.check]
    found = cli_json("monitor", "run", "answers.csv", status=4)
    assert (found["checked"], found["marked"]) == (marked.accept.sum(), len(marked))
    assert found["per_segment"]["North"]["rows"] == (answers.region == "North").sum()
    assert {"risk", "segment-risk"} <= {alarm["kind"] for alarm in found["alarms"]}

    cli("train", *TRAIN, "orders.csv", "--extra-data", "answers.csv", "--out", "new")
    learnt = keras_selcurr.load("new").metrics["data"]["extra"]["examples"]
    assert learnt == (~answers.accept & ~answers.check).sum()
    certified = cli_json("calibrate", "new", "--data", "answers.csv", "--max-risk", 0.15)
    assert certified["examples"] == len(marked)
    orders(1500, "2025-07-01", 5, drift=1.0).to_csv("recent.csv", index=False)
    assert cli("compare", "run", "new", "--data", "recent.csv").stdout.startswith(
        "Verdict: new is better than run"
    )
    pd.concat(map(pd.read_csv, ("recent.csv", "orders.csv"))).to_csv("both.csv", index=False)
    assert cli_json("compare", "new", "run", "--data", "recent.csv", status=4)["verdict"] == "worse"
    same = cli_json("compare", "run", "run", "--data", "both.csv")
    trained = keras_selcurr.load("run").metrics["data"]["examples"]["train"]
    assert (same["verdict"], same["left_out"]) == ("unclear", trained)

    hidden = answers.assign(truth=answers.truth.where(answers.truth == answers.label))
    hidden.to_csv("hidden.csv", index=False)
    assert "flatter" in cli("calibrate", "run", "--data", "hidden.csv", status=2).output
    assert cli_json("monitor", "run", "hidden.csv", status=4)["unchecked"] == found["errors"]


def test_a_class_that_a_run_lacks_counts_against_it(here):
    recent = orders(600, "2025-07-01", 5)
    recent.assign(label=recent.label.where(recent.idle < 0, "lost")).to_csv("r.csv", index=False)
    assert cli_json("compare", "run", "run", "--data", "r.csv")["old"]["selective_risk"] > 0.45


@pytest.mark.parametrize("model", ["run", "onnx"])
def test_steering_tightens_repeats_and_returns(here, model):
    def steered(*parts):
        pd.concat(parts).to_csv("all.csv", index=False)
        alarmed = keras_selcurr.load("run").monitor("all.csv")["alarm"]
        return cli_json("monitor", model, "all.csv", "--steer", status=4 * alarmed)["steering"]

    trial, bad = (
        orders(500, "2025-09-01", 6),
        reviewed(model, orders(400, "2025-04-01", 7), share=1),
    )
    before = answers_to(model, trial).accept
    bad["truth"] = bad.label
    bad.loc[bad.index[bad.accept][-8:], "truth"] = bad.label.map({"ok": "late", "late": "ok"})
    result = steered(bad.drop(columns="region"))
    assert result["debt"] == pytest.approx(8 * 0.91)
    after, files = answers_to(model, trial).accept, snapshot(here / model)
    assert after.sum() / before.sum() == pytest.approx(np.exp(-5.28 / 5), abs=0.08)
    assert steered(bad.drop(columns="region")) == result and snapshot(here / model) == files
    if model == "run":
        cli("export", "run", "--out", "copy")
        given = {name: trial[name].astype(str).tolist() for name in ("created_at", "channel")}
        given |= {name: np.float32(trial[name]) for name in ("amount", "idle")}
        signature = tf.saved_model.load("copy").signatures["serving_default"]
        assert (signature(**given)["accept"].numpy() == after).all()
        assert "Steering has raised" in cli("evaluate", "run").stdout
    good = bad.assign(truth=bad.label)
    assert steered(bad, good)["threshold"] == result["certified_threshold"]
    assert answers_to(model, trial).accept.equals(before)


def test_a_promise_that_cannot_be_steered_is_named(here):
    reviewed("run", orders(300, "2025-04-01", 8))
    run = keras_selcurr.load("run")
    run.calibrate(class_risk={"late": 0.2}, segment_column="none")
    assert "segments" not in run.metrics["certificate"]
    assert (
        "late is not steered"
        in run.monitor("answers.csv", steer=True)["steering"]["not_steered"][0]
    )
    run.calibrate(coverage=0.8, class_risk={"late": "none"})
    frame = run.predict(orders(300, "2025-04-01", 8), check_share=0.5).to_frame()
    assert frame.check.dtype == bool and 0.3 < frame.check.mean() < 0.7
    assert run.monitor(frame, steer=True)["steering"]["debt"] is None


def test_the_server_marks_and_logs_whole_rows_and_follows_the_steering(here):
    frame = orders(1000, "2025-04-01", 9).assign(order=range(1000))
    rows = json.loads(frame.drop(columns="label").to_json(orient="records", date_format="iso"))
    with serving(here / "onnx", "--log", here / "log.csv", "--check-share", 0.9) as server:
        replies = server.ask(PREDICT, {"instances": rows})["predictions"]
        blank = server.ask(f"{PREDICT}?read", {"instances": [rows[0] | {"amount": None}]})
        assert blank["unproven"] == "amount is empty"
        sure = rows[np.argmax([reply["confidence"] * reply["accept"] for reply in replies])]
        log = pd.read_csv("log.csv")[:1000]
        assert log.check.tolist() == [reply["check"] for reply in replies]
        assert list(map(json.loads, log.input)) == rows
        log.assign(truth=frame.label).to_csv("checked.csv", index=False, sep=";")
        log.assign(truth=log.label.map({"ok": "late", "late": "ok"})).to_csv("bad.csv", index=False)
        assert (
            "nothing is accepted" in cli("monitor", "onnx", "bad.csv", "--steer", status=4).stdout
        )
        until(lambda: not server.ask(PREDICT, {"instances": [sure]})["predictions"][0]["accept"])
    watched = keras_selcurr.load("run").monitor("checked.csv")["per_segment"]
    assert watched["North"]["rows"] == (frame.region == "North").sum()
    assert cli_json("calibrate", "run", "--data", "checked.csv")["examples"] == log.check.sum()


@pytest.mark.parametrize("wraps", [False, True])
def test_the_classifier_takes_the_same_names(wraps):
    frame = orders(2000, "2025-01-01", 0)
    columns = make_column_transformer(("passthrough", ["amount"]), (OneHotEncoder(), ["channel"]))
    own = make_pipeline(columns, LogisticRegression()) if wraps else None
    roles = {"time_column": "created_at" if wraps else None, "segment_column": "region"}
    model = SelectiveClassifier(own, max_risk=0.2, **roles).fit(
        frame.drop(columns="label"), frame.label
    )
    assert model.certificate_["segments"] == ["North", "South"]
    held_out = model._held_out.names.astype(int)
    assert held_out.min() == 2000 - len(held_out)
