"""What is chosen for settings that are left open."""

from types import SimpleNamespace

import numpy as np
import pytest

from keras_selcurr import InputError
from keras_selcurr.data.examples import Listing
from keras_selcurr.runs.config.load import load_config
from keras_selcurr.runs.config.recipes import DataSummary, resolve
from keras_selcurr.workflows import choose as choosing
from tests.helpers import cli, hub_file, job_for, write_pictures

PHOTOS, DIGITS = (300, 400, 3), (28, 28, 1)


@pytest.fixture
def plan(monkeypatch):
    monkeypatch.setattr("keras_selcurr.models.bodies.presets.why_unavailable", lambda _: None)
    monkeypatch.setattr(choosing, "is_english", lambda texts: texts[0] == "hello")
    monkeypatch.setattr(choosing, "may_have_gpu", lambda: False)

    def resolved(data, settings, count=1000):
        if isinstance(data, tuple):
            kind, content = "image", SimpleNamespace(shapes=lambda: [data])
        elif isinstance(data, str):
            kind, content = "text", [data]
        else:
            spreads = np.ones(data) if isinstance(data, int) else data
            values = np.random.default_rng(0).normal(size=(50, len(spreads))) * spreads
            kind, content = "vector", SimpleNamespace(values=values)
        config = load_config(None, {"method": "auto"}, settings)
        if choosing.is_open(config):
            config = choosing.chosen(config, Listing("", kind, content, [], [], np.empty(count)))
        return resolve(config, DataSummary(kind, count, 3, data if kind == "image" else None))

    return resolved


@pytest.mark.parametrize(
    "data, settings, expected",
    [
        (PHOTOS, {}, "solved dinov2 frozen"),
        (PHOTOS, {"selector": "head"}, "solved dinov2 frozen"),
        (PHOTOS, {"augmentation.flip": True}, "solved dinov2 frozen"),
        (PHOTOS, {"objective.class_weights": "balanced"}, "solved dinov2 frozen"),
        (PHOTOS, {"effort": "best"}, "solved dinov2-base frozen"),
        (PHOTOS, {"body": "resnet18"}, "solved resnet18 frozen"),
        (PHOTOS, {"body": "resnet18", "epochs": 2, "model.frozen": False}, "plain resnet18"),
        (PHOTOS, {"body": "cnn"}, "ranked cnn"),
        (PHOTOS, {"model.frozen": False}, "plain dinov2"),
        (PHOTOS, {"method": "curriculum"}, "curriculum small-cnn"),
        (PHOTOS, {"method": "curriculum", "body": "dinov2"}, "curriculum dinov2"),
        (PHOTOS, {"method": "sat", "model.frozen": True}, "sat dinov2 frozen"),
        (DIGITS, {}, "ranked small-cnn"),
        (DIGITS, {"epochs": 2, "curriculum.kind": "coverage"}, "ranked small-cnn"),
        (DIGITS, {"method": "solved"}, "solved dinov2 frozen"),
        ("hello", {}, "blend minilm frozen"),
        ("hello", {"method": "solved"}, "solved minilm frozen"),
        ("hello", {"model.frozen": False}, "plain minilm"),
        ("hallo", {}, "blend minilm-multilingual frozen"),
        ("hello", {"method": "curriculum"}, "curriculum minilm"),
        (384, {}, "solved identity frozen"),
        (384, {"training.learning_rate": 0.1, "model.frozen": False}, "ranked dense"),
        (range(1, 200), {}, "blend identity frozen"),
        (30, {}, "blend identity frozen"),
        (30, {"body": "dense"}, "ranked dense"),
        (30, {"method": "solved"}, "solved identity frozen"),
    ],
)
def test_method_and_body(plan, data, settings, expected):
    config = plan(data, settings)
    assert f"{config.method} {config.body}{' frozen' * config.model.frozen}" == expected
    assert settings.items() <= config.flat().items()


def test_the_size_goes_by_effort_data_and_hardware(plan, monkeypatch):
    def side(settings, count, cores):
        monkeypatch.setattr(choosing, "cores", lambda: cores)
        return plan(PHOTOS, settings, count).model.min_side

    assert [side({}, 1000, 2), side({}, 50_000, 2), side({}, 50_000, 32)] == [224, 168, 224]
    assert [side({"effort": "quick"}, 1000, 2), side({"body": "dinov2"}, 50_000, 2)] == [112, 224]


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"body": "cnn"}, "A blend needs a pretrained body, got cnn. Try dinov2"),
        ({"model.frozen": False}, "needs a frozen, pretrained body"),
        ({"curriculum": "coverage"}, "takes no curriculum"),
        ({"smoothing": "uniform"}, "takes no smoothing"),
        ({"objective.landmarks": 10**6}, "less than or equal to 20000"),
    ],
)
def test_what_a_solved_head_cannot_do(plan, settings, message):
    with pytest.raises(InputError, match=message):
        plan(PHOTOS, {"method": "solved"} | settings)


@pytest.mark.parametrize(
    "data, settings, step",
    [
        (PHOTOS, {"body": "resnet18", "epochs": 2}, "--fine-tune"),
        (PHOTOS, {"model.pretrained": False}, "--fine-tune"),
        (PHOTOS, {"curriculum.start": 0.1}, "--method curriculum"),
        (PHOTOS, {"model.frozen": False, "selector": "head"}, "--method selectivenet"),
        (DIGITS, {"curriculum.start": 0.1}, "--method curriculum"),
        (DIGITS, {"model.head": "original"}, "--method selectivenet-original"),
        ("hello", {"body": "minilm", "epochs": 3}, "--fine-tune"),
        ("hello", {"training.learning_rate": 1e-4}, "--fine-tune"),
        (384, {"training.learning_rate": 0.1}, "--fine-tune"),
    ],
)
def test_a_setting_never_changes_the_method(plan, data, settings, step):
    with pytest.raises(InputError, match=step):
        plan(data, settings)


def test_with_no_network_pictures_are_refused_with_a_step_that_works(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    pictures = write_pictures(tmp_path / "pictures", size=(24, 24))
    assert (
        "--body fast" in cli("train", "--data", pictures, "--out", tmp_path / "a", status=2).stderr
    )
    config = job_for(pictures, method="auto", body="fast").config
    assert (config.method, config.model.frozen) == ("ranked", False)


@pytest.mark.hub
@pytest.mark.parametrize(
    "text, english",
    [
        ("Why was my card declined at the café? Ref AB-1234", True),
        ("Still Life with Apples and a Pot of Primroses", True),
        ("Beef carpaccio\nChicken quesadilla\nTiramisu\nOnion soup\nFried calamari", True),
        ("Why was my card declined yesterday?\nWarum wurde meine Karte gestern abgelehnt?", False),
        ("Warum wurde meine Karte im Laden abgelehnt?", False),
        ("¿Por qué se rechazó mi tarjeta en la tienda?", False),
        ("Pourquoi ma carte a-t-elle été refusée au magasin ?", False),
        ("Почему моя карта не работает?", False),
        ("なぜカードが使えないのですか", False),
    ],
)
def test_the_language(text, english):
    hub_file("sentence-transformers/all-MiniLM-L6-v2", "vocab.txt")
    assert choosing.is_english(text.splitlines()) == english
