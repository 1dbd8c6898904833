from unittest import mock

import pandas as pd
import pytest

import keras_selcurr
from tests.helpers import ROOT, unpack_release
from tests.mixed import customers
from tests.text_preset import sentences, write_preset

SCRIPT = "<script>document.title='run'</script>"


@pytest.fixture(scope="session")
def texts_run(made_once):
    """A blend on a tiny BERT. One class has a name that a page could take for code."""

    def train(folder):
        rows = [(text, ["=bad", SCRIPT][label]) for text, label in sentences(400)]
        pd.DataFrame(rows, columns=["Message", "label"]).to_csv(folder / "t.csv", index=False)
        keras_selcurr.train(
            data=folder / "t.csv",
            out=folder / "run",
            body=str(write_preset(folder / "preset", layers=2)),
            max_risk=0.3,
            settings={"data.text_column": "message"},
        )

    return keras_selcurr.load(made_once("texts", train) / "run")


@pytest.fixture(scope="session")
def texts_onnx(texts_run, made_once):
    return (
        made_once("texts-onnx", lambda to: texts_run.export(to / "moods", format="onnx")) / "moods"
    )


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """A folder with a release's tiny runs and exports, for tests that need no training."""
    folder = tmp_path_factory.mktemp("released")
    unpack_release(ROOT / "tests/released/39711f9.tar.xz", folder)
    return folder


@pytest.fixture(scope="session")
def digits_onnx(digits_run, made_once):
    return (
        made_once("digits-onnx", lambda to: digits_run.export(to / "digits", format="onnx"))
        / "digits"
    )


@pytest.fixture(scope="session")
def table_onnx(made_once):
    """The export of a blend on mixed columns, beside its `run`, and later rows with no labels."""

    def train(folder):
        with mock.patch("keras_selcurr.models.blend.trees.MAX_ROUNDS", 20):
            run = keras_selcurr.train(data=customers(600), out=folder / "run")
        run.export(folder / "export", format="onnx")

    return made_once("table-onnx", train) / "export", customers(600, seed=1).drop(columns="label")
