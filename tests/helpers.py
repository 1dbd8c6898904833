import contextlib
import functools
import hashlib
import io
import json
import lzma
import os
import subprocess
import sys
import tarfile
from unittest import mock

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from sklearn.datasets import load_digits

from keras_selcurr.cli import main
from keras_selcurr.deploy import quick, quick_writer
from keras_selcurr.models.blend.problem import Problem
from keras_selcurr.models.encodings import encoding_of
from keras_selcurr.runs.config.load import load_config
from keras_selcurr.runs.config.recipes import DataSummary, resolve
from keras_selcurr.runs.config.views import VIEWS
from keras_selcurr.runs.facts import Facts
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.records import RunRecord
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules.certificate import ThresholdCounts
from keras_selcurr.selection.rules.rule import Goal
from keras_selcurr.workflows.prepare import prepare
from tests.processes import ROOT
from tests.released.cases import HERE, WITH_PATHS

TINY = "tests.bodies:tiny"
# A program that begins so lacks the packages that requirements-onnx.txt leaves out.
_LARGE = "tensorflow keras keras_hub sklearn matplotlib jinja2 huggingface_hub onnx tf2onnx h5py"
SMALL_INSTALL = f"import sys; sys.modules.update(dict.fromkeys({_LARGE.split()}))"


def shared(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"{name} is not at hand")
    return path


def hub_file(repository, name):
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(repository, name)
    except Exception as error:
        pytest.skip(f"{repository} cannot be downloaded: {type(error).__name__}")


def cli(*arguments, status=0):
    result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def cli_json(*arguments, status=0):
    return json.loads(cli(*arguments, "--json", status=status).stdout)


def python(*arguments, status=0, env=None, **options):
    """A fresh process, in the repository's root."""
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=ROOT,
        env=os.environ | (env or {}),
        timeout=600,
        **options,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def without_tensorflow(*arguments):
    """A command line for a process that could not import it."""
    program = f"{SMALL_INSTALL}; from keras_selcurr.cli import main; main()"
    return ["-c", program, *map(str, arguments)]


@contextlib.contextmanager
def quickly(run):
    """Let a run's quick form answer in this process, which has TensorFlow, and nothing else."""
    folder = RunFolder(run)
    if not quick.quick_folder(folder).exists():
        quick_writer.write(folder, quick.quick_folder(folder))
    with (
        mock.patch.object(quick, "_prefers_tensorflow", lambda: False),
        mock.patch("keras_selcurr.deploy.location.start_tensorflow", pytest.fail),
        mock.patch("keras_selcurr.workflows.evaluate.load_selective", pytest.fail),
    ):
        yield


def job_for(source, settings=None, **flags):
    return prepare(load_config(None, {"data": source, "method": "curriculum"} | flags, settings))


def resolved(settings=None, examples=100, **flags):
    """The settings as a run on small images would have them."""
    config = load_config(None, {"method": "curriculum"} | flags, settings)
    return resolve(config, DataSummary("image", examples, 10, (32, 32, 3)))


def image_encoding(shape):
    return encoding_of(Facts(kind="image", classes=list("0123456789"), image_shape=shape))


def digit_images():
    digits = load_digits()
    return np.round(digits.images * 255 / 16).astype(np.uint8), digits.target


def write_pictures(folder, classes=("cat", "dog"), count=10, size=(12, 12), seed=0):
    """Noise whose brightness gives the class away."""
    random = np.random.default_rng(seed)
    for index, name in enumerate(classes):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            pixels = random.integers(0, 90, (*size, 3)) + 160 * index // len(classes)
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{number}.png")
    return folder


def snapshot(folder):
    return {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in folder.rglob("*")
        if path.is_file() and path.name != ".lock"
    }


@functools.cache
def _decompressed(archive):
    return lzma.decompress(archive.read_bytes())


def unpack_release(archive, folder):
    """The runs and data that a release stored. Returns the interface that it recorded."""
    with tarfile.open(fileobj=io.BytesIO(_decompressed(archive))) as stored:
        stored.extractall(folder, filter="data")
    for file in (f for f in folder.rglob("*") if f.suffix in WITH_PATHS):
        file.write_text(file.read_text("utf-8").replace(HERE, folder.as_posix()), "utf-8")
    return json.loads((folder / "interface.json").read_text())


def ranked(scores, wrong, **rows):
    """Predictions with these confidences, of which those are wrong."""
    logits = np.tile([1.0, 0], (len(scores), 1))
    return Predictions.from_logits(["a", "b"], 1 * wrong, logits, np.asarray(scores)).with_arrays(
        rows
    )


def record_of(predictions, threshold=None, **fields):
    """The record of a softmax threshold with no certificate."""
    given = {"selector": "softmax", "certificate": None, "calibration": None} | fields
    return RunRecord(classes=predictions.classes, threshold=threshold, **given)


def certified_threshold(scores, wrong, risk, delta=0.05):
    """None where nothing is certified. It spends no time on advice."""
    rule = ThresholdCounts.of(ranked(scores, wrong), Goal(delta=delta)).certified(risk)
    return rule and rule.threshold


def problem_of(x, labels, **fields):
    """A blend's problem in which, unless `fields` say otherwise, every row stands alone."""
    rows = {"groups": np.arange(len(x)), "copies": np.arange(len(x))}
    return Problem(np.float32(x), labels, int(labels.max()) + 1, **rows | fields)


def only_views(monkeypatch, *names):
    """Let a blend try only these views."""
    kept = {name: entry for name, entry in VIEWS.items() if name in names}
    # The order breaks ties between views. With all taken out from the end, undoing restores it.
    for name in reversed(list(VIEWS)):
        monkeypatch.delitem(VIEWS, name)
    for name, entry in kept.items():
        monkeypatch.setitem(VIEWS, name, entry)
