"""Other people's predictions files, as their libraries write them."""

import json

import numpy as np
import pytest
from scipy.special import softmax

from tests.helpers import cli, cli_json


def evaluated(tmp_path, status=0, **arrays):
    np.savez(tmp_path / "p.npz", **arrays)
    result = cli("evaluate", "--predictions", tmp_path / "p.npz", "--json", status=status)
    return result.stdout and json.loads(result.stdout)["accuracy"], result.stderr


@pytest.mark.parametrize(
    "classes, labels, doubtful",
    [
        ([1, 2, 3], [1, 2, 3], False),
        ([1.0, 2.0, 3.0], [1, 2, 3], False),
        ([-1, 1], [-1, 1], False),
        ([10, 20, 30], [0, 1, 2], False),
        (["1", "2", "3"], [1, 2, 3], False),
        ([1, 2, 3], [1, 2], True),
        (["1", "0"], [0, 1], True),
    ],
)
def test_numbers_as_classes(tmp_path, classes, labels, doubtful):
    probabilities = np.eye(len(classes))[: len(labels)]
    accuracy, log = evaluated(tmp_path, classes=classes, labels=labels, probabilities=probabilities)
    assert (accuracy, "could also be" in log) == (1, doubtful)


@pytest.mark.parametrize("width, decimals", [(50, 2), (1000, 3), (5, 1)])
def test_rounded_probabilities(tmp_path, width, decimals):
    exact = softmax(np.random.default_rng(0).normal(0, 1.5, (300, width)), axis=1)
    rounded = exact.round(decimals)
    assert abs(rounded.sum(axis=1) - 1).max() > 0.05
    assert evaluated(tmp_path, labels=rounded.argmax(axis=1), probabilities=rounded)[0] == 1


def test_a_probability_just_above_one(tmp_path):
    assert evaluated(tmp_path, labels=[0, 1], probabilities=[[1.00001, 0], [0, 1]])[0] == 1
    assert "sum to 1" in evaluated(tmp_path, 2, labels=[0], probabilities=[[0.75, 0.75]])[1]


@pytest.mark.parametrize("form", ["probabilities", "logits"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("coverage", [0.3, 0.35, 0.4, 0.9])
def test_a_threshold_means_the_same_in_float32(tmp_path, form, dtype, coverage):
    logits = np.random.default_rng(0).normal(0, 17, (3000, 4)).astype(dtype)
    arrays = {"logits": logits, "probabilities": softmax(logits, axis=1)}
    np.savez(tmp_path / "p.npz", labels=logits.argmax(axis=1), **{form: arrays[form]})
    result = cli_json("calibrate", "--predictions", tmp_path / "p.npz", "--coverage", coverage)
    scores = [arrays["probabilities"]]
    if form == "logits":
        scores += [softmax(logits.astype(each), axis=1) for each in (np.float32, np.float64)]
    for top in (each.max(axis=1) for each in scores):
        for cast in (np.float32, np.float64):
            assert (cast(top) >= cast(result["threshold"])).mean() == result["coverage"]
    assert coverage <= result["coverage"] < max(coverage + 0.001, 0.6)


def test_a_runs_own_file_keeps_its_masks(digits_run):
    file = digits_run.path / "predictions/validation.npz"
    for selector in ([], ["--selector", "auto"], ["--selector", "margin"]):
        result = cli_json("calibrate", "--predictions", file, "--max-risk", 0.4, *selector)
        assert result["certificate"]["examples"] == 238


@pytest.mark.parametrize("masks, count", [({"certify": 1}, 50), ({"tune": 1}, 150)])
def test_masks_of_ones_and_zeros(tmp_path, masks, count):
    rows = {name: 1 * (np.arange(200) < 50) for name in masks}
    np.savez(tmp_path / "p.npz", labels=[0] * 200, logits=[[1, 0]] * 200, **rows)
    result = cli_json("calibrate", "--predictions", tmp_path / "p.npz", "--max-risk", 0.1)
    assert result["certificate"]["examples"] == count
