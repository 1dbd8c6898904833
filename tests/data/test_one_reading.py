"""A row has the values that were meant, by every route, and whatever stands beside it."""

import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from keras_selcurr import InputError
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.readers.base import ReadOptions
from keras_selcurr.data.sources import list_matching, list_source
from keras_selcurr.deploy.server.protocol import PredictRequest
from keras_selcurr.models.encodings import encoding_of
from keras_selcurr.runs.config.schema import Config, DataSettings
from keras_selcurr.runs.facts import Facts
from tests.awkward import awkward, frame_of

COUNT = 60
WRITERS = {
    "t.csv": lambda frame, path: frame.to_csv(path, index=False),
    "t.tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "t.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "t.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "t.parquet": lambda frame, path: frame.to_parquet(path),
}


def fitted(frame, folder, **options):
    """Return the reader of a model that trained on a frame's CSV, as its stored facts give it."""
    frame.assign(label="a").to_csv(folder / "train.csv", index=False, **options)
    listing = list_source(str(folder / "train.csv"), DataSettings(time_column="none"))
    reader = reader_of(Facts(kind=listing.kind, classes=["a"])).measured(listing, Config(), "")
    stored = json.dumps(reader.standardised(reader.read(listing), "").facts.stored())
    return reader_of(Facts.model_validate_json(stored))


def from_file(reader, path, **how):
    return [
        x for part in reader.entries(path, ReadOptions(DataSettings(), **how)) for x in part.items
    ]


def from_request(reader, records):
    return PredictRequest.parse(json.dumps({"instances": records}).encode(), reader).inputs()


def in_graph(reader, cells):
    """Return the prepared rows that the SavedModel's signature makes of a list for each column."""
    [signature] = encoding_of(reader.facts).signatures(lambda x: x).values()
    return signature(*map(tf.constant, cells)).numpy()


@pytest.fixture(autouse=True)
def unguarded(monkeypatch):
    monkeypatch.setattr("keras_selcurr.models.mixed_encoding.refusing_infinite", lambda f: f)


def same(rows, meant):
    assert len(rows) == len(meant)
    for row, own in zip(rows, meant, strict=True):
        close = [x if isinstance(x, str) else pytest.approx(x, nan_ok=True) for x in own]
        assert list(row) == close


@pytest.mark.parametrize("seed", range(6))
def test_every_route_gives_the_values_that_were_meant(tmp_path, seed):
    columns = awkward(seed, COUNT)
    typed, own, meant = (frame_of(columns, form) for form in ("typed", "own", "values"))
    reader, meant = fitted(typed, tmp_path), meant.to_numpy()
    assert {c.name: c.kind for c in reader.columns} == {n: c.kind for n, c in columns.items()}

    random = np.random.default_rng(seed)
    for rows in (
        random.permutation(COUNT),
        random.integers(1, COUNT, 3),
        random.integers(COUNT, size=1),
    ):
        for name, write in WRITERS.items():
            write(typed.iloc[rows], tmp_path / name)
            same(from_file(reader, tmp_path / name), meant[rows])
        for frame in (typed.iloc[rows], own.iloc[rows], own.iloc[rows].infer_objects()):
            for given in (frame, frame.to_dict("records"), frame.to_dict("list")):
                same(reader.from_python(given, DataSettings), meant[rows])
        same(from_request(reader, typed.iloc[rows].to_dict("records")), meant[rows])

    rows = reader.from_python(typed, DataSettings)
    cells = [c.typed if c.kind != "number" else c.values for c in columns.values()]
    for arguments in (cells, reader.signature_arguments(list(rows))):
        np.testing.assert_allclose(in_graph(reader, arguments), reader.numbers(rows), rtol=1e-6)

    sources = str(tmp_path / "train.csv"), own.assign(label="a")
    first, again = (reader.read(list_matching(s, DataSettings(), reader.facts)) for s in sources)
    assert np.array_equal(first.hashes, again.hashes)


DAYS = pd.date_range("2024-01-01", periods=60, freq="5D")
AMOUNTS = np.arange(60) * 150 + 0.5


def table(dates="%d/%m/%Y", marks=",."):
    amounts = [f"{x:,.2f}".translate(str.maketrans(",.", marks)) for x in AMOUNTS]
    return pd.DataFrame({"day": DAYS.strftime(dates), "amount": amounts})


def saved(folder, days, amounts=1, **options):
    pd.DataFrame({"day": days, "amount": amounts}).to_csv(folder / "t.csv", index=False, **options)
    return folder / "t.csv"


def test_one_date_in_the_other_order_is_refused_with_its_line(tmp_path):
    reader = fitted(table(), tmp_path)
    path = saved(tmp_path, ["23/03/2023", "01/08/2024", "14/07/2024", "03/25/2024"])
    with pytest.raises(InputError, match="line 5: day is 03/25/2024, but .* the day first"):
        from_file(reader, path)
    *rows, broken = from_file(reader, path, skip_broken=True)
    assert rows[1][0] == "2024-08-01T00:00" and "line 5" in broken.reason


def test_the_last_row_of_a_long_file_settles_the_first(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("keras_selcurr.data.tables.separated.PART_CHARACTERS", 100)
    reader = fitted(table("%m/%d/%Y"), tmp_path)
    path = saved(tmp_path, ["02/11/2024"] * 200 + ["25/11/2024"], ["8.500"] * 200 + ["1.200,5"])
    assert from_file(reader, path)[0].tolist() == ["2024-11-02T00:00", 8500]
    said = capsys.readouterr().err
    assert "with the day first in day, unlike" in said and "decimal comma in amount" in said


@pytest.mark.parametrize(
    "style, cells, values, others",
    [
        ((), ("02/11/2024", "8.500"), ["2024-11-02T00:00", 8.5], ("11/25/2024", "1.200,50")),
        (
            ("%m/%d/%Y", ".,"),
            ("02/11/2024", "8.500"),
            ["2024-02-11T00:00", 8500],
            ("25/11/2024", "1,200.50"),
        ),
    ],
)
def test_a_request_is_read_as_stored_or_refused(tmp_path, style, cells, values, others):
    reader, row = fitted(table(*style), tmp_path), dict(zip(("day", "amount"), cells, strict=True))
    standard = {"day": "2024-11-25", "amount": 1200.5}
    for read in (from_request, lambda reader, rows: reader.from_python(rows, DataSettings)):
        assert (
            read(reader, [row])[0].tolist() == read(reader, [row, standard])[0].tolist() == values
        )
        for name, other in zip(row, others, strict=True):
            with pytest.raises(InputError, match=f"row 1: {name} is {other}, but"):
                read(reader, [row, row | {name: other}])
    assert np.isinf(in_graph(reader, [[others[0]], [1.0]])[0, 0])


def test_a_file_from_another_country_is_not_read_by_the_stored_marks(tmp_path):
    reader = fitted(table("%m/%d/%Y"), tmp_path)
    with pytest.raises(InputError, match="line 2: amount is 8.500, where the point may mark"):
        from_file(reader, saved(tmp_path, ["2024-11-02"], "8.500", sep=";"))
    with pytest.raises(InputError, match="line 2: day is 02/11/2024, and nothing shows"):
        from_file(reader, saved(tmp_path, ["02/11/2024"], sep=";"))
    reader = fitted(table("%m/%d/%Y"), tmp_path, sep=";")
    [row] = from_file(reader, saved(tmp_path, ["02/11/2024"], "8.500", sep=";"))
    assert row.tolist() == ["2024-02-11T00:00", 8.5]


def test_a_new_table_that_shows_no_marks_for_sure_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 2: amount is 8.500, where the point may mark"):
        fitted(pd.DataFrame({"amount": ["8.500", "3.254"]}), tmp_path, sep=";")


def test_a_column_that_shows_nothing_follows_one_that_has_changed(tmp_path):
    reader = fitted(table("%m/%d/%Y").assign(due=lambda f: f.day), tmp_path)
    frame = pd.DataFrame({"day": ["02/11/2024"], "amount": 1, "due": "25/11/2024"})
    assert reader.from_python(frame, DataSettings)[0, 0] == "2024-11-02T00:00"


def test_vectors_keep_their_marks_too(tmp_path):
    reader = fitted(table(marks=".,").assign(day=np.arange(60) ** 2), tmp_path, sep=";")
    for given in ([{"day": 7, "amount": "1.500"}], [["7", "1.500"]], [[7, 1500]]):
        assert reader.from_python(given, DataSettings).tolist() == [[7, 1500]]
    assert from_request(reader, [{"amount": "1.500", "day": "7"}])[0].tolist() == [7, 1500]
    whole = fitted(pd.DataFrame({"day": np.arange(60) ** 2}), tmp_path)
    with pytest.raises(InputError, match="day is 1.500, where the point may mark"):
        from_request(whole, [{"day": "1.500"}])


@pytest.mark.parametrize(
    "cell, value",
    [
        ("Tue Sep 03 2024 09:38:00 GMT-0500", "2024-09-03T14:38"),
        ("Tue, 03 Sep 2024 09:38:00 -0500", "2024-09-03T14:38"),
        ("Tue Sep 03 09:38:00 +0000 2024", "2024-09-03T09:38"),
        ("03/Sep/2024:09:38:00 -0700", "2024-09-03T16:38"),
        ("2024-09-03T09:38:59.999999999+02", "2024-09-03T07:38"),
        ("3rd of September 2024 at 12:05 a.m. CEST", "2024-09-02T22:05"),
        ("mar. 5 mars 2024", "2024-03-05T00:00"),
        ("Mar 5, 2024", "2024-03-05T00:00"),
        ("1er août 2024", "2024-08-01T00:00"),
        ("2024年3月5日", "2024-03-05T00:00"),
        ("2024-03", "2024-03-01T00:00"),
        ("12/31/9999", "9999-12-31T00:00"),
        ("8/14/62", "1962-08-14T00:00"),
        ("8/14/12", "2012-08-14T00:00"),
        ("02.11.2024", "2024-11-02T00:00"),
        ("02/11/2024", None),
        ("2023-02-29", None),
        ("2024-03-05 09:38 XYZ", None),
        ("2024-03-05 25:00", None),
        ("09:38", None),
        ("last week", None),
    ],
)
def test_a_date_is_the_same_in_python_and_in_the_graph(tmp_path, cell, value):
    born = pd.date_range("1940-01-01", "2005-01-01", periods=60).strftime("%Y-%m-%d")
    reader = fitted(pd.DataFrame({"day": born}), tmp_path)
    if value is None:
        assert np.isinf(in_graph(reader, [[cell]])).all()
        with pytest.raises(InputError, match="row 0: day "):
            from_request(reader, [{"day": cell}])
        return
    rows = np.array(from_request(reader, [{"day": cell}]))
    assert rows[0, 0] == value
    assert np.array_equal(in_graph(reader, [[cell]]), reader.numbers(rows))


@pytest.mark.parametrize(
    "name, cells, kind",
    [
        ("Body mass index", [26.7, 31.2, 22.0], "number"),
        ("uv_index", [1, 5, 9], "number"),
        ("version", ["3.10.12", "3.11.14", "3.9.18"], "category"),
        ("signed", ["03.10.12", "03.11.14", "04.09.18"], "date"),
        ("seller", [2**53 + 1, 2**53 + 2, 2**53 + 3], "category"),
        ("wait", ["01:30:00", "26:00:00", "00:00:10"], "number"),
        ("income", ["$25,000 - $49,999", "$100,000 - $149,999", "$150,000 +"], "category"),
        ("lap", ["09:59", "00:34.9", "31:07"], "category"),
        ("part", ["1234-5", "1234-6", "7310-2"], "category"),
    ],
)
def test_the_kinds_of_ordinary_columns(tmp_path, name, cells, kind):
    frame = pd.DataFrame({name: cells * 20, "city": ["York", "Leeds"] * 30})
    reader = fitted(frame, tmp_path)
    assert reader.columns[0].kind == kind
    assert len(set(reader.from_python(frame, DataSettings)[:, 0])) == 3


def test_numbers_that_differ_only_in_zeros_stay_two_categories(tmp_path):
    reader = fitted(pd.DataFrame({"python": ["3.1", "3.10", "007", "7", "beta"] * 20}), tmp_path)
    assert sorted(reader.columns[0].categories) == ["007", "3.1", "3.10", "7", "beta"]


def test_a_duration_is_seconds_and_a_file_must_show_its_unit(tmp_path):
    frame = table().assign(amount=pd.to_timedelta(AMOUNTS // 1, "s").as_unit("s"))
    frame.assign(label="a").to_parquet(tmp_path / "t.parquet")
    settings = DataSettings(time_column="none")
    assert list_source(str(tmp_path / "t.parquet"), settings).content[1, 1] == 150
    reader = fitted(frame, tmp_path)
    spellings = "1 days 01:00:30", "1 day, 1:00:30", "P1DT1H0M30S", "25:00:30", 90_030
    rows = from_request(reader, [{"day": None, "amount": cell} for cell in spellings])
    assert [row[1] for row in rows] == [90_030] * 5
    with pytest.raises(InputError, match="learnt amount as a duration"):
        from_file(reader, saved(tmp_path, ["2024-11-02"], 0.25))


def test_one_column_does_not_stand_for_two_of_like_names(tmp_path):
    reader = fitted(table().assign(AMOUNT=AMOUNTS[::-1]), tmp_path)
    with pytest.raises(InputError, match="row 0 lacks amount, AMOUNT"):
        from_request(reader, [{"day": None, "Amount": 1}])


def test_a_header_may_stand_twice_unless_that_leaves_open_what_is_read(tmp_path):
    frame = table().assign(key=range(60), other=range(60, 0, -1), again=lambda f: f.amount)
    frame.columns = ["day", "amount", "key", "key", "amount"]
    assert [column.name for column in fitted(frame, tmp_path).columns] == ["day", "amount"]
    frame.iloc[5, -1] = "7"
    with pytest.raises(InputError, match="two columns amount"):
        fitted(frame, tmp_path)
