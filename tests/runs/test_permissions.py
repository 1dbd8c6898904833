"""What holds a user's data is closed to other users, and what is passed on follows the umask."""

import os
import stat
from pathlib import Path

import numpy as np
import pytest

from keras_selcurr.data.cache import FeatureCache
from tests.helpers import cli, write_pictures
from tests.labelling.pools import CLASSES, blobs

QUICK = "--set", "method=solved", "--body", "identity"
LABEL = "--classes", "classes.txt", "--max-risk", 0.2, *QUICK


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def readable(path):
    """The files with content at or below a path that another user could read."""
    if not path.exists() or not mode(path) & 0o077:
        return []
    if path.is_file():
        return [path] if path.stat().st_size else []
    return [file for inner in path.iterdir() for file in readable(inner)]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    before = os.umask(0o022)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SELCURR_CACHE", "cache")
    rows, labels = blobs(200)
    rows.assign(label=labels).to_csv("data.csv", index=False)
    Path("classes.txt").write_text("\n".join(CLASSES))
    Path("sweep.yaml").write_text("base: {method: solved, body: identity}\ngrid: {seed: [0]}")
    yield
    os.umask(before)


@pytest.fixture
def exposed(monkeypatch):
    """The files below `open` that others could read at any moment at which one was completed."""
    Path("open").mkdir()
    found = set()
    monkeypatch.setattr(os, "fsync", lambda _: found.update(readable(Path("open"))))
    return found


@pytest.mark.parametrize(
    "command, exists",
    [
        (("train", *QUICK, "--out"), False),
        (("train", *QUICK, "--out"), True),
        (("sweep", "sweep.yaml", "--out"), False),
        (("label", *LABEL), False),
        (("label", *LABEL), True),
    ],
)
def test_runs_and_projects_are_private_from_the_start(exposed, no_export, command, exists):
    if exists:
        Path("open/new").mkdir()
    cli(*command, "open/new", "--data", "data.csv")
    assert not exposed and mode("open/new") == 0o700 and mode("open") == 0o755
    assert all(mode(run.parent) == 0o700 for run in Path("open").rglob("run.json"))


def test_a_replaced_file_keeps_its_mode_and_is_never_open_meanwhile(exposed):
    audit = "audit", "--data", "data.csv", "--out", "open/a.csv"
    cli(*audit)
    assert mode("open/a.csv") == 0o644
    Path("open/a.csv").chmod(0o600)
    exposed.clear()
    cli(*audit)
    assert not exposed and mode("open/a.csv") == 0o600


def test_a_run_keeps_the_modes_that_its_owner_chose(run_copy):
    run_copy.path.chmod(0o750)
    (run_copy.path / "report.html").chmod(0o600)
    cli("calibrate", run_copy.path, "--coverage", 0.5)
    assert (mode(run_copy.path), mode(run_copy.path / "report.html")) == (0o750, 0o600)


def test_an_export_follows_the_umask_and_opens_no_private_folder(run_copy):
    for path in [run_copy.path, *run_copy.path.rglob("*")]:
        path.chmod(0o700)
    os.umask(0o027)
    cli("export", run_copy.path, "--out", "models", "--version", 1)
    modes = {(path.is_dir(), mode(path)) for path in Path("models").rglob("*")}
    assert modes == {(True, 0o750), (False, 0o640)}
    Path("private").mkdir(0o700)
    cli("export", run_copy.path, "--out", "private")
    assert mode("private") == 0o700


@pytest.mark.parametrize("state", ["new", "open", "shared with other files"])
def test_the_cache_is_private(state):
    cache, mine = Path("cache"), []
    if state != "new":
        for name in (
            "0123456789abcdef/0123456789abcdef/pixels",
            "heads/a.npz",
            "features/a.sqlite",
        ):
            (cache / name).parent.mkdir(parents=True)
            (cache / name).write_text("from earlier")
    if state == "shared with other files":
        (cache / "mine").mkdir()
        mine.append(cache / "mine/notes.txt")
        mine[0].write_text("for everyone")
    cli("audit", "--data", write_pictures(Path("photos")), "--body", "identity", "--out", "a.csv")
    FeatureCache.of("body").add([b"key"], np.ones((1, 2)), np.ones(1))
    assert any(path.stat().st_size > 1000 for path in cache.glob("*/*/pixels"))
    assert readable(cache) == mine and mode(cache) == (0o755 if mine else 0o700)
