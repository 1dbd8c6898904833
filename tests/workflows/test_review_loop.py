"""Predict with the tickets' ids, let people answer the abstentions, retrain and compare."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

import keras_selcurr
from keras_selcurr.runs.folder import RunFolder
from tests.data.test_table_formats import WRITERS, saved
from tests.helpers import cli, cli_json, job_for, write_pictures

CENTRES = {"a": (0, 0, 3), "b": (0, 3, 0), "c": (3, 0, 0), "new": (-4, -4, -4)}
FEATURES = ["x", "y", "z"]
SOLVED = ["--method", "solved", "--max-risk", "0.1"]


def points(count, classes="abc", seed=0):
    labels, random = np.resize(list(classes), count), np.random.default_rng(seed)
    values = np.array([CENTRES[label] for label in labels]) + random.normal(size=(count, 3))
    return pd.DataFrame(values.round(4), columns=FEATURES).assign(label=labels)


def rows_of(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.fixture(scope="module")
def weeks(tmp_path_factory):
    """Last week's run, and this week's, which has learnt from predict's own output."""
    folder = tmp_path_factory.mktemp("weeks")
    points(600).to_csv(folder / "data.csv", index=False)
    cli("train", "--data", folder / "data.csv", "--out", folder / "last", *SOLVED)
    new = points(80, ["a", "b", "c", "new"], 1)
    new.to_csv(folder / "new.csv", index=False)
    keep = [f"--keep={name}" for name in FEATURES]
    cli("predict", folder / "last", folder / "new.csv", *keep, "--out", folder / "answers.csv")
    answers = pd.read_csv(folder / "answers.csv").assign(Truth=new.label[:60].str.upper())
    answers.replace("NEW", "new").to_excel(folder / "reviewed.xlsx", index=False)
    flags = ["--extra-data", folder / "reviewed.xlsx", "--out", folder / "this", *SOLVED]
    return folder, cli("train", "--data", folder / "data.csv", *flags)


@pytest.mark.slow
def test_extra_examples_train_and_do_nothing_else(weeks):
    last, this = (RunFolder(weeks[0] / name) for name in ("last", "this"))
    assert this.facts().examples["train"] == last.facts().examples["train"] + 60
    for split in ("validation", "test"):
        assert this.facts().fingerprints[split] == last.facts().fingerprints[split]
    assert (
        this.record().as_json()["certificate"]["examples"]
        == last.record().as_json()["certificate"]["examples"]
    )
    guide = this.out_of_fold().names
    assert guide.tolist() == last.out_of_fold().names.tolist()
    assert "20 rows of" in weeks[1].stderr and "(60 of them extra)" in weeks[1].stderr


def test_a_new_class_is_learnt_and_said_to_be_unmeasured(weeks):
    folder, result = weeks
    answers = keras_selcurr.load(folder / "this").predict(points(20, ["new"], 2))
    assert set(answers.label) == {"new"} and answers.accept.mean() > 0.5
    assert "new classes: new (15)" in result.stderr
    for shown in (result.stdout, (folder / "this/report.html").read_text()):
        assert "Only the extra data has new" in shown


def test_resuming_knows_the_extra_data(weeks):
    assert "already finished" in cli("train", "--out", weeks[0] / "this", "--resume").stderr
    flags = ["--out", weeks[0] / "this", "--resume", "--extra-data", weeks[0] / "new.csv"]
    assert "the train data differs" in cli("train", *flags, status=2).stderr


def test_the_two_weeks_stand_side_by_side(weeks):
    runs = weeks[0] / "last", weeks[0] / "this"
    last, this = cli_json("compare", *runs)["rows"]
    assert last["arm"] == "solved data.extra_sources=none" and last["verdict"] is None
    assert this["arm"] == "solved data.extra_sources=reviewed.xlsx"
    gain = this["on_examples"]["coverage"]
    assert gain["mean"] == pytest.approx(this["coverage"]["mean"] - last["coverage"]["mean"])
    assert gain["interval"][0] <= 0 <= gain["interval"][1] and this["verdict"] == "unclear"
    assert "the difference is within chance" in cli("compare", *runs).stdout


def test_copies_and_groups_of_held_out_examples_never_train(tmp_path, capsys):
    data = points(90).assign(group=np.arange(90) // 3)
    data.to_csv(tmp_path / "data.csv", index=False)
    alone = job_for(tmp_path / "data.csv").splits
    tested, trained = (data.iloc[int(part.names[0])] for part in (alone.test, alone.train))
    extra = points(4, seed=1).assign(group=[tested.group, trained.group, 77, 78], split="test")
    extra.loc[3, FEATURES] = tested[FEATURES]
    extra.to_csv(tmp_path / "extra.csv", index=False)
    train = job_for(tmp_path / "data.csv", extra_data=tmp_path / "extra.csv").splits.train
    assert train.names.tolist() == [*alone.train.names, "extra-1:1", "extra-1:2"]
    assert train.groups[-2] == train.groups[0] and train.groups[-1] not in train.groups[:-1]
    np.testing.assert_allclose(train.inputs[np.array([-1, 0])][0], extra[FEATURES].loc[2], 1e-6)
    assert "2 extra examples are left out (extra-1:0, extra-1:3)" in capsys.readouterr().err


def test_reviewed_texts_come_back_as_they_were_typed(tmp_path, capsys):
    texts = pd.DataFrame(
        {"Message": [f"text {i}" for i in range(30)], "topic": ["refund", "b"] * 15}
    )
    texts.assign(votes_refund=[3, 1] * 15, votes_b=2).to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "answers.csv").write_text(
        "input,label,confidence,accept,truth\n'=1+1,b,0,False,refunds\nno,b,0,False,?\n"
    )
    settings = {"data.text_column": "Message", "label_column": "topic"}
    job = job_for(tmp_path / "data.csv", settings, extra_data=[tmp_path / "answers.csv"])
    train = job.splits.train
    assert (train.inputs[-1], job.facts.classes[train.labels[-1]]) == ("=1+1", "refunds")
    assert train.votes[-1].tolist() == [0, 0, 1] and not train.votes[:-1, 2].any()
    assert "refunds (1; or is it refund?)" in capsys.readouterr().err


def test_pictures_and_arrays_can_be_extra(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pictures(tmp_path / "data")
    write_pictures(tmp_path / "more", ("cat", "owl"), 2, (20, 20), seed=1)
    (tmp_path / "out").mkdir()
    answers = tmp_path / "out/answers.csv"
    answers.write_text("input,label,confidence,accept,truth\nmore/owl/0.png,cat,0,False,owl\n")
    job = job_for("data", extra_data=["more", answers])
    assert job.facts.classes == ["cat", "dog", "owl"] and job.facts.extra.examples == 5
    assert job.splits.train.inputs[:].shape[1:] == (12, 12, 3)
    assert job.splits.train.hashes[-1] == job.splits.train.hashes[-3]


@pytest.mark.parametrize("several", [False, True])
def test_extra_data_in_memory(tmp_path, monkeypatch, several):
    def stop(run, fitter, shared):
        raise StopIteration(fitter.job.facts.extra.examples)

    monkeypatch.setattr("keras_selcurr.workflows.fit.fit_into", stop)
    pair = points(6, seed=1)[FEATURES].to_numpy(), list("abcabc")
    extra = [pair, points(5, seed=2)] if several else pair
    with pytest.raises(StopIteration, match="11" if several else "6"):
        keras_selcurr.train(data=points(60), extra_data=extra, out=tmp_path / "run")


@pytest.mark.parametrize(
    "content, message",
    [
        ("x,y,z,label\n1,2,3,\n", "No row of"),
        ("input,label,confidence,accept,truth\n0,a,1,True,b\n", "Give predict a --keep for each"),
        ("x,y,z\n1,2,3\n", "needs a header with label"),
    ],
)
def test_extra_data_that_cannot_serve_is_refused(weeks, tmp_path, content, message):
    (tmp_path / "e.csv").write_text(content)
    flags = ["--extra-data", tmp_path / "e.csv", "--out", tmp_path / "run"]
    assert message in cli("train", "--data", weeks[0] / "data.csv", *flags, status=2).stderr
    assert not (tmp_path / "run").exists()


def test_top_gives_the_likeliest_classes_in_order(weeks):
    run, new = weeks[0] / "this", weeks[0] / "new.csv"
    plain, result = rows_of(cli("predict", run, new)), cli("predict", run, new, "--top", 9)
    top, model = pd.read_csv(io.StringIO(result.stdout)), keras_selcurr.load(run)
    assert list(plain[0]) == ["input", "label", "confidence", "accept"]
    assert list(top)[4:8] == ["probability", "foreign", "label_2", "probability_2"]
    assert list(top)[-1] == "probability_4" and "has 4 classes" in result.stderr
    probabilities = model.predict(pd.read_csv(new)).probabilities
    order = np.argsort(-probabilities, axis=1)
    assert (top.filter(like="label").to_numpy() == np.array(model.classes)[order]).all()
    np.testing.assert_allclose(top.filter(like="probability"), -np.sort(-probabilities), 1e-5)


@pytest.mark.parametrize("suffix", WRITERS)
def test_kept_columns_stay_as_typed_and_stay_text(weeks, tmp_path, suffix):
    table = points(3).assign(Ticket=["007", "=HYPERLINK(1)", "@a"])
    keep = ["--keep", "ticket", "--keep", "label", "--keep", "x"]
    rows = rows_of(cli("predict", weeks[0] / "last", saved(table, tmp_path, suffix), *keep))
    assert [row["ticket"] for row in rows] == ["007", "'=HYPERLINK(1)", "'@a"]
    assert [row["input_label"] for row in rows] == [row["label"] for row in rows] == list("abc")
    assert [float(row["x"]) for row in rows] == table.x.tolist()


def test_every_row_has_its_answer_in_order(weeks, tmp_path):
    table = points(9000).assign(id=range(9000)).astype(object)
    whole = keras_selcurr.load(weeks[0] / "last").predict(table).label
    table.loc[5, "x"], table.loc[8500, "y"] = None, "n/a"
    table.to_csv(tmp_path / "t.csv", index=False)
    line = ["predict", weeks[0] / "last", tmp_path / "t.csv", "--out", tmp_path / "a.csv"]
    refusal = cli(*line, status=2)
    assert "line 7: x is missing" in refusal.stderr and not (tmp_path / "a.csv").exists()
    result = cli(*line, "--skip-broken", "--keep=id", "--top=2", "--json")
    rows = json.loads(result.stdout)["predictions"]
    assert [row["id"] for row in rows] == [row["input"] for row in rows] == [*map(str, range(9000))]
    assert [i for i, row in enumerate(rows) if row["label"] != whole[i]] == [5, 8500]
    assert {rows[5][key] for key in ("label", "confidence", "label_2")} == {None}
    assert not rows[5]["accept"] and "line 8502" in result.stderr
    assert len(pd.read_csv(tmp_path / "a.csv")) == 9000


def test_a_column_that_cannot_be_kept_is_refused(weeks, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((2, 3)))
    for source, message in ((weeks[0] / "new.csv", "has only"), (tmp_path / "x.npy", "of a table")):
        result = cli("predict", weeks[0] / "last", source, "--keep", "id", status=2)
        assert message in result.stderr and not result.stdout
