"""A mixed table goes through every command, with texts and without."""

import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import keras_selcurr
from keras_selcurr.deploy.checking import ROUNDING
from keras_selcurr.sklearn import SelectiveClassifier
from tests.deploy.test_server import serving
from tests.helpers import cli, cli_json
from tests.mixed import KINDS, customers
from tests.text_preset import write_preset

pytestmark = pytest.mark.usefixtures("few_trees")


def trained(made_once, with_text):
    def train(folder):
        customers(900, with_text=with_text).to_csv(folder / "t.csv", index=False)
        body = ["--body", write_preset(folder / "preset", layers=2)] if with_text else []
        cli("train", "--data", folder / "t.csv", "--max-risk", 0.1, *body, "--out", folder / "run")

    return keras_selcurr.load(made_once(f"mixed-{with_text}", train) / "run")


def exported(made_once, run, format):
    name = f"{run.path.parent.name}-{format}"
    return made_once(name, lambda folder: run.export(folder / "m", format=format)) / "m"


@pytest.fixture(params=[False, True], ids=["columns", "with text"])
def case(request, made_once):
    """A run, and fresh rows for it."""
    return trained(made_once, request.param), customers(600, 1, request.param)


@pytest.fixture
def run(made_once):
    return trained(made_once, False)


def odd(fresh):
    rows = fresh[:8].astype({"class": object, "signed": object, "member": object})
    rows.loc[0, "class"], rows.loc[1, "class"], rows.loc[2, "signed"] = "astronaut", None, None
    rows.loc[3, "noise"], rows.loc[4, "member"] = np.nan, None
    rows.loc[5, rows.columns.difference(["label", "country", "customerID"])] = None
    return rows


def test_the_promise_holds_on_fresh_rows(case):
    run, fresh = case
    answers = run.predict(fresh)
    assert answers.accept.mean() > 0.7
    assert (answers.label != fresh.label)[answers.accept].mean() < 0.1
    texts = {"Title": "text"} if "Title" in fresh else {}
    assert run.metrics["columns"] == KINDS | texts
    views = run.metrics["views"]
    assert views.keys() == {"trees", "smooth", *(["body", "means", "words"] if texts else [])}
    assert sum(views.values()) == pytest.approx(1, abs=0.01)
    assert run.metrics["certificate"]["examples"] == run.metrics["data"]["examples"]["validation"]


def test_gaps_and_new_categories_are_answered_but_an_empty_row_is_foreign(case):
    run, fresh = case
    answers = run.predict(odd(fresh))
    assert np.isfinite(answers.probabilities).all() and answers.accept[:5].any()
    assert answers.foreign[5] and not answers.accept[5]


def test_a_missing_column_is_named(run, tmp_path):
    customers(5).drop(columns="shop").to_csv(tmp_path / "new.csv")
    said = cli("predict", run.path, tmp_path / "new.csv", status=2).stderr
    assert "lacks columns that the model reads: shop." in said


def test_the_report_shows_the_views_and_the_columns_that_matter(run):
    ranked = [
        each["name"] for each in json.loads((run.path / "gallery.json").read_text())["columns"]
    ]
    assert set(ranked[:3]) == {"Income (€)", "class", "signed"}
    page = (run.path / "report.html").read_text("utf-8")
    assert "rules on the columns" in page and "<td>Income (€)</td>" in page


def test_the_stored_model_has_stock_layers_alone(case):
    with zipfile.ZipFile(case[0].path / "model.keras") as stored:
        assert b"keras_selcurr" not in stored.read("config.json")


def test_the_saved_model_takes_raw_values(run):
    about = json.loads((run.path / "saved_model/assets.extra/selcurr.json").read_text("utf-8"))
    names = [column["input"] for column in about["inputs"]]
    assert names == ["Income", "column_class", "shop", "member", "signed", "noise"]
    dates = ["2021-03-06", "2021-03-05 23:30:00-00:30", "2021-03-06T09:00+0900", "N/A", "soon"]
    raw = [
        [2100.0] * 5,
        ["vét", " VÉT", "Vét", "vét", "vét"],
        ["shop1"] * 5,
        [1.0] * 5,
        dates,
        [0.0] * 5,
    ]
    signature = tf.saved_model.load(str(run.path / "saved_model")).signatures["serving_default"]
    outputs = signature(**dict(zip(names, map(tf.constant, raw), strict=True)))
    rows = dict(zip(KINDS, raw, strict=True)) | {"signed": ["6 March 2021"] * 3 + [None] * 2}
    expected = run.predict(rows).probabilities
    np.testing.assert_allclose(outputs["probabilities"][:4], expected[:4], atol=1e-6)
    assert outputs["foreign"][4] and not outputs["accept"][4]


@pytest.mark.slow
@pytest.mark.parametrize("format", ["onnx", "litert"])
def test_exports_answer_as_the_run_does(case, made_once, tmp_path, format):
    run, fresh = case
    pd.concat([odd(fresh), fresh[:60]]).to_csv(tmp_path / "new.csv", index=False)
    ours, theirs = (
        pd.DataFrame(cli_json("predict", model, tmp_path / "new.csv", "--top", 1)["predictions"])
        for model in (run.path, exported(made_once, run, format))
    )
    pd.testing.assert_frame_equal(ours, theirs, atol=ROUNDING, rtol=ROUNDING)


def test_the_server_takes_objects_with_the_tables_names(case, made_once):
    run, rows = case[0], odd(case[1])
    objects = json.loads(rows.to_json(orient="records", date_format="iso"))
    by_column = {name: [row[name] for row in objects] for name in run.metrics["columns"]}
    expected = run.predict(rows)
    with serving(exported(made_once, run, "onnx")) as server:
        path = "/v1/models/m:predict"
        answers = server.ask(path, {"instances": objects})["predictions"]
        assert [answer["label"] for answer in answers] == expected.label.tolist()
        assert (
            server.ask(path, {"inputs": by_column})["outputs"]["accept"] == expected.accept.tolist()
        )
        del objects[1]["shop"]
        assert "row 1 lacks shop" in server.ask(path, {"instances": objects}, status=400)["error"]
        assert "must be an object" in server.ask(path, {"instances": [[1]]}, status=400)["error"]


def test_reviewed_answers_are_learnt_as_extra_data(run, tmp_path, no_export):
    (fresh := customers(40, 2)).to_csv(tmp_path / "new.csv", index=False)
    keep = [part for name in KINDS for part in ("--keep", name)]
    cli("predict", run.path, tmp_path / "new.csv", *keep, "--out", tmp_path / "answers.csv")
    reviewed = pd.read_csv(tmp_path / "answers.csv").assign(truth=fresh.label)
    assert run.evaluate(reviewed) == run.evaluate(fresh)
    reviewed.assign(truth=fresh.label[:25]).to_csv(tmp_path / "answers.csv", index=False)
    again = keras_selcurr.train(
        data=customers(150), extra_data=tmp_path / "answers.csv", out=tmp_path / "again"
    )
    assert again.metrics["data"]["extra"]["examples"] == 25


def test_the_audit_finds_a_wrong_label():
    frame = customers(400)[["class", "noise", "label"]]
    frame["label"] = np.where(frame["class"] == "pilot", "yes", "no")
    frame.loc[7, "label"] = {"yes": "no", "no": "yes"}[frame.label[7]]
    assert keras_selcurr.audit(frame).loc[0, ["example", "finding"]].tolist() == [
        "7",
        "wrong-label",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("with_text", [False, True])
def test_the_papers_networks_and_the_estimator_take_mixed_columns(tmp_path, with_text):
    frame, fresh = customers(500, with_text=with_text), customers(200, 1, with_text)
    frame, fresh = (each.drop(columns="shop") for each in (frame, fresh))
    body = (
        {"body": str(write_preset(tmp_path)), "training.learning_rate": 5e-3} if with_text else {}
    )
    model = SelectiveClassifier(method="selectivenet", epochs=15, settings=body).fit(
        frame.drop(columns="label"), frame.label
    )
    assert model.score(fresh, fresh.label) > 0.8
    again = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(again.confidence(fresh), model.confidence(fresh), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("has_gaps", [False, True])
def test_numbers_alone_keep_their_signature_and_answer_gaps_only_if_they_met_some(
    tmp_path, has_gaps
):
    frame = customers(300)[["Income (€)", "noise"]].assign(id=range(300))
    frame = frame.assign(label=frame.noise > 0)
    frame.loc[::3, "Income (€)"] = np.nan
    run = keras_selcurr.train(data=frame if has_gaps else frame.dropna(), out=tmp_path / "run")
    assert run.metrics["columns"] == {"Income (€)": "number", "noise": "number"}
    signature = tf.saved_model.load(str(run.path / "saved_model")).signatures["serving_default"]
    outputs = signature(features=tf.constant([[2000, 1, 5], [2000, 1, 1e9], [np.nan, 1, 5]]))
    assert outputs["accept"].numpy().tolist() == [True, True, has_gaps]
    assert outputs["confidence"][0] == outputs["confidence"][1]


@pytest.mark.parametrize("columns", ["all", "Income (€),noise"])
def test_difficulty_by_transfer_on_columns_with_gaps(tmp_path, columns):
    customers(200).to_csv(tmp_path / "t.csv", index=False)
    flags = ["--difficulty", "transfer", "--set", f"columns={columns}", "--out", tmp_path / "d.csv"]
    cli("score", "--data", tmp_path / "t.csv", *flags)
    scores = pd.read_csv(tmp_path / "d.csv").difficulty
    assert len(scores) == 128 and 0 < scores.mean() < 0.5
