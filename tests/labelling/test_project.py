"""A project from Python: what is asked, what may teach, and what the promise rests on."""

import sqlite3

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import keras_selcurr
from keras_selcurr import InputError, LabellingProject, NotCertifiedError
from keras_selcurr.labelling.plan import Room, attempt_deltas, best_plan
from keras_selcurr.runs.folder import RunFolder
from tests.helpers import cli
from tests.labelling.pools import CLASSES, aside_in, begin, blobs, work


def checks_of(asked):
    return asked.example[asked.kind == "check"].astype(int).to_numpy()


def test_a_finished_project_has_an_ordinary_run_that_keeps_its_promise(finished):
    run, (fresh, truth) = finished.finish(), blobs(5000, seed=1)
    answers = run.predict(fresh)
    assert answers.accept.mean() > 0.6
    assert np.mean((answers.label != truth)[answers.accept]) < 0.1
    assert run.classes == CLASSES and run.metrics["certificate"]["delta"] == 0.04
    assert run.evaluate(fresh.assign(label=truth))["coverage"] == answers.accept.mean()
    assert "at most 10%" in (run.path / "report.html").read_text()
    threshold = run.metrics["threshold"]
    assert run.calibrate(max_risk=0.1, delta=0.04)["threshold"] == threshold
    assert run.calibrate(coverage=0.5)["coverage"] == pytest.approx(0.5, abs=0.01)


def test_labels_are_the_persons_or_the_runs_or_open(finished, asked, truth):
    labels, answers = finished.labels(), finished.finish().predict(blobs(1200)[0])
    assert labels.example.tolist() == list(map(str, range(1200)))
    assert set(np.flatnonzero(labels.source == "person")) == set(asked.example)
    assert (labels.label == truth)[labels.source == "person"].all()
    own = aside_in(finished) & (labels.source != "person")
    assert ((labels.source == "model") == answers.accept)[own].all()
    assert (labels.label == answers.label)[own & answers.accept].all()
    assert (labels.label[labels.source == "open"] == "").all()
    written = pd.read_csv(finished.path / "labels.csv", keep_default_na=False)
    assert written.label.tolist() == labels.label.str.replace("=", "'=").tolist()


def test_checks_come_last_from_the_part_set_aside_and_hide_the_model(ready, asked):
    is_check = asked.kind == "check"
    assert len(asked) == len(set(asked.example)) == 240 and is_check.is_monotonic_increasing
    assert (aside_in(ready)[asked.example] == is_check).all()
    assert (asked.suggestions[is_check] == "").all() and asked.suggestions[~is_check].iloc[-1]


def test_the_part_set_aside_teaches_nothing_even_without_labels(new, asked, truth, tmp_path):
    pool, aside = blobs(1200)[0], aside_in(new)
    pool[aside] = blobs(1200, seed=5, apart=9)[0][aside]
    taught = work(begin(tmp_path / "other", pool), truth, until="check").query("kind == 'teach'")
    assert taught.example.astype(int).tolist() == asked.example[asked.kind == "teach"].tolist()


def test_checks_change_neither_the_model_nor_what_is_said_until_they_are_locked(
    ready, finished_run, asked, truth
):
    before, some = ready.status, checks_of(asked)[:3]
    ready.answer(dict.fromkeys(some, "none"))
    assert ready.status == before
    ready.answer({row: truth[row] for row in some[1:]})
    fresh = blobs(50, seed=2)[0]
    ours, usual = ready.finish().predict(fresh), finished_run.predict(fresh)
    np.testing.assert_allclose(ours.probabilities, usual.probabilities, atol=1e-6)
    with pytest.raises(InputError, match="locked as none of these"):
        ready.answer({some[1]: truth[some[1]], some[0]: truth[some[0]]})
    ready.answer({some[1]: truth[some[1]]})  # the same again, as from an old spreadsheet


@pytest.fixture
def finished_run(stages):
    return keras_selcurr.load(stages / "finished" / "run")


@pytest.mark.parametrize("answer", [None, "none of these", "dog"])
def test_a_check_with_no_known_class_is_a_mistake(ready, asked, answer, no_export):
    ready.add_class("dog")
    ready.answer(dict.fromkeys(checks_of(asked)[::4], answer))
    with pytest.raises(NotCertifiedError, match="No threshold.*raise --budget"):
        ready.finish()
    assert ready.status["phase"] == "spent" and not len(ready.ask())
    assert "model" not in set(pd.read_csv(ready.path / "labels.csv").source)


def test_going_on_takes_fresh_checks_and_a_smaller_delta(ready, asked, truth, no_export):
    ready.answer(dict.fromkeys(checks_of(asked)[::4]))
    with pytest.raises(NotCertifiedError):
        ready.finish()
    ready.go_on(budget=480)
    again = work(ready, truth)
    assert not set(again.example.astype(int)) & set(asked.example) and len(again) <= 240
    run = ready.finish()
    assert run.metrics["certificate"]["delta"] == 0.005
    trained = np.load(run.path / "trained_on.npz")["hashes"]
    hashes = np.load(ready.path / "pool.npz")["hashes"]
    assert not np.isin(hashes[checks_of(again)], trained).any()
    assert np.isin(hashes[checks_of(asked)[1::4]], trained).all()


def test_all_attempts_together_spend_less_than_delta():
    assert 0.0499 < sum(sum(attempt_deltas(0.05, attempt)) for attempt in range(1, 30)) <= 0.05


def test_a_worse_attempt_leaves_the_run_as_it_is(finished, truth):
    before = finished.finish().metrics
    with pytest.raises(InputError, match="raise --budget"):
        finished.go_on(again=True)
    finished.go_on(budget=400, again=True, check=True)
    while len(questions := finished.ask(500)):
        assert set(questions.kind) == {"check"}
        finished.answer(dict.fromkeys(questions.example))
    assert finished.finish().metrics == before and finished.status["best"]["number"] == 1


def test_finishing_early_spends_nothing(new, truth):
    with pytest.raises(NotCertifiedError, match="Nothing is checked yet"):
        new.finish()
    work(new, truth, until="check")
    with pytest.raises(NotCertifiedError, match="checks are not answered"):
        new.finish()
    assert not new.status["attempts"][0]["locked"] and not (new.path / "run").exists()


@pytest.mark.slow
def test_only_the_surest_are_checked_where_few_can_be_accepted(tmp_path):
    pool, truth = blobs(4000, apart=1.7)
    project = begin(tmp_path / "p", pool, budget=500)
    checks, run = checks_of(work(project, truth)), project.finish()
    figures = run.metrics["validation"]
    assert figures["examples"] == len(checks) and figures["unasked"] > 30
    assert run.metrics["certificate"]["examples"] == len(checks)
    stored = np.load(run.path / "predictions" / "validation.npz")
    accepted = stored["confidence"] >= run.metrics["threshold"]
    assert not (accepted & stored["unasked"]).any() and figures["coverage"] == accepted.mean()
    wrong = (run.predict(pool).label != truth)[stored["examples"][accepted].astype(int)]
    assert binom.cdf(wrong.sum(), len(wrong), 0.1) <= 0.04
    # However loose the target, what no one has checked is never accepted.
    loosest = run.calibrate(max_risk=0.9)["threshold"]
    assert stored["confidence"][stored["unasked"]].max() < loosest
    fresh, truth = blobs(20_000, seed=1, apart=1.7)
    answers = run.predict(fresh)
    assert answers.accept.mean() == pytest.approx(1 - stored["unasked"].mean(), abs=0.08)


def test_after_the_certificate_come_the_open_inputs(finished, truth):
    assert not len(finished.ask())  # the budget is spent
    finished.go_on(budget=10_000)
    before, metrics = finished.labels(), finished.finish().metrics
    asked = work(finished, truth)
    assert set(asked.example) == set(before.example[before.source == "open"]) != set()
    own = before.example[before.source == "model"].iloc[0]
    finished.answer({own: "none"})
    labels = finished.labels().set_index("example")
    assert "open" not in set(labels.source) and labels.label[own] == "none of these"
    assert finished.finish().metrics == metrics


def test_two_people_get_different_questions_and_unanswered_ones_come_again(new, truth):
    first, second = new.ask(30), LabellingProject(new.path).ask(30)
    assert len({*first.example, *second.example}) == 60
    new.answer(first.assign(truth=truth[first.example.astype(int)]))
    rest = work(new, truth)
    assert set(second.example) <= set(rest.example) and new.status["answers"] == 240


def test_answers_are_stored_all_or_none_and_in_any_spelling(new):
    a, b, c, d = new.ask(4).example
    unasked = str(np.flatnonzero(aside_in(new))[0])
    for wrong, message in [
        ({b: "bea fly"}, "Did you mean Bee fly"),
        ({"1200": "ant"}, "no example 1200"),
        ({unasked: "ant"}, "has not been asked"),
    ]:
        with pytest.raises(InputError, match=message):
            new.answer({a: "ant"} | wrong)
    assert new.status["answers"] == 0
    new.answer({int(a): " BEE_FLY", float(b): "Skip", c: "None", d: np.nan})
    labels = new.labels().set_index("example").label
    assert labels[[a, b, c, d]].tolist() == ["Bee fly", "", "none of these", ""]
    assert new.status["answers"] == 3


def test_inputs_of_no_class_and_a_new_class_are_learnt(tmp_path):
    pool, truth = blobs(1500, apart=4)
    pool.loc[:299, ["w", "x", "y"]] -= 6
    truth[:300] = "none"
    project = begin(tmp_path / "p", pool, classes=CLASSES[:2], budget=300)
    project.add_class("=cat")
    work(project, truth)
    run, labels = project.finish(), project.labels()
    assert run.classes == [*CLASSES, "none of these"] and not run.predict(pool[:300]).accept.any()
    assert set(labels.label[labels.source == "model"]) == set(CLASSES)
    assert run.metrics["certificate"]["class_risks"] == {"none of these": 0}
    assert RunFolder(run.path).config().class_risk == {"none of these": 0}


def test_labels_that_the_pool_has_teach_and_never_certify(tmp_path, no_export):
    pool, truth = blobs(1200)
    project = begin(
        tmp_path / "p", pool.assign(label=np.where(np.arange(1200) < 400, truth, None)), budget=130
    )
    asked = work(project, truth)
    assert asked.example.astype(int).min() >= 400 and np.mean(asked.kind == "check") > 0.6
    stored = np.load(project.finish().path / "predictions" / "validation.npz")
    assert stored["examples"].astype(int).min() >= 400
    assert "like the pool's unlabelled ones" in cli("label", project.path, "--finish").stdout


def test_a_pool_of_wrong_labels_is_checked_anew(tmp_path, no_export):
    pool, truth = blobs(1200)
    swapped = pd.Series(truth).replace({"ant": "=cat", "=cat": "ant"})
    project = begin(tmp_path / "p", pool.assign(label=swapped), budget=100)
    assert set(work(project, truth).kind) == {"check"}
    with pytest.raises(NotCertifiedError):
        project.finish()


def test_copies_that_do_not_recur_cannot_carry_a_promise(tmp_path, no_export):
    """Labels are noise, so a model is right only on copies of what it has learnt."""
    pool, truth = blobs(90, apart=0)
    rows = np.tile(np.arange(90), 25)
    project = begin(tmp_path / "p", pool.iloc[rows], max_risk=0.2, budget=500)
    work(project, truth[rows])
    with pytest.raises(NotCertifiedError):
        project.finish()


def test_a_stock_input_counts_as_often_as_it_comes(tmp_path, capsys, no_export):
    """A quarter of the pool is one typical ant. Counted once, its mistakes would pass."""
    pool, truth = blobs(1200, apart=5)
    pool.loc[:299], truth[:300] = [5.0, 0, 0, 0], "ant"
    project = begin(tmp_path / "p", pool, max_risk=0.05, budget=300)
    assert "25% of the pool are repeats of the examples 0." in capsys.readouterr().err
    asked = work(project, truth)
    assert np.sum((asked.example.astype(int) < 300) & (asked.kind == "teach")) <= 1
    checks = checks_of(asked)
    stock = checks[checks < 300]
    assert len(stock) > len(checks) / 8
    project.answer(dict.fromkeys(stock[1::2], "=cat"))
    with pytest.raises(NotCertifiedError, match=f"No threshold.* from {len(checks)} examples"):
        project.finish()


def test_a_group_stays_whole_and_gives_one_check(tmp_path):
    pool, truth = blobs(1500)
    groups = np.arange(1500) // 3
    project = begin(tmp_path / "p", pool.assign(group=groups), budget=200)
    checked = groups[checks_of(work(project, truth))]
    assert len(set(checked)) == len(checked)
    assert not set(groups[aside_in(project)]) & set(groups[~aside_in(project)])


@pytest.mark.slow
def test_with_no_budget_it_stops_by_itself(tmp_path, no_export):
    pool, truth = blobs(3000)
    project = begin(tmp_path / "p", pool, budget=None)
    assert 100 < len(work(project, truth)) < 700
    assert "more are not worth it" in cli("label", project.path, "--check").stdout
    project.finish()
    assert np.mean(project.labels().source == "model") > 0.5


def test_answers_of_one_class_end_with_a_reason(new):
    work(new, ["ant"] * 1200)
    with pytest.raises(NotCertifiedError, match="answers of two classes"):
        new.finish()


def test_a_budget_that_cannot_do_is_named_at_the_start(tmp_path, capsys):
    pool = blobs(1200)[0]
    with pytest.raises(InputError, match="cannot reach.*at least 321 checks"):
        begin(tmp_path / "p", pool, max_risk=0.01)
    with pytest.raises(InputError, match="at least 29 checks.*can set aside 24"):
        begin(tmp_path / "p", pool[:40])
    assert not list(tmp_path.iterdir())
    begin(tmp_path / "p", pool, budget=60)
    assert "unlikely to reach" in capsys.readouterr().err


def test_the_plan_teaches_more_where_the_model_is_still_learning():
    room = Room(0.05, 0.04, 1200, 800, checkable=3000, distinct=1, pool=9000, teachable=5000)
    doubts = np.linspace(0.01, 0.75, 50) ** 3
    steep, flat = (best_plan(room, doubts, 400, slope, 0) for slope in (1, 0.01))
    assert flat.teaching == 0 < steep.teaching and steep.teaching + steep.checks == 800
    assert steep.coverage_now == pytest.approx(flat.coverage)
    assert steep.coverage_now < steep.coverage < steep.coverage_after


def test_a_damaged_or_newer_project_is_named(new):
    with sqlite3.connect(new.path / "answers.sqlite") as database:
        database.execute("UPDATE records SET value = '3' WHERE name = 'format'")
    assert "Upgrade keras-selcurr" in cli("label", new.path, "--finish", status=2).stderr
    (new.path / "answers.sqlite").write_bytes(b"no database" * 500)
    assert "is damaged" in cli("label", new.path, "--finish", status=2).stderr
