"""What a certificate may rest on."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.stats import binom

import keras_selcurr
from keras_selcurr.cli import main
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules import fit_rule
from keras_selcurr.selection.rules.rule import Goal
from tests.helpers import ROOT, TINY, cli, cli_json, digit_images, unpack_release

pytestmark = pytest.mark.slow
X, Y = digit_images()
QUICK = ["--body", TINY, "--method", "plain", "--epochs", 8, "--set", "training.learning_rate=0.02"]


def write_table(path, rows):
    """A row is a digit's number, its group and its split. Each gets a picture file of its own."""
    (folder := path.with_suffix("")).mkdir()
    lines = ["image,label,group,split"]
    for place, (digit, group, split) in enumerate(rows):
        # The same pixels, as another program may have saved them.
        picture = Image.fromarray(X[digit]).convert("RGB" if group.endswith("rgb") else "L")
        picture.save(folder / f"{digit}-{place}.png")
        lines.append(f"{folder.name}/{digit}-{place}.png,{Y[digit]},{group},{split}")
    path.write_text("\n".join(lines))
    return path


def pairs(first, last, split="val"):
    return [(digit, f"g{digit // 2}", split) for digit in range(first, last)]


def singles(digits, prefix, ending=""):
    return [(digit, f"{prefix}{place}{ending}", "val") for place, digit in enumerate(digits)]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Digits below 300 train. Validation has 100 groups of two, and 30 copies of trained digits."""
    folder = tmp_path_factory.mktemp("certifying")
    own = pairs(0, 300, "train") + pairs(300, 500) + singles(range(30), "copy")
    related = [(900 + i, f"G{i}", "val") for i in range(20)]
    tables = {
        "own": own + pairs(500, 600, "test"),
        "fresh": pairs(600, 800),
        "related": pairs(800, 900) + related,
        "validated": [(1000 + i, f"g{150 + i}", "val") for i in range(100)] + pairs(500, 540),
        "copies": singles([*range(1100, 1160)] * 3, "c") + singles(range(60), "k", "rgb"),
        "renamed": singles(range(260, 420), "r"),
    }
    return {name: write_table(folder / f"{name}.csv", rows) for name, rows in tables.items()}


@pytest.fixture(scope="module")
def trained(data):
    path = data["own"].with_name("run")
    return path, cli(
        "train", "--data", data["own"], *QUICK, "--max-risk", 0.3, "--out", path
    ).stdout


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained[0], tmp_path / "run")


def rows_of(table):
    with table.open() as stream:
        return {row["image"]: row for row in csv.DictReader(stream)}


def digit_and_group(table, names):
    rows = rows_of(table)
    return [(int(Path(name).stem.split("-")[0]), rows[name]["group"].lower()) for name in names]


def assert_certificate_is_sound(run, own, given):
    """From the tables alone, and from which rows the run says tuned and certified it."""
    metrics = keras_selcurr.load(run).metrics
    about = json.loads((run / "saved_model/assets.extra/selcurr.json").read_text())
    assert (about["certificate"], about["threshold"]) == (
        metrics["certificate"],
        metrics["threshold"],
    )
    assert (metrics["calibration"] or {}).get("source") == (given and str(given))
    if not (certificate := metrics["certificate"]):
        return False
    validation = np.load(run / "predictions/validation.npz")
    used = [name for name, row in rows_of(own).items() if row["split"] == "train"]
    used = digit_and_group(own, [*used, *validation["examples"][validation["tune"]]])
    stored = np.load(run / "predictions/calibration.npz") if given else validation
    certify = stored["certify"]
    certifying = digit_and_group(given or own, stored["examples"][certify])
    for ours, theirs in zip(zip(*certifying, strict=True), zip(*used, strict=True), strict=True):
        assert len(set(ours) - set(theirs)) == len(ours) == certificate["examples"]
    wrong = stored["logits"].argmax(axis=1) != stored["labels"]
    accepted = certify & (stored[f"score_{metrics['selector']}"] >= metrics["threshold"])
    p_value = binom.cdf(wrong[accepted].sum(), accepted.sum(), certificate["max_risk"])
    assert p_value <= certificate["delta"]

    # One example of every group counts too, with any copies. Those two samples give this threshold.
    drawn = digit_and_group(given or own, stored["examples"][stored["drawn"]])
    assert len({group for _, group in drawn} - {group for _, group in used}) == len(drawn)
    columns = (stored[key] for key in ("labels", "logits", f"score_{metrics['selector']}"))
    masks = {key: stored[key] for key in ("foreign", "certify", "drawn")}
    p = Predictions.from_logits(metrics["classes"], *columns).with_arrays(masks)
    goal = Goal(None, certificate["max_risk"], certificate["delta"])
    assert fit_rule(p.take(certify | masks["drawn"]), goal).threshold == metrics["threshold"]
    return True


def test_no_sequence_of_commands_certifies_on_what_it_may_not(data, run, tmp_path):
    random, given, certified = np.random.default_rng(0), None, []
    goals = [["--max-risk", 0.3], ["--max-risk", 0.2], ["--max-risk", 0.001], ["--coverage", 0.7]]
    goals += [["--selector", "margin"], ["--selector", "auto", "--max-risk", 0.25]]
    steps = [*data, *["again"] * 5, "validation", "evaluate", "export", "train"] * 2
    for number, step in enumerate(random.permutation(steps)):
        goal = goals[random.integers(len(goals))]
        resplit = ["--set", f"data.split_seed={number}", "--max-risk", 0.3, "--overwrite"]
        command = {
            "again": ["calibrate", run, *goal],
            "validation": ["calibrate", run, *goal, "--use-validation"],
            "evaluate": ["evaluate", run, "--data", data["fresh"], "--coverage", 0.5],
            "export": ["export", run, "--out", tmp_path / "models", "--version", number],
            "train": ["train", "--data", data["own"], *QUICK, *resplit, "--out", run],
        }.get(step)
        skip = ["--skip-trained"] * (random.random() < 0.75)
        command = command or ["calibrate", run, "--data", data[step], *skip, *goal]
        result = CliRunner().invoke(main, list(map(str, command)), catch_exceptions=False)
        assert result.exit_code in ((0, 2, 3) if command[0] == "calibrate" else (0,))
        if result.exit_code == 0 and step in (*data, "validation", "train"):
            given = data.get(step)
        if assert_certificate_is_sound(run, data["own"], given):
            certified.append(given)
    assert len(set(certified)) >= 4  # it did not pass by never certifying


def test_copies_of_training_examples_do_not_certify(data, trained):
    assert assert_certificate_is_sound(trained[0], data["own"], None)


def test_a_runs_test_file_certifies_one_of_each_group_that_did_not_tune(trained):
    calibrate = [
        "calibrate",
        "--predictions",
        trained[0] / "predictions/test.npz",
        "--max-risk",
        0.4,
    ]
    assert cli_json(*calibrate)["certificate"]["examples"] == 50
    assert cli_json(*calibrate, "--selector", "auto")["certificate"]["examples"] == 50 - 17


def test_a_promise_on_groups_says_so_and_no_weaker_one_is_suggested(trained):
    assert "each group counts the same" in trained[1]
    assert "each group counts the same" in (trained[0] / "report.html").read_text()
    assert "selcurr-keras calibrate" not in trained[1]


def test_the_last_data_stays_until_the_user_says_otherwise(data, run):
    before = keras_selcurr.load(run).metrics
    first = cli_json("calibrate", run, "--data", data["fresh"], "--coverage", 0.5)
    assert cli_json("evaluate", run, "--coverage", 0.5)["threshold"] == first["threshold"]
    [row] = cli_json("compare", run, "--coverage", 0.5)["rows"]
    assert row["coverage"]["mean"] == keras_selcurr.load(run).metrics["test"]["coverage"]
    result = cli("calibrate", run, "--selector", "margin", "--json")
    assert json.loads(result.stdout)["examples"] == first["examples"] == 200
    assert f"{data['fresh']}, as last time" in result.stderr
    cli("calibrate", run, "--use-validation", "--max-risk", 0.3, "--selector", before["selector"])
    assert keras_selcurr.load(run).metrics == before


def test_a_group_that_trained_is_refused(data, run):
    calibrate = ["calibrate", run, "--data", data["related"], "--max-risk", 0.3]
    assert "trained on the groups of 20 of these 120" in cli(*calibrate, status=2).stderr
    assert cli_json(*calibrate, "--skip-trained")["certificate"]["examples"] == 50


def test_a_sample_that_names_no_groups_is_refused(data, run):
    unnamed = data["fresh"].with_name("unnamed.csv")
    unnamed.write_text(data["fresh"].read_text().replace("group", "note", 1))
    said = cli("calibrate", run, "--data", unnamed, "--max-risk", 0.3, status=2).stderr
    assert "Give a table with the column group." in said


def test_copies_count_once_however_they_were_saved(data, run):
    result = cli_json("calibrate", run, "--data", data["copies"], "--max-risk", 0.4)
    assert (result["examples"], result["certificate"]["examples"]) == (240, 60)


def test_a_run_that_lost_its_record_of_training_certifies_no_other_data(run_copy):
    (run_copy.path / "trained_on.npz").unlink()
    with pytest.raises(keras_selcurr.InputError, match="trained_on.npz is missing"):
        run_copy.calibrate(data="digits", max_risk=0.4)


def test_a_sample_that_the_threshold_picked_is_no_fair_one(run_copy, tmp_path):
    test = np.load(run_copy.path / "predictions/test.npz")
    accepted = test["confidence"] >= run_copy.metrics["threshold"]
    for name, chosen in (("abstained", ~accepted), ("accepted", accepted)):
        rows = test["examples"][chosen].astype(int)
        np.savez(tmp_path / f"{name}.npz", x_train=X[rows], y_train=Y[rows])
        for goal in ("--max-risk", "--coverage"):
            flags = goal, 0.3, "--data", tmp_path / f"{name}.npz"
            log = cli("calibrate", run_copy.path, *flags, status=2).stderr
            assert f"Nearly all of these examples were {name}" in log


@pytest.fixture
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    unpack_release(ROOT / "tests/released/777e5f5.tar.xz", tmp_path)


def test_a_released_run_finds_its_groups_in_its_data(released):
    Path("seen.csv").write_text(Path("new.csv").read_text().replace(",g1", ",g"))  # g140 to g40
    calibrate = ["calibrate", "certified", "--data", "seen.csv", "--max-risk", 0.4]
    assert "trained on the groups of" in cli(*calibrate, status=2).stderr
    Path("pictures.csv").unlink()
    assert "does not record its groups" in cli(*calibrate).stderr


def test_a_released_run_keeps_its_calibration_data(released):
    Path("new.csv").rename("moved.csv")
    log = cli("calibrate", "recalibrated", "--selector", "margin", status=2).stderr
    assert "new.csv, on which the run was last calibrated" in log
    Path("moved.csv").rename("new.csv")
    certificate = cli_json("calibrate", "recalibrated", "--selector", "margin")["certificate"]
    assert (certificate["examples"], certificate["unit"]) == (40, "group")
