"""Tables of mixed columns are read as they come."""

import re

import numpy as np
import pandas as pd
import pytest

from keras_selcurr import InputError, limits
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.readers.base import ReadOptions
from keras_selcurr.data.sources import list_source
from keras_selcurr.runs.config.schema import DataSettings
from tests.helpers import cli, job_for
from tests.mixed import KINDS, customers

FRAME = customers(120)


def saved(frame, folder, **options):
    frame.to_csv(path := folder / "t.csv", index=False, **options)
    return str(path)


def kinds_in(listing):
    return {column.name: column.kind for column in listing.columns}


def rows_of(source, **settings):
    job = job_for(source, {f"data.{key}": value for key, value in settings.items()}, method="auto")
    return job, repr(job.splits.train.inputs[:].tolist())


def test_the_plan_lists_each_column_and_what_is_left_out(tmp_path, capsys):
    FRAME.to_csv(tmp_path / "t.csv")
    assert kinds_in(list_source(str(tmp_path / "t.csv"), DataSettings())) == KINDS
    said = capsys.readouterr().err
    assert "kind number: Income (€), member, noise." in said and "kind date: signed." in said
    assert "customerID (an identifier), country (constant), column 1 (no name)" in said


EDITED = FRAME.assign(
    **{
        "class": FRAME["class"].str.upper() + " ",
        "Income (€)": [f"€{v:.0f}" if v == v else "N/A" for v in FRAME["Income (€)"]],  # noqa: PLR0124
    }
)
SAVERS = {
    "t.xlsx": lambda path: FRAME.to_excel(path, index=False),
    "t.parquet": FRAME.to_parquet,
    "t.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True, date_format="iso"),
    "german.csv": lambda path: FRAME.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "american.csv": lambda path: FRAME.to_csv(path, na_rep="?", date_format="%m/%d/%Y"),
    "typed.csv": lambda path: EDITED.to_csv(path, date_format="%d %B %Y"),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, name):
    SAVERS[name](tmp_path / name)
    job, clean = rows_of(saved(FRAME, tmp_path))
    assert rows_of(str(tmp_path / name))[1] == clean
    reader = reader_of(job.facts)
    entries = [
        x
        for part in reader.entries(tmp_path / name, ReadOptions(DataSettings()))
        for x in part.items
    ]
    assert repr(np.stack(entries).tolist()) == repr(
        reader.from_python(FRAME, DataSettings).tolist()
    )


def test_a_data_frame_has_the_same_kinds():
    assert kinds_in(list_source(FRAME.astype({"class": "category"}), DataSettings())) == KINDS


def test_dates_that_could_be_either_follow_training_or_are_refused(tmp_path):
    reader = reader_of(rows_of(saved(FRAME, tmp_path, date_format="%d/%m/%Y"))[0].facts)
    either = FRAME[:1].assign(signed="01/02/2024")
    assert "2024-02-01T00:00" in reader.from_python(either, DataSettings)[0]
    reader = reader_of(rows_of(saved(FRAME, tmp_path))[0].facts)
    with pytest.raises(InputError, match="whether the day or the month is first"):
        reader.from_python(either, DataSettings)


def test_columns_and_kinds_can_be_chosen(tmp_path, capsys):
    settings = DataSettings(columns="noise, CLASS,member", column_kinds=["member=Category"])
    found = kinds_in(list_source(saved(FRAME, tmp_path), settings))
    assert found == {"class": "category", "member": "category", "noise": "number"}
    assert "shop (not in --columns)" in capsys.readouterr().err


def test_a_text_column_is_read_alone_and_the_others_are_named(tmp_path, capsys):
    path = saved(customers(60, with_text=True).rename(columns={"Title": "Text"}), tmp_path)
    assert list_source(path, DataSettings()).kind == "text"
    assert re.search("Only Text is read.*not customerID.*--columns all", capsys.readouterr().err)
    assert kinds_in(list_source(path, DataSettings(columns="all"))) == KINDS | {"Text": "text"}


@pytest.mark.parametrize("name", ["text", "image"])
def test_a_column_of_numbers_is_a_feature_whatever_its_name(tmp_path, name):
    frame = FRAME[["noise", "member", "label"]].rename(columns={"noise": name})
    assert list_source(saved(frame, tmp_path), DataSettings()).content.names == [name, "member"]


def test_a_lone_column_of_texts_under_any_name(tmp_path):
    frame = customers(60, with_text=True)[["customerID", "Title", "label"]]
    listing = list_source(saved(frame, tmp_path), DataSettings())
    assert (listing.kind, listing.content) == ("text", frame.Title.tolist())


def test_an_identifier_among_numbers_keeps_its_place_but_is_not_read(tmp_path):
    frame = FRAME[["noise", "member", "label"]].assign(rownames=np.arange(120)[::-1])
    job = rows_of(saved(frame, tmp_path))[0]
    assert (job.facts.features.count, job.facts.features.unread) == (3, [2])
    assert not job.splits.train.inputs[:][:, 2].any()
    reader = reader_of(job.facts)
    without = reader.from_python(frame[["member", "noise"]], DataSettings)
    assert np.array_equal(without, reader.from_python(frame, DataSettings))


@pytest.mark.parametrize(
    "leak",
    [np.where(FRAME.label == "yes", "paid", "open"), (FRAME.label == "yes") * 9 + FRAME.noise],
)
def test_a_column_that_gives_the_label_away_gets_a_warning(tmp_path, leak, capsys):
    rows_of(saved(FRAME.assign(outcome=leak), tmp_path))
    assert "Warning: outcome alone gives the label away" in capsys.readouterr().err


def test_a_strong_column_is_no_leak(tmp_path, capsys):
    rows_of(saved(FRAME.assign(strong=(FRAME.label == "yes") * 3 + FRAME.noise), tmp_path))
    said = capsys.readouterr().err
    assert "strong" in said and "Warning" not in said


def with_cell(column, value):
    frame = FRAME.astype({column: object})
    frame.loc[3, column] = value
    return frame


@pytest.mark.parametrize(
    "frame, flags, message",
    [
        (with_cell("noise", "12 or so"), [], "line 5: noise must be a number"),
        (with_cell("noise", "inf"), [], "line 5: noise must be finite"),
        (with_cell("signed", "last week"), [], "line 5: signed must be a date"),
        (FRAME, ["--columns", "nois"], "Did you mean noise?"),
        (FRAME, ["--columns", "label,noise"], "has a role of its own"),
        (FRAME, ["--column-kind", "noise=float"], "The kinds are number, category, text, date"),
        (FRAME, ["--column-kind", "class=number"], "line 2: class must be a number"),
        (FRAME, ["--columns", "noise", "--column-kind", "shop=text"], "which is not read"),
        (FRAME, ["--method", "blend", "--body", "dense"], "reads columns with no body"),
    ],
)
def test_a_mistake_is_named(tmp_path, frame, flags, message):
    data = saved(frame, tmp_path)
    assert message in cli("train", "--data", data, "--out", tmp_path / "r", *flags, status=2).stderr


@pytest.mark.parametrize(
    "limit, words", [("MIXED_COLUMNS", "columns"), ("CATEGORIES", "categories")]
)
def test_limits(tmp_path, monkeypatch, limit, words):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(InputError, match=f" 5 {words}"):
        rows_of(saved(FRAME, tmp_path))


def test_copies_are_found_whatever_their_identifier_and_case(tmp_path):
    again = FRAME[:40].assign(
        customerID=lambda f: f.customerID + "b", shop=lambda f: f.shop.str.upper()
    )
    splits = rows_of(saved(pd.concat([FRAME, again]), tmp_path))[0].splits
    assert len(np.unique(np.concatenate([part.copies for part in vars(splits).values()]))) == 120
    assert not np.isin(splits.test.copies, splits.train.copies).any()


def test_validation_data_is_the_validation_split(tmp_path):
    customers(50, seed=1).iloc[:, ::-1].to_csv(tmp_path / "v.csv", index=False)
    job = job_for(saved(FRAME, tmp_path), validation_data=tmp_path / "v.csv", max_risk=0.2)
    assert job.facts.examples == {"train": 96, "validation": 50, "test": 24}
