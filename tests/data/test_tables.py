import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_selcurr import InputError
from keras_selcurr.data import tables
from tests.data.reading import LAYOUT, numbers, texts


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
        ("a;n\nx;1.234\ny;0.5\n", 1.234),
        ("a;n\nx;45.000\ny;0,5\n", 45_000),
        ('a,n\nx,"$8,500"\n', 8500),
        ('a,n\nx,"(8,500.00)"\n', -8500),
        ('a,n\nx,"-$1,200.50"\n', -1200.5),
        ('a,n\nx,"12,34,567"\n', 1_234_567),
        ("a;n\nx;1.200,50 €\n", 1200.5),
        ("a,n\nx,１２\n", 12),
        ("a,n\nx,−1.5E-2\n", -0.015),
    ],
)
def test_numbers_as_they_are_typed(tmp_path, text, value):
    assert numbers(read(tmp_path, text))[0] == pytest.approx(value)


def test_a_single_column_has_no_separator(tmp_path):
    assert texts(read(tmp_path, 'a\nyes, no; so\n"x,\ny"\n')) == {"a": ["yes, no; so", "x,\ny"]}


def test_a_short_row_has_empty_cells(tmp_path):
    assert np.isnan(numbers(read(tmp_path, "a,n\nx\n"))[0])


@pytest.mark.parametrize(
    "text, message",
    [
        ('a,n\nx,"1,234"\n', "line 2: n is 1,234, where the comma may mark thousands"),
        ("a;n\nx;0.5\ny;45.000\nz;1.200,5\n", "line 3: n is 45.000, where the point may mark"),
        ("a;n\nx;12:30:00\n", "line 2: n must be a number"),
        ("a;n\nx;1,23,4\n", "line 2: n must be a number"),
        ("title\n\na,n\nx,1\n\ny,many\n", "line 6: n must be a number, got 'many'"),
        ("a,n\nx,y,1\n", "line 2: 3 cells stand under 2 headers"),
        ('n,a\n1,"open\n2,lost\n', "line 2: a cell that begins with a double quote"),
        ("a,a,n\n1,2,3\n", "two columns a"),
        ("a,n\n", "no rows"),
        ("", "needs a header"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        table = read(tmp_path, text)
        table.texts("a"), numbers(table)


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


CELL = st.text('a1 ,;"\n\r\t', max_size=4)


@settings(max_examples=300)
@given(
    st.lists(st.lists(CELL, min_size=1, max_size=2), min_size=1, max_size=4),
    st.sampled_from(",;"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", " "]),
)
def test_cells_and_lines_are_those_of_pythons_csv(tmp_path_factory, rows, separator, end, space):
    def written(cell):
        return cell if set(cell) <= set("a1 \t") else '"' + cell.replace('"', '""') + '"'

    rows = [["title"], ["a", "b"], ["x", "1"], *rows]
    text = end.join((separator + space).join(map(written, row)) for row in rows)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    expected, line = [], 1
    for row in reader:
        if line > 2 and "".join(row).strip():
            expected.append((line, *[*row, ""][:2]))
        line = reader.line_num + 1
    table = read(tmp_path_factory.mktemp("t"), text)
    assert list(zip(table.lines, table.texts("a"), table.texts("b"), strict=True)) == expected
