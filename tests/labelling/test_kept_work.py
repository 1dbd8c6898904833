"""No `label` command loses what people wrote, or says that it is stored when it is not."""

import contextlib
import csv
import errno
import os
import resource
import shutil
import sqlite3
from pathlib import Path

import pandas as pd
import pytest

from keras_selcurr import LabellingProject, NotCertifiedError
from keras_selcurr.data.tables import to_csv
from keras_selcurr.labelling.store import Store
from tests.helpers import cli, snapshot
from tests.labelling.pools import blobs, work
from tests.variants import variants

ASK = "label", "project", "--ask", 3, "--out", "q.csv"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sheet(new):
    """Three questions as they were written to q.csv."""
    cli(*ASK)
    return pd.read_csv("q.csv", dtype=str, keep_default_na=False)


def refusal(*flags):
    before = Path("q.csv").read_bytes()
    message = cli(*ASK, *flags, status=2).stderr
    assert Path("q.csv").read_bytes() == before
    return message


@contextlib.contextmanager
def full_disk():
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@pytest.mark.slow
def test_answers_in_any_form_stay_until_they_are_stored(sheet, new):
    """Each form after the first corrects the one before it."""
    for turn, _ in enumerate(variants([["a"], ["b"]])):
        filled = sheet.assign(truth=["ant", ("skip", "BEE FLY")[turn % 2], ""])
        form = variants([list(filled), *filled.to_numpy().tolist()])[turn]
        Path("q.csv").write_text(form.values[0], "utf-8", newline="")
        assert "--answers q.csv" in refusal(), form.id
        cli(*ASK, "--answers", "q.csv")
    assert new.status["answers"] == 2


@pytest.mark.parametrize(
    "column, cell, message",
    [
        ("truth", "beetle", "not stored yet"),
        ("notes", "ask Ada", "under notes"),
        ("", "ant", "under column 9"),
        ("suggestions", "ant", "under suggestions"),
        ("kind", "ant", "under kind"),
    ],
)
def test_other_entries_stay_even_beside_stored_answers(sheet, new, column, cell, message):
    new.answer(filled := sheet.assign(truth="ant"))
    filled.assign(**{column: cell}).to_csv("q.csv", index=False, quoting=csv.QUOTE_ALL)
    assert message in refusal()
    cli(*ASK, "--overwrite")
    assert pd.read_csv("q.csv").truth.isna().all()


def test_a_sheet_in_another_encoding_is_kept_and_can_be_taken_in(sheet, new):
    sheet.assign(truth="ant").to_csv("q.csv", index=False, encoding="utf-16")
    assert "--encoding" in refusal()
    assert "not stored yet" in refusal("--encoding", "utf-16")
    cli(*ASK, "--answers", "q.csv", "--encoding", "utf-16")
    assert new.status["answers"] == 3


def test_answers_that_were_sorted_above_the_header_stay(sheet):
    lines = sheet.assign(truth="ant").to_csv(index=False).splitlines(keepends=True)
    Path("q.csv").write_text("".join(sorted(lines)))
    assert "rows above its header" in refusal()


def test_one_line_is_replaced_only_if_it_is_a_header_of_questions(sheet):
    Path("q.csv").write_text("Ask Ada about the bees")
    assert "no questions" in refusal()
    sheet[:0].to_csv("q.csv", index=False)
    cli(*ASK)


@pytest.mark.parametrize("has_checksum", [True, False])
def test_edited_labels_stay_and_the_current_ones_are_named(finished, has_checksum):
    """The first answer shows that labels which nobody edited are still kept up to date."""
    if not has_checksum:  # as a release left it, with no columns of the pool
        own = finished.labels()
        Path("project/labels.csv").write_text(to_csv(own.columns, own.to_numpy()), "utf-8")
        with contextlib.closing(sqlite3.connect("project/answers.sqlite")) as database, database:
            database.execute("DELETE FROM records WHERE name LIKE 'written:%'")
            database.execute("UPDATE records SET value = '1' WHERE name = 'format'")
    a, b = finished.labels().query("source == 'open'").index[:2]
    Path("a.csv").write_text(f"example,truth\n{a},ant\n")
    assert "Warning" not in cli("label", "project", "--answers", "a.csv").stderr
    labels = pd.read_csv("project/labels.csv")
    assert labels.source[a] == "person"

    labels.assign(note="mine").to_csv("project/labels.csv", index=False)
    mine = Path("project/labels.csv").read_bytes()
    Path("a.csv").write_text(f"example,truth\n{b},ant\n")
    for flags in (["--json"], ["--finish"], ASK[2:], ["--answers", "a.csv"]):
        result = cli("label", "project", *flags)
        assert Path("project/labels.csv").read_bytes() == mine
        assert result.stderr.count("labels are in project/labels-2.csv") == 1
    assert "project/labels-2.csv" in result.stdout
    assert pd.read_csv("project/labels-2.csv").source[b] == "person"
    assert not Path("project/labels-3.csv").exists()


@pytest.fixture(scope="session")
def second_attempt(made_once, stages):
    """A project whose first attempt failed, and whose second is ready to finish."""

    def make(folder):
        project = LabellingProject(shutil.copytree(stages / "ready", folder / "project"))
        checks = pd.read_csv(stages / "asked.csv").query("kind == 'check'").example
        project.answer(dict.fromkeys(checks[::4]))
        with pytest.raises(NotCertifiedError):
            project.finish()
        project.go_on(budget=480)
        work(project, blobs(1200)[1])

    return made_once("second attempt", make) / "project"


@pytest.mark.slow
@pytest.mark.parametrize("is_calibrated, current", [(False, "run"), (True, "run-2")])
def test_a_later_attempt_replaces_only_a_run_that_is_as_it_was_written(
    second_attempt, no_export, is_calibrated, current
):
    run = shutil.copytree(second_attempt, Path("project")) / "run"
    (run / "notes.txt").write_text("mine")
    if is_calibrated:
        cli("calibrate", run, "--max-risk", 0.45)
    before = snapshot(run)
    summary = cli("label", "project", "--finish").stdout
    assert (snapshot(run) == before) == is_calibrated and (run / "notes.txt").exists()
    assert f"predict project/{current} " in summary
    finished = LabellingProject("project").finish()
    assert finished.path.name == current and finished.metrics["certificate"]["max_risk"] == 0.1


def test_a_full_disk_that_takes_no_answer_says_so(sheet, new):
    (filled := sheet.assign(truth="ant")).to_csv("q.csv", index=False)
    with full_disk():
        message = cli("label", "project", "--answers", "q.csv", status=1).stderr
        with pytest.raises(OSError) as raised:
            new.answer(filled)
    assert "No answer was stored" in str(raised.value)
    assert "No answer was stored" in message and "kept" not in message
    assert new.status["answers"] == 0
    assert "Stored 3 " in cli("label", "project", "--answers", "q.csv").stderr


def test_a_disk_that_fills_after_the_answers_says_that_they_are_stored(sheet, new, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    sheet.assign(truth="ant").to_csv("q.csv", index=False)
    monkeypatch.setattr(os, "fsync", full)  # SQLite has its own
    assert "q.csv are stored" in cli(*ASK, "--answers", "q.csv", status=1).stderr
    assert new.status["answers"] == 3


def test_the_database_waits_for_the_disk_in_its_strictest_mode(new):
    extra = 3
    assert Store(new.path)._run("PRAGMA synchronous") == [(extra,)]
