"""Tags through the commands, against fresh data."""

import io
import itertools
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from PIL import Image
from playwright.sync_api import expect

import keras_selcurr
from keras_selcurr.runs.config.load import load_config
from keras_selcurr.sklearn import SelectiveClassifier
from keras_selcurr.workflows.prepare import Sources, prepare
from tests.deploy.test_server import serving
from tests.helpers import TINY, cli, cli_json
from tests.labelling import pages
from tests.labelling.conftest import open_page, page  # noqa: F401
from tests.labelling.pages import needs_chromium, shown
from tests.labelling.pools import QUICK, work
from tests.text_preset import WORDS, write_preset

pytestmark = pytest.mark.usefixtures("few_trees")
TAGS = ["=rich", "late", "pilot", "rare"]


def people(count, seed):
    """Rows that repeat, with tags that depend on each other, a rare one, and often none."""
    random = np.random.default_rng(seed)
    (income, delay, a, b), job = random.normal(size=(4, count)), random.choice(list("pcv"), count)
    has = [income + 0.2 * a > 0.4, delay + income / 2 + 0.2 * b > 0.7, job == "p", delay < -2.2]
    labels = ["|".join(itertools.compress(TAGS, row)) for row in zip(*has, strict=True)]
    frame = pd.DataFrame({"income": income, "delay": delay, "job": job, "label": labels}).round(4)
    return pd.concat([frame, frame[: count // 20]], ignore_index=True)


def sets(cells):
    return [set(filter(None, cell.lstrip("'").split("|"))) for cell in cells]


def predicted(model, file, *flags):
    text = cli("predict", model, file, *flags).stdout
    return pd.read_csv(io.StringIO(text), keep_default_na=False)


def shares_wrong(answers, truth):
    pairs = zip(sets(answers.label), sets(truth), strict=True)
    return [len(given - true) / len(given) for given, true in pairs if given]


@pytest.fixture(scope="module")
def folder(made_once):
    def make(folder):
        people(1300, 0).to_csv(folder / "train.csv", index=False)
        people(1500, 1).to_csv(folder / "fresh.csv", index=False)
        flags = "--tags", "--accept", "tags", "--max-risk", 0.04, "--out", folder / "run"
        (folder / "said.txt").write_text(
            cli("train", "--data", folder / "train.csv", *flags).output
        )
        cli("export", folder / "run", "--out", folder / "onnx", "--format", "onnx")

    return made_once("tags", make)


@pytest.fixture
def fresh():
    return people(1500, 1)


def test_sure_tags_keep_the_promise_and_every_figure_is_that_of_the_answers(folder, fresh):
    answers = predicted(folder / "run", folder / "fresh.csv")
    assert list(answers) == ["input", "label", "unsure", "confidence", "accept"]
    given, unsure, truth = sets(answers.label), sets(answers.unsure), sets(fresh.label)
    assert answers.accept.tolist() == list(map(bool, given)) and any(unsure)
    assert not any(map(set.intersection, given, unsure))
    found = sum(map(len, map(set.intersection, given, truth))) / sum(map(len, truth))
    risk = np.mean(shares_wrong(answers, fresh.label))
    assert risk < 0.04 and found > 0.7
    figures = cli_json("evaluate", folder / "run", "--data", folder / "fresh.csv")
    assert (figures["found"], figures["selective_risk"]) == pytest.approx((found, risk), abs=1e-3)
    assert figures["per_tag"]["rare"]["examples"] == sum("rare" in own for own in truth)
    about = json.loads((folder / "onnx/selcurr.json").read_text())
    assert "at most 4% of an input's given tags are wrong" in (promise := about["promises"][0])
    said, report = ((folder / name).read_text() for name in ("said.txt", "run/report.html"))
    assert promise in said and promise.replace("'", "&#39;") in report
    assert "of the true tags" in said and "Which tags can be trusted?" in report


def test_every_export_and_the_server_give_the_runs_tags(folder, fresh, tmp_path):
    own = predicted(folder / "run", folder / "fresh.csv")[["label", "unsure", "accept"]]
    cli("export", folder / "run", "--out", tmp_path / "lite", "--format", "litert")
    for export in (folder / "onnx", tmp_path / "lite"):
        assert (predicted(export, folder / "fresh.csv")[list(own)] != own).any(axis=1).sum() <= 2
    rows, run = fresh[:40].drop(columns="label"), keras_selcurr.load(folder / "run")
    with serving(folder / "onnx", "--log", tmp_path / "log.csv") as server:
        reply = server.ask("/v1/models/m:predict", {"instances": rows.to_dict("records")})
        described = server.ask("/v1/models/m/metadata")
    served, answers = pd.DataFrame(reply["predictions"]), run.predict(rows).to_frame()
    assert served[list(own)].equals(answers[list(own)]) and "unsure" in json.dumps(described)
    assert cli_json("monitor", folder / "onnx", tmp_path / "log.csv")["rows"] == 40
    saved = tf.saved_model.load(str(folder / "run/saved_model")).signatures["serving_default"]
    broken = saved(income=tf.constant([np.inf]), delay=tf.zeros(1), job=tf.constant(["p"]))
    assert (broken["label"].numpy().tolist(), broken["accept"].numpy().tolist()) == ([b""], [False])


@pytest.mark.slow
def test_calibrate_changes_to_whole_sets_and_int8_keeps_that_promise(folder, fresh, tmp_path):
    run = shutil.copytree(folder / "run", tmp_path / "run")
    said = cli("calibrate", run, "--accept", "whole", "--max-risk", 0.06).output
    assert "at most 6% of the accepted answers have a wrong or a missing tag" in said
    cli("export", run, "--out", tmp_path / "int8", "--format", "onnx", "--int8")
    for model in (run, tmp_path / "int8"):
        answers = predicted(model, folder / "fresh.csv")
        wrong = np.not_equal(sets(answers.label), sets(fresh.label))
        assert "unsure" not in answers and (answers.label[answers.accept] == "").any()
        assert (answers.label[~answers.accept] != "").any()
        assert wrong[answers.accept].mean() < 0.06 and answers.accept.mean() > 0.5
    assert cli_json("calibrate", run, "--coverage", 0.5)["accept"] == "whole"
    assert "Wrong if given" in cli("evaluate", "--predictions", run / "predictions/test.npz").output


def test_monitor_reads_edited_truths_and_extra_data_learns_them(folder, fresh, tmp_path, no_export):
    kept = [flag for name in ("income", "delay", "job") for flag in ("--keep", name)]
    answers = predicted(folder / "run", folder / "fresh.csv", *kept)
    typed = fresh.label.str.upper().str.replace("|", " | ").replace("", "none")
    answers.assign(truth=typed.where(fresh.index % 2 == 0, "")).to_csv(
        file := tmp_path / "checked.csv", sep=";", index=False
    )
    found = cli_json("monitor", folder / "run", file)
    assert not found["alarm"] and found["rows"] == len(fresh)
    assert found["risk"] == pytest.approx(np.mean(shares_wrong(answers[::2], fresh.label[::2])))
    drifted = answers.assign(truth=typed.str.replace("PILOT", "rare"))
    assert (
        "given tags are wrong" in keras_selcurr.load(folder / "run").monitor(drifted)["reasons"][0]
    )
    new = people(60, 2).assign(label="new|late")
    run = keras_selcurr.train(
        data=people(150, 3), tags=True, extra_data=[file, new], out=tmp_path / "run", settings=QUICK
    )
    assert run.metrics["data"]["extra"] == {"examples": 788 + 63, "new_classes": ["new"]}
    assert run.classes == [*TAGS, "new"] and run.metrics["test"]["micro_f1"] > 0.75


def test_what_cannot_take_tags_says_so_before_any_work(folder, tmp_path):
    people(60, 0).assign(label=lambda d: d.label.str.split("|")).to_json(
        lists := tmp_path / "lists.jsonl", orient="records", lines=True
    )
    train, run = ("train", "--data", lists, "--out", tmp_path / "run"), folder / "run"
    for line in (
        (*train, "--method", "selectivenet"),
        (*train, "--tags", "--method", "ls"),
        (*train, "--max-risk", 0.1, "--max-miss", "late=0.1"),
        (*train, "--review-cost", 1),
        ("audit", "--data", lists, "--out", tmp_path / "run.csv"),
        ("score", "--data", lists, "--out", tmp_path / "run.csv"),
        ("calibrate", run, "--max-risk", 0.1, "--class-risk", "late=0.1"),
        ("predict", run, folder / "fresh.csv", "--top", 2),
    ):
        assert "cannot take tags" in " ".join(cli(*line, status=2).output.split())
    assert list(tmp_path.iterdir()) == [lists]
    with pytest.raises(keras_selcurr.InputError, match="cannot take tags"):
        SelectiveClassifier().fit(np.eye(4), np.tri(4, 3))


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--fine-tune", "--epochs", 2)])
def test_texts_get_their_tags_from_the_blend_and_from_a_tuned_body(tmp_path, flags, no_export):
    random = np.random.default_rng(0)
    words = [random.choice(WORDS, 3, replace=False) for _ in range(400)]
    labels = [sorted({*own} & {"good", "bad", "plot"}) for own in words]
    frame = pd.DataFrame({"text": list(map(" ".join, words)), "label": labels})
    frame.to_json(file := tmp_path / "texts.jsonl", orient="records", lines=True)
    body = write_preset(tmp_path / "bert")
    cli("train", "--data", file, "--body", body, "--out", tmp_path / "run", *flags)
    metrics = keras_selcurr.load(tmp_path / "run").metrics
    assert metrics["method"] == ("plain" if flags else "blend")
    assert metrics["test"]["micro_f1"] > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("flags", [("--body", "identity"), ("--body", TINY, "--epochs", 25)])
def test_pictures_get_their_tags_from_a_solved_and_from_a_trained_head(tmp_path, flags, no_export):
    random = np.random.default_rng(0)
    has = random.random((240, 3)) < 0.4
    for row, own in enumerate(has):
        pixels = random.integers(0, 70, (8, 8, 3)) + 180 * own
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{row}.png")
    labels = ["|".join(itertools.compress(["red", "green", "blue"], own)) for own in has]
    frame = pd.DataFrame({"image": [f"{row}.png" for row in range(len(has))], "label": labels})
    frame.to_csv(file := tmp_path / "pictures.csv", index=False)
    rate = ("--set", "training.learning_rate=0.03") if TINY in flags else ()
    cli("train", "--data", file, "--tags", "--out", tmp_path / "run", *flags, *rate)
    assert keras_selcurr.load(tmp_path / "run").metrics["test"]["micro_f1"] > 0.95


def test_fine_tune_trains_a_network_on_a_table_with_tags_or_without():
    for tags, method in ((True, "plain"), (None, "ranked")):
        frame = people(300, 0) if tags else people(300, 0).assign(label=lambda d: d.income > 0)
        flags = {"method": "auto", "model.frozen": False, "tags": tags}
        config = prepare(load_config(None, flags), Sources(frame)).config
        assert (config.method, config.body) == (method, "dense")


def begun(folder):
    pool = people(1500, 4)
    given = pool.label.replace("", "none").where(pool.index < 10, "")
    terms = {"classes": TAGS, "max_risk": 0.1, "budget": 400, "settings": QUICK, "tags": True}
    return keras_selcurr.LabellingProject.create(
        folder, data=pool.assign(label=given), **terms
    ), pool


@pytest.mark.slow
def test_a_labelling_project_asks_for_tags_and_keeps_its_promise(tmp_path, fresh):
    project, pool = begun(tmp_path / "project")
    with pytest.raises(keras_selcurr.InputError, match="'lat', which is no tag. Did you mean late"):
        project.answer({project.ask(1).example[0]: "pilot|lat"})
    work(project, list(map(sorted, sets(pool.label))))
    answers = project.finish().predict(fresh)
    assert (answers.label != fresh.label)[answers.accept].mean() < 0.1 < answers.accept.mean()
    labels = project.labels().assign(truth=pool.label)
    person, model = (labels[labels.source == source] for source in ("person", "model"))
    assert (person.label == person.truth).all() and (person.label == "").any()
    assert len(model) > 300 and (model.label != model.truth).mean() < 0.1


@pytest.mark.slow
@needs_chromium
def test_both_pages_show_and_take_several_tags(folder, tmp_path, page):  # noqa: F811
    project, _ = begun(tmp_path / "project")
    with pages.serving(project) as server:
        page.goto(server.url)
        first = shown(page)
        for key in ("3", "1", "2", "2", "Enter", "Enter"):
            page.keyboard.press(key)
        second = shown(page)
        page.keyboard.press("0")
        stored = pages.saved(page, project)
    assert (stored[first], stored[second], len(stored)) == ("=rich|pilot", "", 12)
    with serving(folder / "onnx") as server:
        page.goto(f"http://127.0.0.1:{server.port}/")
        expect(page.locator("#promise")).to_contain_text("4% of an input's given tags are wrong")
        for name, cell in {"income": "1.3", "delay": "-1", "job": "p"}.items():
            page.locator(f"[data-column={name}]").fill(cell)
        page.locator("#row button").click()
        expect(page.locator("#verdict")).to_have_text("Given: =rich, pilot")
