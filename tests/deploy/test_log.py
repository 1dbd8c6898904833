"""The server's log, when the disk is full or a person edits it."""

import asyncio
import csv
import io
import os
import signal

import numpy as np
import pandas as pd
import pytest

from keras_selcurr.data.answers_file import read_answers
from keras_selcurr.deploy.server.records import AnswerLog

HEADER = "time,version,request,input,label,confidence,accept,foreign"
ANSWER = {"label": "a", "confidence": 1.5, "accept": True, "foreign": False}
AWKWARD = 'a "b",\nc é😀'


def add(log, text):
    async def answer():
        log.add(1, "", [text], {name: np.array([value]) for name, value in ANSWER.items()})
        await asyncio.sleep(0)

    asyncio.run(answer())


def rows(path):
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8")), strict=True))


def test_a_log_with_marks_goes_on_after_people_have_filled_it_in(tmp_path, monkeypatch):
    monkeypatch.setitem(ANSWER, "check", True)
    add(log := AnswerLog(path := tmp_path / "log.csv", has_marks=True), AWKWARD)
    saved = pd.read_csv(path).assign(truth="b")
    saved.to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n")
    add(log, "next")
    add(log, AWKWARD)
    stream = read_answers(path, ["a", "b"]).stream
    assert stream.marked.all() and stream.checked.tolist() == [True, False, False]
    assert pd.read_csv(path).input.tolist() == [AWKWARD, "next", AWKWARD]


def test_a_row_that_a_full_disk_cuts_short_is_taken_back(tmp_path, monkeypatch):
    resource, warnings = pytest.importorskip("resource"), []
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    monkeypatch.setattr("keras_selcurr.deploy.server.records.warn", warnings.append)
    add(log := AnswerLog(path := tmp_path / "log.csv"), "first")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 38, before[1]))
    try:
        add(log, AWKWARD)
        add(log, AWKWARD)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    add(log, "last")
    assert [row["input"] for row in rows(path)] == ["first", "last"]
    assert (log.lost, len(warnings)) == (2, 1)


def test_a_log_that_ends_at_any_byte_goes_on_in_a_new_line(tmp_path):
    add(AnswerLog(path := tmp_path / "log.csv"), AWKWARD)
    whole = path.read_bytes()
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size])
        add(AnswerLog(path), "next")
        *torn, last = rows(path)
        assert ",".join(last) == HEADER and len(torn) == (size > len(HEADER) + 1)
        assert list(last.values())[1:] == ["1", "", "next", "a", "1.5", "True", "False"]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(",", ";").encode(),
        lambda text: text.replace("foreign", "foreign,truth").replace("False", "False,a").encode(),
        lambda text: text.replace("time,version", "version,time").encode(),
        lambda text: text.replace("\n", "\r\n").encode("cp1252"),
        lambda text: text.encode("utf-16"),
    ],
    ids=["semicolons", "truth", "order", "Windows", "UTF-16"],
)
def test_rows_that_would_not_fit_an_edited_log_go_beside_it(tmp_path, capsys, resave):
    add(log := AnswerLog(path := tmp_path / "log.csv"), "café")
    path.write_bytes(edited := resave(path.read_text("utf-8")))
    add(log, "second")
    add(log, "third")
    assert path.read_bytes() == edited
    assert [row["input"] for row in rows(tmp_path / "log-2.csv")] == ["second", "third"]
    assert capsys.readouterr().err.count("log-2.csv") == 1
    path.rename(tmp_path / "reviewed.csv")
    add(log, "fourth")
    assert [row["input"] for row in rows(path)] == ["fourth"]


@pytest.mark.skipif(os.name != "posix", reason="Windows has no modes")
def test_a_new_log_is_for_its_owner_alone_and_an_old_one_keeps_its_mode(tmp_path):
    before = os.umask(0o022)
    try:
        log = AnswerLog(path := tmp_path / "log.csv")
        assert path.stat().st_mode & 0o777 == 0o600
        path.chmod(0o640)
        add(AnswerLog(path), "shared")
        assert path.rename(tmp_path / "moved.csv").stat().st_mode & 0o777 == 0o640
        add(log, "begun anew")
        assert path.stat().st_mode & 0o777 == 0o600
    finally:
        os.umask(before)
