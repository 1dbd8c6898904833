"""--hierarchy and --guess-column through the commands, against fresh data."""

import html
import io
import json
import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest

import keras_selcurr
from keras_selcurr.data.columns.words import FIRST_CODE
from tests.helpers import cli, cli_json, write_pictures
from tests.workflows.test_numbers import job_of

pytestmark = pytest.mark.usefixtures("few_trees")
CLASSES = np.array(["=cards > lost", "=cards > stolen", "loans > new", "loans > late", "other"])


def tickets(count, seed, rare=0):
    """A row shows its department well, and its intent only in part. The guess knows more."""
    random = np.random.default_rng(seed)
    labels = random.integers(5, size=count)
    x, y = np.array([labels // 2 * 4.5, labels % 2 * 1.2]) + random.normal(size=(2, count))
    is_sure = random.random(count) < 0.6
    guesses = np.where(
        is_sure | (random.random(count) < 0.3), labels, random.integers(5, size=count)
    )
    frame = pd.DataFrame({"x": x, "y": y, "llm": CLASSES[guesses], "sure": 50 + 40 * is_sure})
    frame = frame.round(3).assign(label=CLASSES[labels])
    frame.loc[: rare - 1, ["llm", "label"]] = "loans > rare"
    return pd.concat([frame, frame[rare : count // 20]], ignore_index=True)


def predicted(model, file, *flags):
    answers = pd.read_csv(io.StringIO(cli("predict", model, file, *flags).stdout))
    return answers.assign(label=answers.label.str.lstrip("'"))


def wrong_at(level, answers, truth):
    """The rows that reach a level, and whether each is wrong there."""
    rows = answers.accept & (answers.level >= level)
    given, true = (cells[rows].str.split(" > ").str[:level] for cells in (answers.label, truth))
    return given != true


@pytest.fixture(scope="module")
def folder(made_once):
    def make(folder):
        table = tickets(1600, 0, rare=4)
        table.loc[10:30, "label"] = table.label[10:31].str.replace(" > ", ">")
        table.to_csv(folder / "train.csv", index=False)
        tickets(1500, 1).to_csv(folder / "fresh.csv", index=False)
        flags = "--hierarchy", " > ", "--guess-column", "LLM", "--confidence-column", "sure"
        flags += "--max-risk", 0.05, "--delta", 0.01, "--out", folder / "run"
        said = cli("train", "--data", folder / "train.csv", *flags).output
        (folder / "said.txt").write_text(said)
        cli("export", folder / "run", "--out", folder / "onnx", "--format", "onnx", "--int8")

    return made_once("parents", make)


def test_each_level_keeps_its_promise_and_every_figure_is_that_of_the_answers(folder):
    answers, truth = predicted(folder / "run", folder / "fresh.csv"), tickets(1500, 1).label
    assert list(answers) == ["input", "label", "level", "confidence", "accept"]
    assert answers.level.equals(answers.label.str.count(">") + 1)
    at_parent = ~answers.label.isin([*CLASSES, "loans > rare"])
    assert set(answers.label[at_parent]) == {"=cards", "loans"} and answers.accept[at_parent].all()
    figures = cli_json("evaluate", folder / "run", "--data", folder / "fresh.csv")
    for own in figures["levels"]:
        wrong = wrong_at(own["level"], answers, truth)
        assert (own["accepted"], own["accepted_errors"]) == pytest.approx(
            (len(wrong), wrong.sum()), abs=2
        )
        assert wrong.mean() < 0.05 and len(wrong) > 400
    assert figures["levels"][0]["at_parent"] == pytest.approx(at_parent.sum(), abs=2)
    about = json.loads((folder / "onnx/selcurr.json").read_text())
    promises = about["promises"]
    assert about["parents"] == ["=cards", "loans"]
    assert "at most 5% of the answers that reach level 2" in promises[1]
    said, report = ((folder / name).read_text() for name in ("said.txt", "run/report.html"))
    assert promises[0] in said and "that stop at a parent" in said and "How deep" in report


def test_an_export_stops_at_the_same_parents_and_lists_the_classes_below(folder):
    own = predicted(folder / "run", folder / "fresh.csv")
    answers = predicted(folder / "onnx", folder / "fresh.csv", "--top", 3)
    assert (answers[["label", "level", "accept"]] != own[["label", "level", "accept"]]).any(
        axis=1
    ).sum() < 15
    loans = answers[answers.label == "loans"]
    assert loans.label_2.str.startswith("loans > ").all()
    assert (loans.probability >= loans.probability_2).all()


def test_the_monitor_watches_each_level_and_takes_a_parent_for_the_truth(folder, tmp_path):
    answers, truth = predicted(folder / "onnx", folder / "fresh.csv"), tickets(1500, 1).label
    typed = truth.where(answers.level > 1, truth.str.split(" > ").str[0]).str.replace(" > ", ">")
    answers.assign(truth=typed.str.upper()).to_csv(file := tmp_path / "a.csv", index=False)
    found = cli_json("monitor", folder / "onnx", file, "--steer")
    errors = [wrong_at(level, answers, truth).sum() for level in (1, 2)]
    assert [own["errors"] for own in found["levels"]] == errors and not found["alarm"]
    assert "--hierarchy is not steered" in found["steering"]["not_steered"][0]
    answers.assign(truth=truth.str.replace("lost", "blocked")).to_csv(file, index=False)
    alarms = cli_json("monitor", folder / "onnx", file, status=4)["alarms"]
    assert [(alarm["kind"], alarm["class"]) for alarm in alarms] == [("level-risk", "2")]


def test_a_new_goal_moves_every_level_and_what_the_guesses_add(folder, tmp_path):
    run = keras_selcurr.load(shutil.copytree(folder / "run", tmp_path / "run"))
    before, rows = run.metrics, tickets(1500, 1)
    assert (
        before["views"]["guess"] > 0.1
        and "1,000 guesses automate" in (folder / "said.txt").read_text()
    )
    # With no guess, 0.6 of a deviation lies between each of two intents and their boundary.
    assert before["test"]["accuracy"] - 0.08 > before["without_guesses"]["accuracy"] > 0.68
    run.calibrate(coverage=0.5)
    assert run.predict(rows).accept.mean() == pytest.approx(0.5, abs=0.07)
    assert run.metrics["without_guesses"]["coverage"] == pytest.approx(0.5, abs=0.1)
    for goal in ({"max_risk": 0.1, "class_risk": {"other": 0.05}}, {"segment_column": "x"}):
        with pytest.raises(keras_selcurr.InputError, match="parents of --hierarchy"):
            run.calibrate(**goal)


def test_the_model_knows_a_rare_guess_and_stores_nothing_of_its_rows(folder):
    guess = json.loads((folder / "run/run.json").read_text())["columns"][2]
    assert "loans > rare" in guess["categories"][len(guess["shares"]) - FIRST_CODE :]


def test_what_cannot_take_parents_or_guesses_says_so_before_any_work(folder, tmp_path):
    table = tickets(100, 0)
    table.assign(label=table.label.replace("other", "other > ")).to_csv(tmp_path / "gap.csv")
    data = "--data", folder / "train.csv"
    for flags, cause in (
        ((*data, "--hierarchy", "/"), "no label"),
        (("--data", tmp_path / "gap.csv", "--hierarchy", " > "), "an empty part"),
        ((*data, "--hierarchy", ">", "--review-cost", 1), "parents of --hierarchy"),
        ((*data, "--hierarchy", ">", "--segment-column", "sure"), "parents of --hierarchy"),
        ((*data, "--guess-column", "lllm"), "Did you mean llm"),
        ((*data, "--guess-column", "sure"), "No guess in the column"),
        ((*data, "--guess-column", "label"), "another role"),
        ((*data, "--confidence-column", "sure"), "needs --guess-column"),
        ((*data, "--guess-column", "llm", "--fine-tune"), "default blend"),
        (("--data", write_pictures(tmp_path / "p"), "--guess-column", "llm"), "needs a table"),
    ):
        assert cause in cli("train", *flags, "--out", tmp_path / "run", status=2).output
        assert not (tmp_path / "run").exists()
    file = folder / "run/predictions/test.npz"
    assert (
        "Calibrate the run"
        in cli("calibrate", "--predictions", file, "--max-risk", 0.1, status=2).output
    )


def test_the_reports_audit_command_runs(folder, tmp_path, monkeypatch):
    command = re.search("selcurr-keras (audit [^<]*)", (folder / "run/report.html").read_text())
    monkeypatch.chdir(tmp_path)
    assert "in 6 classes" in cli(*shlex.split(html.unescape(command[1]))).output


def test_a_text_is_read_with_its_guess_and_no_other_column(tmp_path, capsys):
    table = tickets(60, 0).assign(text=[f"ticket number {n}" for n in range(63)])
    table.to_csv(tmp_path / "t.csv", index=False)
    job = job_of(tmp_path / "t.csv", guess_column="llm", body="minilm")
    assert "and not x, y, sure." in capsys.readouterr().err
    assert [(c.name, c.kind) for c in job.facts.columns] == [("text", "text"), ("llm", "category")]
