import gc
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

# Two workers with one thread each are quicker than two that compete for both cores.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["NO_GCE_CHECK"] = "true"
_CACHE = tempfile.TemporaryDirectory()
os.environ["SELCURR_CACHE"] = _CACHE.name

import hypothesis  # noqa: E402
import pytest  # noqa: E402
from filelock import FileLock  # noqa: E402

import keras_selcurr  # noqa: E402
from keras_selcurr.environment import collect_garbage_rarely, start_tensorflow  # noqa: E402
from keras_selcurr.report import plots  # noqa: E402

collect_garbage_rarely()
start_tensorflow()
gc.freeze()  # sweeps and pytest itself ask for full collections
hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60)
hypothesis.settings.load_profile("quick")


# Their few tests take longest. Started last, they would keep one worker busy while the other waits.
_LONG_FILES = (
    "test_resume",
    "test_training",
    "test_workers",
    "test_tutorials",
    "test_runs",
    "test_mixed_tables",
    "test_first_months",
    "test_tags",
    "test_portable",
    "test_train",
    "test_damage",
    "test_import_original",
    "test_sweep",
    "test_documents",
    "test_digits_run",
    "test_solved",
    "test_numbers",
    "test_parents_and_guesses",
    "test_seams",
    "test_server",
)


def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(_LONG_FILES)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """`made_once(name, make)` gives a folder that `make` has filled, for all workers to read."""
    own = tmp_path_factory.getbasetemp()
    common = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    def folder_of(name, make):
        folder, done = common / name, common / f"{name}.done"
        with FileLock(common / f"{name}.lock"):
            if not done.exists():
                folder.mkdir(exist_ok=True)
                make(folder)
                done.touch()
        return folder

    return folder_of


@pytest.fixture(scope="session")
def digits_run(made_once, with_plots):
    """A short run of the default method. Tests that change it take `run_copy`."""

    def train(folder):
        with with_plots():
            keras_selcurr.train(data="digits", out=folder / "run", epochs=4)

    return keras_selcurr.load(made_once("digits", train) / "run")


@pytest.fixture
def no_export(monkeypatch):
    """Runs get an empty SavedModel, for tests that never predict. A real one takes a second."""
    monkeypatch.setattr(
        "keras_selcurr.workflows.publish.write_export", lambda _, folder: folder.mkdir()
    )


@pytest.fixture(scope="session", autouse=True)
def with_plots():
    """Plots take a second a report, so only subprocesses and `with with_plots():` draw them."""
    real = {
        name: getattr(plots, name)
        for name in ("risk_coverage", "reliability", "epochs", "over_time")
    }
    with mock.patch.multiple(plots, **dict.fromkeys(real, lambda *_: "")):
        yield lambda: mock.patch.multiple(plots, **real)


@pytest.fixture(scope="session", autouse=True)
def saved_models_are_loaded_once():
    """Loading and the first call take half a second, which commands repeat for the same bytes."""
    import tensorflow as tf

    from tests.helpers import snapshot

    load, recent = tf.saved_model.load, {}

    def loaded(folder):
        content = frozenset(snapshot(Path(folder)).items())
        recent[content] = recent.pop(content, None) or load(folder)
        if len(recent) > 12:
            del recent[next(iter(recent))]
        return recent[content]

    with mock.patch.object(tf.saved_model, "load", loaded):
        yield


@pytest.fixture(scope="module")
def few_trees():
    """Blends boost for few rounds, as they would on a large table."""
    with mock.patch("keras_selcurr.models.blend.trees.MAX_ROUNDS", 40):
        yield


@pytest.fixture
def run_copy(digits_run, tmp_path):
    return keras_selcurr.load(shutil.copytree(digits_run.path, tmp_path / "run"))
