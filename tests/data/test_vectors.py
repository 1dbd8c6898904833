import csv
import io
import json

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.datasets import load_breast_cancer

import keras_selcurr
from keras_selcurr import InputError
from keras_selcurr.data.sources import list_source
from keras_selcurr.deploy.runtimes import Runtime
from keras_selcurr.models.encodings import encoding_of
from keras_selcurr.runs.config.load import load_config
from keras_selcurr.runs.config.schema import DataSettings
from keras_selcurr.selection.answers import Answers
from keras_selcurr.workflows.prepare import prepare
from tests.helpers import cli, cli_json, job_for

DATA = load_breast_cancer(as_frame=True)
FRAME = DATA.data.assign(label=DATA.target_names[DATA.target])
SMALL = pd.DataFrame(
    {"a": np.arange(30) / 4 % 3, "b c": np.arange(30) % 7 * 1000.5, "label": ["x", "y"] * 15}
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vectors")
    FRAME.to_csv(folder / "cancer.csv", index=False)
    cli("train", "--data", folder / "cancer.csv", "--out", folder / "run")
    return keras_selcurr.load(folder / "run")


@pytest.fixture(scope="module")
def signature(run):
    model = tf.saved_model.load(str(run.path / "saved_model"))
    return lambda x: {
        k: v.numpy()
        for k, v in model.signatures["serving_default"](features=tf.constant(x, tf.float32)).items()
    }


def test_a_table_of_numbers_trains_with_no_flags(run):
    assert run.metrics["method"] == "blend"
    assert run.metrics["test"]["accuracy"] >= 0.95
    assert "worst" in (run.path / "report.html").read_text()  # a feature's name, in a preview


def test_the_saved_model_reproduces_the_run_from_raw_numbers(run, signature):
    test = np.load(run.path / "predictions/test.npz")
    answers = signature(DATA.data.to_numpy()[test["examples"].astype(int)])
    np.testing.assert_allclose(answers["probabilities"], test["probabilities"], atol=1e-5)
    np.testing.assert_allclose(answers["confidence"], test["confidence"], rtol=1e-4, atol=1e-5)
    assert answers["accept"].mean() == run.metrics["test"]["coverage"]
    about = json.loads((run.path / "saved_model/assets.extra/selcurr.json").read_text())
    assert about["features"] == list(DATA.data.columns)


@pytest.mark.parametrize("gap", [np.nan, np.inf])
def test_the_saved_model_never_accepts_a_row_with_a_gap(signature, gap):
    rows = DATA.data.to_numpy()[:40].copy()
    whole = signature(rows)
    rows[::2, 3] = gap
    answers = signature(rows)
    assert whole["accept"][::2].any() and not answers["accept"][::2].any()
    np.testing.assert_allclose(answers["confidence"][1::2], whole["confidence"][1::2], rtol=1e-5)


def test_predict_finds_the_columns_by_name_and_arrays_by_position(run, tmp_path):
    expected = run.predict(DATA.data.to_numpy()[:9])
    shuffled = FRAME[:9].iloc[:, ::-1].assign(note="any text").rename(columns=str.upper)
    shuffled.to_csv(tmp_path / "new.csv", sep=";", decimal=",")
    np.save(tmp_path / "new.npy", DATA.data[:9])
    for given in (shuffled, DATA.data[:9].to_numpy().tolist()):
        assert np.array_equal(run.predict(given).confidence, expected.confidence)
    for name in ("new.csv", "new.npy"):
        rows = list(csv.DictReader(io.StringIO(cli("predict", run.path, tmp_path / name).stdout)))
        assert [float(row["confidence"]) for row in rows] == expected.confidence.tolist()


@pytest.mark.parametrize(
    "inputs, message",
    [
        (FRAME.drop(columns="mean area"), "lacks columns that the model reads: mean area"),
        (np.zeros((2, 29)), "has 29 features, but the model reads 30"),
        (np.zeros(30), r"For one example, pass \[row\]"),
        (["a text"], "must be rows of numbers"),
    ],
)
def test_wrong_inputs_to_predict_are_named(run, inputs, message):
    with pytest.raises(InputError, match=message):
        run.predict(inputs)


def test_new_data_may_have_other_columns_and_another_order(run, tmp_path):
    test = np.load(run.path / "predictions/test.npz")["examples"].astype(int)
    FRAME.iloc[test, ::-1].assign(ward="B").to_csv(tmp_path / "new.csv", index=False)
    figures = cli_json("evaluate", run.path, "--data", tmp_path / "new.csv")
    assert figures["nll"] == pytest.approx(run.metrics["test"]["nll"], rel=1e-4)


def test_standardisation_comes_from_the_training_split_alone(tmp_path):
    x = np.column_stack([np.arange(40) * 1e-9, np.full(40, 0.1), np.arange(40) % 5 + 1e6])
    np.savez(
        tmp_path / "d.npz",
        x_train=x[:30],
        y_train=np.arange(30) % 2,
        x_val=1 + x[30:],
        y_val=np.arange(10) % 2,
    )
    job = job_for(tmp_path / "d.npz")
    train, encoding = job.splits.train.inputs[:], encoding_of(job.facts)
    body = keras.Model(
        inputs := encoding.placeholder(),
        encoding.features(inputs, "tests.bodies:identity", job.config.model),
    )
    np.testing.assert_allclose(np.mean(body(train), axis=0), 0, atol=0.03)
    np.testing.assert_allclose(np.std(body(train), axis=0), [1, 0, 1], atol=1e-4)


@pytest.mark.parametrize(
    "write",
    [
        lambda f: f.to_csv(),
        lambda f: f.to_csv(index=False, sep=";", decimal=","),
        lambda f: f.to_csv(index=False, sep="\t", lineterminator="\r\n"),
        lambda f: f.to_csv(index=False, quoting=csv.QUOTE_ALL),
        lambda f: f.rename(columns={"label": "Target"}).to_csv(index=False),
        lambda f: f"\ufeffEach label, by lab\n\n{f.to_csv(index=False)},,\n\n",
        lambda f: f.to_csv(index=False).replace(",", ", "),
        lambda f: f[:9].to_csv(index=False) + f[9:].to_csv(index=False),
    ],
)
def test_a_table_as_users_save_it(tmp_path, write):
    (tmp_path / "t.csv").write_text(write(SMALL), "utf-8", newline="")
    listing = list_source(str(tmp_path / "t.csv"), DataSettings())
    assert listing.content.names == ["a", "b c"]
    assert np.array_equal(listing.content.values, SMALL[["a", "b c"]].astype(np.float32))
    assert [listing.classes[i] for i in listing.labels] == SMALL["label"].tolist()


@pytest.mark.parametrize(
    "cell, message",
    [
        ("", "line 5: a is missing, and a model that met no gap in training needs every value"),
        ("NaN", "line 5: a is missing"),
        ("?", "line 5: a is missing"),
        ("red", "line 5: a must be a number, got 'red'"),
        ("1e39", "line 5: a must be finite"),
    ],
)
def test_a_cell_that_is_no_number_is_named(tmp_path, cell, message):
    table = SMALL.astype(str)
    table.loc[3, "a"] = cell
    table.to_csv(tmp_path / "t.csv", index=False)
    SMALL.to_csv(tmp_path / "clean.csv", index=False)
    with pytest.raises(InputError, match=message):
        job_for(tmp_path / "clean.csv", test_data=tmp_path / "t.csv")
    assert job_for(tmp_path / "t.csv", {"data.ignore_columns": "a"}).facts.features.names == ["b c"]


def test_a_config_file_leaves_out_an_identifier_unless_it_is_called_a_number(tmp_path):
    SMALL.assign(Patient_ID=np.arange(30) ** 2).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "c.yaml").write_text("data: t.csv")
    assert prepare(load_config(tmp_path / "c.yaml")).facts.features.deviations[2] == 0
    named = load_config(tmp_path / "c.yaml", {"column_kinds": ["Patient_ID=number"]})
    assert prepare(named).facts.features.deviations[2] > 0


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"body": "cnn"}, "reads images, but the data holds vectors"),
        ({"model.frozen": True, "body": "dense"}, "got dense. Try identity"),
        (
            {"difficulty.kind": "transfer", "difficulty.transfer_body": "dense"},
            "There is none for vectors",
        ),
        ({"augmentation.flip": True}, "Augmentation needs images"),
        ({"data.ignore_columns": "c"}, "data.ignore_columns is c, but"),
    ],
)
def test_settings_that_do_not_suit_vectors(tmp_path, settings, message):
    SMALL.to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match=message):
        job_for(tmp_path / "t.csv", settings)


def test_a_row_that_overflows_is_not_accepted_and_gives_no_nan(run, tmp_path, monkeypatch):
    def overflowing(*arguments):  # whether a real row does depends on the weights and the processor
        outputs = Runtime.run(*arguments)
        outputs["probabilities"][0] = outputs["confidence"][0] = np.nan
        return outputs

    monkeypatch.setattr(
        "keras_selcurr.deploy.saved_model_runtime.SavedModelRuntime.run", overflowing
    )
    DATA.data[:2].to_csv(tmp_path / "new.csv", index=False)
    line = ["predict", run.path, tmp_path / "new.csv", "--top", 2, "--out", tmp_path / "a.csv"]
    lost, usual = cli_json(*line)["predictions"]
    assert (lost["accept"], lost["foreign"], lost["probability"]) == (False, True, None)
    assert usual["probability"] + usual["probability_2"] == pytest.approx(1)
    assert "nan" not in (tmp_path / "a.csv").read_text().replace("malignant", "")


def test_an_overflow_is_foreign_without_a_gate():
    probabilities = np.array([[np.nan, np.nan], [1, 0], [1, 0]], np.float32)
    confidence, accept = np.array([9, np.inf, 2], np.float32), np.ones(3, bool)
    answers = Answers(np.array(["a"] * 3), probabilities, confidence, accept, ~accept)
    assert answers.accept.tolist() == (~answers.foreign).tolist() == [False, False, True]
    assert answers.confidence.tolist() == [np.finfo(np.float32).min] * 2 + [2]
