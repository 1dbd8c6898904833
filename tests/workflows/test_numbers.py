"""--tolerance through the commands, against fresh data."""

import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import keras_selcurr
from keras_selcurr.runs.config.load import load_config
from keras_selcurr.training.objectives.squared_error import SelectiveSquaredLoss
from keras_selcurr.workflows.finish import train_in_memory
from keras_selcurr.workflows.prepare import Sources, prepare
from tests.deploy.test_server import serving
from tests.helpers import cli, cli_json, write_pictures
from tests.labelling.conftest import open_page, page  # noqa: F401
from tests.labelling.pages import needs_chromium
from tests.text_preset import sentences, write_preset

pytestmark = pytest.mark.usefixtures("few_trees")


def houses(count, seed):
    """Rows that repeat. The price of an old house is far harder to tell."""
    random = np.random.default_rng(seed)
    size, age, town = *random.uniform(0, 1, (2, count)), random.choice(list("abc"), count)
    noise = random.normal(size=count) * np.where(age > 0.7, 0.3, 0.03)
    price = 900 * np.exp(size + 0.3 * (town == "a") + noise)
    frame = pd.DataFrame({"size": size, "age": age, "town": town, "label": price}).round(3)
    return pd.concat([frame, frame[: count // 20]], ignore_index=True)


def predicted(model, file, *flags):
    return pd.read_csv(io.StringIO(cli("predict", model, file, *flags).stdout))


def job_of(data, **settings):
    if isinstance(data, tuple):
        return prepare(load_config(settings=settings), Sources(data))
    return prepare(load_config(settings={"data": data} | settings))


@pytest.fixture(scope="module")
def folder(made_once):
    def make(folder):
        houses(1000, 0).to_csv(folder / "train.csv", index=False)
        houses(1000, 1).to_csv(folder / "fresh.csv", index=False)
        flags = "--tolerance", "10%", "--max-risk", 0.06, "--delta", 0.001, "--out", folder / "run"
        said = cli("train", "--data", folder / "train.csv", *flags).output
        (folder / "said.txt").write_text(said)
        cli("export", folder / "run", "--out", folder / "onnx", "--format", "onnx")

    return made_once("numbers", make)


def test_the_promise_holds_and_every_figure_is_that_of_the_answers(folder):
    answers, fresh = predicted(folder / "run", folder / "fresh.csv"), houses(1000, 1)
    errors, accept = answers.label - fresh.label, answers.accept
    risk = np.mean((errors.abs() > 0.1 * fresh.label)[accept])
    assert (
        risk < 0.06
        and accept[fresh.age < 0.6].mean() > 0.85 > 0.2 > accept[fresh.age > 0.75].mean()
    )
    figures = cli_json("evaluate", folder / "run", "--data", folder / "fresh.csv")
    own = [risk, errors.abs().mean(), np.mean(errors**2), np.mean(errors[accept] ** 2)]
    names = "selective_risk", "mae", "mse", "selective_mse"
    assert [figures[name] for name in names] == pytest.approx(own, rel=0.02)
    promise = json.loads((folder / "onnx/selcurr.json").read_text())["promises"][0]
    assert "at most 6% of the accepted answers are off by more than 10% of the truth" in promise
    report = (folder / "run/report.html").read_text()
    assert promise in (folder / "said.txt").read_text() and promise in report
    assert "Each answer against its truth" in report
    assert (
        "--top needs classes"
        in cli("predict", folder / "onnx", "x.csv", "--top", 1, status=2).output
    )


@needs_chromium
def test_an_export_and_its_server_give_the_runs_numbers(folder, page, tmp_path):  # noqa: F811
    rows = houses(1000, 1)[:40].drop(columns="label")
    own = keras_selcurr.load(folder / "run").predict(rows).to_frame()
    with serving(folder / "onnx", "--log", tmp_path / "log.csv") as server:
        reply = server.ask("/v1/models/m:predict", {"instances": rows.to_dict("records")})
        outputs = json.dumps(server.ask("/v1/models/m/metadata"))
        page.goto(f"http://127.0.0.1:{server.port}/")
        page.fill("#whole", "0.5,0.2,b")
        page.locator("#row button").click()
        expect(page.locator("#verdict")).to_contain_text("Accepted: 1,")
        expect(page.locator("#reason")).to_contain_text("off by at most 10% of the truth")
    served = pd.DataFrame(reply["predictions"])
    assert served.label.tolist() == pytest.approx(own.label.tolist(), rel=1e-3)
    assert served.accept.equals(own.accept) and '"label": {"dtype": "DT_FLOAT"' in outputs
    assert own.probability.tolist() == pytest.approx([p[0] for p in served.probabilities], abs=0.01)
    assert cli_json("monitor", folder / "onnx", tmp_path / "log.csv")["rows"] == 41


def test_checks_that_a_spreadsheet_saved_steer_the_model_and_certify_it_again(folder, tmp_path):
    model, fresh = shutil.copytree(folder / "onnx", tmp_path / "onnx"), houses(1000, 1)
    answers = predicted(model, folder / "fresh.csv", "--check-share", 1)
    saved = {"index": False, "sep": ";", "decimal": ","}
    answers.assign(truth=fresh.label).to_csv(calm := tmp_path / "calm.csv", **saved)
    wrong = ((answers.label - fresh.label).abs() > 0.1 * fresh.label) & answers.accept
    found = cli_json("monitor", model, calm, "--steer")
    assert (found["alarm"], found["errors"]) == (False, wrong.sum())
    answers.assign(truth=fresh.label * 1.2).to_csv(risen := tmp_path / "risen.csv", **saved)
    assert cli_json("monitor", model, risen, "--steer", status=4)["steering"]["debt"] > 12
    assert not predicted(model, folder / "fresh.csv").accept.any()
    answers.assign(truth=["about 3", *fresh.label[1:]]).to_csv(risen, index=False)
    assert "line 2: truth must be a number" in cli("monitor", model, risen, status=2).output
    run = shutil.copytree(folder / "run", tmp_path / "run")
    result = cli_json("calibrate", run, "--data", calm, "--max-risk", 0.1)
    assert result["certificate"]["examples"] > 950 and result["selective_risk"] < 0.1


def test_a_measurement_is_refused_without_the_flag_and_numbered_classes_are_not(tmp_path):
    random, file = np.random.default_rng(0), tmp_path / "t.csv"

    def labelled(labels):
        pd.DataFrame({"x": random.random(len(labels)), "label": labels}).to_csv(file, index=False)
        return file

    ages = np.clip(random.normal(45, 12, 3000).round(), 25, 65)[:2000]
    for labels in (houses(200, 0).label, random.integers(5000, size=300), ages[(ages % 40) != 25]):
        refusal = cli("train", "--data", labelled(labels), "--out", tmp_path / "run", status=2)
        assert "--tolerance 5" in refusal.output and not (tmp_path / "run").exists()
    assert len(job_of(file, tolerance="none").facts.classes) == 39
    long_tail = np.repeat(np.arange(40), np.geomspace(200, 5, 40).astype(int))
    for labels in (random.integers(60, size=900), long_tail, random.integers(9, size=90) / 2):
        assert job_of(labelled(labels)).facts.scale is None
    with pytest.raises(keras_selcurr.InputError, match="add --tolerance"):
        job_of((random.random((50, 2)), random.random(50)))


def test_numbers_are_read_from_any_source_as_people_write_them(tmp_path):
    frame, file = houses(60, 0), tmp_path / "t.csv"
    frame["label"] = frame.label.round(2)

    def labels(data):
        splits = vars(job_of(data, tolerance=5).splits).values()
        return sorted(np.concatenate([part.labels for part in splits]))

    frame.assign(label=[f"${price:,.2f}" for price in frame.label]).to_csv(file, index=False)
    assert labels(file) == labels((frame[["size"]].to_numpy(), frame.label)) == sorted(frame.label)
    frame.to_csv(file, index=False, sep=";", decimal=",")
    assert labels(file) == labels((frame.drop(columns="label"), frame.label)) == sorted(frame.label)
    assert set(labels(write_pictures(tmp_path / "ages", ["7", "12.5"], 16))) == {7, 12.5}
    for cell, cause in (("", "line 3: label must be a number"), ("1,250", "thousands or decimals")):
        frame.assign(label=[900, cell, *range(len(frame) - 2)]).to_csv(file, index=False)
        with pytest.raises(keras_selcurr.InputError, match=cause):
            labels(file)


def test_the_latest_rows_are_held_out_even_if_their_numbers_are_all_new():
    days = pd.date_range("2024-01-01", periods=200)
    frame = pd.DataFrame({"date": days, "x": np.random.default_rng(0).random(200)})
    splits = job_of((frame, np.arange(200) + 0.5), tolerance=1, time_column="date").splits
    assert splits.train.labels.max() < splits.validation.labels.min() < splits.test.labels.min()


@pytest.mark.parametrize(
    "flags",
    [
        ["--tags"],
        ["--hierarchy", ">"],
        ["--guess-column", "town"],
        ["--method", "ranked"],
        ["--method", "mccl-mcls"],
        ["--selector", "entropy"],
        ["--review-cost", 1],
        ["--max-risk", 0.1, "--class-risk", "1=0.1"],
    ],
)
def test_what_cannot_take_numbers_says_so_before_the_data_is_read(flags, tmp_path):
    said = cli(
        "train", "--data", "no.csv", "--tolerance", 5, *flags, "--out", tmp_path / "r", status=2
    )
    assert "no.csv" not in said.output and (
        "--tolerance" in said.output or "selector" in said.output
    )


def test_stars_for_texts_are_whole_numbers(tmp_path):
    texts, labels = zip(*sentences(300), strict=True)
    body = str(write_preset(tmp_path / "preset"))
    result = train_in_memory(
        job_of((list(texts), 1 + 4 * np.array(labels)), tolerance=1, body=body)
    )
    answers = result.test.predicted
    assert not (answers % 1).any() and result.test.wrong.mean() < 0.15


@pytest.mark.slow
def test_the_network_for_small_pictures_does_not_diverge():
    random = np.random.default_rng(0)
    light = random.uniform(20, 230, 200)
    pictures = (light[:, None, None, None] + random.normal(0, 5, (200, 8, 8, 3))).astype(np.uint8)
    settings = {"tolerance": 20, "method": "plain", "body": "small-cnn", "epochs": 40}
    result = train_in_memory(job_of((pictures, light), **settings))
    assert np.abs(result.test.predicted - result.test.labels).mean() < 20  # the mean is off by 52


def test_the_selective_loss_weighs_each_squared_error_by_its_selection():
    truth, outputs = [[1.0, 0.5], [0.0, 0.5]], [[3.0, 0.0, 0.0], [0.0, 0.0, np.log(3)]]
    risk, penalty = 0.5 * 4 / (0.5 + 0.75), 32 * (0.75 - 0.625) ** 2
    loss = SelectiveSquaredLoss(0.75)(np.float32(truth), np.float32(outputs))
    assert float(loss) == pytest.approx(risk + penalty + np.log(2))


@pytest.mark.slow
def test_the_curriculum_learns_numbers_and_its_head_passes_on_the_noisy_ones(folder, tmp_path):
    given = {"data": folder / "train.csv", "tolerance": "10%", "coverage": 0.6, "epochs": 20}
    run = keras_selcurr.train(out=tmp_path / "run", method="curriculum", selector="head", **given)
    answers, fresh = run.predict(houses(1000, 1)).to_frame(), houses(1000, 1)
    assert np.median((answers.label / fresh.label - 1).abs()) < 0.08
    assert answers.accept[fresh.age > 0.75].mean() < 0.3
