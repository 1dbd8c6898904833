"""A row that is pasted on the server's page, in the ways that programs print one."""

import json

import pandas as pd
import pytest

from keras_selcurr import InputError, limits
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.readers.pasted import pasted_row
from tests.helpers import job_for
from tests.mixed import customers

TABLE = customers(200).assign(signed=lambda frame: frame.signed.dt.strftime("%Y-%m-%d"))
TABLE = TABLE[["customerID", "label", *TABLE.columns[1:-1]]].rename(columns={"Income (€)": "pay"})
ROW = TABLE[:1].assign(pay=float("nan"))
BARE = {"index": False, "header": False}


def reader_for(table, folder, **flags):
    table.to_csv(folder / "t.csv", index=False)
    return reader_of(job_for(str(folder / "t.csv"), **flags).facts)


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    return reader_for(TABLE, tmp_path_factory.mktemp("pasted"))


@pytest.mark.parametrize("into", [None, "noise", "class"])
@pytest.mark.parametrize(
    "text",
    [
        ROW.to_csv(**BARE),
        "\ufeff" + ROW.to_csv(**BARE, sep="\t", lineterminator="\r\n"),
        ROW.to_csv(**BARE, sep=";", quoting=1).strip() + ";",
        ROW.assign(label="").to_csv(**BARE, sep="|"),
        ROW.drop(columns="label").to_csv(**BARE),
        ROW.drop(columns=["customerID", "country"]).to_csv(**BARE),
        ROW.drop(columns=["customerID", "label", "country"]).to_csv(**BARE).replace(",", ", "),
        ROW.rename(columns=str.upper).iloc[:, ::-1].to_csv(),
        ROW.to_string(),
        ROW.to_markdown(),
        ROW.iloc[0].to_string() + "\nName: 0, dtype: object",
        ROW.to_json(orient="records"),
        json.dumps(ROW.to_dict("records")[0], indent=2),
        str(ROW.to_dict("records")[0]),
        str(ROW.to_numpy().tolist()[0]),
    ],
)
def test_each_way_gives_the_rows_own_values(reader, text, into):
    wanted = reader.from_records("", ROW.to_dict("records"))
    found = reader.from_records("", [pasted_row(reader, text, into).cells])
    assert reader.as_read(found[0]) == reader.as_read(wanted[0])
    assert reader.as_read(found[0])["pay"] == "a gap"


def test_an_export_does_not_name_the_columns_that_are_not_read(reader):
    assert reader.facts.header == [
        "",
        None,
        "pay",
        "class",
        "shop",
        "member",
        "signed",
        "noise",
        "",
    ]


@pytest.mark.parametrize(
    "into, text", [("pay", "1,200.50"), ("signed", "Jan 5, 2024"), ("class", "Leeds, UK")]
)
def test_one_cell_with_a_comma_is_no_row(reader, into, text):
    assert pasted_row(reader, text, into) is None


@pytest.mark.parametrize(
    "text, message",
    [
        (TABLE[:2].to_csv(**BARE), "one row at a time"),
        (TABLE[:2].to_csv(), "header with one row"),
        (ROW.drop(columns="shop").to_csv(), "lacks the column shop"),
        (ROW.to_csv(index=False).strip() + ",7", "has 9 columns, but the row has 10"),
        (ROW.assign(label="maybe").to_csv(**BARE), "which cell is the label"),
        ("1,2,3", "reads 6 values, and its table had 9, but the row has 3"),
        ("{" * 999, "the row has 1"),
        ("", "the row has 0"),
        ("-" * 200_000 + "x", "the row has 1"),
        ("1," * limits.PASTED_CHARACTERS, "may have 1,000,000 characters"),
    ],
    ids=range(10),
)
def test_what_is_no_row_is_refused(reader, text, message):
    with pytest.raises(InputError, match=message):
        pasted_row(reader, text)


def test_a_label_that_is_a_number_is_found_by_the_tables_order_or_not_at_all(tmp_path):
    table = pd.DataFrame({"label": [0, 1] * 50, "a": TABLE.noise[:100], "b": [1, 0, 0, 2] * 25})
    reader = reader_for(table, tmp_path)
    assert pasted_row(reader, "0,1.25,1") == ({"a": "1.25", "b": "1"}, ["0"])
    released = reader_of(reader.facts.model_copy(update={"header": []}))
    assert pasted_row(released, "7,1.25,1.0") == ({"a": "7", "b": "1.25"}, ["1.0"])
    with pytest.raises(InputError, match="paste the table's header"):
        pasted_row(released, "0,1.25,1")


def test_a_vector_in_one_cell_is_read_whole_or_by_its_items(tmp_path):
    lists = [json.dumps([place, place % 7, place / 2]) for place in range(100)]
    reader = reader_for(pd.DataFrame({"v": lists, "label": ["a", "b"] * 50}), tmp_path)
    for text in (
        '"[1, 2, 3]",a',
        "[1, 2, 3]",
        "1 2 3",
        'v,label\n"[1, 2, 3]",b',
        '{"v": [1, 2, 3]}',
    ):
        assert reader.from_records("", [pasted_row(reader, text).cells]).tolist() == [[1, 2, 3]]
