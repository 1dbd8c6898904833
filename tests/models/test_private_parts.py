"""Private parts of Keras and TensorFlow are used in speed/ alone, and the optional ones can go."""

import ast
import re

import keras
import pytest

import keras_selcurr
from tests.helpers import ROOT, digit_images

PACKAGE = ROOT / "keras_selcurr"
PRIVATE_MODULES = ("keras.src", "keras_hub.src", "tensorflow.python", "tensorflow.core")
OPTIONAL = [
    "training.devices.tuned_layers",
    "training.devices.without_autotuning",
    "training.devices.in_precision",
    "models.speed.trainer.FusedAdamW",
    "training.optimizers.ConvolutionMuon",
    "training.fit.QuickTrainer",
    "training.fit.Warp",
    "models.encoder.folded",
]


def nodes(path):
    return list(ast.walk(ast.parse(path.read_text("utf-8"))))


def private_uses(path):
    """Imports of private modules, private attributes that are not ours, and overrides of such."""
    for node in nodes(path):
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
            yield from (module for module in modules if module.startswith(PRIVATE_MODULES))
        elif (
            isinstance(node, ast.Attribute)
            and re.fullmatch(r"_[a-z].*", node.attr)
            and node.attr not in OURS
        ):
            yield node.attr
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name in OVERRIDABLE:
            yield node.name


def defined(path):
    for node in nodes(path):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield node.name
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield node.attr


OUTSIDE = [path for path in PACKAGE.rglob("*.py") if path.parent.name != "speed"]
OURS = {name for path in OUTSIDE for name in defined(path)}
OURS |= {"_asdict", "_make", "_replace"}  # a NamedTuple's public methods
BASES = (
    keras.Model,
    keras.optimizers.Muon,
    keras.losses.Loss,
    keras.callbacks.Callback,
    keras.utils.Sequence,
)
OVERRIDABLE = {name for base in BASES for name in dir(base) if re.fullmatch(r"_[a-z].*", name)}


def test_only_speed_uses_private_parts():
    assert {str(path): uses for path in OUTSIDE if (uses := list(private_uses(path)))} == {}
    found = {use for path in PACKAGE.glob("models/speed/*.py") for use in private_uses(path)}
    assert {"_flatten_layers", "_maybe_symbolic_build", "tensorflow.python.data.ops"} <= found


@pytest.mark.slow
def test_the_whole_pipeline_runs_without_the_optional_ones(tmp_path, monkeypatch):
    for name in OPTIONAL:
        monkeypatch.setattr(f"keras_selcurr.{name}", None)
    settings = {
        "speed.tuned_layers": False,
        "speed.precision": "float32",
        "training.optimizer": "adamw",
        "training.learning_rate": 0.003,
    }
    run = keras_selcurr.train(data="digits", out=tmp_path / "run", epochs=3, settings=settings)
    x, y = digit_images()
    decisions = run.predict(x)
    right = decisions.label.astype(int) == y
    assert decisions.accept.mean() > 0.7
    assert right[decisions.accept].mean() > 0.98
    # g may reject one whole class, which f then never learns (docs/methods.md).
    least_accepted = min(range(10), key=lambda digit: decisions.accept[y == digit].mean())
    assert right[y != least_accepted].mean() > 0.9
