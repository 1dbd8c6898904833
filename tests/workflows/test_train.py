import keras_hub
import numpy as np
import pytest

import keras_selcurr
from keras_selcurr.runs.folder import RunFolder
from tests.helpers import TINY, cli, cli_json, hub_file, python, write_pictures
from tests.text_preset import sentences, write_preset


@pytest.mark.parametrize(
    "arguments, message",
    [
        (
            "--data digits --coverage 80",
            "--coverage must be above 0 and at most 1, got 80. For 80%, write 0.8.",
        ),
        ("--data nowhere/", "nowhere does not exist"),
        ("--data digits --set epoch=3", "Did you mean epochs?"),
        ("--data digits --set epochs", "key=value"),
        ("--data digits --body distilbert", "reads texts"),
        ("--data digits --body small-cnn --set model.frozen=true", "needs a pretrained body"),
        (
            "--data digits --method curriculum --set difficulty.file=absent.csv",
            "absent.csv cannot be read",
        ),
        (
            "--data digits --method gamblers --set objective.reward=11",
            "at most the number of classes",
        ),
        ("", "no data to train on"),
    ],
)
def test_mistakes_stop_before_a_folder_is_made(tmp_path, arguments, message):
    assert message in cli("train", *arguments.split(), "--out", tmp_path / "run", status=2).stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["thesis.txt", "run.json", "config.yaml"])
def test_a_folder_that_is_no_run_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("{}")
    assert (
        "is no run"
        in cli("train", "--data", "digits", "--out", tmp_path, "--overwrite", status=2).stderr
    )
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_diverging_loss_exports_nothing(tmp_path):
    settings = ["--set", "training.learning_rate=1e30", "--set", "training.optimizer=sgd"]
    result = cli(
        "train",
        "--data",
        "digits",
        "--method",
        "plain",
        "--body",
        TINY,
        *settings,
        "--out",
        tmp_path,
        status=1,
    )
    assert "learning rate" in result.stderr
    assert not {"saved_model", "model.keras", "metrics.json"} & {
        path.name for path in tmp_path.iterdir()
    }


@pytest.mark.slow
def test_an_uncertified_run_keeps_its_model_and_imports_code_only_when_told(tmp_path):
    body = "tests.bodies:with_code"
    arguments = [
        "--data",
        "digits",
        "--method",
        "ls",
        "--body",
        body,
        "--epochs",
        1,
        "--max-risk",
        0.02,
    ]
    assert "The model is kept" in cli("train", *arguments, "--out", tmp_path, status=3).stderr
    assert keras_selcurr.load(tmp_path).metrics["threshold"] is None
    assert "no saved_model" in cli("export", tmp_path, "--out", tmp_path / "out", status=2).stderr
    assert f"add --body {body}" in cli("calibrate", tmp_path, "--coverage", 0.5, status=2).stderr
    assert (
        "no head score"
        in cli("calibrate", tmp_path, "--coverage", 0.5, "--selector", "head", status=2).stderr
    )
    result = cli_json("calibrate", tmp_path, "--coverage", 0.5, "--body", body)
    assert result["coverage"] == 360 / 719
    assert keras_selcurr.load(tmp_path).predict(np.zeros((1, 8, 8), np.uint8)).label.shape == (1,)

    (tmp_path / "notes.txt").write_text("mine")
    run = keras_selcurr.train(
        data="digits",
        out=tmp_path,
        overwrite=True,
        body=TINY,
        method="plain",
        epochs=10,
        max_risk=0.2,
    )
    assert run.metrics["certificate"] == {"max_risk": 0.2, "delta": 0.05, "examples": 238}
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.slow
@pytest.mark.parametrize("method", ["gamblers", "sat", "selectivenet-original"])
def test_the_heads_learn_on_digits(tmp_path, no_export, method):
    settings = {"training.learning_rate": 0.01, "objective.entropy": 0.001}
    run = keras_selcurr.train(
        data="digits",
        out=tmp_path,
        body=TINY,
        method=method,
        selector="head",
        epochs=20,
        settings=settings,
    )
    test = run.metrics["test"]
    assert test["accuracy"] > 0.85
    assert test["selective_risk"] < 1 - test["accuracy"]


@pytest.mark.slow
@pytest.mark.hub
def test_transfer_difficulty_on_a_folder(tmp_path):
    hub_file("timm/resnet18.a1_in1k", "model.safetensors")
    folder = write_pictures(tmp_path / "pictures", count=15)
    run = keras_selcurr.train(
        data=folder, out=tmp_path / "run", body=TINY, method="curriculum-transfer"
    )
    assert run.predict([folder / "dog/0.png", folder / "cat/0.png"]).label.tolist() == [
        "dog",
        "cat",
    ]
    assert (run.path / "difficulty.csv").read_text().startswith("example,label,difficulty\ncat/")


@pytest.fixture
def voted_texts(tmp_path):
    rows = [
        f"{text},{1 + i % 3 + 5 * (1 - label)},{1 + 5 * label}"
        for i, (text, label) in enumerate(sentences(200))
    ]
    (tmp_path / "t.csv").write_text("\n".join(["text,votes_no,votes_sí", *rows]))
    return {
        "data": tmp_path / "t.csv",
        "body": str(write_preset(tmp_path / "preset")),
        "out": tmp_path / "run",
    }


@pytest.mark.slow
def test_a_text_selectivenet_serves_raw_strings(voted_texts, tmp_path):
    settings = {
        "difficulty": "human-confidence",
        "smoothing": "human-confidence",
        "training.learning_rate": 0.005,
    }
    run = keras_selcurr.train(**voted_texts, method="curriculum", epochs=8, settings=settings)
    assert run.metrics["test"]["accuracy"] > 0.9
    test = np.load(run.path / "predictions/test.npz")
    texts = [sentences(200)[int(row)][0] for row in test["examples"]]
    np.save(tmp_path / "x.npy", [*texts, "", "film " * 2000, "雨の日 😀"])
    python(
        "tests/programs/serve.py", run.path / "saved_model", tmp_path / "x.npy", tmp_path / "y.npz"
    )
    served = np.load(tmp_path / "y.npz")
    np.testing.assert_allclose(served["probabilities"][:-3], test["probabilities"], atol=1e-5)
    assert np.isfinite(served["confidence"]).all()
    (tmp_path / "new.txt").write_text("The film was GÓOD\r\n\r\nthe plot was bad\r\n")
    rows = cli_json("predict", run.path, tmp_path / "new.txt")["predictions"]
    assert [(row["input"], row["label"]) for row in rows] == [
        ("The film was GÓOD", "sí"),
        ("the plot was bad", "no"),
    ]


@pytest.mark.slow
def test_a_frozen_body_keeps_its_weights_under_the_confidence_mask(voted_texts, no_export):
    settings = {"model.frozen": True, "curriculum.admitted": 0.5, "curriculum.mask_epochs": 2}
    run = keras_selcurr.train(**voted_texts, method="mccl-mcls", epochs=4, settings=settings)
    in_play = [row["in_play"] for row in RunFolder(run.path).history()]
    assert 0.4 < in_play[0] < 0.75  # repeated texts tie, and are admitted together
    assert in_play[2:] == [1, 1]
    body = keras_selcurr.load_model(run.path / "model.keras").get_layer("body")
    pretrained = keras_hub.models.Backbone.from_preset(voted_texts["body"])
    assert all(map(np.array_equal, body.get_weights(), pretrained.get_weights()))
