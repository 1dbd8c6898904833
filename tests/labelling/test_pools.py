"""Every kind of pool, with guesses too, and the command with its spreadsheets."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from keras_selcurr import InputError, LabellingProject
from keras_selcurr.data.sources.pool import list_pool
from keras_selcurr.labelling.checked import CheckedModel
from keras_selcurr.models.blend.guesses import GuessView
from keras_selcurr.models.blend.view import GuessCells, Layout
from keras_selcurr.runs.config.schema import DataSettings
from tests.helpers import (
    cli,
    cli_json,
    digit_images,
    only_views,
    problem_of,
    python,
    without_tensorflow,
    write_pictures,
)
from tests.labelling.pools import CLASSES, aside_in, begin, blobs, work
from tests.mixed import customers
from tests.text_preset import WORDS, write_preset

FLAGS = "--max-risk", 0.1, "--budget", 240, "--set", "method=solved", "--body", "identity"


def reviews(count, seed=0):
    random = np.random.default_rng(seed)
    truth = random.choice(WORDS[:2], count)
    return [" ".join([*random.choice(WORDS[2:], 9), word]) for word in truth], truth


@pytest.fixture
def begun(tmp_path, monkeypatch):
    """The project p, begun by the command from files here."""
    monkeypatch.chdir(tmp_path)
    blobs(1200)[0].to_csv("pool.csv", index=False)
    (tmp_path / "classes.txt").write_bytes("\ufeffant\tsmall\r\n\r\nBee fly \r\n=cat".encode())
    return cli("label", "p", "--data", "pool.csv", "--classes", "classes.txt", *FLAGS)


@pytest.mark.slow
def test_a_whole_project_goes_through_spreadsheets_as_people_save_them(begun, truth, stages):
    assert "0 of 240 answers" in begun.stdout and "480 are set aside" in begun.stderr
    savers = [
        lambda table: table.to_csv("a.csv", index=False) or "a.csv",
        lambda table: table.to_excel("a.xlsx", index=False) or "a.xlsx",
        lambda table: table.rename(columns=str.title).to_csv("a.csv", sep=";") or "a.csv",
    ]
    for turn in range(20):
        cli("label", "p", "--ask", 50, "--out", "q.csv")
        if not len(questions := pd.read_csv("q.csv")):
            break
        assert questions.truth.isna().all() and {"w", "z"} <= set(questions)
        typed = pd.Series(truth[questions.example]).str.upper().str.replace("=", "'=")
        filled = questions.assign(truth=typed).sample(frac=1, random_state=0)
        cli("label", "p", "--answers", savers[turn % 3](filled))
    summary = cli("label", "p", "--finish").stdout
    assert "95% confidence over all attempts" in summary and "only an estimate" in summary
    usual = LabellingProject(stages / "finished").labels()
    assert LabellingProject("p").labels().source.value_counts()["person"] == 240
    assert (LabellingProject("p").labels().label == usual.label).mean() > 0.95
    assert "Accepted" in cli("predict", "p/run", "pool.csv").stderr


def test_asking_and_answering_need_no_tensorflow(new, tmp_path):
    python(*without_tensorflow("label", new.path, "--ask", 3, "--out", tmp_path / "q.csv"))
    assert len(pd.read_csv(tmp_path / "q.csv")) == 3


def test_no_file_with_answers_is_written_over(begun):
    cli("label", "p", "--ask", 5, "--out", "q.csv")
    pd.read_csv("q.csv").assign(truth="ant").to_csv("q.csv", index=False)
    assert "not stored yet" in cli("label", "p", "--ask", 5, "--out", "q.csv", status=2).stderr
    assert "no questions" in cli("label", "p", "--ask", 5, "--out", "pool.csv", status=2).stderr
    assert (
        cli_json("label", "p", "--answers", "q.csv", "--ask", 5, "--out", "q.csv")["answers"] == 5
    )
    twice = pd.read_csv("q.csv").iloc[[0, 0]].assign(truth=["ant", "skip"])
    twice.to_csv("a.csv", index=False)
    assert "two answers" in cli("label", "p", "--answers", "a.csv", status=2).stderr


def test_a_pool_that_has_changed_is_noticed_and_one_that_has_moved_is_found(begun):
    project, pool = LabellingProject("p"), pd.read_csv("pool.csv")
    project.answer({project.ask(1).example[0]: "ant"})
    shutil.copy("pool.csv", "kept.csv")
    pool.to_csv("pool.csv", sep=";", decimal=",")  # only saved in another way
    assert len(project.ask(1)) == 1
    for changed, message in [
        (pool[1:], "had 1,200 inputs, and has 1,199"),
        (pool.assign(x=pool.x + (pool.index == 17)), "differ: 17"),
        (pool.drop(columns="x"), "has changed"),
    ]:
        changed.to_csv("pool.csv", index=False)
        assert message in cli("label", "p", "--finish", status=2).stderr
        with pytest.raises(InputError, match=message):
            project.ask(1)
    cli("label", "p", "--data", "kept.csv")
    assert cli_json("label", "p")["answers"] == 1


def test_the_same_command_goes_on_and_other_terms_are_refused(begun, tmp_path):
    again = "label", "p", "--data", "pool.csv", "--classes", "classes.txt", *FLAGS
    (tmp_path / "classes.txt").write_text("dog\nANT\n")
    assert cli_json(*again, "--budget", 300)["classes"] == [*CLASSES, "dog"]
    assert cli_json("label", "p")["budget"] == 300
    assert cli_json(*again, "--max-risk", 0.2)["max_risk"] == 0.2
    assert "began with delta 0.05" in cli(*again, "--delta", 0.2, status=2).stderr
    assert "--classes FILE" in cli("label", "other", "--data", "pool.csv", status=2).stderr
    assert "is not empty" in cli("label", ".", *again[2:], status=2).stderr


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"classes": ["a"]}, "at least 2 classes"),
        ({"budget": 2.5}, "whole number"),
        ({"max_risk": 5}, "write 0.05"),
        ({"guess_column": "llm"}, "names llm, which"),
        ({"guess_column": "w"}, "No guess in the column w"),
        ({"confidence_column": "w"}, "needs --guess-column"),
        ({"settings": {"epochs": 3, "body": "dense"}}, "frozen|trained"),
        ({"settings": {"method": "solved", "body": "tests.bodies:tiny"}}, "no code of your own"),
        ({"settings": {"data.label_column": "w"}}, "not among the classes"),
    ],
)
def test_bad_terms_are_refused_and_leave_nothing(tmp_path, terms, message):
    with pytest.raises(InputError, match=message):
        begin(tmp_path / "p", blobs(300)[0], **terms)
    assert not list(tmp_path.iterdir())


def test_every_form_of_pool_is_listed(tmp_path):
    def listed(source):
        named = str(source) if isinstance(source, Path) else source
        own = list_pool(named, DataSettings(), ["cat", "dog"])
        return own.kind, list(own.names), own.labels.tolist()

    write_pictures(tmp_path / "pictures", ("Dog", "unsorted"), 1)
    assert listed(tmp_path / "pictures") == ("image", ["Dog/0.png", "unsorted/0.png"], [1, -1])
    (tmp_path / "letters").mkdir()
    (tmp_path / "letters" / "a.md").write_text("Dear all")
    assert listed(tmp_path / "letters") == ("text", ["a.md"], [-1])
    (tmp_path / "t.txt").write_text("one\n\ntwo\n")
    (tmp_path / "t.csv").write_text("Our tickets\n\nid;Text;Label\n7;one;\n8;two;DOG\n")
    np.save(tmp_path / "x.npy", np.eye(2))
    np.savez(tmp_path / "x.npz", x=np.eye(2))
    for source in (tmp_path / "t.txt", ["one", "two"], pd.Series(["one", "two"], [5, 3])):
        assert listed(source) == ("text", ["0", "1"], [-1, -1])
    for source in (tmp_path / "x.npy", tmp_path / "x.npz"):
        assert listed(source) == ("vector", ["0", "1"], [-1, -1])
    assert listed(tmp_path / "t.csv") == ("text", ["0", "1"], [-1, 1])
    assert listed((["one", "two"], ["dog", "cat"])) == ("text", ["0", "1"], [1, 0])


@pytest.mark.slow
def test_texts_begin_from_the_names_of_the_classes(tmp_path):
    bert = {"body": str(write_preset(tmp_path / "bert"))}
    texts, truth = reviews(600)
    classes = {"good": "the film was good", "bad": ""}
    project = begin(tmp_path / "p", texts, classes=classes, budget=160, settings=bert)
    asked = work(project, truth)
    weights = next((tmp_path / "bert").glob("*.h5"))
    kept = weights.read_bytes()
    with h5py.File(weights, "r+") as stored:
        names = []
        stored.visit(names.append)
        for values in (stored[name] for name in names if isinstance(stored[name], h5py.Dataset)):
            values[:] += np.random.default_rng(0).normal(size=values.shape)
    with pytest.raises(InputError, match="no longer gives the features"):
        project.finish()
    weights.write_bytes(kept)
    assert asked.suggestions[0] and asked.text[0] == texts[int(asked.example[0])]
    run, (fresh, truth) = project.finish(), reviews(200, seed=1)
    answers = run.predict(fresh)
    assert answers.accept.mean() > 0.7 and (answers.label == truth)[answers.accept].mean() > 0.9


@pytest.mark.slow
def test_a_mixed_table_learns_how_far_to_trust_its_guesses(tmp_path, monkeypatch):
    """Nothing else tells the classes, and only the confident guesses are any good."""
    monkeypatch.setattr("keras_selcurr.models.blend.trees._FOLD_SECONDS", 0)  # they are slow

    def rows(count, seed):
        random, frame = np.random.default_rng(seed), customers(count, seed).drop(columns="label")
        truth, sure = random.choice(CLASSES, count), random.integers(0, 101, count)
        guess = np.where(sure > 50, truth, random.choice(CLASSES, count))
        guess = pd.Series(guess).str.upper().mask(random.random(count) < 0.03)
        return frame[["class", "signed", "noise"]].assign(LLM=guess, sure=sure), truth

    pool, truth = rows(1500, 0)
    guessing = {"guess_column": "llm", "confidence_column": "sure"}
    project = begin(tmp_path / "p", pool, budget=260, settings=None, **guessing)
    assert not {"LLM", "sure"} & set(work(project, truth, count=130))
    run, (fresh, truth) = project.finish(), rows(2000, 1)
    answers = run.predict(fresh)
    assert 0.25 < answers.accept.mean() < 0.6 and run.metrics["views"]["guess"] > 0.5
    assert (answers.label == truth)[answers.accept].mean() > 0.9
    export = run.export(tmp_path / "onnx", format="onnx")
    fresh.to_csv(tmp_path / "fresh.csv", index=False)
    exported = cli_json("predict", export, tmp_path / "fresh.csv")["predictions"]
    assert np.mean([row["accept"] for row in exported] == answers.accept) > 0.99
    assert "must bring their guesses" in cli("label", project.path, "--finish").stdout


def test_the_trust_follows_the_confidence_on_any_scale():
    random = np.random.default_rng(0)
    labels, sure = random.integers(0, 4, 2000), random.random(2000)
    guess = np.where(random.random(2000) < sure, labels, (labels + 1) % 4)
    where = GuessCells(0, 1, np.arange(4))

    def trust(confidence):
        cells = np.column_stack([guess, confidence]).astype(np.float32)
        view = GuessView(Layout(guess=where), None)
        view.fit(problem_of(cells, labels))
        return view.scores(cells).sum(axis=1)

    right = 1 / (1 + 3 * np.exp(-trust(sure)))
    assert np.abs(right - sure).mean() < 0.04
    np.testing.assert_allclose(trust(100 * sure - 7), trust(sure), atol=1e-4)
    for other in (sure**3, -sure):  # the edges of the levels are means, so they move a little
        assert np.corrcoef(trust(other), trust(sure))[0, 1] > 0.99


@pytest.mark.slow
def test_no_picture_is_labelled_by_a_model_that_learnt_its_own_guess(tmp_path, monkeypatch):
    pixels, digits = digit_images()
    (tmp_path / "in").mkdir()
    for row, picture in enumerate(pixels):
        Image.fromarray(picture).save(tmp_path / "in" / f"{row}.png")
    names = [f"in/{row}.png" for row in range(len(pixels))]
    pd.DataFrame({"image": names, "guess": digits}).to_csv(tmp_path / "pool.csv", index=False)
    by_heart = {"objective.width": 4, "objective.ridge": 1e-3}
    only_views(monkeypatch, "body", "guess")
    terms = {"classes": range(10), "budget": 200, "guess_column": "guess", "settings": by_heart}
    project = begin(tmp_path / "p", tmp_path / "pool.csv", **terms)
    planted, original = [], CheckedModel.__init__

    def misled(self, learner, attempt, learnt, *checks):
        """Give some pictures wrong guessed labels, which a model that has seen them repeats."""
        places = np.arange(attempt.people, len(learnt.rows))[::25]
        learnt.labels[places] = (learnt.labels[places] + 1) % 10
        planted.extend(learnt.rows[places])
        original(self, learner, attempt, learnt, *checks)

    monkeypatch.setattr(CheckedModel, "__init__", misled)
    while len(questions := project.ask(50)):
        project.answer({name: digits[names.index(name)] for name in questions.example})
    run, labels = project.finish(), project.labels()
    assert len(planted) > 20 and not aside_in(project)[planted].any()
    assert np.mean(run.predict(pixels[planted]).label != digits[planted].astype(str)) > 0.5
    kept = labels.iloc[planted].query("source == 'model'")
    assert len(kept) > 10 and (kept.label.astype(int) == digits[kept.index]).all()
    Image.fromarray(pixels[1]).save(tmp_path / "in" / "0.png")
    with pytest.raises(InputError, match="differ: in/0.png"):
        project.finish()
