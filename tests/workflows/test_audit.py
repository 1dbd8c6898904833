import csv
import json

import numpy as np
import pandas as pd
import pytest

import keras_selcurr
from keras_selcurr import limits
from tests.helpers import cli, cli_json, digit_images, job_for, snapshot
from tests.text_preset import sentences, write_preset


@pytest.fixture(scope="module")
def planted():
    """600 digits: 30 have a changed label, three have copies, and one is noise."""
    (x, y), random = (part[:600].copy() for part in digit_images()), np.random.default_rng(0)
    y[100:130] = (y[100:130] + random.integers(1, 10, 30)) % 10
    x[597:], y[597:] = x[:3], [y[0], y[1] + 1, y[2]]
    x[599] = 0.9 * x[2] + 5
    x[50] = random.integers(0, 256, (8, 8))
    return x, y


def test_what_was_planted_is_found(planted):
    found = keras_selcurr.audit(planted).astype({"example": int})
    assert list(found) == ["example", "label", "suggested", "doubt", "finding", "same_as"]
    assert sorted(found.example) == list(range(600)) and found.doubt.is_monotonic_decreasing
    assert found.example[:33].between(100, 129).sum() >= 28  # beside a conflict and an outlier
    rows = found.set_index("example").sort_index()
    assert (rows.suggested[100:130] == digit_images()[1][100:130].astype(str)).sum() >= 28
    assert set(rows.finding[[1, 598]]) == {"conflicting-duplicate"}
    assert set(rows.finding[[0, 597, 2, 599]]) == {"duplicate"} and rows.same_as[599] == "2"
    assert (rows.same_as != "").sum() == 6 and rows.finding[50] == "outlier"
    assert (rows.finding[130:597] == "").mean() > 0.98


def test_duplicates_in_different_splits_come_forward(planted):
    x, y = planted
    found = keras_selcurr.audit((x[:500], y[:500]), test_data=(x[500:], y[500:]))
    pair = found[found.same_as == "0"]
    assert set(pair.example) == {"0", "test-data:97"} and set(pair.split) == {"train", "test"}
    assert pair.index.max() < 80


def test_an_absurd_label_is_more_doubtful_than_a_plausible_one():
    """Classes lie along a line. Two examples of the first get the next label and the last."""
    y = np.repeat(np.arange(6), 40)
    x = np.column_stack([y, 0 * y]) + np.random.default_rng(0).normal(0, 0.3, (240, 2))
    x[:2], y[:2] = [[0, 0.1], [0, -0.1]], [1, 5]
    found = keras_selcurr.audit((x, y)).set_index("example")
    assert found.index[0] == "1" and found.doubt["1"] > 0.98 > found.doubt["0"]
    assert found.suggested["0"] == found.suggested["1"] == "0"


def test_texts_are_shown_as_text_and_the_data_stays(tmp_path):
    rows = [*sentences(120), ("=<b>very bad</b>", 1), ("=<B>Very  bad!</b>", 0)]
    (tmp_path / "data").mkdir()
    data = tmp_path / "data/t.csv"
    pd.DataFrame(rows, columns=["text", "mood"]).to_csv(data, index=False)
    before, flags = snapshot(data.parent), ["--data", data, "--label-column", "mood"]
    assert "would replace the data" in cli("audit", *flags, "--out", data, status=2).stderr
    flags += ["--body", write_preset(tmp_path / "bert"), "--report", tmp_path / "a.html"]
    counts = cli_json("audit", *flags, "--out", tmp_path / "a.csv")
    found = {row["example"]: row for row in csv.DictReader((tmp_path / "a.csv").open())}
    assert (counts["examples"], counts["conflicting_duplicate"]) == (122, 2)
    assert found["120"]["text"] == "'=<b>very bad</b>" and found["121"]["same_as"] == "120"
    page = (tmp_path / "a.html").read_text()
    assert "=&lt;b&gt;very bad" in page and "<b>very" not in page
    assert snapshot(data.parent) == before


def test_a_class_of_one_example_cannot_be_judged(planted):
    x, y = (part[:100].copy() for part in planted)
    y[7] = 11
    found = keras_selcurr.audit((x, y)).set_index("example").loc["7"]
    assert (found.finding, found.suggested, found.doubt) == ("cannot-be-judged", "11", 0.05)


def test_the_runs_report_ranks_as_the_audit_does(digits_run):
    train = job_for("digits").splits.train
    found = keras_selcurr.audit((train.inputs[:], train.labels))
    shown = json.loads((digits_run.path / "gallery.json").read_text())["doubtful"]
    first = found.example[:5].astype(int)
    assert [each["name"] for each in shown[:5]] == train.names[first].tolist()
    assert "Doubtful training labels" in (digits_run.path / "report.html").read_text()


def test_what_cannot_be_audited_is_refused(monkeypatch):
    with pytest.raises(keras_selcurr.InputError, match="at least 2 classes"):
        keras_selcurr.audit((np.eye(4), ["a"] * 4))
    assert len(keras_selcurr.audit((np.eye(2), ["a", "b"]))) == 2
    monkeypatch.setattr(limits, "AUDITED", 1000)
    with pytest.raises(keras_selcurr.InputError, match="up to 1,000 examples"):
        keras_selcurr.audit("digits")
