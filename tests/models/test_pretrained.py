"""Features from the raw picture or text, against tests/models/reference.py."""

import json
import os

import keras_hub
import numpy as np
import pytest
from sklearn.datasets import load_sample_image

from keras_selcurr import InputError
from keras_selcurr.data.pixels import fit_in_numpy
from keras_selcurr.models.bodies.pretrained import Preprocessing, from_processor
from keras_selcurr.models.bodies.tokenizer import Tokenizer
from keras_selcurr.models.encoder import pretrained_encoder
from keras_selcurr.models.encodings import encoding_of
from keras_selcurr.runs.config.bodies import preset_of
from keras_selcurr.runs.config.load import load_config
from keras_selcurr.runs.config.recipes import DataSummary, choose_image_shape, resolve
from keras_selcurr.runs.facts import Facts
from tests.helpers import image_encoding
from tests.models import reference

TEXTS = ["My card hasn't arrived!", "Wo bleibt meine Überweisung von 12,50 €? 雨の日"]
thorough = pytest.mark.skipif(not os.environ.get("SELCURR_THOROUGH"), reason="a large download")


def large(*arguments):
    return pytest.param(*arguments, marks=thorough)


def encoder(body, picture=None):
    config = load_config(None, {"body": body, "method": "solved"})
    if picture is None:
        config = resolve(config, DataSummary("text", 9, 2, None))
        encoding = encoding_of(Facts(kind="text", classes=["a", "b"]))
        return pretrained_encoder(config, encoding.fetched(config))
    shape = choose_image_shape(config.data, body, [picture.shape])
    return pretrained_encoder(
        resolve(config, DataSummary("image", 9, 2, shape)), image_encoding(shape)
    )


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.slow
@pytest.mark.hub
@pytest.mark.parametrize(
    "body",
    ["minilm", *map(large, ["minilm-l12", "minilm-multilingual", "bert"])]
    + [large(f"hf://FacebookAI/{name}") for name in ("roberta-base", "xlm-roberta-base")],
)
def test_texts(body):
    theirs, ours = reference.Published(preset_of(body)[5:]), encoder(body)
    for text, features in zip(TEXTS, ours.encode(ours.encoding.prepared(TEXTS), ""), strict=True):
        assert cosine(features, reference.bert(theirs, text)) > 0.9999


@pytest.mark.slow
@pytest.mark.hub
@pytest.mark.parametrize(
    "body, run",
    [
        ("dinov2", reference.vision_transformer),
        large("dinov2-base", reference.vision_transformer),
        large("hf://google/vit-base-patch16-224", reference.vision_transformer),
        large("resnet18", reference.resnet),
        large("resnet34", reference.resnet),
        large("densenet121", reference.densenet),
    ],
)
def test_pictures(body, run):
    picture = np.ascontiguousarray(load_sample_image("china.jpg")[100:324, 100:324])
    theirs, ours = reference.Published(preset_of(body)[5:]), encoder(body, picture)
    features = ours.encode(fit_in_numpy(picture, ours.encoding.reader.shape)[None], "")[0]
    assert cosine(features, run(theirs, picture)) > 0.9999


@pytest.mark.parametrize(
    "settings, expected",
    [
        ({"image_mean": [0.5], "image_std": [0.25], "size": 32}, ([4 / 255], [-2], 32)),
        ({"do_normalize": False, "do_rescale": False, "size": {"height": 8}}, (1, 0, 8)),
        ({"do_normalize": True, "size": 224}, None),
    ],
)
def test_an_image_processors_settings(settings, expected):
    assert from_processor(settings) == (expected and Preprocessing(*expected))


def test_a_body_that_does_not_state_its_normalisation_is_refused(tmp_path):
    keras_hub.models.ViTBackbone((8, 8, 3), 4, 1, 1, 8, 8).save_to_preset(str(tmp_path))
    picture = np.zeros((8, 8, 3), np.uint8)
    with pytest.raises(InputError, match="does not say how its pictures were normalised"):
        encoder(str(tmp_path), picture)
    (tmp_path / "preprocessor_config.json").write_text('{"image_mean": 0.5, "image_std": 0.5}')
    assert encoder(str(tmp_path), picture).body.layers[1].offset == -1


@pytest.mark.parametrize(
    "settings, cause",
    [
        ({"model_type": "convnext"}, "family that cannot be loaded.*convnext"),
        ({"model_type": "vit", "hidden_act": "relu"}, "has the hidden_act relu"),
    ],
)
def test_the_true_cause_of_a_refusal(tmp_path, settings, cause):
    (tmp_path / "config.json").write_text(json.dumps(settings))
    with pytest.raises(InputError, match=cause):
        encoder(str(tmp_path), np.zeros((8, 8, 3), np.uint8))


@pytest.mark.slow
def test_a_byte_pair_tokenizer_loads_and_exports_no_word_that_it_has_seen(tmp_path):
    pieces = ["<s>", "<pad>", "</s>", "<mask>", "a", "b", "ab"]
    vocabulary = {piece: place for place, piece in enumerate(pieces)}
    published = keras_hub.tokenizers.RobertaTokenizer(
        vocabulary, ["a b"], _allow_python_workflow=False
    )
    Tokenizer(published, 8).save(tmp_path)
    ours = Tokenizer.load(tmp_path, 8)
    assert ours.encode(["abba"]).tolist() == [[0, 6, 5, 4, 2]]
    assert ours.pieces.cache.lookup(["abba"]).numpy().tolist() == [b"ab b a"]
    assert ours.unused().pieces.cache.lookup(["abba"]).numpy().tolist() == [b""]
