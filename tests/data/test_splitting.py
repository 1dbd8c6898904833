import numpy as np
import pytest

from keras_selcurr import InputError
from keras_selcurr.data.splitting import VALIDATION, hold_out
from keras_selcurr.runs.config.load import load_config, to_yaml
from keras_selcurr.selection.roles import UNDRAWN
from keras_selcurr.workflows.prepare import prepare
from tests.helpers import job_for, write_pictures


def table(tmp_path, rows, header="text,label", name="t.csv"):
    (tmp_path / name).write_text("\n".join([header, *rows]))
    return tmp_path / name


def test_digits_are_split_by_class_whatever_the_seed():
    job = job_for("digits")
    assert job.facts.examples == {"train": 1149, "validation": 288, "test": 360}
    assert len({name for part in vars(job.splits).values() for name in part.names}) == 1797
    assert set(np.bincount(job.splits.test.labels)) <= {35, 36, 37}
    assert job_for("digits", seed=5).facts == job.facts
    assert job_for("digits", {"data.split_seed": 5}).facts != job.facts


def test_validation_is_capped(tmp_path):
    job = job_for(table(tmp_path, [f"t{i},{i % 2}" for i in range(40_000)]))
    assert job.facts.examples == {"train": 27_000, "validation": 5000, "test": 8000}


def test_groups_stay_whole(tmp_path):
    rows = [f"t{i},{'ab'[i % 50 < 10 and i % 2 == 0]},g{i % 50}" for i in range(500)]
    parts = vars(job_for(table(tmp_path, rows, "text,label,group")).splits).values()
    assert [len(set(part.groups)) for part in parts] == [32, 8, 10]
    assert all(set(part.labels) == {0, 1} for part in parts)


def test_a_second_source_is_matched_by_name(tmp_path):
    train = write_pictures(tmp_path / "a", ("ant", "bee", "cow"))
    job = job_for(train, test_data=write_pictures(tmp_path / "b", ("cow",), size=(5, 7), seed=1))
    assert job.splits.test.labels.tolist() == [2] * 10
    assert job.splits.test.inputs[0].shape == (12, 12, 3)
    with pytest.raises(InputError, match="classes that the training data lacks: elk"):
        job_for(train, test_data=write_pictures(tmp_path / "c", ("elk",)))


ENOUGH = [f"t{i},{'ab'[i % 2]}" for i in range(40)]


@pytest.mark.parametrize(
    "header, rows, flags, message",
    [
        ("text,label", [f"t{i},a" for i in range(9)], {}, "at least 2 classes, .* only a"),
        ("text,label", [*ENOUGH, "x,rare", "y,rare"], {}, "too small: rare \\(2\\)"),
        (
            "text,label,split",
            [*(f"{r},train" for r in ENOUGH), "x,new,test"],
            {},
            "training lacks: new",
        ),
        ("text,label,split", [f"{r},test" for r in ENOUGH], {}, "no training split"),
        ("text,label,split,group", ["x,a,train,g", "y,b,test,g"], {}, "must stay in one split"),
        ("text,label,group", [f"{r},{r[-1]}" for r in ENOUGH], {}, "several groups for each class"),
        ("text,label", ENOUGH, {"max_risk": 0.01}, "at least 299 certifying examples"),
        ("text,label", ENOUGH, {"method": "hcls"}, "needs votes"),
        ("text,label", ENOUGH, {"method": "hccl-mcls"}, "needs votes"),
        ("text,label", ENOUGH, {"body": "cnn"}, "cnn reads images, but the data holds texts"),
    ],
)
def test_checks_before_training(tmp_path, header, rows, flags, message):
    with pytest.raises(InputError, match=message):
        job_for(table(tmp_path, rows, header), **flags)


def test_twins_and_absent_classes_are_warned_of(tmp_path, capsys):
    job_for(table(tmp_path, ENOUGH), test_data=table(tmp_path, ENOUGH[::2], name="u.csv"))
    warnings = capsys.readouterr().err
    assert "test examples are identical to training examples" in warnings
    assert "The test split has no example of b" in warnings


def test_only_a_stored_config_of_the_first_format_cuts_copies_apart(tmp_path):
    source = table(tmp_path, [f"t{i // 2},{i // 2 % 2}" for i in range(200)])
    for first_line, is_apart in (("", False), ("format: 1", True)):
        (tmp_path / "c.yaml").write_text(f"{first_line}\ndata: {source}\nmethod: plain")
        job = prepare(load_config(tmp_path / "c.yaml"))
        assert np.isin(job.splits.test.hashes, job.splits.train.hashes).any() == is_apart
        (tmp_path / "config.yaml").write_text(to_yaml(job.config))  # as its run would store it
        assert prepare(load_config(tmp_path / "config.yaml")).facts == job.facts


def places(job):
    return {
        str(own): name
        for name, part in vars(job.splits).items()
        for own in (part.inputs[:] if job.facts.kind == "text" else part.names)
    }


def share_moved(before, after):
    return np.mean([after[key] != name for key, name in before.items()])


@pytest.mark.parametrize(
    "stored, least, most", [("", 0, 0.04), ("format: 1\ndata.split_version: 2", 0.4, 1)]
)
def test_texts_keep_their_splits_when_others_are_added(tmp_path, stored, least, most):
    def split(rows, seed=0):
        flags = {"data": table(tmp_path, rows), "method": "plain", "data.split_seed": seed}
        return places(prepare(load_config(tmp_path / "c.yaml", flags)))

    (tmp_path / "c.yaml").write_text(stored)
    rows = [f"t{i},{i % 3}" for i in range(1050)]
    assert least <= share_moved(before := split(rows[50:]), split(rows[::-1])) <= most
    assert share_moved(before, split(rows[50:], seed=1)) > 0.4


def test_picture_files_keep_their_splits_when_others_are_added(tmp_path):
    write_pictures(tmp_path, count=63)
    after = places(job_for(str(tmp_path)))
    for file in sorted(tmp_path.glob("*/*"))[::21]:
        file.unlink()
    assert share_moved(places(job_for(str(tmp_path))), after) < 0.15


def test_by_hashes_each_repeat_and_each_group_has_the_same_chance():
    labels, rows = np.arange(200) % 2, np.arange(200)
    hashes = np.where(rows < 100, 7, rows).astype(np.uint64)
    draws = np.array([hold_out(labels, rows, hashes, 0, 40, s, hashes)[1] for s in range(300)])
    repeats = np.sum(draws[:, :100] != UNDRAWN, axis=1)
    assert repeats.min() > 5 and repeats.max() < 35
    groups = np.where(rows < 100, rows // 4, rows)
    held = np.array([hold_out(labels, groups, rows, 0, 40, s, hashes)[0] for s in range(300)])
    large, single = np.mean(held.reshape(300, 2, 100) == VALIDATION, axis=(0, 2))
    assert large == pytest.approx(single, abs=0.03)
