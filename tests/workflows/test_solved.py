"""The plain command with a pretrained body: a blend on cached features."""

import json
import re
import shutil

import keras
import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import softmax

import keras_selcurr
from keras_selcurr.data.cache import FeatureCache, cache_folder
from keras_selcurr.models.encoder import BodyEncoder
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.sklearn import SelectiveClassifier
from tests.helpers import cli, cli_json, digit_images
from tests.text_preset import sentences, write_preset


@pytest.fixture
def encoded(monkeypatch):
    """The number of inputs that each pass of a body has read."""
    counts, batches = [], BodyEncoder.batches

    def counting(self, prepared, rows):
        counts.append(len(rows))
        return batches(self, prepared, rows)

    monkeypatch.setattr(BodyEncoder, "batches", counting)
    return counts


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("solved")
    pd.DataFrame(sentences(300), columns=["text", "Mood"]).to_csv(folder / "t.csv", index=False)
    flags = ["--data", folder / "t.csv", "--label-column", "mood", "--body"]
    flags.append(write_preset(folder / "preset", layers=2))
    log = cli("train", *flags, "--max-risk", 0.3, "--out", folder / "run").stderr
    return flags, RunFolder(folder / "run"), log


def test_the_plan_and_the_config_have_nothing_of_a_network(texts):
    _, run, log = texts
    assert re.search(r"Plan: method blend, .*\(frozen\), a blend of views", log)
    assert "epoch" not in log and not run.history_file.exists()
    stored = yaml.safe_load(run.config_file.read_text())
    assert not stored.keys() & {"epochs", "batch_size", "training", "curriculum", "smoothing"}
    assert stored["objective"].keys() == {
        "kind",
        "class_weights",
        "votes",
        "width",
        "ridge",
        "landmarks",
    }
    about = json.loads((run.saved_model / "assets.extra/selcurr.json").read_text())
    assert "training_examples_held" not in about


def test_validation_tunes_nothing_and_the_usual_files_are_there(texts):
    run = texts[1]
    assert run.record().as_json()["test"]["accuracy"] > 0.9
    assert not run.predictions("validation").roles.tune.any()
    assert run.record().as_json()["selector"] == run.out_of_fold().by("auto").selector
    scores, out_of_fold = pd.read_csv(run.difficulty_file), run.out_of_fold()
    own = out_of_fold.probabilities[np.arange(len(scores)), out_of_fold.labels]
    np.testing.assert_allclose(scores.difficulty, 1 - own, atol=1e-5)
    assert cli_json("compare", run.path, "--selector", "auto")["rows"][0]["arm"] == "blend"


@pytest.mark.slow
@pytest.mark.parametrize("selector", ["head", "margin"])
def test_the_export_gives_the_stored_scores(texts, tmp_path, selector):
    run = keras_selcurr.load(shutil.copytree(texts[1].path, tmp_path / "run"))
    run.calibrate(selector=selector, coverage=0.7)
    test, table = RunFolder(run.path).predictions("test"), pd.read_csv(texts[0][1])
    answers = run.predict(table.text[test.names.astype(int)])
    np.testing.assert_allclose(answers.confidence, test.scores[selector], rtol=2e-3, atol=1e-4)
    np.testing.assert_allclose(answers.probabilities, test.probabilities, atol=1e-3)


@pytest.mark.slow
def test_later_runs_encode_only_what_is_new(texts, tmp_path, encoded):
    flags, first, _ = texts
    shutil.copytree(first.path, tmp_path / "a")
    (tmp_path / "a/metrics.json").unlink()
    cli("train", "--out", tmp_path / "a", "--resume", "--method", "auto")
    assert (
        RunFolder(tmp_path / "a").record().as_json()["threshold"]
        == first.record().as_json()["threshold"]
    )
    assert sum(encoded) == 0
    (tmp_path / "more.csv").write_text(flags[1].read_text() + "good good good,1\n" * 2)
    other = ["--method", "plain", "--frozen", "--epochs", 1, "--set", "model.middle_layer=true"]
    cli("train", *flags, "--data", tmp_path / "more.csv", *other, "--out", tmp_path / "b")
    assert sum(encoded) == 1


def on_digits(out, body="tests.bodies:tiny", count=400, **arguments):
    x, y = (values[:count] for values in digit_images())
    return keras_selcurr.train(data=(x, y), body=body, method="solved", out=out, **arguments)


@pytest.mark.slow
def test_the_stored_heads_are_stock_layers_with_the_solved_weights(tmp_path, encoded):
    settings = {"augmentation.shift": 1, "objective.landmarks": 300}
    run = RunFolder(on_digits(tmp_path, selector="head", settings=settings).path)
    assert 400 < sum(encoded) <= 400 + 256  # a copy that is not moved is encoded once
    model, validation = keras.saving.load_model(run.model_file), run.predictions("validation")
    assert all(type(layer).__module__.startswith("keras.") for layer in model.layers[-1].layers)
    x = digit_images()[0][validation.names.astype(int), ..., None]
    outputs = model(x)
    assert outputs.keys() <= {"prediction", "selection"} and validation.wrong.mean() < 0.15
    np.testing.assert_allclose(
        softmax(outputs["prediction"], 1), validation.probabilities, atol=1e-3
    )
    assert len(run.out_of_fold()) == len(pd.read_csv(run.difficulty_file)) == 256


@pytest.mark.slow
def test_five_examples_a_class_and_other_weights_are_no_hit(tmp_path, encoded):
    assert on_digits(tmp_path / "a", count=50).metrics["test"]["accuracy"] >= 0.6
    encoded.clear()
    on_digits(tmp_path / "b", "tests.bodies:with_code", count=50).calibrate(coverage=0.5)
    assert sum(encoded) == 50


@pytest.mark.slow
@pytest.mark.parametrize("tied_by", ["copies", "groups"])
def test_what_is_known_only_through_a_twin_is_not_known_out_of_fold(tmp_path, tied_by):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(150, 128)).repeat(2, 0), random.integers(2, size=150).repeat(2)
    frame = pd.DataFrame(x + (tied_by == "groups") * random.normal(0, 0.01, x.shape)).add_prefix(
        "x"
    )
    frame = frame.assign(label=y, **({"group": np.arange(300) // 2} if tied_by == "groups" else {}))
    run = RunFolder(keras_selcurr.train(data=frame, out=tmp_path).path)
    assert run.config().method == "solved"
    assert run.out_of_fold().wrong.mean() > 0.35


def test_in_scikit_learn():
    x, y = digit_images()
    model = SelectiveClassifier(method="solved").fit(x[:500].reshape(500, -1), y[:500])
    new = x[500:].reshape(-1, 64)
    right, accepted = model.predict(new) == y[500:], model.accept(new)
    assert right[accepted].mean() > max(0.97, right.mean())


@pytest.mark.parametrize("fault", ["damaged", "a file in the way"])
def test_a_cache_that_fails_costs_only_time(tmp_path, monkeypatch, capsys, fault):
    monkeypatch.setenv("SELCURR_CACHE", str(tmp_path))
    file = cache_folder() / ("features/body.sqlite" if fault == "damaged" else "features")
    file.parent.mkdir(exist_ok=True)
    file.write_text("not a database" * 100)
    cache = FeatureCache.of("body")
    assert cache.fill([b"a"], np.empty((1, 2), np.float32), np.empty(1)).tolist() == [0]
    cache.add([b"a"], np.ones((1, 2)), np.ones(1))
    assert capsys.readouterr().err.count("cannot be used") == 1


@pytest.mark.slow
def test_all_of_validation_certifies_and_a_goal_can_be_restored(texts, tmp_path):
    run = keras_selcurr.load(shutil.copytree(texts[1].path, tmp_path / "run"))
    before = run.metrics
    assert texts[1].predictions("validation").roles.drawn.sum() == before["validation"]["examples"]
    run.calibrate(coverage=0.5)
    run.calibrate(max_risk=0.3)
    assert run.metrics == before
    (run.path / "metrics.json").unlink()  # which finishes again, from the stored network
    cli("train", "--resume", "--out", run.path)
    assert run.metrics["threshold"] == pytest.approx(before["threshold"], rel=1e-3)


@pytest.mark.slow
def test_the_plain_command_learns_from_votes_unless_told_not_to(tmp_path, no_export):
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 128))
    votes = random.multinomial(20, softmax(x[:, :3], axis=1))
    table = pd.DataFrame(x).add_prefix("x").join(pd.DataFrame(votes).add_prefix("votes_"))
    table.to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "c.yaml").write_text("data: t.csv\nobjective.votes: false\n")
    log = cli("train", "--data", tmp_path / "t.csv", "--out", tmp_path / "new").stderr
    assert "learns from the shares of votes" in log
    assert "votes" not in cli("train", tmp_path / "c.yaml", "--out", tmp_path / "old").stderr
    new, old = (RunFolder(tmp_path / name) for name in ("new", "old"))
    assert json.loads(new.solved_file.read_text())["body_votes"] is True
    assert new.record().test.nll < old.record().test.nll
