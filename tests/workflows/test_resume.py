import resource
import signal
from functools import partial

import numpy as np
import pytest

import keras_selcurr
from keras_selcurr.runs.folder import RunFolder
from tests.helpers import cli, digit_images
from tests.processes import forked

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_export")]
COMMON = ["--body", "tests.bodies:stateful", "--epochs", 4, "--set", "augmentation.shift=0.1"]


def interrupted(name, moment, pattern, count, *arguments):
    number = getattr(signal, name)
    status = -number if name == "SIGKILL" else 128 + number
    return forked(
        "tests/programs/interrupted.py", name, moment, pattern, count, *arguments, status=status
    )


def assert_same(one, other):
    assert keras_selcurr.load(one).metrics == keras_selcurr.load(other).metrics
    for ours, theirs in zip(RunFolder(one).history(), RunFolder(other).history(), strict=True):
        for column in ("step", "loss", "val_loss", "coverage", "in_play"):
            assert ours[column] == pytest.approx(theirs[column], rel=1e-5)
    assert sorted(p.name for p in one.iterdir()) == sorted(p.name for p in other.iterdir())


def test_a_run_survives_every_kind_of_interruption(tmp_path):
    x, y = digit_images()
    np.savez(tmp_path / "d.npz", x_train=x, y_train=y)
    train = [
        "train",
        "--data",
        tmp_path / "d.npz",
        "--method",
        "curriculum",
        *COMMON,
        "--resume",
        "--out",
    ]
    cli(*train, tmp_path / "calm")
    train.append(tmp_path / "run")

    interrupted("SIGKILL", "step", "Reference", 25, *train)
    assert "has not finished" in cli("evaluate", tmp_path / "run", status=2).stderr

    small_disk = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (200_000, 200_000))
    stderr = forked("-m", "keras_selcurr", *train, status=1, before=small_disk)
    assert "File too large" in stderr
    assert "--resume" in stderr
    assert "Traceback" not in stderr

    stderr = interrupted("SIGTERM", "step", "Training", 25, *train)
    assert "Reference model" not in stderr
    assert stderr.endswith("Stopped. To go on, run the same command with --resume.\n")
    np.savez(tmp_path / "d.npz", x_train=x, y_train=y[::-1])
    assert "the train data differs" in cli(*train, status=2).stderr
    np.savez(tmp_path / "d.npz", x_train=x, y_train=y)

    interrupted("SIGKILL", "step", "Training", 20, *train)
    interrupted("SIGKILL", "rename", r"/\.commit$", 1, *train)
    assert "Training" not in cli(*train).stderr
    assert_same(tmp_path / "run", tmp_path / "calm")


@pytest.mark.parametrize("method", ["sat", "gamblers", "ranked"])
def test_objectives_with_state_resume_exactly(tmp_path, method):
    train = ["train", "--data", "digits", "--method", method, *COMMON, "--resume", "--out"]
    cli(*train, tmp_path / "calm")
    interrupted("SIGINT", "step", "Training", 59, *train, tmp_path / "run")
    before = RunFolder(tmp_path / "run").history()
    cli(*train, tmp_path / "run")
    assert RunFolder(tmp_path / "run").history()[:3] == before  # timings too: nothing was redone
    assert_same(tmp_path / "run", tmp_path / "calm")
