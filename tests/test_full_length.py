import os
import shutil

import numpy as np
import pytest

from tests.helpers import TINY, cli_json, python, write_pictures

pytestmark = pytest.mark.slow


def test_the_full_length_runs_go_on_in_pieces_on_jax(tmp_path):
    for split in ("train", "test"):
        write_pictures(tmp_path / "data" / split, size=(16, 16), seed=len(split))
    archive, out = shutil.make_archive(tmp_path / "a", "xztar", tmp_path, "data"), tmp_path / "out"
    body = "cnn" if os.environ.get("SELCURR_THOROUGH") else TINY  # XLA is slow to compile cnn
    said = python("tests/programs/full_length.py", archive, out, body).stdout.splitlines()
    assert said[0].startswith("plain-0 is at step 2 of 4.") and "have finished" in said[1]
    logits = {}
    for name in ("plain", "selectivenet", "curriculum", "again/plain"):
        file = out / f"{name}-0-test.npz"
        assert cli_json("evaluate", "--predictions", file)["examples"] == 20
        logits[name] = np.load(file)["logits"]
    np.testing.assert_array_equal(logits["plain"], logits["again/plain"])
    assert not np.allclose(logits["selectivenet"], logits["curriculum"])
