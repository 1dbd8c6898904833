"""A run that is damaged, changing or being replaced.

SELCURR_THOROUGH=1 tries every command on every kind of damage.
"""

import errno
import functools
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from click.testing import CliRunner

import keras_selcurr
from keras_selcurr.cli import main
from keras_selcurr.errors import Stopped
from keras_selcurr.runs.folder import RunFolder
from tests.helpers import ROOT, TINY, cli, snapshot, unpack_release
from tests.processes import forked
from tests.released import cases

pytestmark = pytest.mark.slow
THOROUGH = bool(os.environ.get("SELCURR_THOROUGH"))
DAMAGES = {
    "missing": Path.unlink,
    "empty": lambda file: os.truncate(file, 0),
    "cut": lambda file: os.truncate(file, file.stat().st_size // 2),
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The release's runs, and two of today's beside them."""
    folder = tmp_path_factory.mktemp("stored")
    unpack_release(ROOT / "tests/released/777e5f5.tar.xz", folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        cli("train", *cases.PICTURES, "--method", "mccl-mcls", "--epochs", 2, "--out", "new")
        cli("calibrate", "new", "--data", "new.csv", "--coverage", 0.5)
        if THOROUGH:
            cli("train", *cases.TRAIN["text"], "--out", "new-text")
    return folder


@pytest.fixture
def here(stored, monkeypatch):
    monkeypatch.chdir(stored)


def commands(name, run, scratch):
    """The quick ones, and those that build the network."""
    data, body = ("texts.csv", []) if "text" in name else ("new.csv", cases.BODY)
    resume = ["train", "--out", run, "--resume", *body]
    if name == "interrupted":
        return [["evaluate", run]], [resume]
    quick = [
        ["evaluate", run, "--coverage", 0.6, "--report", scratch / "r.html"],
        ["compare", run, "--coverage", 0.6],
        ["export", run, "--out", scratch / "exported"],
    ]
    slow = [
        ["calibrate", run, "--coverage", 0.6],
        ["predict", run, data],
        ["evaluate", run, "--data", data],
        ["calibrate", run, "--data", data, "--skip-trained", "--max-risk", 0.5],
        resume,
    ]
    return quick, slow


def result_on_a_copy(command, original, scratch, damage=lambda run: None):
    shutil.rmtree(scratch, ignore_errors=True)
    damage(shutil.copytree(original, scratch / "run"))
    return CliRunner().invoke(main, list(map(str, command)), catch_exceptions=False)


def assert_works_or_names(command, file, do, original, scratch, undamaged):
    """To work is to do what the command does for the whole run. A refusal changes nothing."""
    damaged = {}

    def damage(run):
        do(run / file)
        damaged.update(snapshot(run))

    result, expected = result_on_a_copy(command, original, scratch, damage), undamaged.stdout
    if (file.name, do) == ("cost.json", Path.unlink):  # an imported run has none either
        expected = re.sub(r"Training seconds.*\n(.+\n)*\n", "", expected)
    case, error = (command, file, result.output), result.stderr.partition("Error: ")[2]
    if result.exit_code == 0:
        assert (undamaged.exit_code, result.stdout) == (0, expected), case
    else:
        assert result.exit_code == 2, case
        assert file.name in error or error == undamaged.stderr.partition("Error: ")[2] != "", case
        assert snapshot(scratch / "run") == damaged, case
    if command[0] == "export" and result.exit_code == 0:
        optional = {"assets.extra/checksums.json", "fingerprint.pb"}
        whole, exported = snapshot(original / "saved_model"), snapshot(scratch / "exported")
        assert {name for name in whole if whole[name] != exported.get(name)} <= optional
    return result.exit_code


@pytest.mark.parametrize(
    "name", ["new", "text", "interrupted"] + ["new-text", "recalibrated"] * THOROUGH
)
def test_each_command_works_or_names_the_damaged_file(here, tmp_path, name):
    original, scratch, statuses = Path(name), tmp_path / "scratch", set()
    files = [path.relative_to(original) for path in sorted(original.rglob("*")) if path.is_file()]
    quick, slow = commands(name, scratch / "run", scratch)
    undamaged = functools.cache(lambda *command: result_on_a_copy(command, original, scratch))
    for file in (file for file in files if file.name != ".lock"):
        for damage, do in DAMAGES.items():
            # Every time, the slow commands are tried on what they are known to read.
            read = {"saved_model": slow[1:2], "tokenizer": slow[:1]}.get(file.parts[0], slow[:1])
            some = read if damage == "cut" and file.name != "report.html" else []
            for command in quick + (slow if THOROUGH else some):
                whole = undamaged(*command)
                statuses.add(assert_works_or_names(command, file, do, original, scratch, whole))
    assert statuses == {0, 2}


@pytest.mark.parametrize("name, file", [("text", "vocabulary.txt"), ("new", "config.yaml")])
def test_half_a_file_that_would_load_is_refused(here, tmp_path, name, file):
    path = next(shutil.copytree(name, tmp_path / "run").rglob(file))
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[: len(lines) // 2]))
    assert file in cli("calibrate", tmp_path / "run", "--coverage", 0.5, status=2).stderr


def test_the_remedies_work(here, tmp_path):
    run = shutil.copytree("certified", tmp_path / "run")
    certificate = keras_selcurr.load(run).metrics["certificate"]
    DAMAGES["cut"](run / "saved_model/saved_model.pb")
    log = cli("export", run, "--out", tmp_path / "model", status=2).stderr
    cli(*log.partition("write it with: ")[2].split())
    cli("export", run, "--out", tmp_path / "model")
    assert certificate.items() <= keras_selcurr.load(run).metrics["certificate"].items()

    DAMAGES["cut"](run / "predictions/test.npz")
    assert "--resume" in cli("evaluate", run, status=2).stderr
    (run / "metrics.json").unlink()
    assert "Training" not in cli("train", "--out", run, "--resume", *cases.BODY).stderr
    cli("evaluate", run)


def test_a_finished_run_needs_no_longer_the_preset_that_it_began_from(here, tmp_path):
    config = shutil.copytree("text", tmp_path / "run") / "config.yaml"
    config.write_text(config.read_text().replace("/preset", "/gone"))
    assert "already finished" in cli("train", "--resume", "--out", tmp_path / "run").stderr


def test_resuming_never_erases_a_run_that_lost_its_config(here, tmp_path):
    (shutil.copytree("certified", tmp_path / "run") / "config.yaml").unlink()
    before = snapshot(tmp_path / "run")
    train = ["train", *cases.PICTURES, "--resume", "--out", tmp_path / "run"]
    assert "config.yaml" in cli(*train, status=2).stderr
    assert snapshot(tmp_path / "run") == before


def test_an_export_during_a_calibration_is_refused(here, tmp_path, monkeypatch):
    run, copy, calls = shutil.copytree("new", tmp_path / "run"), shutil.copyfile, []

    def copy_and_calibrate(source, target):
        calls.append(copy(source, target))
        if len(calls) == 1:
            keras_selcurr.load(run).calibrate(coverage=0.9)

    monkeypatch.setattr(shutil, "copyfile", copy_and_calibrate)
    assert "Export it again" in cli("export", run, "--out", tmp_path / "model", status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_an_overwritten_run_survives_until_the_new_one_is_complete(here, tmp_path):
    run = shutil.copytree("text", tmp_path / "run")
    (run / "notes.txt").write_text("mine")
    DAMAGES["cut"](run / "run.json")  # which does not stand in the way
    before, train = snapshot(run), ["train", "--data", "digits", "--body", TINY, "--out", run]
    taught = ["--set", "objective.teaching=1", "--set", "difficulty=human-confidence"]
    assert (
        "needs votes"
        in cli(*train, "--method", "selectivenet", *taught, "--overwrite", status=2).stderr
    )
    train += ["--method", "plain", "--epochs", 2]
    wild = ["--set", "training.learning_rate=1e30", "--set", "training.optimizer=sgd"]
    cli(*train, *wild, "--overwrite", status=1)
    assert snapshot(run) == before

    def stop(*_):
        raise Stopped(signal.SIGTERM)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RunFolder, "write_history", stop)
        cli(*train, "--overwrite", status=128 + signal.SIGTERM)
    assert before.items() <= snapshot(run).items()
    kill = ["tests/programs/interrupted.py", "SIGKILL", "rename", "/run/model.keras$", 1]
    forked(*kill, *train, "--resume", status=-signal.SIGKILL)
    assert keras_selcurr.load(run).evaluate()["examples"] == 360
    names = {path.name for path in run.iterdir()}
    assert "notes.txt" in names
    assert not names & {"tokenizer", "difficulty.csv", ".next", ".commit"}
    assert ".next" not in (run / "report.html").read_text()


@pytest.mark.parametrize(
    "command",
    [
        "predict new new.csv --out @.csv",
        "evaluate new --report @.html",
        "compare new --report @.html",
        "export new --out @",
        "score --data digits --out @.csv",
        "train --data digits --out @",
    ],
)
def test_a_place_that_cannot_be_written_is_named(here, command):
    log = cli(*command.replace("@", "new.csv/inner/mine").split(), status=2).stderr
    assert "new.csv/inner/mine" in log
    assert ".partial" not in log


def test_a_full_disk_names_the_users_file(here, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    log = cli("evaluate", "new", "--report", tmp_path / "r.html", status=1).stderr
    assert f"No space left on device: '{tmp_path}/r.html'" in log


def test_an_empty_folder_is_filled_also_where_it_cannot_be_replaced(here, tmp_path, monkeypatch):
    replace = os.replace

    def as_on_windows(source, target):
        if Path(target).is_dir():
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    cli("export", "new", "--out", tmp_path)
    assert snapshot(tmp_path) == snapshot(Path("new/saved_model"))
