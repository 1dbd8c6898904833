"""The time and the group are found with no flag, and decide the splits and what is read."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from keras_selcurr import InputError
from keras_selcurr.data.bursts import find_bursts
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.sources import list_source
from keras_selcurr.models.encodings import encoding_of
from keras_selcurr.runs.config.load import IN_MEMORY, load_config
from keras_selcurr.runs.config.schema import DataSettings
from keras_selcurr.workflows.prepare import Sources, prepare

COUNT = 600
RANDOM = np.random.default_rng(0)
WHEN = pd.Timestamp("2024-09-01") + pd.to_timedelta(RANDOM.integers(0, 200 * 24, COUNT), "h")
BORN = pd.Timestamp("1950-01-01") + pd.to_timedelta(RANDOM.integers(0, 18_000, COUNT), "D")
LEAD = pd.to_timedelta(RANDOM.integers(0, 30, COUNT), "D")
BASE = pd.DataFrame({"x": RANDOM.normal(size=COUNT), "label": RANDOM.choice(["a", "b"], COUNT)})
OWNERS = RANDOM.permutation(COUNT) // 6


def found(**columns):
    return list_source(BASE.assign(**columns), DataSettings()).found


def job_on(frame, **settings):
    return prepare(load_config(None, {"data": IN_MEMORY}, settings), Sources(frame))


def rows_of(job):
    return [part.names.astype(int) for part in vars(job.splits).values()]


@pytest.mark.parametrize(
    "columns, time",
    [
        ({"createdAt": WHEN, "date_of_birth": BORN, "due": WHEN + LEAD}, "createdAt"),
        ({"signup_date": WHEN + LEAD, "order_date": WHEN}, "order_date"),
        ({"Datum": WHEN.strftime("%d.%m.%Y"), "d2": BORN}, "Datum"),
        ({"timestamp": WHEN.as_unit("s").astype("int64")}, "timestamp"),
        ({"date": WHEN.strftime("%Y%m%d").astype(int)}, "date"),
        ({"DOB": WHEN}, None),
        ({"d2": BORN}, None),
        ({"cancelled": WHEN.where(OWNERS < 30)}, None),
        ({"lead_time": LEAD.days}, None),
    ],
)
def test_the_time_is_the_date_at_which_a_row_arose(columns, time):
    assert found(**columns).get("time") == time


@pytest.mark.parametrize(
    "columns, group",
    [
        ({"customer_id": OWNERS, "order_id": OWNERS * 2 + np.arange(COUNT) % 2}, "customer_id"),
        ({"Kunde": [f"K{10_000 + n}" for n in OWNERS]}, "Kunde"),
        ({"patient": OWNERS}, "patient"),
        ({"shop_id": OWNERS % 12}, None),
        ({"ticket_id": np.arange(COUNT)}, None),
        ({"town": [f"town{n}" for n in OWNERS]}, None),
        ({"orders": OWNERS}, None),
    ],
)
def test_an_identifier_with_a_few_rows_for_each_value_is_the_group(columns, group):
    assert found(**columns).get("group") == group


def test_a_found_group_stays_whole_and_is_not_read_unless_the_user_says_so():
    frame = BASE.assign(customer_id=pd.Series(OWNERS).astype(str).where(OWNERS > 3), created=WHEN)
    job = job_on(frame)
    train, validation, test = (set(frame.customer_id[rows].dropna()) for rows in rows_of(job))
    assert not (train & validation or train & test or validation & test)
    assert [column.name for column in job.facts.columns] == ["x", "created"]
    assert np.diff([WHEN[rows].mean().value for rows in rows_of(job)]).min() > 0
    for said in ({"group_column": "None"}, {"column_kinds": "customer_id=category"}):
        assert "customer_id" in reader_of(job_on(frame, **said).facts).places()


def test_a_group_that_crosses_declared_splits_is_named_and_not_taken(capsys):
    splits = np.resize(["train", "train", "val", "test"], COUNT)
    assert found(customer_id=OWNERS, split=splits) == {}
    assert "may not hold for a new customer_id" in capsys.readouterr().err


@pytest.mark.parametrize("time", [WHEN, WHEN.strftime("%m/%d/%y %H:%M"), WHEN.dayofyear % 244])
def test_the_latest_rows_are_held_out_however_the_file_is_sorted(time):
    frame = BASE.assign(step=time, order=WHEN).sort_values("label").reset_index(drop=True)
    frame.loc[:4, "step"] = None
    job = job_on(frame.drop(columns="order"), time_column="step")
    clock = frame.step if frame.step.dtype.kind in "if" else frame.order
    train, validation, test = (clock[rows[rows > 4]] for rows in rows_of(job))
    assert train.max() <= validation.min() <= validation.max() <= test.min()
    assert set(range(5)) <= set(rows_of(job)[0]) and job.facts.examples["test"] == 120


def test_a_late_class_is_learnt_but_classes_that_follow_each_other_are_refused():
    frame = BASE.assign(created=WHEN).sort_values("created", ignore_index=True)
    frame.loc[COUNT - 5 :, "label"] = "new"
    job = job_on(frame)
    assert [int((part.labels == 2).sum()) for part in vars(job.splits).values()] == [1, 0, 4]
    with pytest.raises(InputError, match="--time-column none"):
        job_on(frame.assign(label=np.where(frame.index < 400, "a", "b")))


def test_nothing_that_is_read_tells_the_position_in_time(monkeypatch, capsys):
    frame = BASE.assign(
        label=np.where(WHEN.weekday >= 5, "a", "b"),
        created=WHEN,
        due=WHEN + LEAD,
        invoice=WHEN.argsort().argsort() * 3 + OWNERS % 7,
        year=WHEN.year,
        month=WHEN.month,
        batch=WHEN.strftime("batch of %B"),
    )
    reader = reader_of(job_on(frame).facts)
    assert list(reader.places()) == ["x", "created", "due"]
    assert "invoice (tracks the time)" in capsys.readouterr().err

    def numbers(shift):
        later = frame.assign(created=WHEN + shift, due=WHEN + LEAD + shift)
        return reader.numbers(reader.from_python(later, DataSettings))

    now = numbers(pd.Timedelta(0))
    np.testing.assert_array_equal(now, numbers(pd.Timedelta(weeks=150)))
    assert (now[:, 4] == WHEN.weekday).all() and (now[:, 6] == LEAD.days).all()
    assert not now[:, [1, 2, 3, 5]].any()  # the label does not depend on the hour
    monkeypatch.setattr("keras_selcurr.models.mixed_encoding.refusing_infinite", lambda f: f)
    [signature] = encoding_of(reader.facts).signatures(lambda x: x).values()
    cells = np.float32(frame.x), list(map(str, frame.created)), list(map(str, frame.due))
    np.testing.assert_array_equal(signature(*map(tf.constant, cells)), now)


def test_the_season_is_read_once_the_data_spans_two_years():
    for stretch, is_read in ((2, False), (5, True)):
        when = WHEN.min() + (WHEN - WHEN.min()) * stretch
        frame = BASE.assign(date=when, label=np.where(when.month > 6, "a", "b"))
        assert (1 not in job_on(frame).facts.columns[1].unread_parts) == is_read


def test_a_named_column_must_be_there_and_hold_times():
    for settings, message in (
        ({"time_column": "when"}, "time_column is when"),
        ({"time_column": "label2"}, "must be a date"),
        ({"segment_column": "region"}, "segment_column is region"),
    ):
        with pytest.raises(InputError, match=message):
            job_on(BASE.assign(label2=BASE.label), **settings)


def test_shots_of_one_thing_are_a_burst_and_unrelated_pictures_are_none():
    things, labels = RANDOM.normal(size=(COUNT // 6, 50)), OWNERS % 2
    bursts = find_bursts(things[OWNERS] + RANDOM.normal(0, 0.3, (COUNT, 50)), labels)
    assert len(set(zip(bursts, OWNERS, strict=True))) == len(set(bursts)) == COUNT // 6
    assert len(set(find_bursts(RANDOM.normal(size=(COUNT, 50)), labels))) == COUNT
