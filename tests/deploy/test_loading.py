"""`keras_selcurr.load` on runs and exports, their pickles, and the manual's recipes for them."""

import copy
import json
import pickle
import re
import shutil
import sys
import tempfile

import numpy as np
import pandas as pd
import pytest

import keras_selcurr
from keras_selcurr import Export, InputError, Run
from tests.deploy.conftest import SCRIPT
from tests.helpers import (
    ROOT,
    SMALL_INSTALL,
    cli,
    cli_json,
    digit_images,
    only_views,
    python,
    quickly,
    snapshot,
)
from tests.text_preset import WORDS

X, Y = digit_images()
_WORDS = np.random.default_rng(1).choice(WORDS[2:], (300, 6))
NEW = pd.DataFrame(
    [
        (" ".join([*words, WORDS[1 - row % 2]]), ["=bad", SCRIPT][row % 2])
        for row, words in enumerate(_WORDS)
    ],
    columns=["Message", "label"],
)


def assert_same_answers(got, expected):
    assert got.label.tolist() == expected.label.tolist()
    assert got.accept.tolist() == expected.accept.tolist()
    np.testing.assert_allclose(got.confidence, expected.confidence, rtol=1e-3, atol=1e-3)


def wrong_answers(model):
    """A log in which people have found every answer wrong."""
    log = model.predict(NEW, check_share=1).to_frame()
    return log.assign(truth=np.where(log.label == "=bad", SCRIPT, "=bad"))


@pytest.mark.parametrize("format", ["saved-model", "onnx"])
def test_an_export_answers_and_is_measured_as_its_run(texts_run, texts_onnx, tmp_path, format):
    folder = texts_onnx if format == "onnx" else texts_run.export(tmp_path / "e")
    model = keras_selcurr.load(folder)
    assert type(model) is Export and model.classes == texts_run.classes
    assert_same_answers(model.predict(NEW), texts_run.predict(NEW))
    got, expected = model.evaluate(NEW), texts_run.evaluate(NEW)
    assert got.keys() == expected.keys() and got["examples"] > 50
    for key in ("examples", "accepted", "accuracy", "aurc", "ece", "nll", "foreign_share"):
        assert got[key] == pytest.approx(expected[key], abs=1e-3), key


@pytest.mark.slow
@pytest.mark.parametrize("kind", [{"tags": True}, {"tolerance": 0.5}, {"hierarchy": ">"}])
def test_an_export_and_a_quick_form_read_every_kind_of_label(kind, tmp_path, monkeypatch):
    only_views(monkeypatch, "smooth")
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 2)), columns=["a", "b"])
    first, second = np.where(x.a > 0, "up", "down"), np.where(x.b > 0, "left", "right")
    joined = first + ("|" if "tags" in kind else ">") + second
    rows = x.assign(label=x.a + x.b**3 if "tolerance" in kind else joined)
    run = keras_selcurr.train(data=rows[:400], out=tmp_path / "run", **kind)
    expected, export = run.evaluate(rows[400:]), run.export(tmp_path / "e", format="onnx")
    with quickly(run.path):
        for model in (run, keras_selcurr.load(export)):
            got = model.evaluate(rows[400:])
            for key in ("examples", "accepted", "accuracy", "selective_risk"):
                assert got[key] == pytest.approx(expected[key]), key


def test_the_command_evaluates_an_export(digits_run, digits_onnx, tmp_path):
    np.savez(data := tmp_path / "d.npz", x_train=255 - X[:200, ::-1], y_train=Y[:200])
    result = cli("evaluate", digits_onnx, "--data", data, "--report", tmp_path / "r.html")
    assert "does not know its training examples" in result.stderr
    assert "The data seems to differ" in result.stderr and (tmp_path / "r.html").exists()
    got, expected = (
        cli_json("evaluate", m, "--data", data) for m in (digits_onnx, digits_run.path)
    )
    assert (got["accepted"], got["accuracy"]) == (expected["accepted"], expected["accuracy"])
    for flags in ([], ["--data", data, "--coverage", 0.5]):
        assert "is an export" in cli("evaluate", digits_onnx, *flags, status=2).stderr


@pytest.mark.slow
def test_an_export_reads_the_column_of_texts_that_training_found(texts_run, tmp_path):
    body, rows = texts_run.path.with_name("preset"), NEW.rename(columns={"Message": "Question"})
    run = keras_selcurr.train(data=rows[:200], out=tmp_path / "run", body=str(body))
    model = keras_selcurr.load(run.path / "saved_model")
    assert_same_answers(model.predict(rows), run.predict(rows))
    assert model.evaluate(rows[200:])["examples"] == 100


def test_of_versions_the_highest_whole_one_is_opened(texts_onnx, tmp_path):
    for version in ("2", "10", "11"):
        shutil.copytree(texts_onnx, tmp_path / version)
    (tmp_path / "11/model.onnx").write_bytes(b"half")
    model = pickle.loads(pickle.dumps(keras_selcurr.load(tmp_path)))
    log = model.predict(NEW).to_frame().assign(version=[10] * 100 + [2] * 200, request="")
    assert model.path == tmp_path / "10" and model.monitor(log)["rows"] == 100
    with pytest.raises(InputError, match="neither a run nor an export"):
        keras_selcurr.load(tmp_path / "2/model.onnx")


@pytest.mark.parametrize("kind", ["run", "saved-model", "onnx"])
def test_a_pickle_needs_no_folder_and_holds_no_example(
    texts_run, texts_onnx, tmp_path, monkeypatch, kind
):
    own = {"run": texts_run.path, "saved-model": texts_run.path / "saved_model", "onnx": texts_onnx}
    folder = shutil.copytree(own[kind], tmp_path / "model")
    for below in (folder, *folder.glob("predictions")):
        (below / "log.csv").write_text("my private note")
    model = keras_selcurr.load(folder)
    expected, content = model.predict(NEW), pickle.dumps(model)
    shutil.rmtree(folder)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    twin = pickle.loads(pickle.dumps(pickle.loads(content)))
    assert twin.classes == texts_run.classes and type(twin) is (Run if kind == "run" else Export)
    assert twin.predict(NEW).to_frame().equals(expected.to_frame())
    assert twin.evaluate(NEW)["accuracy"] > 0.5
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]
    texts = pd.read_csv(texts_run.path.parent / "t.csv").Message
    shown = [t for t in texts if " " in t and t in (texts_run.path / "gallery.json").read_text()]
    assert shown and not any(text.encode() in content for text in [*shown, "my private note"])


def test_a_copy_of_a_run_is_calibrated_by_itself(run_copy, tmp_path):
    twin, before = copy.deepcopy(run_copy), snapshot(run_copy.path)
    usual = twin.predict(X).accept.mean()
    twin.calibrate(coverage=0.3)
    for each in (
        twin,
        pickle.loads(pickle.dumps(twin)),
        keras_selcurr.load(twin.export(tmp_path / "e")),
    ):
        assert each.predict(X).accept.mean() == pytest.approx(0.3, abs=0.1) and usual > 0.6
    assert twin.metrics["target_coverage"] == 0.3 and snapshot(run_copy.path) == before


def test_steering_reaches_a_loaded_export_but_not_its_copy(texts_onnx, tmp_path):
    folder = shutil.copytree(texts_onnx, tmp_path / "e")
    model, other = keras_selcurr.load(folder), keras_selcurr.load(folder)
    twin, log = copy.deepcopy(model), wrong_answers(model)
    assert other.monitor(log, steer=True)["alarm"]
    steered = model.predict(NEW).accept.sum()
    assert steered < twin.predict(NEW).accept.sum() == log.accept.sum()
    twin.monitor(log, steer=True)
    assert pickle.loads(pickle.dumps(twin)).predict(NEW).accept.sum() == steered


IN_SMALL_INSTALL = """
import json, multiprocessing, pickle
import pandas as pd
import keras_selcurr

def accepted(model):
    return int(model.predict(frame).accept.sum())

frame, log = pd.read_csv(sys.argv[2]), pd.read_csv(sys.argv[3])
model = pickle.loads(pickle.dumps(keras_selcurr.load(sys.argv[1])))
found = [accepted(model), model.evaluate(frame)["accepted"]]
with multiprocessing.get_context("fork").Pool(1) as pool:
    found.append(pool.apply_async(accepted, [model]).get(60))
model.monitor(log, steer=True)
print(json.dumps([*found, accepted(model)]))
"""


def test_an_export_is_used_and_steered_in_the_small_install(texts_onnx, tmp_path):
    model = keras_selcurr.load(texts_onnx)
    NEW.to_csv(data := tmp_path / "new.csv", index=False)
    (log := wrong_answers(model)).to_csv(tmp_path / "log.csv", index=False)
    printed = python("-c", SMALL_INSTALL + IN_SMALL_INSTALL, texts_onnx, data, tmp_path / "log.csv")
    *before, after = json.loads(printed.stdout)
    assert before == [log.accept.sum()] * 3 and after < before[0]


def recipe(heading):
    section = (ROOT / "docs/batches.md").read_text().split(f"## {heading}\n")[1]
    return re.search(r"```python\n(.*?)```", section, re.S)[1]


# A daemon for Spark that has each worker note every load of a model.
SPYING = """
import os
import onnxruntime
from pyspark.daemon import manager

class Session(onnxruntime.InferenceSession):
    def __init__(self, *arguments):
        with open(os.environ["EVENTS"], "a") as stream:
            print(os.getpid(), file=stream)
        super().__init__(*arguments)

onnxruntime.InferenceSession = Session
manager()
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java")
def test_the_recipe_for_spark(table_onnx, tmp_path):
    export, rows = table_onnx
    rows = rows.assign(id=np.arange(len(rows)))
    (source := tmp_path / "rows").mkdir()
    for part in range(6):
        rows[part::6].to_parquet(source / f"{part}.parquet", index=False)
    (tmp_path / "spying.py").write_text(SPYING)
    settings = {
        "master": "local[2]",
        "ui.enabled": "false",
        "driver.host": "127.0.0.1",
        "local.dir": tmp_path,
        "python.daemon.module": "spying",
        "sql.files.maxPartitionBytes": 2**20,  # a task for each file
        "sql.session.timeZone": "UTC",
    }
    flags = " ".join(f"--conf spark.{key}={value}" for key, value in settings.items())
    env = {
        "PYSPARK_SUBMIT_ARGS": f"{flags} pyspark-shell",
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": str(tmp_path),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1",  # a short job never repays the optimiser
        "EVENTS": str(tmp_path / "events"),
    }
    python("-c", recipe("Spark"), export, source, tmp_path / "spark", env=env)
    cli("predict", export, *source.iterdir(), "--keep", "id", "--out", tmp_path / "own.parquet")
    got, own = (pd.read_parquet(tmp_path / n).sort_values("id") for n in ("spark", "own.parquet"))
    assert_same_answers(got, own)
    assert got.id.tolist() == rows.id.tolist() and 0 < got.accept.sum() < len(got)
    loads = (tmp_path / "events").read_text().splitlines()
    assert len(loads) == len(set(loads)) == 2 < len(list((tmp_path / "spark").glob("*.parquet")))


@pytest.mark.slow
def test_the_recipe_for_mlflow(table_onnx, tmp_path):
    export, rows = shutil.copytree(table_onnx[0], tmp_path / "e"), table_onnx[1]
    rows.to_parquet(source := tmp_path / "rows.parquet")
    cli("predict", export, source, "--out", tmp_path / "own.parquet")
    env = {"MLFLOW_DISABLE_TELEMETRY": "true"}
    python("-c", recipe("MLflow"), export, tmp_path / "saved", env=env)
    shutil.rmtree(export)
    use = (
        "import sys, mlflow.pyfunc, pandas; model, source, target = sys.argv[1:]; "
        "mlflow.pyfunc.load_model(model).predict(pandas.read_parquet(source)).to_parquet(target); "
        "assert 'tensorflow' not in sys.modules"
    )
    python("-c", use, tmp_path / "saved", source, tmp_path / "got.parquet", env=env)
    assert_same_answers(*(pd.read_parquet(tmp_path / f"{n}.parquet") for n in ("got", "own")))
