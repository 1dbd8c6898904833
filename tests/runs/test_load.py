import pytest

from keras_selcurr import InputError
from keras_selcurr.runs.config.load import load_config, parse_assignments, read_stored, to_yaml
from keras_selcurr.runs.config.presets import METHODS
from keras_selcurr.runs.config.recipes import DataSummary, choose_image_shape, resolve
from keras_selcurr.runs.config.schema import Config


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "c.yaml").write_text(text)
        return tmp_path / "c.yaml"

    return write


def test_each_layer_stands_above_the_last(written):
    file = written("method: mcls\nsmoothing: uniform\ncoverage: 0.7\nepochs: 3\nseed: 4")
    config = load_config(file)
    assert (config.objective.kind, config.smoothing.kind) == ("cross-entropy", "uniform")
    flags = {"method": "selectivenet-original", "selector": "softmax", "epochs": 5, "seed": None}
    config = load_config(
        file, flags, parse_assignments(["epochs=6", "training.learning_rate=1e-3"])
    )
    assert (config.smoothing.kind, config.objective.form) == ("none", "original")
    assert (config.selector, config.coverage, config.epochs, config.seed) == ("softmax", 0.7, 6, 4)
    assert config.training.learning_rate == 0.001


def test_paths_are_relative_to_the_file(written, tmp_path):
    config = load_config(written("data: pics\ntest_data: tfds:x\ndifficulty: s/d.csv"))
    assert (config.data.source, config.data.test_source) == (str(tmp_path / "pics"), "tfds:x")
    assert config.difficulty.file == str(tmp_path / "s/d.csv")


@pytest.mark.parametrize("method", METHODS)
def test_a_resolved_config_reads_back(written, method):
    config = load_config(None, {"method": method, "data": "digits"})
    kind, shape = ("text", None) if method == "blend" else ("image", (8, 8, 1))
    config = resolve(config, DataSummary(kind, 1000, 10, shape))
    assert read_stored(written(to_yaml(config))) == config
    again = load_config(written(to_yaml(config)))
    assert resolve(again, DataSummary(kind, 1000, 10, shape)) == config


@pytest.mark.parametrize(
    "text, message",
    [
        ("coverge: 0.8", "Did you mean coverage"),
        ("learning_rate: 1", "Did you mean training.learning_rate"),
        ("method: curiculum", "Did you mean curriculum"),
        ("coverage: 80", "coverage must be above 0 and at most 1, got 80. For 80%, write 0.8"),
        ("coverage: .nan", "coverage must be a finite number"),
        ("epochs: 0", "epochs must be greater than or equal to 1, got 0"),
        ("method: plain\nselector: head", "needs a head that plain does not have"),
        ("smoothing: {alpha: 0.5, gamma: 0.6}", "alpha \\+ gamma below 1"),
        ("seed: 1\nseed: 2", "line 2: seed is set twice"),
        ("- a", "key: value"),
        ("format: 3", "Upgrade"),
        ("seed: !!python/object/apply:os.getpid []", "not plain YAML"),
        ("body: os:getpid", "add --body os:getpid"),
        ("difficulty: {transfer_body: 'os:getpid'}", "only imported when the command"),
    ],
)
def test_mistakes_are_named(written, text, message):
    with pytest.raises(InputError, match=message):
        load_config(written(text))


def test_the_command_line_may_name_code(written):
    assert load_config(written("body: a:b"), {"body": "a:b"}).body == "a:b"


@pytest.mark.parametrize(
    "body, shapes, expected",
    [
        ("small-cnn", [(28, 28, 1)], (28, 28, 1)),
        ("small-cnn", [(300, 600, 3)], (32, 64, 3)),
        ("resnet18", [(3000, 4000, 3), (4000, 3000, 1)], (224, 224, 3)),
        ("vgg16", [(8, 8, 1)], (32, 32, 1)),
    ],
)
def test_the_image_shape_suits_data_and_body(body, shapes, expected):
    assert choose_image_shape(Config().data, body, shapes) == expected


def test_vgg16_defaults_to_the_original_recipe():
    flags = {"method": "selectivenet-original", "body": "vgg16"}
    config = resolve(load_config(None, flags), DataSummary("image", 50_000, 10, (32, 32, 3)))
    assert (config.epochs, config.batch_size, config.model.l2) == (300, 128, 5e-4)
    assert config.augmentation.model_dump() == {"rotation": 15, "shift": 0.1, "flip": True}
    assert (config.model.head, config.selector, config.training.weight_decay) == (
        "original",
        "head",
        0,
    )
