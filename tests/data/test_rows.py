"""No row of a table is lost or made up without a word."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_selcurr import InputError
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.readers.base import ReadOptions
from keras_selcurr.data.sources import list_source
from keras_selcurr.runs.config.schema import DataSettings
from keras_selcurr.runs.facts import Facts

TEXTS = reader_of(Facts(kind="text", classes=["a", "b"]))


def read(folder, text, name="t.tsv"):
    (folder / name).write_text(text, "utf-8", newline="")
    listing = list_source(str(folder / name), DataSettings())
    return list(zip(listing.content, (listing.classes[i] for i in listing.labels), strict=True))


def unquoted(rows):
    return "".join(f"{text}\t{label}\n" for text, label in [("text", "label"), *rows])


@pytest.mark.parametrize(
    "texts",
    [
        ['"opens a quote', "plain", 'the screen is 15"', "last"],
        ['"Great" they said', "plain"],
        ['"never closed', "plain", '"Great" they said', "last"],
    ],
)
def test_a_quote_in_a_tsv_that_quotes_nothing(tmp_path, texts):
    rows = [(text, "ab"[i % 2]) for i, text in enumerate(texts)]
    assert read(tmp_path, unquoted(rows)) == rows


@given(st.lists(st.text('"a ,', max_size=4), min_size=1, max_size=6))
def test_no_quote_costs_a_row_of_a_tsv(tmp_path_factory, texts):
    rows = [(text, str(i)) for i, text in enumerate(texts)]
    found = read(tmp_path_factory.mktemp("t"), unquoted(rows))
    assert [label for _, label in found] == [label for _, label in rows]


@given(st.lists(st.text('"a\n,', max_size=5), min_size=1, max_size=4), st.sampled_from(",\t"))
def test_what_a_csv_writer_quoted_reads_back(tmp_path_factory, texts, separator):
    rows, out = [(text, "a") for text in texts], io.StringIO()
    csv.writer(out, delimiter=separator).writerows([("text", "label"), *rows])
    assert read(tmp_path_factory.mktemp("t"), out.getvalue()) == rows


def test_a_quote_that_swallows_rows_of_a_csv_is_named(tmp_path, capsys):
    read(tmp_path, 'text,label\nx,a\n"opens,a\nplain,b\n15",b\n', "t.csv")
    assert "line 3: a double quote opens a cell" in capsys.readouterr().err


@pytest.mark.parametrize("header", ["text,label", "Text, LABEL", '\ufeff"text","label"'])
def test_files_that_were_joined(tmp_path, header):
    found = read(tmp_path, f"text,label\nx,a\n{header}\ny,b\ntext,a\n", "t.csv")
    assert found == [("x", "a"), ("y", "b"), ("text", "a")]


def test_joined_files_with_columns_in_another_order(tmp_path):
    with pytest.raises(InputError, match="line 3: the header comes again"):
        read(tmp_path, "text,label\nx,a\nlabel,text\nb,y\n", "t.csv")


def test_an_empty_text_is_an_input(tmp_path):
    (tmp_path / "t.csv").write_text('text\ngood\n""\n\ntext\n')
    assert [
        x
        for part in TEXTS.entries(tmp_path / "t.csv", ReadOptions(DataSettings()))
        for x in part.items
    ] == [
        "good",
        "",
        "text",
    ]


def test_empty_texts_are_warned_of(tmp_path, capsys):
    (tmp_path / "t.csv").write_text("text,label\nx,a\n,b\n  ,a\n")
    assert len(TEXTS.read(list_source(str(tmp_path / "t.csv"), DataSettings()))) == 3
    assert "2 of 3 texts are empty (number 2, 3)" in capsys.readouterr().err
