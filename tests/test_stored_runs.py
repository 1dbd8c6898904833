"""Runs that earlier versions wrote keep working.

`stored/format-1` was trained on `write_pictures(folder, count=15)`. Never rewrite it: a new format
gets a folder of its own.
"""

import shutil

import numpy as np
import pytest

import keras_selcurr
from keras_selcurr.data.score_files import read_difficulty
from tests.helpers import ROOT, cli_json, write_pictures


@pytest.mark.parametrize("stored", sorted(ROOT.glob("tests/stored/*")), ids=lambda path: path.name)
def test_a_stored_run_opens_whole(stored, tmp_path):
    run = keras_selcurr.load(shutil.copytree(stored, tmp_path / "run"))
    pictures = write_pictures(tmp_path / "pictures", count=15)
    test = np.load(stored / "predictions/test.npz")
    paths = [pictures / name for name in test["examples"]]
    np.testing.assert_allclose(run.predict(paths).probabilities, test["probabilities"], atol=1e-5)
    assert run.evaluate()["nll"] == pytest.approx(run.metrics["test"]["nll"])
    assert cli_json("compare", run.path)["rows"][0]["arm"] == "curriculum"
    name, label, difficulty, _ = (stored / "difficulty.csv").read_text().splitlines()[1].split(",")
    assert read_difficulty(stored / "difficulty.csv", [name], [label]).difficulty == float(
        difficulty
    )
    run.calibrate(coverage=0.5, selector="head")
    np.testing.assert_allclose(run.predict(paths).confidence, test["score_head"], atol=1e-4)
