import os
import shutil

import numpy as np
import pandas as pd
import pytest

from tests.helpers import TINY, cli_json, python, write_pictures

pytestmark = pytest.mark.slow


def test_the_full_length_runs_go_on_in_pieces_on_jax(tmp_path):
    for split in ("train", "test"):
        write_pictures(tmp_path / "data" / split, size=(16, 16), seed=len(split))
    archive, out = shutil.make_archive(tmp_path / "a", "xztar", tmp_path, "data"), tmp_path / "out"
    body = "cnn" if os.environ.get("SELCURR_THOROUGH") else TINY  # XLA is slow to compile cnn
    short = ["epochs=4", "batch_size=8", "training.learning_rate=0.001", f"body={body}"]
    said = python("tests/programs/full_length.py", archive, out, *short).stdout.splitlines()
    assert said[:2] == ["plain-0 is at step 2 of 8.", "selectivenet-0 is at step 2 of 8."]
    assert "again" in said[2] and "have finished" in said[3]
    rows, logits = pd.read_csv(out / "full-length.csv", index_col="arm"), {}
    for name in ("plain", "selectivenet", "curriculum"):
        file = out / f"{name}-0-test.npz"
        figures, own = cli_json("evaluate", "--predictions", file), rows.loc[name]
        aurc = own.softmax_aurc if name == "plain" else own.head_aurc
        assert figures["examples"] == 20
        assert [own.error, aurc] == pytest.approx([1 - figures["accuracy"], figures["aurc"]], 1e-4)
        assert np.load(out / f"full-length-{name}-0.npz")["step"].tolist() == [2, 4, 6, 8]
        logits[name] = np.load(file)["logits"]
    np.testing.assert_array_equal(
        logits["plain"], np.load(out / "again/plain-0-test.npz")["logits"]
    )
    assert not np.allclose(logits["selectivenet"], logits["curriculum"])
