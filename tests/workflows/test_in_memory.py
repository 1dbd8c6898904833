"""Data frames and (x, y) give what the same data in a file gives."""

import dataclasses
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import keras_selcurr
from keras_selcurr import InputError
from keras_selcurr.runs.config.load import load_config
from keras_selcurr.workflows.finish import train_in_memory
from keras_selcurr.workflows.prepare import Sources, prepare
from tests.helpers import cli, digit_images, job_for, write_pictures

X, Y = digit_images()
ROWS = pd.DataFrame(X[:400].reshape(-1, 64), np.arange(400)[::-1] * 7).add_prefix("p")
FRAME = ROWS.assign(label=Y[:400])
TEXTS = pd.DataFrame(
    {
        "Text": [f"text {i}" for i in range(30)],
        "label": [1, 2] * 15,
        "group": np.arange(30) // 2,
    },
    [5] * 30,
)


def in_memory(data, test_data=None, **settings):
    return prepare(load_config(None, None, settings), Sources(data, test_data))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("memory") / "run"
    return keras_selcurr.train(
        data=FRAME[:200],
        test_data=(ROWS[200:300], FRAME["label"][200:300]),
        out=out,
        method="plain",
        epochs=9,
    )


@pytest.mark.parametrize("frame", [FRAME, TEXTS], ids=["vectors", "texts"])
def test_a_frame_is_its_csv(tmp_path, frame):
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert in_memory(frame).facts == job_for(tmp_path / "t.csv", method="auto").facts


@pytest.mark.parametrize(
    "x, y",
    [
        (X[:99], Y[:99].tolist()),
        (list(X[:99]), pd.Series(Y[:99], np.arange(99)[::-1])),
        ([Image.fromarray(image) for image in X[:99]], np.eye(10)[Y[:99]]),
        (pd.DataFrame({"image": list(X[:99])}), Y[:99, None]),
    ],
)
def test_a_pair_of_pictures_is_its_npz(tmp_path, x, y):
    np.savez(tmp_path / "d.npz", x_train=X[:99], y_train=Y[:99])
    assert in_memory((x, y)).facts == job_for(tmp_path / "d.npz").facts


def test_paths_of_pictures_are_their_folder(tmp_path):
    paths = sorted(write_pictures(tmp_path).glob("*/*.png"))
    labels, expected = [path.parent.name for path in paths], job_for(tmp_path).facts
    for data in (
        (paths, labels),
        (list(map(str, paths)), labels),
        pd.DataFrame({"image": paths, "label": labels}),
    ):
        assert in_memory(data).facts == expected


@pytest.mark.parametrize("form", [list, np.array, lambda texts: texts])
def test_a_pair_of_texts(form):
    job = in_memory((form(TEXTS["Text"]), TEXTS["label"] * 1.0))
    assert (job.facts.kind, job.facts.classes) == ("text", ["1", "2"])
    train = job.splits.train
    assert [int(text.split()[1]) % 2 for text in train.inputs[:]] == train.labels.tolist()


@pytest.mark.parametrize(
    "data, message",
    [
        (X, "a pandas data frame or a pair"),
        ((X, Y[1:]), "one label for each of its 1,797"),
        ((X[:3], [0, None, 1]), "y, row 1: the label is missing"),
        ((X[:3], [0.5, 1, 2]), "whole numbers or names"),
        ((X / 255, Y), "Multiply by 255"),
        ((["a", None] * 9, [0, 1] * 9), "input 1 is None"),
        (([[1, 2], [3]], [0, 1]), "all of one length"),
        (ROWS, "The data frame needs label"),
        (FRAME[:0], "has no rows"),
        (FRAME.assign(label=None), "row 0: label is empty"),
        (FRAME.assign(p3=np.inf), "row 0: p3 must be finite"),
        (FRAME[["label"]].assign(day=pd.Timestamp(0)), "has no column for a model to read"),
    ],
)
def test_wrong_data_is_named(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        keras_selcurr.train(data=data, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_answers_line_up_with_the_frame(run):
    answers = run.predict(FRAME[200:300])
    joined = FRAME["label"].to_frame("truth").join(answers.to_frame(), how="inner")
    assert (joined["truth"].astype(str) == joined["label"]).mean() == run.metrics["test"][
        "accuracy"
    ]
    assert joined["probability"].tolist() == answers.probabilities.max(axis=1).tolist()
    assert joined["accept"].mean() == run.metrics["test"]["coverage"]
    assert pickle.loads(pickle.dumps(answers)).to_frame().equals(answers.to_frame())
    assert (
        list(vars(answers))
        == list(dataclasses.asdict(answers))
        == ["label", "probabilities", "confidence", "accept", "foreign"]
    )


def test_calibrate_and_evaluate_take_data_in_memory(run, tmp_path):
    run = keras_selcurr.load(shutil.copytree(run.path, tmp_path / "run"))
    with pytest.raises(InputError, match="it trained on"):
        run.calibrate(data=FRAME, coverage=0.5)
    assert run.calibrate(data=FRAME[300:], coverage=0.5)["examples"] == 100
    assert run.evaluate((ROWS[300:].to_numpy(), Y[300:400]))["coverage"] == 0.5
    assert run.calibrate(coverage=0.6)["examples"] == 100


def test_a_run_from_memory_needs_its_data_again_to_resume(run):
    assert "was in memory" in cli("train", "--out", run.path, "--resume", status=2).stderr
    keras_selcurr.train(data=FRAME[:200], test_data=FRAME[200:300], out=run.path, resume=True)
    with pytest.raises(InputError, match="the train data differs"):
        keras_selcurr.train(data=FRAME[:199], test_data=FRAME[200:300], out=run.path, resume=True)


def test_the_pipeline_in_memory_gives_the_stored_runs_model(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = train_in_memory(
        in_memory(FRAME[:200], FRAME[200:300], method="plain", epochs=9, gate=0.02)
    )
    assert result.model.record().as_json().items() <= run.metrics.items()
    assert result.model.measure(result.test).as_json() == run.metrics["test"]
    assert not list(tmp_path.iterdir())
