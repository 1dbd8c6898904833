"""A program that follows the latest release's manual keeps working, but for `BREAKS`."""

from pathlib import Path

import pytest

from tests.helpers import cli
from tests.released import cases, surface

# Each has its upgrade step in CHANGELOG.md.
BREAKS = (
    "/certify/guide is gone",
    "/guide_examples is gone",
    "/training_examples_held is gone",
    "/SelectiveClassifier/method/default",
    "and is example,label,suggested,doubt,finding,same_as,line,",
    "probability_2,unproven,",
)


def changes(then, now, where=""):
    if not isinstance(then, dict) or not isinstance(now, dict):
        return [] if then == now else [f"{where} was {then}, and is {now}"]
    lost = [f"{where}/{key} is gone" for key in then if key not in now]
    return lost + [c for k in then if k in now for c in changes(then[k], now[k], f"{where}/{k}")]


def unannounced(then, now):
    return [change for change in changes(then, now) if not any(b in change for b in BREAKS)]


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
    "part, describe", [("commands", surface.commands), ("python", surface.documented_names)]
)
def test_flags_and_documented_arguments(latest, part, describe):
    assert unannounced(latest[part], describe()) == []
    assert new_demands(latest[part], describe()) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", cases.INPUT_FILES)
def test_files_keys_columns_and_signatures_of_a_new_run(latest, name):
    cli("train", *cases.TRAIN[name], "--out", "new")
    assert unannounced(latest[name], surface.outputs(Path("new"), cases.INPUT_FILES[name])) == []


@pytest.mark.slow
def test_keys_and_columns_of_a_new_run_in_use(latest, tmp_path_factory):
    cli("train", *cases.TRAIN_SINCE["vectors"], "--out", "new")
    now = surface.in_use("new", "numbers.csv", tmp_path_factory.mktemp("used"))
    assert unannounced(latest["in use"], now) == []
