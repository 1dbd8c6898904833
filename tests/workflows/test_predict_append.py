"""`predict --append`, on files that people have worked on meanwhile."""

import errno

import pandas as pd
import pytest

from keras_selcurr import files
from tests.helpers import cli, cli_json

ROW = {"input": "=a; b, c", "label": "3", "confidence": 1.234, "accept": True}


def predict_files(place, paths, check, **_):
    check(list(ROW), [])
    return [{name: [cell] for name, cell in ROW.items()}]


@pytest.fixture
def append(digits_run, tmp_path, monkeypatch):
    monkeypatch.setattr("keras_selcurr.workflows.predict.predict_files", predict_files)
    line = ["predict", digits_run.path, "new", "--append", "--out", tmp_path / "a.csv"]
    return lambda status=0: cli(*line, status=status)


def test_the_header_is_written_once(append, tmp_path):
    append()
    append()
    expected = "input,label,confidence,accept\n" + '"\'=a; b, c",3,1.234,True\n' * 2
    assert (tmp_path / "a.csv").read_text() == expected


def test_rows_take_the_form_in_which_the_file_was_saved(append, digits_run, tmp_path):
    file = tmp_path / "a.csv"
    file.write_text("\ufeffInput;Label;Truth;Accept;Confidence\r\nx;1;2;WAHR;0,5", "utf-8")
    append()
    table = pd.read_csv(file, sep=";", decimal=",", keep_default_na=False)
    assert table.iloc[1].tolist() == ["'=a; b, c", 3, "", "True", 1.234]
    figures = cli_json("monitor", digits_run.path, file)
    assert (figures["rows"], figures["checked"]) == (2, 1)


def test_rows_continue_the_last_header(append, tmp_path):
    old = "truth;input;label;confidence;accept\n1;x;1;0,5;True\ninput,label,confidence,accept\n"
    (tmp_path / "a.csv").write_text(old)
    append()
    assert (tmp_path / "a.csv").read_text() == old + '"\'=a; b, c",3,1.234,True\n'


@pytest.mark.parametrize(
    "content, message",
    [
        (b"input,label,accept\n", "lacks confidence"),
        (b"text,label\nhello,a\n", "needs a header with label and accept"),
        (b"input,label,confidence,accept\ncaf\xe9,1,0.5,True\n", "not UTF-8"),
        (b"time,version,request,input,label,confidence,accept,foreign\n", "the server's log"),
    ],
)
def test_a_file_that_cannot_take_the_rows_is_left_as_it_is(append, tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    assert message in append(status=2).stderr
    assert (tmp_path / "a.csv").read_bytes() == content


def test_append_needs_a_file(digits_run):
    assert "--out FILE.csv" in cli("predict", digits_run.path, "new", "--append", status=2).stderr


def test_a_full_disk_leaves_no_torn_row(tmp_path):
    def lines():
        yield "half a ro"
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(OSError, match="No space"):
        files.append_lines(tmp_path / "a.csv", lines())
    assert (tmp_path / "a.csv").read_text() == "old"
