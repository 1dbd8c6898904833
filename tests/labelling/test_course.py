"""A project that changes its target or its classes, and a run and labels that agree with it."""

import contextlib
import re
import shlex
import sqlite3

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import keras_selcurr
from keras_selcurr import InputError, LabellingProject, NotCertifiedError
from keras_selcurr.labelling.store import Store
from keras_selcurr.selection.rules.procedure import risk_bounds
from tests.helpers import cli, cli_json
from tests.labelling.pools import CLASSES, aside_in, begin, blobs, work


def assert_agree(project, path="run"):
    """The run gives the labels of the part set aside, and the file and the status have the same."""
    run, labels = keras_selcurr.load(project.path / path), project.labels()
    answers = run.predict(blobs(1200)[0])
    # A threshold can lie next to an input's own score, and then rounding decides.
    is_clear = ~np.isclose(answers.confidence, run.metrics["threshold"], atol=1e-5)
    own = aside_in(project) & (labels.source != "person") & is_clear
    assert ((labels.source == "model") == answers.accept)[own].all()
    assert (labels.label == answers.label)[own & answers.accept].all()
    written = pd.read_csv(project.path / "labels.csv", keep_default_na=False)
    assert written.label.str.lstrip("'").tolist() == labels.label.tolist()
    if certificate := run.metrics["certificate"]:
        assert certificate["max_risk"] == project.status["best"]["max_risk"]
    return run


def commands_in(text):
    return [shlex.split(line) for line in re.findall(r"selcurr-keras (label .*)", text)]


def test_no_check_is_spent_on_a_model_that_is_forecast_to_fail(tmp_path):
    pool, truth = blobs(1500, apart=1.5)
    project = begin(tmp_path / "p", pool, max_risk=0.03, budget=300)
    assert set(work(project, truth).kind) == {"teach"} and project.status["phase"] == "paused"
    first, *_, last = commands_in(cli("label", project.path, "--finish", status=3).stderr)
    assert "--max-risk" in first and "--check" in last
    cli(*first)
    work(project, truth, until="check")
    assert project.status["phase"] == "checking" and project.status["attempts"][0]["delta"] == 0.04


def test_a_target_that_changes_before_the_result_costs_nothing(ready, no_export):
    with pytest.raises(InputError, match="takes 321 checks or more"):
        ready.go_on(max_risk=0.01)
    with pytest.raises(InputError, match="write 0.15"):
        ready.go_on(max_risk=15)
    assert ready.status["max_risk"] == 0.1
    ready.go_on(max_risk=0.15)
    certificate = ready.finish().metrics["certificate"]
    assert (certificate["max_risk"], certificate["delta"]) == (0.15, 0.04)


def test_each_step_that_a_failure_suggests_works_and_a_later_target_is_paid_for(
    ready, asked, truth
):
    ready.answer(dict.fromkeys(asked.example[asked.kind == "check"][::10]))
    message = cli("label", ready.path, "--finish", status=3).stderr
    certain, *_, fresh = commands_in(message)
    assert "calibrate" not in message and "--again" in fresh
    for _ in range(2):
        status = cli_json(*certain)
    assert status["phase"] == "certified" and status["answers"] == 240
    run = assert_agree(ready)
    certificate, figures = run.metrics["certificate"], run.metrics["expected"]
    assert (certificate["max_risk"], certificate["delta"]) == (float(certain[-1]), 0.0025)
    assert (
        binom.cdf(figures["accepted_errors"], figures["accepted"], float(certain[-1])) <= 0.0025 / 4
    )
    assert f"that {status['best']['outcome']['coverage']:.0%} of the inputs" in message

    cli(*fresh)
    assert not set(work(ready, truth).example.astype(int)) & set(asked.example)
    ready.finish()
    assert ready.status["attempts"][1]["delta"] == 0.005
    assert_agree(ready)


def test_the_first_result_comes_back_with_its_target(finished, no_export):
    first = finished.finish().metrics
    finished.finish().calibrate(coverage=0.3)
    finished.go_on(max_risk=0.1)
    run = finished.finish()
    assert run.path.name == "run-2"
    assert [run.metrics[key] for key in ("threshold", "certificate")] == [
        first[key] for key in ("threshold", "certificate")
    ]


def test_the_bounds_hold_for_whichever_target_is_chosen_by_them():
    """The risk rises with the coverage, and a false bound at any place counts."""
    random, accepted = np.random.default_rng(0), np.arange(1, 201)
    chances = np.linspace(0.02, 0.3, 200)
    true, broken = np.cumsum(chances) / accepted, 0
    for _ in range(2000):
        errors = np.cumsum(random.random(200) < chances)
        bounds = risk_bounds(accepted[None], errors[None], 0.2)
        broken += any(bound < true[place] for place, bound in bounds.items())
    assert list(bounds) == [49, 99, 149, 199] and 0.03 < broken / 2000 < 0.2


def test_the_labels_follow_a_calibration_of_the_run(finished):
    before = finished.status["labels"]["model"]
    cli("calibrate", finished.path / "run", "--coverage", 0.4)
    assert_agree(finished)
    assert finished.status["labels"]["model"] < before / 1.5
    assert "promises no error rate" in cli("label", finished.path, "--finish").stdout
    finished.finish().calibrate(max_risk=0.3)
    assert_agree(finished)
    assert "one more try" in cli("label", finished.path, "--finish").stdout


@pytest.mark.slow
def test_an_int8_export_is_cut_on_the_projects_checks(finished, tmp_path):
    flags = "--format", "onnx", "--int8", "--out", tmp_path / "m"
    assert "at most 10%" in cli("export", finished.path / "run", *flags).stdout


@pytest.mark.parametrize("is_calibrated", [False, True])
def test_a_releases_finished_project_opens_and_follows_its_run(finished, is_calibrated, tmp_path):
    before = finished.labels()
    if is_calibrated:  # where its project cannot see it, as a release did not follow
        run = (finished.path / "run").rename(tmp_path / "run")
        cli("calibrate", run, "--max-risk", 0.3)
        run.rename(finished.path / "run")
    with contextlib.closing(sqlite3.connect(finished.path / "answers.sqlite")) as database:
        database.executescript(
            """ALTER TABLE questions DROP COLUMN stamp;
            DELETE FROM records WHERE name NOT IN ('format', 'pool', 'terms', 'attempts', 'plan');
            UPDATE records SET value = '1' WHERE name = 'format';
            UPDATE records SET value = json_remove(value, '$[0].max_risk', '$[0].reserve',
                '$[0].passed', '$[0].outcome.bounds') WHERE name = 'attempts';"""
        )
    project = LabellingProject(finished.path)
    assert project.labels().equals(before) and project.finish().path.name == "run"
    assert project.status["best"]["max_risk"] == (0.3 if is_calibrated else 0.1)


def test_the_last_sheet_which_is_empty_can_be_given_back(ready, tmp_path, no_export):
    cli("label", ready.path, "--ask", 5, "--out", tmp_path / "q.csv", "--encoding", "latin-1")
    assert cli_json("label", ready.path, "--answers", tmp_path / "q.csv", "--finish")["best"]


def test_a_new_name_reaches_the_run_and_leaves_its_certificate_as_it_is(finished, asked):
    before = finished.finish().metrics
    finished.add_class("dog")
    finished.answer({asked.example[0]: "dog"})
    for _ in range(2):
        cli("label", finished.path, "--rename", "ANT", "emmet", "--rename", "dog", "=cat")
    run = assert_agree(finished)
    assert run.classes == finished.status["classes"] == ["emmet", *CLASSES[1:]]
    assert [run.metrics[key] for key in ("threshold", "certificate")] == [
        before[key] for key in ("threshold", "certificate")
    ]
    finished.answer({asked.example[1]: "ant"})  # as an old sheet has it
    assert finished.labels().label[asked.example[:2]].tolist() == ["=cat", "emmet"]


def test_a_merge_cannot_mend_checks_whose_result_was_seen(ready, asked, truth, no_export):
    ready.add_class("ants")
    checks = asked.example[asked.kind == "check"]
    ready.answer(dict.fromkeys(checks[truth[checks] == "ant"], "ants"))
    with pytest.raises(NotCertifiedError):
        ready.finish()
    ready.rename_class("ants", "ant")
    ready.rename_class("ant", "emmet")  # which builds the run again
    assert ready.status["best"] is None and "ants" not in set(ready.labels().label)


def test_a_merge_sets_a_fixed_model_aside_only_if_asked_and_spends_no_delta(new, truth, no_export):
    checks = work(new, truth, until="check").query("kind == 'check'").example
    new.answer({example: truth[int(example)] for example in checks[:10]})
    merge = "label", new.path, "--rename", "ant", "Bee fly"
    assert "add --again" in cli(*merge, status=2).stderr and new.status["phase"] == "checking"
    cli(*merge, "--again", "--budget", 300)
    new.answer({checks.iloc[10]: "=cat"})  # someone still had it
    assert not set(work(new, truth).example) & set(checks)
    run = new.finish()
    assert run.classes == CLASSES[1:] and run.metrics["certificate"]["delta"] == 0.04


def test_removing_a_class_takes_the_certified_labels_away_only_if_asked(finished, asked, truth):
    with pytest.raises(InputError, match="with its certificate"):
        finished.remove_class("ant")
    finished.remove_class("ant", again=True)
    written = pd.read_csv(finished.path / "labels.csv")
    assert set(written.source) == {"person", "open"} and "ant" not in set(written.label)
    assert finished.status["answers"] == np.sum(truth[asked.example] != "ant")
    with contextlib.closing(Store(finished.path)) as store:
        assert set(store.get("before-change-1")) == set(
            map(str, asked.example[truth[asked.example] == "ant"])
        )
    with pytest.raises(InputError, match="at least 2 classes"):
        finished.remove_class("=cat")


def test_the_pools_own_labels_and_guesses_follow_the_classes(tmp_path, no_export, few_trees):
    """The columns say nothing, so only the guesses can certify."""
    pool, truth = blobs(1500, apart=0)
    classes = ["unused", *CLASSES]
    pool = pool.assign(guess=truth, label=np.where(np.arange(1500) < 30, truth, None))
    pool.to_csv(tmp_path / "pool.csv", index=False)
    (tmp_path / "classes.txt").write_text("\n".join(classes))
    flags = "--data", tmp_path / "pool.csv", "--classes", tmp_path / "classes.txt"
    flags += "--max-risk", 0.1, "--budget", 150, "--guess-column", "guess"
    cli("label", tmp_path / "p", *flags)
    cli("label", tmp_path / "p", "--remove", "unused", "--rename", "ant", "=cat")
    assert cli_json("label", tmp_path / "p", *flags)["classes"] == CLASSES[1:]
    project = LabellingProject(tmp_path / "p")
    asked = work(project, truth)
    project.finish()
    labels = project.labels().query("source != 'open'")
    assert np.sum(asked.kind == "teach") < 50 and len(labels) > 1000
    assert (labels.label == np.where(truth == "ant", "=cat", truth)[labels.index]).all()


def test_a_tag_is_merged_and_removed_within_its_sets(tmp_path):
    project = begin(tmp_path / "p", blobs(600)[0], classes=["a", "ab", "c", "d"], tags=True)
    examples = project.ask(3).example
    project.answer(dict(zip(examples, (["a", "c"], ["ab", "a"], ["d"]), strict=True)))
    project.rename_class("a", "c")
    project.remove_class("d")
    project.answer({examples[1]: "a|ab"})
    assert project.labels().label[examples.astype(int)].tolist() == ["c", "ab|c", ""]
