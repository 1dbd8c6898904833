"""Two worker processes on loopback, each with a folder of its own, as on two machines."""

import contextlib
import json
import signal
import socket
import sqlite3

import keras
import numpy as np
import pandas as pd
import pytest

from keras_selcurr import InputError
from keras_selcurr.labelling.pool import FEATURES
from keras_selcurr.runs.config.cluster import Cluster, cluster
from keras_selcurr.runs.folder import RunFolder
from tests.helpers import TINY, cli
from tests.processes import finish, start
from tests.text_preset import write_preset, write_reviews

pytestmark = pytest.mark.slow
# Neither this body nor these heads has dropout or batch norm. McCL needs a reference model.
JOB = ["train", "--data", "digits", "--body", TINY, "--method", "mccl-mcls", "--epochs", 2]
JOB += ["--batch-size", 101, "--set", "training.optimizer=sgd", "--set", "augmentation.shift=1"]


def two_workers(folder, *arguments, second=(), killed_at=None, job=(*JOB, "--out"), suffix=""):
    """Their exit statuses and logs. `job` ends where each one's output is named.

    `second` is added to the second worker's arguments. It is `killed_at` a stage's step.
    """
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        addresses = [f"127.0.0.1:{each.getsockname()[1]}" for each in (a, b)]
    processes, logs = [], [folder / f"{index}.log" for index in (0, 1)]
    for index, log in enumerate(logs):
        place = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
        program = ["-m", "keras_selcurr"]
        if index and killed_at:
            program = ["tests/programs/interrupted.py", "SIGKILL", "step", *killed_at]
        command = [*program, *job, folder / f"{index}{suffix}", *arguments, *second * index]
        own = {"TF_CONFIG": json.dumps(place), "SELCURR_CACHE": str(folder / f"cache{index}")}
        processes.append(start(command, log, own))
    return list(map(finish, processes)), [log.read_text() for log in logs]


def weights(run):
    model = keras.saving.load_model(run / "model.keras")
    return np.concatenate([w.ravel() for w in model.get_weights()])


def test_two_workers_resume_after_a_kill_and_end_like_one_device(tmp_path, no_export):
    statuses, logs = two_workers(tmp_path, killed_at=("Training", 16))
    assert statuses == [1, -signal.SIGKILL], logs
    assert "again with --resume" in logs[0]
    assert "Traceback" not in logs[0]
    assert (tmp_path / "0/stages/checkpoint.npz").exists()

    statuses, logs = two_workers(tmp_path, "--resume")
    assert statuses == [0, 0], logs
    assert not any("Reference model" in log for log in logs)
    assert not (tmp_path / "1").exists()
    cli(*JOB, "--out", tmp_path / "alone")
    np.testing.assert_allclose(weights(tmp_path / "0"), weights(tmp_path / "alone"), atol=1e-5)
    both, alone = (
        np.genfromtxt(tmp_path / f"{name}/history.csv", names=True, delimiter=",")
        for name in ("0", "alone")
    )
    for column in ("step", "loss", "val_loss"):
        np.testing.assert_allclose(both[column], alone[column], rtol=1e-3)
    assert json.loads((tmp_path / "0/metrics.json").read_text())["workers"] == 2
    assert (tmp_path / "0/saved_model").is_dir()


def test_workers_with_different_settings_are_refused(tmp_path):
    statuses, logs = two_workers(tmp_path, second=("--seed", 1))
    assert statuses == [2, 2], logs
    assert all("on worker 1 seed is 1, not 0" in log for log in logs)
    assert not (tmp_path / "0").exists()


@pytest.fixture
def reviews(tmp_path):
    """The flags of enough texts for int8."""
    write_reviews(tmp_path / "t.csv", 1700)
    return ["--data", tmp_path / "t.csv", "--body", write_preset(tmp_path / "bert", layers=2)]


def cached(folder):
    """The features in a cache, by the body's form and the input."""
    found = {}
    for file in folder.glob("features/*.sqlite"):
        with contextlib.closing(sqlite3.connect(file)) as database:
            rows = database.execute("SELECT input, seconds FROM vectors")
            found |= {(file.stem, key): seconds for key, seconds in rows}
    return found


def test_workers_share_a_frozen_body_and_keep_its_features_at_a_kill(tmp_path, reviews, no_export):
    job = ["train", *reviews, "--out"]
    statuses, logs = two_workers(tmp_path, job=job, killed_at=("Computing", 8))
    assert statuses == [1, -signal.SIGKILL], logs
    chiefs, others = (cached(tmp_path / f"cache{index}") for index in (0, 1))
    probes = chiefs.keys() & others.keys()
    assert len(probes) == 32 and len(chiefs) - 32 == pytest.approx(1700 / 2, abs=10)
    assert 0 < len(others) - 32 < 1700 / 2

    statuses, logs = two_workers(tmp_path, "--resume", job=job)
    assert statuses == [0, 0], logs
    # What the killed worker had finished reached the chief with the seconds that it took then.
    received = cached(tmp_path / "cache0")
    assert {key: received[key] for key in others} == pytest.approx(others, rel=1e-6)
    cli(*job, tmp_path / "alone")
    both, alone = (RunFolder(tmp_path / name).predictions("test") for name in ("0", "alone"))
    np.testing.assert_allclose(both.probabilities, alone.probabilities, atol=2e-3)
    assert not (tmp_path / "1").exists()


def test_workers_share_an_audit(tmp_path, reviews):
    job = ["audit", *reviews, "--out"]
    statuses, logs = two_workers(tmp_path, job=job, suffix=".csv")
    assert statuses == [0, 0], logs
    cli(*job, tmp_path / "alone.csv")
    both, alone = (pd.read_csv(tmp_path / f"{n}.csv", index_col="example") for n in (0, "alone"))
    pd.testing.assert_frame_equal(both, alone, check_like=True, atol=2e-3)
    assert cached(tmp_path / "cache1") and not (tmp_path / "1.csv").exists()

    write_reviews(other := tmp_path / "other.csv", 1600)
    statuses, logs = two_workers(tmp_path, job=job, suffix=".csv", second=("--data", other))
    assert statuses == [2, 2] and all("different inputs" in log for log in logs), logs


def test_workers_share_a_pool(tmp_path, reviews):
    pd.read_csv(reviews[1])[["text"]].to_csv(reviews[1], index=False)
    (tmp_path / "classes.txt").write_text("good\nbad\n")
    job = ["label", *reviews, "--classes", tmp_path / "classes.txt", "--max-risk", 0.1]
    for _ in ("begun", "opened"):
        statuses, logs = two_workers(tmp_path, job=job)
        assert statuses == [0, 0], logs
    cli(*job, tmp_path / "alone")
    both, alone = (np.load(tmp_path / name / FEATURES) for name in ("0", "alone"))
    np.testing.assert_allclose(both, alone, atol=1e-5)
    assert cached(tmp_path / "cache1") and not (tmp_path / "1").exists()


def test_the_chief_comes_first(monkeypatch):
    machines = {"worker": ["b:1", "c:1"], "chief": ["a:1"]}
    for role, index, rank in (("chief", 0, 0), ("worker", 0, 1), ("worker", 1, 2)):
        place = {"cluster": machines, "task": {"type": role, "index": index}}
        monkeypatch.setenv("TF_CONFIG", json.dumps(place))
        assert cluster() == Cluster(3, rank)
    assert "Unset TF_CONFIG" in cli("sweep", "s.yaml", "--out", "out", status=2).stderr


@pytest.mark.parametrize(
    "text, cause",
    [
        ("{'cluster': {}}", "Invalid JSON"),
        ('{"cluster": {"ps": ["a:1"]}}', "'chief' or 'worker'"),
        ('{"cluster": {"worker": ["a:1", "a:1"]}}', "each address once"),
        ('{"cluster": {"worker": ["a:1", "b"]}}', "HOST:PORT, got b"),
        ('{"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "worker", "index": 2}}', "task"),
    ],
)
def test_a_wrong_tf_config_is_explained(monkeypatch, text, cause):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(InputError, match=f"{cause}.*Example"):
        cluster()
