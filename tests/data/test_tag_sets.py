"""Tags as people and programs save them."""

import json

import numpy as np
import pandas as pd
import pytest

from keras_selcurr import InputError
from keras_selcurr.data.sources import list_source
from keras_selcurr.runs.config.schema import DataSettings

SETS = [["it's", "lost card"], [], ["fee"], ["fee", "lost card", "é"]]
JOINED, TEXTS = list(map("|".join, SETS)), ["one", "two", "three", "four"]


def read(source, **settings):
    listing = list_source(source, DataSettings(**settings))
    return listing.target.written(listing.labels, listing.classes).tolist()


def saved(folder, cells, name="t.csv", **options):
    pd.DataFrame({"text": TEXTS, "label": cells}).to_csv(folder / name, index=False, **options)
    return str(folder / name)


def test_lists_are_tags_without_the_flag_in_every_format(tmp_path):
    frame = pd.DataFrame({"text": TEXTS, "label": SETS})
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    arrays = pd.read_parquet(tmp_path / "t.parquet")
    files = [saved(tmp_path, cells, f"{i}.csv") for i, cells in enumerate((SETS, arrays.label))]
    files += [saved(tmp_path, list(map(json.dumps, SETS)))]
    files += [str(tmp_path / name) for name in ("t.parquet", "t.jsonl")]
    pairs = [(TEXTS, SETS), (TEXTS, list(map(set, SETS))), (frame[["text"]], arrays.label)]
    for source in (frame, arrays, *files, *pairs):
        assert read(source) == JOINED


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_typed_tags_may_have_spaces_repeats_and_a_word_for_none(tmp_path, separator):
    cells = [" lost card | it's|", "None", "fee|fee", "é|fee|lost  card"]
    assert read(saved(tmp_path, cells, sep=separator), tags=True) == JOINED


def test_empty_labels_are_counted_aloud(tmp_path, capsys):
    assert read(saved(tmp_path, JOINED), tags=True) == JOINED
    assert "no tag, in 1 of 4 rows" in (said := capsys.readouterr().err) and "line 3" in said


def test_another_separator_and_columns_of_zeros_and_ones(tmp_path):
    cells = list(map("; ".join, SETS))
    assert read(saved(tmp_path, cells), tags=True, tag_separator=";") == JOINED
    rows = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0], [1, 1, 0]])
    np.savez(tmp_path / "t.npz", x_train=np.eye(4), y_train=rows)
    for source in ((TEXTS, rows), str(tmp_path / "t.npz"), saved(tmp_path, rows.tolist())):
        assert read(source, tags=True) == ["0|2", "", "1", "0|1"]
    assert read((TEXTS, pd.DataFrame(rows, columns=list("xyz"))), tags=True)[0] == "x|z"
    with pytest.raises(InputError, match="If its columns are tags, add --tags"):
        read((TEXTS, rows))


def test_classes_that_only_look_like_lists_or_hold_a_comma_stay_classes(tmp_path, capsys):
    for cells in (
        ["[0, 10]", "[11, 20]"] * 2,
        ["[spam]", "[ham]"] * 2,
        ["Rome, IT", "Lyon, FR"] * 2,
    ):
        assert read(saved(tmp_path, cells)) == cells
    assert "tags" not in capsys.readouterr().err


@pytest.mark.parametrize(("mark", "flags"), [("|", "--tags."), (",", "data.tag_separator=,.")])
def test_labels_that_look_like_joined_tags_get_a_hint(tmp_path, capsys, mark, flags):
    with pytest.raises(InputError, match="label is empty"):
        read(saved(tmp_path, [f"a{mark}b", "a", "b", ""]))
    assert flags in " ".join(capsys.readouterr().err.split())


def test_tags_past_the_limits_are_refused(monkeypatch):
    with pytest.raises(InputError, match="no tag may hold one"):
        read((TEXTS, [["a|b"], ["c"], [], []]))
    monkeypatch.setattr("keras_selcurr.limits.TAGS", 3)
    with pytest.raises(InputError, match="There may be 3 tags"):
        read((TEXTS, SETS))


@pytest.mark.parametrize(
    "cells, tags",
    [
        (["[1, 0]", "[1, 1]", "", "[0, 1]"], ["0", "0|1", "", "1"]),
        (["[1.0, 0.0]", "[true, true]", "0|0", "0|1"], ["0", "0|1", "", "1"]),
        (["fee", '{"choices": ["fee", "app"]}', "", "app"], ["fee", "app|fee", "", "app"]),
        (["lost card", "new card", "lost pin", "new pin"],) * 2,
    ],
)
def test_tags_as_other_programs_export_them(tmp_path, cells, tags):
    assert read(saved(tmp_path, cells), tags=True) == tags


@pytest.mark.parametrize(
    "cells, message",
    [
        (["fee", "card#fee#app", "fee#card", "app"], "data.tag_separator=#"),
        (["fee", "card fee", "card", "fee"], "look joined by ' '"),
        (["fee", '{"tags": ["fee"]}', "card", "fee"], "JSON but no list of tags"),
    ],
)
def test_tags_that_would_be_misread_are_refused(tmp_path, cells, message):
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path, cells), tags=True)
