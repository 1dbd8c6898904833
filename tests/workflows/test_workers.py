"""Two worker processes on loopback, each with a folder of its own, as on two machines."""

import json
import signal
import socket

import keras
import numpy as np
import pytest

from keras_selcurr import InputError
from keras_selcurr.runs.config.cluster import Cluster, cluster
from tests.helpers import TINY, cli
from tests.processes import finish, start

# Neither this body nor these heads has dropout or batch norm. McCL needs a reference model.
JOB = ["train", "--data", "digits", "--body", TINY, "--method", "mccl-mcls", "--epochs", 2]
JOB += ["--batch-size", 101, "--set", "training.optimizer=sgd", "--set", "augmentation.shift=1"]


def two_workers(folder, *arguments, second=(), killed_at=None):
    """Their exit statuses and logs. `second` is added to the second worker's arguments."""
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        addresses = [f"127.0.0.1:{each.getsockname()[1]}" for each in (a, b)]
    processes, logs = [], [folder / f"{index}.log" for index in (0, 1)]
    for index, log in enumerate(logs):
        place = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
        program = ["-m", "keras_selcurr"]
        if index and killed_at:
            program = ["tests/programs/interrupted.py", "SIGKILL", "step", "Training", killed_at]
        command = [*program, *JOB, "--out", folder / str(index), *arguments, *second * index]
        processes.append(start(command, log, {"TF_CONFIG": json.dumps(place)}))
    return list(map(finish, processes)), [log.read_text() for log in logs]


def weights(run):
    model = keras.saving.load_model(run / "model.keras")
    return np.concatenate([w.ravel() for w in model.get_weights()])


def test_two_workers_resume_after_a_kill_and_end_like_one_device(tmp_path, no_export):
    statuses, logs = two_workers(tmp_path, killed_at=16)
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
