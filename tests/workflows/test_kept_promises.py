"""No command weakens a promise unasked, flatters it, or loses a run that has one."""

import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import keras_selcurr
from keras_selcurr.sklearn import SelectiveClassifier
from tests.helpers import cli, cli_json, job_for, snapshot

pytestmark = pytest.mark.usefixtures("no_export")
SOLVED = "--method", "solved"
GOAL = "--max-risk 0.15 --delta 0.02 --class-risk a=0.2 --class-risk c=0 --max-miss b=0.3"
COSTS = "--review-cost 0.4 --mistake-cost b:a=2"


def points(count, seed):
    random = np.random.default_rng(seed)
    places = random.integers(0, 3, count)
    x = (2.2 * np.eye(3)[places] + random.normal(size=(count, 3))).round(4)
    return pd.DataFrame(x, columns=[*"xyz"]).assign(label=np.array([*"abc"])[places])


@pytest.fixture
def here(made_once, tmp_path, monkeypatch):
    """Work beside a run with every kind of promise and costs, and one with a risk alone."""

    def make(folder):
        points(1500, 0).to_csv(data := folder / "data.csv", index=False)
        for name, flags in (("run", f"{GOAL} {COSTS}"), ("plain", "--max-risk 0.08")):
            cli("train", "--data", data, *SOLVED, *flags.split(), "--out", folder / name)

    monkeypatch.chdir(shutil.copytree(made_once("promises", make), tmp_path / "here"))
    monkeypatch.setattr("keras_selcurr.workflows.publish._can_recut", lambda *_: False)
    return tmp_path / "here"


def goal_of(run):
    metrics = keras_selcurr.load(run).metrics
    promise = {k: v for k, v in (metrics["certificate"] or {}).items() if k != "examples"}
    return promise | metrics.get("costs", {})


def test_what_calibrate_does_not_name_stays(here):
    expected = goal_of("run")
    assert len(expected) == 7
    for flags, changed in (
        ("--max-risk 0.2", {"max_risk": 0.2}),
        ("--class-risk B=0.25", {"class_risks": {"a": 0.2, "b": 0.25, "c": 0}}),
        ("--review-cost 0.5", {"review": 0.5}),
        ("--mistake-cost a:b=3", {"pairs": {"b:a": 2, "a:b": 3}}),
        ("--class-risk A=none --class-risk b=None", {"class_risks": {"c": 0}}),
        ("--mistake-cost B:A=none", {"pairs": {"a:b": 3}}),
    ):
        cli("calibrate", "run", *flags.split())
        assert goal_of("run") == (expected := expected | changed), flags
    keras_selcurr.load("run").calibrate(max_miss={"b": "none"}, review_cost="none")
    assert goal_of("run") == {"max_risk": 0.2, "delta": 0.02, "class_risks": {"c": 0}}


def test_a_coverage_is_refused_until_the_other_promises_are_removed_as_it_says(here):
    before = snapshot(here / "run")
    log = cli("calibrate", "run", "--coverage", 0.9, status=2).stderr
    assert snapshot(here / "run") == before
    removals = shlex.split(log.partition("or add ")[2].strip().removesuffix("."))
    assert cli_json("calibrate", "run", "--coverage", 0.9, *removals)["coverage"] >= 0.9
    assert goal_of("run") == {}


def test_the_rows_of_the_report_are_what_calibrate_gives(here):
    rows = [
        row for row in keras_selcurr.load("run").metrics["targets"] if row["threshold"] is not None
    ]
    assert len(rows) > 1
    for row in rows:
        given = cli_json("calibrate", "run", "--max-risk", row["max_risk"])
        assert [given[key] for key in ("threshold", "class_thresholds")] == [
            row["threshold"],
            row["class_thresholds"],
        ]
        assert keras_selcurr.load("run").metrics["test"]["coverage"] == row["coverage"]


def test_an_estimator_keeps_its_promises_too_also_after_a_refusal():
    data = points(900, 0)
    model = SelectiveClassifier(LogisticRegression(), max_risk=0.001, class_risk={"c": 0})
    with pytest.raises(keras_selcurr.NotCertifiedError):
        model.fit(data[[*"xyz"]], data.label)
    assert model.calibrate(max_risk=0.2).certificate_["class_risks"] == {"c": 0}
    assert "class_risks" not in model.calibrate(class_risk={"c": "none"}).certificate_


def test_an_uncertified_overwrite_leaves_the_run_in_use_and_keeps_the_new_model(here):
    mine = [here / "plain" / name for name in ("predictions/mine.csv", "saved_model/notes/a.txt")]
    for file in mine:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    before, train = snapshot(here / "plain"), ["train", *SOLVED, "--out", "plain", "--overwrite"]
    noisy = points(900, 1).assign(label=points(900, 2).label)
    noisy.to_csv("noisy.csv", index=False)
    goal = "--max-risk", 0.1, "--class-risk", "c=0"
    log = cli(*train, "--data", "noisy.csv", *goal, status=3).stderr
    assert before.items() <= snapshot(here / "plain").items()
    kept = log.rpartition("is kept in ")[2].partition(",")[0]
    assert cli_json("calibrate", kept, "--max-risk", 0.9)["certificate"]["class_risks"] == {"c": 0}

    cli("calibrate", "plain", "--max-risk", 0.1)
    cli(*train, "--data", "noisy.csv")
    assert keras_selcurr.load("plain").metrics["certificate"] is None
    assert [file.read_text() for file in mine] == ["mine", "mine"]


@pytest.mark.slow
@pytest.mark.parametrize("route", ["extra data", "added to the data"])
def test_a_week_whose_hard_inputs_were_learnt_cannot_certify(here, route):
    week = points(1500, 1)
    ordered = np.sort(week[[*"xyz"]].to_numpy())
    hard = week[ordered[:, 2] - ordered[:, 1] < 1]
    if route == "extra data":
        hard.to_csv("hard.csv", index=False)
        sources = "--data", "data.csv", "--extra-data", "hard.csv"
    else:
        pd.concat([points(1500, 0), hard]).to_csv("both.csv", index=False)
        sources = "--data", "both.csv"
    cli("train", *sources, *SOLVED, "--out", "next")
    week.sample(900, random_state=0).to_csv("sample.csv", index=False)
    calibrate = "calibrate", "next", "--max-risk", 0.1, "--skip-trained", "--data"
    assert "is no random sample" in cli(*calibrate, "sample.csv", status=2).stderr
    pd.concat([points(900, 2), hard[:2]]).to_csv("later.csv", index=False)
    assert cli_json(*calibrate, "later.csv")["certificate"]["max_risk"] == 0.1


def test_evaluate_leaves_out_what_trained_and_says_how_many(here):
    trained = keras_selcurr.load("plain").metrics["data"]["examples"]["train"]
    result = cli("evaluate", "plain", "--data", "data.csv")
    assert f"{trained:,} of these 1,500 examples are left out" in result.stderr
    assert f"of {1500 - trained:,} examples" in result.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "run, spoilt, reason",
    [
        ("plain", {"a": "b"}, "of the accepted answers are wrong, against at most 8%"),
        ("run", {"a": "c"}, "of the inputs accepted as a are wrong, against at most 20%"),
        ("run", {"a": "b"}, "that are truly b are accepted as another, against at most 30%"),
    ],
)
def test_evaluate_raises_an_alarm_where_a_promise_is_broken(here, run, spoilt, reason):
    fresh = points(800, 3)
    assert not keras_selcurr.load(run).evaluate(fresh)["alarm"]
    fresh.replace(spoilt).to_csv("later.csv", index=False)
    assert reason in cli("evaluate", run, "--data", "later.csv", status=4).stdout
    assert cli_json("evaluate", run, "--data", "later.csv", status=4)["alarm"]


@pytest.mark.parametrize("column", ["Status", "label"])
def test_the_named_label_column_stands_above_truth(tmp_path, column):
    table = points(90, 0).rename(columns={"label": column}).assign(Truth=["yes", "no"] * 45)
    table.to_csv(tmp_path / "t.csv", index=False)
    facts = job_for(tmp_path / "t.csv", label_column=column).facts
    assert (facts.classes, facts.features.names) == ([*"abc"], [*"xyz"])
