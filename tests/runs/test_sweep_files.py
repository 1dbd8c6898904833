import pytest

from keras_selcurr import InputError
from keras_selcurr.research.sweep import load_sweep
from keras_selcurr.runs.config.load import load_config
from tests.helpers import ROOT


def sweep(tmp_path, text, **overrides):
    (tmp_path / "s.yaml").write_text(text)
    return load_sweep(tmp_path / "s.yaml", overrides)


def test_the_grid_is_a_product_over_the_base(tmp_path):
    text = """
    base: {data: digits, selector: softmax}
    grid:
      arm: [{method: selectivenet-original}, {method: ls, smoothing.alpha: 0.2}]
      training: {learning_rate: [0.1, 0.2]}
      seed: [0, 1, 2]
    """
    runs = sweep(tmp_path, text)
    assert len(runs) == 12
    config = runs["method=ls,smoothing.alpha=0.2,training.learning_rate=0.2,seed=1"]
    assert (config.smoothing.alpha, config.training.learning_rate, config.seed) == (0.2, 0.2, 1)
    assert {config.selector for config in runs.values()} == {"softmax"}
    assert [config.seed for config in sweep(tmp_path, text, seed=7).values()] == [7] * 4


def test_a_named_arm_gives_its_folder_the_name(tmp_path):
    runs = sweep(tmp_path, "grid: {arm: [{name: ../a b, epochs: 3}, {name: '..'}], seed: [0]}")
    assert list(runs) == ["_a_b,seed=0", "seed=0"]
    assert (runs["_a_b,seed=0"].name, runs["_a_b,seed=0"].epochs) == ("../a b", 3)


@pytest.mark.parametrize(
    "text, message",
    [
        ("gird: {seed: [1]}", "Did you mean grid"),
        ("grid: {seed: 1}", "must be a list"),
        ("grid: {seed: [1, 1]}", "twice"),
        ("grid: {coverage: [0.8, 90]}", "In the run coverage=90: coverage must be"),
        ("grid: {body: ['os:getpid']}", "only imported when the command"),
    ],
)
def test_mistakes_are_found_before_any_run(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        sweep(tmp_path, text)


@pytest.mark.parametrize("file", sorted(ROOT.glob("configs/**/*.yaml")), ids=lambda file: file.name)
def test_every_shipped_config_is_valid(file):
    configs = (
        load_sweep(file, {}).values()
        if "sweeps" in file.relative_to(ROOT).parts
        else [load_config(file)]
    )
    assert configs
    assert all(config.data.source for config in configs) != file.name.startswith("recommended")
