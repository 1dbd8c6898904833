import numpy as np
import pytest

from keras_selcurr import InputError
from keras_selcurr.data.sources import list_source
from keras_selcurr.runs.config.schema import DataSettings
from tests.helpers import digit_images, job_for
from tests.variants import variants

TEXTS = [
    ["text", "label", "split", "votes_None", "votes_NA", "votes_007"],
    ['Say "hi", twice;\nok', "NA", "Train", 0.25, 0.75, 0],
    ["Été 雨", "007", "VAL", 1, "", 2.5],
    ["null", "None", "test", 3, 0, 0],
]


def listed(tmp_path, text, **settings):
    (tmp_path / "t.csv").write_text(text, newline="")
    return list_source(str(tmp_path / "t.csv"), DataSettings(**settings))


@pytest.mark.parametrize("text", [v for v in variants(TEXTS) if v.id != "CR"])
def test_texts_as_they_are_saved(tmp_path, text):
    listing = listed(tmp_path, text)
    assert listing.content == [row[0] for row in TEXTS[1:]]
    assert (listing.classes, listing.labels.tolist()) == (["None", "NA", "007"], [1, 2, 0])
    assert (listing.names, listing.splits) == (["0", "1", "2"], ["train", "validation", "test"])
    assert listing.votes.tolist() == [[0.25, 0.75, 0], [1, 0, 2.5], [3, 0, 0]]


@pytest.mark.parametrize(
    "text", variants([["image", "label"], ["a/1.png", "b "], ["a/2.png", "a"]])
)
def test_picture_paths_as_they_are_saved(tmp_path, text):
    listing = listed(tmp_path, text)
    assert (listing.names, listing.classes) == (["a/1.png", "a/2.png"], ["a", "b"])


def test_the_most_voted_class_is_the_label(tmp_path):
    assert listed(tmp_path, "text,votes_b,votes_a\nx,1,2\ny,5,0").labels.tolist() == [1, 0]


def test_other_column_names(tmp_path):
    text = "Review,Stars,image,Who\nfine,3,x.png,ann\n"
    listing = listed(tmp_path, text, text_column="review", label_column="Stars", group_column="who")
    assert (listing.content, listing.classes, listing.groups) == (["fine"], ["3"], ["ann"])
    with pytest.raises(InputError, match="data.group_column is patient"):
        listed(tmp_path, "text,label\na,b", group_column="patient")


@pytest.mark.parametrize(
    "text, message",
    [
        ("text,votes_a,votes_b\nx,1,0\ny,-1,3", "line 3: the votes are negative"),
        ("text,votes_a,votes_b\nx,0,0", "line 2: the votes are all zero"),
        ("text,label,votes_a,votes_b\nx,c,1,0", "the label c has no column votes_c"),
        ("text,label\nx,a\ny,", "line 3: label is empty"),
        ("text,label,split\nx,a,holdout", "must be train, validation or test, got holdout"),
        ("review,stars\nx,a", "data.text_column"),
        ("image,text,label\nx,y,a", "both image and text"),
    ],
)
def test_bad_tables_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        listed(tmp_path, text)


X, Y = (part[:200] for part in digit_images())


@pytest.mark.parametrize(
    "x, y",
    [
        (X, Y),
        (X[..., None] * 1.0, Y[:, None]),
        (np.asfortranarray(X), np.eye(10)[Y]),
        (X, Y.astype(str)),
    ],
    ids=["plain", "floats and a column", "fortran and one-hot", "names"],
)
def test_arrays_in_their_usual_forms(tmp_path, x, y):
    np.savez_compressed(
        tmp_path / "d.npz", x_train=x[:150], y_train=y[:150], x_test=x[150:], y_test=y[150:]
    )
    job = job_for(tmp_path / "d.npz")
    assert job.facts.classes == list("0123456789")
    assert np.array_equal(job.splits.test.inputs[:][..., 0], X[150:])
    assert job.splits.test.labels.tolist() == Y[150:].tolist()
    train = job.splits.train.inputs[:]
    assert (job.facts.pixel_mean, job.facts.pixel_std) == pytest.approx((train.mean(), train.std()))


@pytest.mark.parametrize(
    "change, message",
    [
        ({"x_train": X / 255}, "Multiply by 255"),
        ({"x_train": X - 100.0}, "from 0 to 255, got -100"),
        ({"x_train": X * np.nan}, "from 0 to 255, got nan"),
        ({"x_train": X[:, 0, 0]}, "must be \\[height, width\\]"),
        ({"x_train": X[:, None]}, "Move channels last"),
        ({"y_train": Y[:-1]}, "one label for each of its 200"),
        ({"y_train": Y / 2}, "whole numbers"),
        ({"y_train": Y.astype(object)}, "pickled"),
        ({"x_test": X}, "x_test with y_test"),
    ],
)
def test_bad_arrays_are_named(tmp_path, change, message):
    np.savez(tmp_path / "d.npz", **{"x_train": X, "y_train": Y} | change)
    with pytest.raises(InputError, match=message):
        job_for(tmp_path / "d.npz")
