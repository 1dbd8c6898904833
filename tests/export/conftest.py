import pandas as pd
import pytest

import keras_selcurr
from tests.helpers import ROOT, unpack_release
from tests.text_preset import sentences, write_preset

SCRIPT = "<script>document.title='run'</script>"


@pytest.fixture(scope="session")
def texts_run(tmp_path_factory):
    """A solved head on a tiny BERT. One class has a name that a page could take for code."""
    folder = tmp_path_factory.mktemp("texts")
    rows = [(text, ["=bad", SCRIPT][label]) for text, label in sentences(400)]
    pd.DataFrame(rows, columns=["Message", "label"]).to_csv(folder / "t.csv", index=False)
    return keras_selcurr.train(
        data=folder / "t.csv",
        out=folder / "run",
        body=str(write_preset(folder / "preset", layers=2)),
        max_risk=0.3,
        settings={"data.text_column": "message"},
    )


@pytest.fixture(scope="session")
def texts_onnx(texts_run, tmp_path_factory):
    return texts_run.export(tmp_path_factory.mktemp("onnx") / "moods", format="onnx")


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """A folder with a release's tiny runs and exports, for tests that need no training."""
    folder = tmp_path_factory.mktemp("released")
    unpack_release(ROOT / "tests/released/39711f9.tar.xz", folder)
    return folder


@pytest.fixture(scope="session")
def digits_onnx(digits_run, tmp_path_factory):
    return digits_run.export(tmp_path_factory.mktemp("onnx") / "digits", format="onnx")
