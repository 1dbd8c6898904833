"""Training examples in int8, and all others through the function that is shipped."""

import json

import keras
import keras_hub
import numpy as np
import pytest

import keras_selcurr
from keras_selcurr.models import encoder as encoders
from keras_selcurr.models.encoder import BodyEncoder, frozen_features, pretrained_encoder
from keras_selcurr.models.encodings import encoding_of
from keras_selcurr.runs.folder import RunFolder
from tests.helpers import cli, image_encoding, job_for
from tests.text_preset import write_preset, write_reviews

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def reviews(tmp_path_factory):
    folder = tmp_path_factory.mktemp("int8")
    return folder / "t.csv", write_preset(folder / "bert", 2), write_reviews(folder / "t.csv", 1700)


@pytest.fixture
def encoded(monkeypatch, tmp_path):
    """The keys of the inputs that were computed from an empty cache, by whether in int8."""
    monkeypatch.setenv("SELCURR_CACHE", str(tmp_path / "cache"))
    keys, batches = {False: [], True: []}, BodyEncoder.batches

    def noting(self, prepared, rows):
        keys[bool(self.int8_layers)] += self.keys(prepared[rows])
        return batches(self, prepared, rows)

    monkeypatch.setattr(BodyEncoder, "batches", noting)
    return keys


@pytest.fixture(scope="module")
def text_body(reviews):
    job = job_for(str(reviews[0]), body=str(reviews[1]), method="solved")
    encoder = pretrained_encoder(job.config, encoding_of(job.facts).fetched(job.config))
    return encoder, encoder.encoding.prepared(job.splits.train.inputs)


def test_the_plain_command_rounds_training_examples_alone(reviews, encoded, tmp_path):
    table, body, texts = reviews
    flags = ["train", "--data", table, "--body", body, "--out"]
    assert "encoded in int8" in cli(*flags, tmp_path / "int8").stderr
    run = RunFolder(tmp_path / "int8")
    sizes = run.facts().examples
    assert json.loads(run.solved_file.read_text())["int8"]
    assert len(encoded[True]) == sizes["train"]
    assert len(set(encoded[False]) - set(encoded[True])) == sizes["validation"] + sizes["test"]
    held = run.predictions("validation")
    answers = keras_selcurr.load(run.path).predict([texts[int(name)] for name in held.names])
    np.testing.assert_allclose(answers.probabilities, held.probabilities, atol=1e-3)

    encoded[True].clear()
    assert "in int8" not in cli(*flags, tmp_path / "a", "--set", "speed.precision=float32").stderr
    assert not encoded[True]
    exact = RunFolder(tmp_path / "a").predictions("validation")
    assert 0 < np.abs(exact.probabilities - held.probabilities).mean() < 0.02


def test_features_in_int8_are_close_and_do_not_depend_on_their_batch(text_body):
    encoder, tokens = text_body
    rounded = encoder.in_int8()
    exact, near = (each.encode(tokens[:200], "") for each in (encoder, rounded))
    assert 0 < np.mean((exact - near) ** 2) < 0.01 * exact.var(axis=0).mean()
    np.testing.assert_allclose(rounded.encode(tokens[:200:7], ""), near[::7], atol=1e-6)


def test_a_vision_transformer_has_an_int8_form_too():
    keras.utils.set_random_seed(0)
    vit = keras_hub.models.ViTBackbone((16, 16, 3), 4, 2, 2, 32, 32)
    body = keras.Model(x := keras.Input((16, 16, 3)), vit(x / 255)[:, 0])
    encoder = BodyEncoder(body, image_encoding((16, 16, 3)), frozen_as="dinov2")
    pictures = np.random.default_rng(0).integers(0, 256, (40, 16, 16, 3), np.uint8)
    exact, near = (each.encode(pictures, "") for each in (encoder, encoder.in_int8()))
    assert 0 < np.mean((exact - near) ** 2) < 0.01 * exact.var(axis=0).mean()


@pytest.mark.parametrize("cause", ["too far off", "few examples", "a GPU"])
def test_where_int8_does_not_suit_the_features_are_exact(text_body, monkeypatch, capsys, cause):
    encoder, tokens = text_body
    assert frozen_features(encoder, [tokens], "", quick=True)[0].is_int8
    if cause == "too far off":
        monkeypatch.setattr(encoders, "_MAX_ERROR", 1e-9)
    monkeypatch.setattr(encoders, "on_gpu", lambda: cause == "a GPU")
    tokens = tokens[:999] if cause == "few examples" else tokens
    (found,) = frozen_features(encoder, [tokens], "", quick=True)
    np.testing.assert_allclose(found.features, encoder.encode(tokens, ""), atol=1e-5)
    assert not found.is_int8
    assert ("too far off" in capsys.readouterr().err) == (cause == "too far off")


def test_an_interruption_keeps_the_features_so_far(text_body, encoded, monkeypatch):
    (encoder, tokens), done = text_body, []

    def interrupted(self, count):
        done.append(count)
        if len(done) == 5:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("keras_selcurr.progress.Progress.advance", interrupted)
        frozen_features(encoder, [tokens], "")
    encoded[False].clear()
    frozen_features(encoder, [tokens], "")
    assert len(encoded[False]) == len(tokens) - sum(done)
