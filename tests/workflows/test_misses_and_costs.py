"""A limit on misses, and costs, through the commands and against fresh data."""

import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import keras_selcurr
from keras_selcurr.sklearn import SelectiveClassifier
from tests.helpers import cli, cli_json
from tests.workflows.test_tags import predicted

COSTS = "--review-cost", "0,2", "--mistake-cost", "Fraud:ok=12", "--mistake-cost", 0.5
QUICK = "--method", "solved", "--body", "identity"


def payments(count, seed):
    random = np.random.default_rng(seed)
    is_fraud = random.random(count) < 0.08
    x = (random.normal(size=(count, 3)) + 1.3 * is_fraud[:, None]).round(4)
    frame = pd.DataFrame(x, columns=list("xyz")).assign(label=np.where(is_fraud, "fraud", "ok"))
    return pd.concat([frame, frame[: count // 20]], ignore_index=True)


def cost_of(answers, truth):
    unchecked = np.where(answers.label == truth, 0, np.where(truth == "fraud", 12, 0.5))
    return np.where(answers.accept, unchecked, 0.2).mean()


@pytest.fixture(scope="module")
def folder(made_once):
    def make(folder):
        payments(3000, 0).to_csv(folder / "train.csv", index=False)
        payments(5000, 1).to_csv(folder / "fresh.csv", index=False)
        flags = "--max-risk", 0.1, "--max-miss", "fraud=15%", "--out", folder / "run", *QUICK
        (folder / "said.txt").write_text(
            cli("train", "--data", folder / "train.csv", *flags).output
        )

    return made_once("misses", make)


@pytest.mark.slow
def test_few_true_cases_are_waved_through_and_monitor_watches_that(folder, tmp_path):
    run, truth = folder / "run", payments(5000, 1).label
    answers = predicted(run, folder / "fresh.csv")
    is_missed = (answers.accept & (answers.label == "ok"))[truth == "fraud"]
    assert is_missed.mean() < 0.15 and answers.accept.mean() > 0.6
    figures = cli_json("evaluate", run, "--data", folder / "fresh.csv")["misses"]["fraud"]
    assert (figures["examples"], figures["missed"]) == (len(is_missed), is_missed.sum())
    said, about = (folder / "said.txt").read_text(), run / "saved_model/assets.extra/selcurr.json"
    assert "15% of fraud takes at least 23 examples of that class" in said
    promise = json.loads(about.read_text())["promises"][-1]
    assert "at most 15% of the inputs that are truly fraud are accepted as another" in promise
    assert promise in said and promise in (run / "report.html").read_text()

    def monitored(truths, status=0):
        answers.assign(truth=truths).to_csv(tmp_path / "answers.csv", index=False)
        return cli("monitor", run, tmp_path / "answers.csv", status=status).output

    assert "Misses of fraud are not watched" in monitored(truth.where(answers.accept, ""))
    assert f"{is_missed.sum()} were accepted as another class" in monitored(truth)
    hidden = truth.mask((answers.index % 25 == 0) & answers.accept, "fraud")
    assert "Alarm: Misses of fraud are above the promised 15%" in monitored(hidden, status=4)


def test_a_limit_that_the_data_cannot_show_is_refused_before_training(folder, tmp_path):
    flags = "--max-risk", 0.1, "--max-miss", "fraud=0.01", "--out", tmp_path / "run", *QUICK
    said = cli("train", "--data", folder / "train.csv", *flags, status=2).output
    assert "1% of fraud takes 368 examples" in said and not (tmp_path / "run").exists()


def test_costs_decide_inside_every_export_and_can_be_taken_back(folder, tmp_path):
    run, truth = shutil.copytree(folder / "run", tmp_path / "run"), payments(5000, 1).label
    before = predicted(run, folder / "fresh.csv")
    said = cli("calibrate", run, *COSTS, "--max-risk", "none", "--max-miss", "fraud=none").output
    assert "against 0.2 for reviewing everything and" in said and "95% interval" in said
    answers = predicted(run, folder / "fresh.csv", "--top", 2)
    fraud = np.where(answers.label == "fraud", answers.probability, answers.probability_2)
    assert ((answers.label == "fraud") == (12 * fraud > 0.5 * (1 - fraud))).all()
    expected = np.minimum(12 * fraud, (1 - fraud) / 2)[~answers.foreign]
    accepted = answers.accept[~answers.foreign]
    assert expected[accepted].max() <= expected[~accepted].min()
    figures = cli_json("evaluate", run, "--data", folder / "fresh.csv")
    assert figures["cost"] == pytest.approx(cost_of(answers, truth), abs=1e-3)
    assert figures["cost"] < min(0.2, figures["cost_automating_all"])
    frame = keras_selcurr.load(run).predict(payments(5000, 1)).to_frame()
    assert np.allclose(frame.probability, answers.probability, atol=1e-4)
    for format in ("onnx", "litert"):
        cli("export", run, "--out", tmp_path / format, "--format", format)
        own = predicted(tmp_path / format, folder / "fresh.csv")
        assert ((own.label != answers.label) | (own.accept != answers.accept)).sum() <= 2
        about = json.loads((tmp_path / format / "selcurr.json").read_text())
        assert "a review costs 0.2, taking fraud for ok 12" in about["promises"][0]
    assert "for automating everything" in (run / "report.html").read_text()
    goal = {"max_risk": 0.1, "max_miss": {"fraud": 0.15}, "review_cost": "none"}
    again = keras_selcurr.load(run).calibrate(**goal)
    assert "costs" not in again and "cost" not in keras_selcurr.load(run).metrics["test"]
    assert predicted(run, folder / "fresh.csv").equals(before)


@pytest.mark.slow
def test_train_stores_the_costs_and_a_plain_run_names_none_of_this(folder, tmp_path, no_export):
    cli("train", "--data", folder / "train.csv", "--out", tmp_path / "a", *QUICK, *COSTS)
    cli("train", tmp_path / "a/config.yaml", "--out", tmp_path / "b", "--max-risk", 0.1)
    a, b = (keras_selcurr.load(tmp_path / name).metrics for name in "ab")
    assert a["costs"] == b["costs"] == {"review": 0.2, "mistake": 0.5, "pairs": {"fraud:ok": 12}}
    assert a["test"]["cost"] < 0.15 and b["certificate"]["max_risk"] == 0.1
    stored = "".join(
        (folder / "run" / name).read_text() for name in ("config.yaml", "metrics.json")
    )
    assert not any(word in stored for word in ("cost", "tag", '"accept"', "accept:"))


def test_the_estimator_takes_the_same_names_and_pickles_them():
    (x, y), (new, truth) = (
        (d[list("xyz")], d.label) for d in (payments(4000, 0), payments(5000, 1))
    )
    costs = {"review_cost": 0.2, "mistake_cost": {("fraud", "ok"): 12, "*": 0.5}}
    model = pickle.loads(pickle.dumps(SelectiveClassifier(LogisticRegression(), **costs).fit(x, y)))
    answers = pd.DataFrame({"label": model.predict(new), "accept": model.accept(new)})
    assert ((answers.label == "fraud") == (model.predict_proba(new)[:, 0] > 0.04)).all()
    assert cost_of(answers, truth) < 0.13
    model.calibrate(max_risk=0.1, max_miss={"fraud": 0.15}, review_cost="none")
    assert (model.predict(new) == model.estimator_.predict(new)).all()
    assert np.mean((model.accept(new) & (model.predict(new) == "ok"))[truth == "fraud"]) < 0.15


def test_a_table_of_labels_predictions_and_confidences_is_enough(tmp_path):
    random, file = np.random.default_rng(0), tmp_path / "llm.csv"
    labels, confidence = random.choice(["Refund", "Other"], 2000), random.integers(5, 11, 2000) * 10
    wrong = random.random(2000) < (100 - confidence) / 150
    other = np.where(
        random.random(2000) < 0.1, "Sorry!", np.where(labels == "Other", "refund", "other")
    )
    table = {
        "Label": labels,
        "Prediction": np.where(wrong, other, labels),
        "Confidence": confidence,
    }
    pd.DataFrame(table).to_csv(file, sep=";", index=False)
    flags = "calibrate", "--predictions", file, "--max-risk", 0.1
    found = cli_json(*flags)
    assert 70 < found["threshold"] < 80 and found["selective_risk"] == wrong[confidence > 70].mean()
    strict = cli_json(*flags, "--max-miss", "refund=0.025")
    assert strict["threshold"] > 80 > strict["class_thresholds"]["Refund"]
    figures = cli_json("evaluate", "--predictions", file, "--report", tmp_path / "report.html")
    assert figures["accuracy"] == 1 - wrong.mean() and figures["nll"] is figures["ece"] is None
    assert "Costs need each class's probability" in cli(*flags, *COSTS[:2], status=2).output


def test_a_table_of_tags_with_their_probabilities_is_certified(tmp_path):
    random = np.random.default_rng(0)
    chances = random.beta(0.15, 0.25, (1500, 2))
    labels = ["|".join(np.array(["b", "a"])[own]) for own in random.random((1500, 2)) < chances]
    table = pd.DataFrame(chances, columns=["p_b", "p_a"]).assign(label=labels)
    table.to_csv(file := tmp_path / "tags.csv", index=False)
    flags = "calibrate", "--predictions", file, "--max-risk", 0.05, "--accept"
    assert "Give each tag whose probability is at least 0." in cli(*flags, "tags").output
    whole = cli_json(*flags, "whole")
    sure = np.maximum(chances, 1 - chances).prod(axis=1) >= whole["threshold"]
    assert whole["coverage"] == sure.mean() > 0.3
