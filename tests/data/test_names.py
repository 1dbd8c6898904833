"""One class has one name, whatever the source and the spelling."""

import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_selcurr import InputError
from keras_selcurr.data.sources import list_source
from keras_selcurr.runs.config.schema import DataSettings
from tests.helpers import cli, cli_json, digit_images, job_for, write_pictures

X, Y = (part[:120] for part in digit_images())
DECOMPOSED = unicodedata.normalize("NFD", "café")


def table(tmp_path, labels, name="t.csv"):
    rows = "".join(f"text {i};{label}\n" for i, label in enumerate(labels))
    (tmp_path / name).write_text(f"text;label\n{rows}", "utf-8")
    return tmp_path / name


SPELLINGS = [
    (["0", "1", "0.0", "1.00"], ["0", "1"]),
    (["-1", "1", "-1,0", "1.000000000000000000e+00"], ["-1", "1"]),
    (["café", "tea", DECOMPOSED, "tea\u200b"], ["café", "tea"]),
    (["a b", "c", "a\u00a0b", "\ufeffc"], ["a b", "c"]),
    (["a b", "c", "a  b", "c "], ["a b", "c"]),
]


@pytest.mark.parametrize("labels, classes", SPELLINGS)
def test_spellings_of_a_label_are_one_class(tmp_path, labels, classes):
    listing = list_source(str(table(tmp_path, labels)), DataSettings())
    assert (listing.classes, listing.labels.tolist()) == (classes, [0, 1, 0, 1])
    np.savez(tmp_path / "d.npz", x_train=X[:4], y_train=labels)
    listing = list_source(str(tmp_path / "d.npz"), DataSettings())
    assert [listing.classes[label] for label in listing.labels] == classes * 2


@pytest.mark.parametrize("labels, classes", SPELLINGS)
def test_spellings_of_a_label_find_their_column(tmp_path, labels, classes):
    rows = [f"{label};{1 - i % 2};{i % 2}\n" for i, label in enumerate(labels)]
    header = f"label;p_{labels[2]};p_{classes[1].upper()}\n"
    (tmp_path / "p.csv").write_text(header + "".join(rows), "utf-8")
    figures = cli_json("evaluate", "--predictions", tmp_path / "p.csv")
    assert (figures["accuracy"], list(figures["per_class"])) == (1, classes)


def test_names_that_only_look_like_numbers_stay_as_typed(tmp_path):
    labels = ["007", "1.1", "1.10", "1e3", "2.0", "7"]
    assert list_source(str(table(tmp_path, labels)), DataSettings()).classes == labels


@pytest.mark.parametrize(
    "pair", [("Cat", "cat"), ("007", "7"), ("cafe", "café"), ("top up", "top_up"), ("'a", "a")]
)
def test_lookalikes_are_no_silent_new_class(tmp_path, capsys, pair):
    write_pictures(tmp_path / "train", [pair[0]], count=1)
    write_pictures(tmp_path / "test", [pair[1]], count=1)
    assert len(list_source(str(tmp_path), DataSettings()).classes) == 2
    assert f"{pair[0]!r} and {pair[1]!r}" in capsys.readouterr().err


def test_different_names_get_no_warning(tmp_path, capsys):
    list_source(str(table(tmp_path, ["C", "C#", "C++", "1", "-1", "1-2", "12"])), DataSettings())
    assert capsys.readouterr().err == ""


@given(st.lists(st.sampled_from(["{}", "{}.0", " {} ", "{},0", "\ufeff{}"]), min_size=3))
def test_any_mix_of_spellings_gives_the_clean_classes(tmp_path_factory, forms):
    labels = [form.format(i % 3) for i, form in enumerate(forms)] + ["0", "1", "2"]
    listing = list_source(str(table(tmp_path_factory.mktemp("t"), labels)), DataSettings())
    assert listing.classes == ["0", "1", "2"]
    assert listing.labels.tolist()[:-3] == [i % 3 for i in range(len(forms))]


def test_a_second_source_may_spell_them_in_another_way(tmp_path):
    train = table(tmp_path, ["1.0", "café"] * 10)
    job = job_for(train, test_data=table(tmp_path, [DECOMPOSED, "1"], "u.csv"))
    assert (job.facts.classes, job.splits.test.labels.tolist()) == (["1.0", "café"], [1, 0])


def test_spellings_of_a_group_stay_in_one_split(tmp_path):
    groups = [form.format(i) for i in range(30) for form in ("{}", "{}.0", "p{}", "P{} ")]
    rows = "".join(f"t{i},{i // 2 % 2},{group}\n" for i, group in enumerate(groups))
    (tmp_path / "t.csv").write_text(f"text,label,group\n{rows}")
    for part in vars(job_for(tmp_path / "t.csv").splits).values():
        assert set(np.bincount(part.names.astype(int) // 2)) == {0, 2}


def test_a_column_that_is_no_class_is_named(tmp_path, capsys):
    (tmp_path / "p.csv").write_text("label,logit_a,logit_b,logit_norm\na,2,1,3\nb,1,3,4\n")
    assert "has the class norm" in cli("evaluate", "--predictions", tmp_path / "p.csv").stderr
    (tmp_path / "t.csv").write_text("text,label,votes_a,votes_b,votes_total\nx,a,2,1,3\ny,b,0,1,1")
    list_source(str(tmp_path / "t.csv"), DataSettings())
    assert "has the class total" in capsys.readouterr().err


@pytest.mark.parametrize(
    "train, test",
    [("training_set", "test_set"), ("seg_train/seg_train", "seg_test"), ("TrainData", "TESTING")],
)
def test_the_usual_names_of_split_folders(tmp_path, train, test):
    write_pictures(tmp_path / train, count=2)
    write_pictures(tmp_path / test, count=1, seed=1)
    listing = list_source(str(tmp_path), DataSettings())
    assert listing.classes == ["cat", "dog"]
    assert sorted(listing.splits) == ["test"] * 2 + ["train"] * 4


def test_folders_above_the_classes_are_named(tmp_path, capsys):
    write_pictures(tmp_path / "animals", count=1)
    write_pictures(tmp_path / "cars", ("bus", "van"), count=1)
    assert list_source(str(tmp_path), DataSettings()).classes == ["animals", "cars"]
    assert "The classes are the folders animals, cars" in capsys.readouterr().err


def test_other_names_of_arrays(tmp_path, capsys):
    arrays = {"x_train": X[:60], "y_train": Y[:60], "x_valid": X[60:100], "y_valid": Y[60:100]}
    np.savez(tmp_path / "d.npz", **arrays, X_test=X[100:], test_labels=Y[100:], x_extra=X)
    assert job_for(tmp_path / "d.npz").facts.examples == {"train": 60, "validation": 40, "test": 20}
    assert "are not used: x_extra" in capsys.readouterr().err
    np.savez(tmp_path / "d.npz", **arrays, x_val=X, y_val=Y)
    with pytest.raises(InputError, match="both x_valid and x_val"):
        job_for(tmp_path / "d.npz")
