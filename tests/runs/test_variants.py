"""A config as people type it."""

import pytest

from keras_selcurr import InputError
from keras_selcurr.research.sweep import load_sweep
from keras_selcurr.runs.config.load import load_config, to_yaml
from keras_selcurr.runs.config.recipes import DataSummary, resolve
from tests.helpers import ROOT

CLEAN = "method: plain\nbody: cnn\ncoverage: 0.7\nepochs: 10\ntraining:\n  learning_rate: 0.01\n"


def loaded(tmp_path, text, **flags):
    (tmp_path / "c.yaml").write_text(text, "utf-8", newline="")
    return load_config(tmp_path / "c.yaml", flags)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "# My run\n---\n\n" + CLEAN,
        CLEAN.upper(),
        CLEAN.replace("learning_rate", "Learning Rate"),
        CLEAN.replace("0.7", "70%"),
        CLEAN.replace("0.7", "0,7"),
        CLEAN.replace("0.01", "1E-2"),
        CLEAN.replace("10", "010"),
        CLEAN.replace("10", '"10"'),
    ],
)
def test_variants_give_the_clean_config(tmp_path, text):
    assert loaded(tmp_path, text) == loaded(tmp_path, CLEAN)


def test_names_stay_as_typed(tmp_path):
    config = loaded(tmp_path, "name: 70%\ndata: {source: 007, label_column: Kind}")
    assert (config.name, config.data.label_column) == ("70%", "Kind")
    assert config.data.source == str(tmp_path / "007")


@pytest.mark.parametrize(
    "line, message",
    [
        ("Epochs: 3", "epochs is set twice"),
        ("training.learning_rate: 1", "training.learning_rate is set twice"),
        ("batch_size: 1,024", "batch_size must be a valid integer"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, CLEAN + line)


@pytest.mark.parametrize("method", ["plain", "selectivenet"])
def test_a_preset_replaces_another_whole(tmp_path, method):
    file = ROOT / "configs/original-cifar10.yaml"
    fresh = load_config(
        None,
        {"method": method, "data": "tfds:cifar10", "body": "vgg16"},
        {"gate.share": 0},
    )
    assert load_config(file, {"method": method}) == fresh
    assert loaded(tmp_path, to_yaml(load_config(file)), method=method) == fresh


def test_a_sweep_over_methods_from_a_runs_config(tmp_path):
    (tmp_path / "c.yaml").write_text(
        to_yaml(load_config(None, {"method": "selectivenet-original"}))
    )
    (tmp_path / "s.yaml").write_text("base: c.yaml\ngrid: {method: [plain, sat]}")
    fresh = [load_config(None, {"method": method}) for method in ("plain", "sat")]
    assert list(load_sweep(tmp_path / "s.yaml", {}).values()) == fresh


def test_a_files_own_choice_outlives_its_method(tmp_path):
    config = loaded(tmp_path, "method: selectivenet-original\nselector: margin", method="plain")
    assert (config.selector, config.model.head) == ("margin", "paper")


def test_pacing_and_mask_follow_the_real_length():
    def resolved(**settings):
        return resolve(load_config(None, None, settings), DataSummary("image", 1149, 10, (8, 8, 1)))

    assert resolved(**{"training.max_steps": 5 * 18}).curriculum == resolved(epochs=5).curriculum
