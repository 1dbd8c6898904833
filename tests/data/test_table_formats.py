"""Every format gives the table that its CSV gives."""

import datetime
import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from keras_selcurr import InputError, limits
from keras_selcurr.data import tables
from keras_selcurr.data.sources import list_source
from keras_selcurr.runs.config.schema import DataSettings
from tests.data.reading import LAYOUT, numbers, texts
from tests.helpers import cli, cli_json

FRAME = pd.DataFrame(
    {
        "a": ["007", "NA", "=1+1", 'two\nlines, "quoted"', "Grüße 雨", None],
        "id": [1, 2, None, 4, 5, 6],
        "n": [0.1, -2, None, 1e-9, 3, 4],
    }
)
WRITERS = {
    ".csv": lambda frame, path: frame.to_csv(path, index=False),
    ".csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    ".xlsx": lambda frame, path: frame.to_excel(path, index=False),
    ".jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    ".parquet": lambda frame, path: frame.to_parquet(path),
}
OTHERS = list(WRITERS)[1:]


def saved(frame, folder, suffix):
    WRITERS[suffix](frame, folder / f"t{suffix}")
    return folder / f"t{suffix}"


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize("suffix", OTHERS)
def test_cells_are_those_of_the_csv(tmp_path, suffix):
    table = tables.read_table(saved(FRAME, tmp_path, suffix), LAYOUT)
    assert table.texts("a") == [*FRAME.a[:-1], ""]
    np.testing.assert_array_equal(numbers(table), FRAME.n)
    assert [float(cell or "nan") for cell in table.texts("id")][:2] == [1, 2]


@pytest.mark.parametrize("suffix", OTHERS)
def test_labelled_data_and_predictions_in_any_format(tmp_path, suffix):
    frame = pd.DataFrame({"label": ["007", "7", "007"], "p_007": [0.9, 0.2, 0.4]})
    frame["p_7"] = 1 - frame.p_007
    path = saved(frame, tmp_path, suffix).rename(tmp_path / f"T{suffix.upper()}")
    listing = list_source(str(path), DataSettings())
    assert (listing.classes, listing.labels.tolist()) == (["007", "7"], [0, 1, 0])
    assert cli_json("evaluate", "--predictions", path)["accuracy"] == 2 / 3


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_long_table_comes_in_parts(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr("keras_selcurr.data.tables.typed.PART_CHARACTERS", 50_000)
    monkeypatch.setattr("keras_selcurr.data.tables.separated.PART_CHARACTERS", 1000)
    monkeypatch.setattr("keras_selcurr.data.tables.typed._PART_ROWS", 1000)
    frame = pd.DataFrame({"a": [f"row {i}" for i in range(2500)], "n": np.arange(2500)})
    parts = list(tables.read_parts(saved(frame, tmp_path, suffix), LAYOUT))
    whole, first = tables.Table.joined(parts), 1 if suffix in (".jsonl", ".parquet") else 2
    assert len(parts) > 2 and whole.texts("a") == frame.a.tolist()
    assert list(whole.lines) == (numbers(whole) + first).tolist()


@pytest.mark.parametrize("suffix", OTHERS)
def test_a_file_that_is_cut_short_is_named(tmp_path, suffix):
    path = saved(FRAME, tmp_path, suffix)
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match=rf"t{suffix}(, line 6 must be one JSON| is cut short)"):
        tables.read_table(path, LAYOUT)


def test_a_workbook_as_people_lay_it_out(tmp_path, capsys):
    day = datetime.datetime(2026, 3, 1)
    rows = [
        ["Tickets"],
        [],
        [None, "A", "N", "day"],
        [None, 7, "1,5", day, "a note"],
        [],
        [None, 8],
    ]
    book = workbook(tmp_path / "t.xlsx", Notes=[["Read me"]], Data=rows, Old=rows)
    book["Data"]["B4"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    table = tables.read_table(tmp_path / "t.xlsx", LAYOUT)
    assert texts(table) == {"A": ["007", "8"], "N": ["1,5", ""], "day": ["2026-03-01", ""]}
    assert numbers(table)[0] == 1.5 and table.place(1).endswith("row 6")
    assert "only the sheet Data is read, and not Old" in capsys.readouterr().err


def test_json_lines_may_differ_in_their_keys(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"n": 1}\n\n{"a": 7, "tags": ["x"], "n": null}\n')
    table = tables.read_table(tmp_path / "t.jsonl", LAYOUT)
    assert texts(table) == {"n": ["1", ""], "a": ["", "7"], "tags": ["", '["x"]']}


def test_packed_files_keep_to_the_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LINE_CHARACTERS", 1000)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a\n" + b"x" * 2000))
    saved(pd.DataFrame({"a": ["x" * 2000]}), tmp_path, ".parquet")
    for name in ("t.csv.gz", "t.parquet"):
        with pytest.raises(InputError, match="A line may have 1,000 characters"):
            tables.read_table(tmp_path / name, LAYOUT)
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", 10**5)
    with zipfile.ZipFile(saved(FRAME, tmp_path, ".xlsx"), "a", zipfile.ZIP_DEFLATED) as book:
        book.writestr("padding", " " * 10**5)
    with pytest.raises(InputError, match="A workbook may unpack to"):
        tables.read_table(tmp_path / "t.xlsx", LAYOUT)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_read_once_it_is_named(tmp_path, encoding):
    path = tmp_path / "t.csv"
    path.write_text("label,p_thé,p_café\nthé,0.9,0.1\ncafé,0.2,0.8\n", encoding=encoding)
    with pytest.raises(InputError, match=r"not UTF-8.*data\.encoding"):
        list_source(str(path), DataSettings())
    assert list_source(str(path), DataSettings(encoding=encoding)).classes == ["café", "thé"]
    figures = cli_json("evaluate", "--predictions", path, "--encoding", encoding)
    assert list(figures["per_class"]) == ["thé", "café"]


@pytest.mark.parametrize("name", ["klingon", "base64"])
def test_what_is_no_encoding_is_refused(tmp_path, name):
    for command in (["train", "--out", tmp_path], ["evaluate", "--predictions", "p.csv"]):
        assert "must name a text encoding" in cli(*command, "--encoding", name, status=2).stderr
