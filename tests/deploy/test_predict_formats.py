"""`predict --out` in each format, and `--keep all`."""

import datetime
import json
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from keras_selcurr import limits
from keras_selcurr.data import tables
from keras_selcurr.data.tables import Cells, Layout
from keras_selcurr.data.tables.writing import WRITERS, write_table
from tests.helpers import cli, cli_json

ODD = ["=1+1", "#N/A", "007", " a\r\nb ", "_x000D_", "\x1b[0m", "雨 😀", "+49 30"]


@pytest.fixture
def export(table_onnx):
    return table_onnx[0]


@pytest.fixture
def rows(table_onnx):
    return table_onnx[1][:40].assign(id=2**60 + np.arange(40), note=ODD * 5, label="mine")


def read(path):
    return tables.read_table(path, Layout("a header", len))


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_has_the_same_answers_and_cells_and_can_be_monitored(
    export, rows, tmp_path, suffix
):
    rows.to_parquet(source := tmp_path / "rows.parquet")
    line = "predict", export, source, "--keep", "All", "--top", 2, "--out", tmp_path / f"a{suffix}"
    cli(*line)
    expected = pd.DataFrame(cli_json(*line)["predictions"])  # which replaces our own file
    written, given = read(line[-1]), read(source)
    assert written.order == list(expected)
    assert written.order[-len(given.order) :] == [*given.order[:-1], "input_label"]
    for name in ("input", "label", "label_2", "accept"):
        assert written.texts(name) == expected[name].astype(str).tolist()
    np.testing.assert_allclose(np.float64(written.texts("confidence")), expected.confidence, 1e-15)
    for name in given.order[:-1]:
        own = written.texts(name)
        assert (list(map(tables.unescape, own)) if suffix == ".csv" else own) == given.texts(name)
    figures = cli_json("monitor", export, line[-1])
    assert (figures["rows"], figures["accepted"]) == (40, expected.accept.sum())


def test_copied_columns_keep_their_types(export, rows, tmp_path):
    rows = rows.assign(price=Decimal("1.10"), when=pd.Timestamp("2024-03-01 12:00", tz="CET"))
    rows.assign(vector=[[0.5, np.nan]] * 40).to_parquet(source := tmp_path / "rows.parquet")
    for suffix in WRITERS:
        cli("predict", export, source, "--keep", "all", "--out", tmp_path / f"a{suffix}")
    given, written = (
        pd.read_parquet(f).drop(columns="label") for f in (source, tmp_path / "a.parquet")
    )
    pd.testing.assert_frame_equal(written[list(given)], given)
    assert written.accept.dtype == bool
    first = json.loads((tmp_path / "a.jsonl").read_text().splitlines()[0])
    assert [first[key] for key in ("id", "price", "vector")] == [2**60, "1.10", [0.5, None]]
    header, cells = list(openpyxl.load_workbook(tmp_path / "a.xlsx").active)[:2]
    types = {name.value: cell.data_type for name, cell in zip(header, cells, strict=True)}
    assert [types[key] for key in ("note", "id", "noise", "signed", "accept")] == [*"ssndb"]


def test_tables_may_differ_in_their_columns_and_have_broken_rows(export, rows, tmp_path):
    rows[:2].drop(columns="note").to_parquet(first := tmp_path / "1.parquet")
    later = rows[2:4].rename(columns=str.upper).assign(NOISE=["much", "1"], extra="x")
    later.to_csv(second := tmp_path / "2.csv", index=False)
    out = tmp_path / "a.parquet"
    cli("predict", export, first, second, "--keep", "all", "--skip-broken", "--out", out)
    written = parquet.read_table(out).to_pydict()
    assert written["id"] == [str(number) for number in rows.id[:4]]
    assert written["extra"] == [None, None, "x", "x"] and written["NOTE"][2:] == ODD[2:4]
    assert [label is None for label in written["label"]] == [False, False, True, False]
    assert written["accept"][2] is False


@pytest.mark.parametrize(
    "parts, expected",
    [
        ([[1, ""], ["", ""], [2.5]], [1, None, None, None, 2.5]),
        ([[1], ["a"]], ["1", "a"]),
        ([[1, True]], ["1", "True"]),
        ([[2**60 + 1], [0.5]], [str(2**60 + 1), "0.5"]),
        ([[2**70]], [str(2**70)]),
        ([[datetime.datetime(2024, 1, 2), ""]], [datetime.datetime(2024, 1, 2), None]),
        ([pa.array([1], pa.int8()), pa.array([2**60 + 1])], [1, 2**60 + 1]),
        ([["caf\udce9.png"]], ["caf\\udce9.png"]),
    ],
)
def test_parquet_takes_a_type_that_holds_every_part(tmp_path, parts, expected):
    write_table(tmp_path / "a.parquet", [{"a": Cells(part)} for part in parts])
    assert parquet.read_table(tmp_path / "a.parquet")["a"].to_pylist() == expected


@pytest.mark.parametrize("limit", ["SHEET_ROWS", "SHEET_COLUMNS", "SHEET_CELL_CHARACTERS"])
def test_too_much_for_a_workbook_is_refused_before_the_model_is_loaded(
    export, rows, tmp_path, monkeypatch, limit
):
    rows.to_parquet(source := tmp_path / "rows.parquet")
    monkeypatch.setattr(limits, limit, 10)
    monkeypatch.setattr("keras_selcurr.deploy.location.Location.load", pytest.fail)
    line = "predict", export, source, "--keep", "all", "--out", tmp_path / "a.xlsx"
    assert "A workbook holds 10 " in cli(*line, status=2).stderr and not line[-1].exists()


def test_only_a_csv_is_appended_to(export, tmp_path):
    line = "predict", export, "rows.csv", "--append", "--out", tmp_path / "a.parquet"
    assert "--out FILE.csv" in cli(*line, status=2).stderr
