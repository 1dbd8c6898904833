"""A file that the user names is replaced only while it is as the same command wrote it."""

import os
import shutil
from pathlib import Path

import pytest

from tests.helpers import cli, snapshot
from tests.labelling.pools import blobs

ROW = {"input": "a", "label": "3", "confidence": 0.5, "accept": True}
EDITS = {
    "a truth": lambda text: text.replace("accept", "accept,truth").replace("True", "True,8"),
    "a corrected label": lambda text: text.replace(",3,", ",8,"),
    "another table": lambda _: "text,label\nhello,a\n",
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("SELCURR_CACHE", str(tmp_path / "cache"))
    rows, labels = blobs(40)
    rows.assign(label=labels).to_csv(tmp_path / "data.csv", index=False)


@pytest.fixture
def predict(digits_run, monkeypatch):
    """Run the command, with `work` in the model's place."""

    def run(*flags, out="a.csv", work=lambda: [ROW], status=0):
        monkeypatch.setattr(
            "keras_selcurr.workflows.predict.predict_files",
            lambda *_, **__: ({name: [cell] for name, cell in row.items()} for row in work()),
        )
        return cli("predict", digits_run.path, "new", "--out", out, *flags, status=status)

    return run


@pytest.mark.parametrize("edit", EDITS)
def test_what_people_wrote_is_refused_before_the_work(predict, edit):
    predict()
    ours = Path("a.csv").read_text()
    Path("a.csv").write_text(theirs := EDITS[edit](ours))
    assert "--overwrite" in predict(work=pytest.fail, status=2).stderr
    assert Path("a.csv").read_text() == theirs
    predict("--overwrite")
    assert Path("a.csv").read_text() == ours


def test_our_own_output_is_replaced_from_anywhere_until_its_record_is_lost(predict, monkeypatch):
    Path("a.csv").touch()
    predict()
    Path("a.csv").rename("b.csv")
    monkeypatch.chdir("..")
    predict(out="here/b.csv", work=lambda: [ROW | {"label": "7"}])
    assert ",7," in Path("here/b.csv").read_text() and list(snapshot(Path("here"))) == ["b.csv"]
    shutil.rmtree("cache", ignore_errors=True)
    predict(out="here/b.csv", status=2)


def test_a_file_that_is_saved_during_the_work_stays(predict):
    def work():
        Path("a.csv").write_text("mine")
        return [ROW]

    predict(work=work, status=2)
    assert Path("a.csv").read_text() == "mine" and list(Path().iterdir()) == [Path("a.csv")]


def test_appending_does_not_make_a_file_ours(predict):
    predict()
    Path("a.csv").write_text(EDITS["a truth"](Path("a.csv").read_text()))
    predict("--append")
    predict(status=2)
    assert "Give one of them" in predict("--append", "--overwrite", status=2).stderr
    assert Path("a.csv").read_text().endswith("True,8\na,3,0.5,True,\n")


def test_a_link_stays_a_link(predict):
    Path("a.csv").symlink_to("../kept.csv")
    predict()
    assert Path("a.csv").is_symlink() and ",3," in Path("../kept.csv").read_text()


@pytest.mark.parametrize(
    "command, file",
    [
        ("audit --data ../data.csv --out a.csv", "a.csv"),
        ("audit --data ../data.csv --out a.csv --report r.html", "r.html"),
        ("evaluate RUN --report r.html", "r.html"),
        ("compare RUN --report r.html", "r.html"),
    ],
)
def test_every_other_output_is_guarded_alike(digits_run, monkeypatch, command, file):
    monkeypatch.setattr("keras_selcurr.report.pages.render", lambda *_, **__: "a page")
    line = [digits_run.path if word == "RUN" else word for word in command.split()]
    cli(*line)
    cli(*line)
    Path(file).write_text(theirs := Path(file).read_text() + "a note")
    assert "--overwrite" in cli(*line, status=2).stderr and Path(file).read_text() == theirs
    cli(*line, "--overwrite")
    assert "a note" not in Path(file).read_text()


@pytest.mark.parametrize("command", ["audit", "score"])
def test_another_commands_output_is_not_replaced(predict, command):
    predict()
    assert "--overwrite" in cli(command, "--data", "../data.csv", "--out", "a.csv", status=2).stderr
    assert ",3," in Path("a.csv").read_text()


def test_a_file_is_on_the_disk_before_its_name_and_its_name_before_the_end(predict, monkeypatch):
    synced, file = [], Path("new/a.csv")
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, file.exists())))
    predict(out=file)
    content, *folders = (path.stat().st_ino for path in (file, *file.parents))
    assert synced == [(content, False), *((folder, True) for folder in folders)]
    predict("--append", out=file)
    assert (content, True) in synced
