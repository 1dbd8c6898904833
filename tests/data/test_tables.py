import csv
import io
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_selcurr import InputError
from keras_selcurr.data import tables

LAYOUT = tables.Layout("a", lambda header: "a" in header, lambda name, _: name == "n")


def read(tmp_path, text):
    (tmp_path / "t.csv").write_text(text, newline="")
    return tables.read_table(tmp_path / "t.csv", LAYOUT)


@pytest.mark.parametrize(
    "text, value",
    [
        ("a;n\nx;1,234\n", 1.234),
        ('a,n\nx,"0,234"\n', 0.234),
        ("a\tn\nx\t1,234\ny\t0,5\n", 1.234),
        ("a,n\nx,25%\n", 0.25),
        ('a,n\nx,"1,001.5"\n', 1001.5),
        ('a,n\nx,"1,234"\ny,"1,234,567"\n', 1234),
        ("a;n\nx;-1.001,5\n", -1001.5),
        ("a;n\nx;45.000\ny;1.001,5\n", 45_000),
        ("a;n\nx;12\u00a0001,5\n", 12_001.5),
        ("a;n\nx;1'001.5\n", 1001.5),
        ("a;n\nx;1.234\ny;5%\n", 1.234),
        ("a,n\nx,−1.5E-2\n", -0.015),
    ],
)
def test_numbers_as_they_are_typed(tmp_path, text, value):
    assert read(tmp_path, text).numbers["n"][0] == pytest.approx(value)


def test_a_single_column_has_no_separator(tmp_path):
    assert read(tmp_path, 'a\nyes, no; so\n"x,\ny"\n').texts == {"a": ["yes, no; so", "x,\ny"]}


def test_a_short_row_has_empty_cells(tmp_path):
    assert np.isnan(read(tmp_path, "a,n\nx\n").numbers["n"][0])


@pytest.mark.parametrize(
    "text, message",
    [
        ('a,n\nx,"1,234"\n', "line 2: n is 1,234, where the comma may mark thousands"),
        ("a;n\nx;0,5\ny;45.000\n", "line 3: n is 45.000, where the point may mark thousands"),
        ("a;n\nx;1,23,4\n", "line 2: n must be a number"),
        ("title\n\na,n\nx,1\n\ny,many\n", "line 6: n must be a number, got 'many'"),
        ("a,n\nx,y,1\n", "line 2: 3 cells stand under 2 headers"),
        ('n,a\n1,"open\n2,lost\n', "line 2: unexpected end of data"),
        ("a,a\n1,2\n", "two columns a"),
        ("a,n\n", "no rows"),
        ("", "needs a header"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "t.csv").write_text("a\ncafé\n", encoding="cp1252")
    with pytest.raises(InputError, match="not UTF-8"):
        tables.read_table(tmp_path / "t.csv", LAYOUT)


@given(st.text("=+-@'\t\r\n \",a1.", max_size=6))
def test_written_text_is_no_formula_and_reads_back(text):
    [_, [cell, _]] = csv.reader(io.StringIO(tables.to_csv(["a", "b"], [[text, 1]]), newline=""))
    if cell.lstrip(" ").startswith(tuple("=+-@")) or cell.startswith(("\t", "\r")):
        assert np.isfinite(float(cell))
    assert tables.unescape(cell) == text


CELLS = st.sampled_from(
    [
        "1",
        "-2.5",
        "1e3",
        " 3",
        "4 ",
        "",
        "nan",
        "inf",
        "0,5",
        '"7"',
        "a",
        "n",
        "x",
        '"x"',
        '"',
        " x",
        "+1",
        "1_0",
        "0x1",
        "1.5.",
        "true",
        "\ufeffx",
    ]
)


@settings(max_examples=400)
@given(
    st.lists(st.lists(CELLS, max_size=3), min_size=1, max_size=3),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_arrow_reads_what_the_careful_reader_does(tmp_path_factory, rows, separator, ending):
    folder = tmp_path_factory.mktemp("t")
    text = ending.join(map(separator.join, [["title"], ["a", "n"], ["x", "1"], *rows]))

    def outcome():
        try:
            table = read(folder, text)
        except InputError as error:
            return str(error)
        return table.texts, str(table.numbers["n"].tolist()), list(table.lines)

    with mock.patch("keras_selcurr.data.tables.reading.regular_table", return_value=None):
        careful = outcome()
    assert outcome() == careful


def test_a_regular_table_needs_no_careful_reader(tmp_path, monkeypatch):
    monkeypatch.setattr("keras_selcurr.data.tables.reading.read_rows", None)
    table = read(tmp_path, 'title\r\na;n\r\n"x";1,5\r\n\r\ny;\r\n')
    assert (table.texts, table.numbers["n"][0], list(table.lines)) == (
        {"a": ["x", "y"]},
        1.5,
        [3, 5],
    )
