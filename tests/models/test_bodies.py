import json

import numpy as np
import pytest

from keras_selcurr import InputError
from keras_selcurr.models.network import Network
from keras_selcurr.runs.config.load import load_config
from keras_selcurr.runs.config.recipes import DataSummary, resolve
from tests.helpers import hub_file, image_encoding, python
from tests.text_preset import write_preset


def classifier(body, shape=(32, 32, 3), **flags):
    config = resolve(
        load_config(None, {"body": body, **flags}), DataSummary("image", 100, 10, shape)
    )
    return Network.untrained(config, image_encoding(shape)).classifier


def test_vgg16_has_the_originals_parameters_and_dropout():
    model = classifier("vgg16", method="selectivenet-original")
    assert model.count_params() == 15_271_765
    rates = [
        layer.rate for part in model.layers[1:] for layer in part.layers if hasattr(layer, "rate")
    ]
    assert rates == [0.3, *[0.4] * 7, 0.5, 0.5]


@pytest.mark.parametrize(
    "body, shape", [("small-cnn", (1, 1, 1)), ("small-cnn", (50, 7, 3)), ("cnn", (16, 16, 1))]
)
def test_three_heads_at_any_size(body, shape):
    outputs = classifier(body, shape)(np.zeros((2, *shape)))
    assert {name: tuple(z.shape) for name, z in outputs.items()} == {
        "selective": (2, 11),
        "auxiliary": (2, 10),
    }


@pytest.mark.parametrize(
    "body, message",
    [
        ("vgg", "Did you mean vgg16"),
        ("bert", "bert reads texts, but the data holds images"),
        ("tests.bodies:absent", "could not be built"),
        ("tests.bodies:unflattened", "must give one output of shape \\[batch, features\\]"),
        ("builtins:list", "must return a keras.Model"),
    ],
)
def test_a_wrong_body_is_named(body, message):
    with pytest.raises(InputError, match=message):
        classifier(body)


def test_a_text_preset_on_images_is_named(tmp_path):
    with pytest.raises(InputError, match="reads texts"):
        classifier(str(write_preset(tmp_path)))


def test_weights_that_cannot_be_downloaded_stop_the_run_before_it_begins(tmp_path):
    env = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    arguments = ["train", "--data", "digits", "--body", "resnet34", "--out", tmp_path / "run"]
    stderr = python("-m", "keras_selcurr", *arguments, status=2, env=env).stderr
    assert stderr.startswith(
        "Error: The pretrained body hf://timm/resnet34.a1_in1k could not be downloaded"
    )
    assert not (tmp_path / "run").exists()


@pytest.mark.hub
def test_a_pretrained_resnet_gets_its_weights_and_its_own_normalisation():
    from safetensors.numpy import load_file

    published = load_file(hub_file("timm/resnet18.a1_in1k", "model.safetensors"))["conv1.weight"]
    with open(hub_file("timm/resnet18.a1_in1k", "config.json")) as stream:  # noqa: PTH123
        statistics = json.load(stream)["pretrained_cfg"]
    *_, rescaling, backbone, _ = classifier("resnet18", (8, 8, 1)).get_layer("body").layers
    assert np.array_equal(backbone.weights[0], published.transpose(2, 3, 1, 0))
    white = (1 - np.array(statistics["mean"])) / statistics["std"]
    np.testing.assert_allclose(rescaling(np.full((1, 1, 1, 3), 255.0))[0, 0, 0], white, rtol=1e-5)
    assert rescaling.output.shape == (None, 64, 64, 3)
