import json
import shutil
import signal

import numpy as np
import pytest

import keras_selcurr
from keras_selcurr.data import sources
from keras_selcurr.runs.folder import RunFolder
from tests import bodies
from tests.helpers import TINY, cli, cli_json
from tests.processes import forked

pytestmark = pytest.mark.slow
SWEEP = """
base: {data: digits, epochs: 2, selector: head}
grid:
  arm: [{method: curriculum}, {method: curriculum-vanilla, coverage: 0.7}, {method: selectivenet}]
  seed: [0, 1]
"""


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """A sweep that was killed in its second run, and then finished."""
    folder = tmp_path_factory.mktemp("sweep")
    (folder / "s.yaml").write_text(SWEEP)
    command = ["sweep", folder / "s.yaml", "--body", TINY, "--out", folder / "out"]
    killed = forked(
        "tests/programs/interrupted.py",
        "SIGKILL",
        "step",
        "Training",
        60,
        *command,
        status=-signal.SIGKILL,
    )
    return folder / "out", killed + cli(*command).stderr


def test_one_reference_model_for_each_seed(swept):
    out, log = swept
    assert log.count("Reference model: 100%") == 2
    assert log.count("has already finished") == 1
    assert len(list(out.glob("*/saved_model"))) == 6
    first, same, other = (
        (out / name / "difficulty.csv").read_bytes()
        for name in (
            "method=curriculum,seed=0",
            "method=curriculum-vanilla,coverage=0.7,seed=0",
            "method=curriculum,seed=1",
        )
    )
    assert first == same != other


def test_compare_gives_means_and_paired_differences(swept, tmp_path):
    out, _ = swept
    rows = {row["arm"]: row for row in cli_json("compare", out)["rows"]}
    assert list(rows) == ["curriculum", "curriculum-vanilla", "selectivenet"]
    ours, theirs = (
        np.array(
            [
                keras_selcurr.load(out / f"method={method},seed={seed}").metrics["test"][
                    "selective_risk"
                ]
                for seed in (0, 1)
            ]
        )
        for method in ("curriculum", "selectivenet")
    )
    assert rows["curriculum"]["selective_risk"] == pytest.approx(
        {"mean": ours.mean(), "deviation": ours.std(ddof=1), "n": 2}
    )
    assert rows["curriculum"]["differences"]["selective_risk"]["mean"] == pytest.approx(
        (ours - theirs).mean()
    )
    assert rows["curriculum-vanilla"]["differences"]["selective_risk"] is None
    assert rows["curriculum-vanilla"]["steps_to_converge"]["mean"] is None  # no run has its loss
    best = [
        min(
            RunFolder(out / f"method=selectivenet,seed={s}").history(), key=lambda r: r["val_loss"]
        )["step"]
        for s in (0, 1)
    ]
    assert rows["selectivenet"]["steps_to_converge"]["mean"] == np.mean(best)
    text = cli("compare", out, "--report", tmp_path / "c.html").stdout
    cell = f"{100 * ours.mean():.2f} ± {100 * ours.std(ddof=1):.2f}"
    assert cell in text
    assert cell in (tmp_path / "c.html").read_text()


def test_compare_takes_the_originals_results_and_warns_of_other_test_data(swept, tmp_path):
    run = swept[0] / "method=selectivenet,seed=0"
    other = shutil.copytree(swept[0] / "method=curriculum,seed=0", tmp_path / "other")
    facts = json.loads((other / "run.json").read_text())
    (other / "run.json").write_text(json.dumps(facts | {"fingerprints": {"test": "other"}}))
    (tmp_path / "vgg.json").write_text(
        '{"0.8123": {"lambda": 0.8, "selective_risk": 0.0101, "baseline_risk": 0.02}}'
    )
    comparison = cli_json("compare", run, other, tmp_path / "vgg.json")
    ours, _, original, baseline = comparison["rows"]
    assert (original["arm"], original["target_coverage"], original["selective_risk"]["mean"]) == (
        "original vgg",
        0.8,
        0.0101,
    )
    assert original["coverage_violation"]["mean"] == pytest.approx(0.0123)
    assert baseline["selectors"] == ["mc-dropout"]
    assert "did not use the same test data" in comparison["warnings"][0]
    assert ours["differences"]["selective_risk"] is None
    assert "no results file" in cli("compare", run / "metrics.json", status=2).stderr


def test_compare_restates_runs_by_other_selectors_coverages_and_splits(swept, tmp_path):
    run = shutil.copytree(swept[0] / "method=selectivenet,seed=0", tmp_path / "run")
    view = ["--selector", "head", "--selector", "margin", "--coverage", 0.5, "--coverage", 0.9]
    rows = cli_json("compare", run, *view)["rows"]
    assert [(row["arm"], row["goal"]) for row in rows] == [
        (f"selectivenet selector={name}", goal)
        for name in ("head", "margin")
        for goal in ("0.9", "0.5")
    ]
    on_validation = cli_json("compare", run, *view, "--split", "validation")["rows"]
    cli("calibrate", run, "--selector", "margin", "--coverage", 0.9)
    metrics = keras_selcurr.load(run).metrics
    for split, row in (("test", rows[2]), ("validation", on_validation[2])):
        for name in ("coverage", "selective_risk", "aurc"):
            assert row[name]["mean"] == pytest.approx(metrics[split][name])
    assert "write 0.8" in cli("compare", run, "--coverage", 80, status=2).stderr


def test_no_work_is_done_twice(tmp_path, monkeypatch):
    (tmp_path / "s.yaml").write_text(
        "base: {data: digits, epochs: 1, method: plain}\ngrid: {coverage: [0.5, 0.75]}"
    )
    built, tiny = [], bodies.tiny
    monkeypatch.setattr(bodies, "tiny", lambda shape: built.append(shape) or tiny(shape))
    sweep = ["sweep", tmp_path / "s.yaml", "--body", TINY, "--no-export", "--out", tmp_path / "out"]
    assert cli(*sweep).stderr.count("Training: 100%") == 1
    assert len(built) == 3  # once to train, and once for each run to load what it stored
    half, most = (keras_selcurr.load(path).metrics for path in sorted(tmp_path.glob("out/cov*")))
    assert (half["validation"]["coverage"], most["validation"]["coverage"]) == (0.5, 0.75)
    assert half["test"]["nll"] == most["test"]["nll"]

    listed, list_digits = [], sources.list_digits
    monkeypatch.setattr(sources, "list_digits", lambda: listed.append(1) or list_digits())
    assert cli(*sweep).stderr.count("has already finished") == 2
    assert (len(listed), len(built)) == (1, 3)


def test_a_failed_run_does_not_lose_the_others(tmp_path):
    (tmp_path / "s.yaml").write_text(
        "base: {data: digits, epochs: 1}\ngrid: {arm: [{method: hcls}, {method: plain, name: own}]}"
    )
    result = cli(
        "sweep",
        tmp_path / "s.yaml",
        "--body",
        TINY,
        "--out",
        tmp_path / "out",
        "--no-export",
        status=1,
    )
    assert "1 of 2 runs failed:\n  method=hcls: Human confidence needs votes" in result.stderr
    comparison = cli_json("compare", tmp_path / "out")
    assert [row["arm"] for row in comparison["rows"]] == ["own"]
    assert (
        "results by head" in cli("compare", tmp_path / "out", "--selector", "head", status=2).stderr
    )
    export = ["export", tmp_path / "out/own", "--out", tmp_path / "model"]
    assert "--no-export" in cli(*export, status=2).stderr
    cli("calibrate", tmp_path / "out/own", "--coverage", 0.8)
    cli(*export)
    assert "1 of the 2 runs" in comparison["warnings"][0]
    assert "is no sweep" in cli("sweep", tmp_path / "s.yaml", "--out", tmp_path, status=2).stderr
