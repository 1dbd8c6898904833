"""A program written against a release keeps working. Things may be added, and never changed."""

from pathlib import Path

import pytest

from tests.helpers import cli
from tests.released import cases, surface


def changes(then, now, where=""):
    if not isinstance(then, dict) or not isinstance(now, dict):
        return [] if then == now else [f"{where} was {then}, and is {now}"]
    lost = [f"{where}/{key} is gone" for key in then if key not in now]
    return lost + [c for k in then if k in now for c in changes(then[k], now[k], f"{where}/{k}")]


def new_demands(then, now):
    """Flags and arguments that were not there, and must now be given."""
    return [
        f"{name} {key}"
        for name in then
        for key, parameter in now[name].items()
        if key not in then[name] and parameter is not True and parameter["required"]
    ]


def test_the_comparison_notices_a_loss_and_allows_an_addition():
    then = {"a": {"b": 1, "c": 2}}
    assert changes(then, {"a": {"b": 1, "c": 2, "d": 3}}) == []
    assert changes(then, {"a": {"b": 5}}) == ["/a/c is gone", "/a/b was 1, and is 5"]
    assert new_demands({"a": {}}, {"a": {"b": {"required": True}}}) == ["a b"]


@pytest.mark.parametrize(
    "part, describe", [("commands", surface.commands), ("python", surface.python_names)]
)
def test_names_flags_and_arguments(release, part, describe):
    assert changes(release[part], describe()) == []
    assert new_demands(release[part], describe()) == []


@pytest.fixture(scope="module")
def new_outputs():
    """Every release stored the same data, so one new run of each kind serves for all."""
    return {}


@pytest.mark.parametrize("name", cases.INPUT_FILES)
def test_files_keys_columns_and_signatures_of_a_new_run(release, new_outputs, name):
    if name not in new_outputs:
        # On the release's own split, as the keys in a list show only if it has an entry.
        cli("train", *cases.TRAIN[name], "--set", "data.split_version=1", "--out", "new")
        new_outputs[name] = surface.outputs(Path("new"), cases.INPUT_FILES[name])
    assert changes(release[name], new_outputs[name]) == []


def test_keys_and_columns_of_a_new_run_in_use(later_release, tmp_path_factory):
    cli("train", *cases.TRAIN_SINCE["vectors"], "--out", "new")
    now = surface.in_use("new", "numbers.csv", tmp_path_factory.mktemp("used"))
    assert changes(later_release["in use"], now) == []
