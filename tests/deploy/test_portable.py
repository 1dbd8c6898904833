"""ONNX and LiteRT exports, against the SavedModel and the network."""

import collections
import importlib.util
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import binom

import keras_selcurr
from keras_selcurr import InputError, NotCertifiedError
from keras_selcurr.data.graph_pixels import resize, to_grey
from keras_selcurr.data.pixels import fit_in_numpy
from keras_selcurr.deploy import write_export
from keras_selcurr.deploy.location import Location
from keras_selcurr.deploy.runtimes import OnnxRuntime
from keras_selcurr.models.network import Network, load_selective
from keras_selcurr.models.speed import onnx_parts
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.rules.rule import Rule
from keras_selcurr.selection.selectors import PNorm
from keras_selcurr.workflows.export import convert
from tests.helpers import (
    ROOT,
    cli,
    cli_json,
    digit_images,
    image_encoding,
    python,
    resolved,
    snapshot,
    without_tensorflow,
)
from tests.text_preset import sentences

X, Y = digit_images()
PICTURES = np.concatenate([X[:200], np.random.default_rng(0).integers(0, 256, (9, 8, 8), np.uint8)])
PART = X[:, 2:5].reshape(-1, 24).astype("float32")
TEXTS = [*(text for text, _ in sentences(40)), "Güd?", "the plot and the film " * 50]
formats = pytest.mark.parametrize("format", ["onnx", "litert"])


def answers(folder, inputs):
    return Location.of(folder).load().answer(inputs)


def assert_same(got, expected):
    for name in ("label", "accept", "foreign"):
        np.testing.assert_array_equal(getattr(got, name), getattr(expected, name))
    np.testing.assert_allclose(got.probabilities, expected.probabilities, atol=1e-3)
    np.testing.assert_allclose(got.confidence, expected.confidence, 1e-2, 1e-2)


def about(folder):
    return json.loads((folder / "selcurr.json").read_text())


def untrained(body):
    network = Network.untrained(resolved(body=f"tests.bodies:{body}"), image_encoding((8, 8, 3)))
    return SelectiveModel(network, "softmax", Rule(0.0))


@formats
def test_pictures_with_a_gate_and_a_class_that_is_never_accepted(run_copy, tmp_path, format):
    run_copy.calibrate(max_risk=0.3, class_risk={"8": 0})
    expected, folder = run_copy.predict(PICTURES), run_copy.export(tmp_path / "e", format=format)
    assert expected.foreign.any() and expected.accept.any() and "8" in expected.label
    assert_same(answers(folder, PICTURES), expected)
    assert about(folder)["input"].items() >= {"name": "image", "shape": [8, 8, 1]}.items()


@pytest.mark.slow
def test_texts_of_many_lengths(texts_run, texts_onnx, tmp_path):
    for folder in (texts_onnx, texts_run.export(tmp_path / "e", format="litert")):
        assert_same(answers(folder, TEXTS), texts_run.predict(TEXTS))


@pytest.mark.slow
def test_vectors_with_gaps_and_the_columns_of_their_table(tmp_path):
    frame = pd.DataFrame(X.reshape(-1, 64)[:400, 20:30]).add_prefix("p").assign(label=Y[:400] % 3)
    run = keras_selcurr.train(data=frame, out=tmp_path / "run", method="solved")
    rows = frame.drop(columns="label").to_numpy("float32", copy=True)[:50]
    rows[1, 2], rows[2, 3], rows[3] = np.nan, np.inf, 1e30
    frame.iloc[:50, ::-1].to_csv(tmp_path / "t.csv", index=False)
    expected = answers(run.path, rows)
    assert expected.foreign[1:4].all() and not expected.accept[1:4].any()
    for format in ("onnx", "litert"):
        got = answers(folder := run.export(tmp_path / format, format=format), rows)
        got.probabilities[3], got.label[3] = (
            expected.probabilities[3],
            expected.label[3],
        )  # overflows
        assert_same(got, expected)
        labels = [
            row["label"] for row in cli_json("predict", folder, tmp_path / "t.csv")["predictions"]
        ]
        assert labels == run.predict(frame[:50]).label.tolist()


@pytest.mark.slow
@formats
def test_every_selector_keeps_its_smallest_scores(digits_run, tmp_path, format):
    model = load_selective(RunFolder(digits_run.path))
    selectors = model.selectors | {"pnorm": PNorm(3)}
    model = replace(model, selectors=selectors, temperature=model.temperature / 2, gate=None)
    for name in selectors.keys() - {"softmax"}:
        write_export(own := replace(model, selector=name), tmp_path / name, format)
        expected = own.predict(X[:100, ..., None])["confidence"]
        assert name != "entropy" or np.abs(expected).min() < 1e-6
        np.testing.assert_allclose(
            answers(tmp_path / name, X[:100]).confidence, expected, 3e-3, 1e-4 * (name == "head")
        )


@pytest.mark.slow
@formats
def test_a_gate_with_zero_weights(digits_run, tmp_path, format):
    """As a run has it whose held-out examples were too few to fit them."""
    model = load_selective(RunFolder(digits_run.path))
    model = replace(model, gate=replace(model.gate, weights=np.zeros(3)))
    blank = np.zeros_like(X[:1])
    convert(model, tmp_path / "e", format, np.concatenate([X[:20], blank])[..., None])
    assert answers(tmp_path / "e", [X[0], *blank]).foreign.tolist() == [False, True]


@pytest.mark.slow
def test_transformers_get_fused_operators_and_a_wrong_one_is_noticed(tmp_path, monkeypatch):
    model, inputs = untrained("transformers"), PICTURES[:20, ..., None].repeat(3, 3)
    random, classifier = np.random.default_rng(0), model.predictor.classifier
    classifier.set_weights(
        [w + random.uniform(0, 0.2, w.shape) * (w.ndim == 1) for w in classifier.get_weights()]
    )
    convert(model, tmp_path / "e", "onnx", inputs)
    expected = model.predict(inputs)["probabilities"]
    np.testing.assert_allclose(answers(tmp_path / "e", inputs).probabilities, expected, atol=1e-4)
    onnx.checker.check_model(graph := onnx.load(tmp_path / "e/model.onnx"), full_check=True)
    kinds = collections.Counter(node.op_type for node in graph.graph.node)
    assert [kinds[name] for name in ("Attention", "Gelu", "LayerNormalization")] == [3, 3, 8]
    monkeypatch.setattr(onnx_parts.Builder, "norm", lambda self, norm, x: x)
    with pytest.raises(InputError, match="otherwise than the run"):
        convert(model, tmp_path / "wrong", "onnx", inputs)


@formats
def test_a_bicubic_resize(tmp_path, format):
    model, inputs = untrained("enlarging"), PICTURES[-20:, ..., None].repeat(3, 3)
    write_export(model, tmp_path / "e", format)
    expected = model.predict(inputs)["confidence"]
    np.testing.assert_allclose(answers(tmp_path / "e", inputs).confidence, expected, 1e-4, 1e-3)


@formats
def test_an_operation_that_cannot_be_converted_is_named(tmp_path, format):
    with pytest.raises(InputError, match="cannot be converted.*operations SelfAdjointEigV2"):
        write_export(untrained("with_eigenvalues"), tmp_path / "e", format)


@pytest.fixture(scope="module")
def erring(tmp_path_factory):
    """It sees too few pixels to accept everything."""
    folder = tmp_path_factory.mktemp("erring")
    np.savez(folder / "d.npz", x_train=PART, y_train=Y)
    flags = {"method": "plain", "epochs": 10, "max_risk": 0.1}
    return keras_selcurr.train(data=folder / "d.npz", out=folder / "run", **flags)


@pytest.mark.slow
@formats
def test_int8_is_certified_by_its_own_scores(erring, tmp_path, format):
    before, out = snapshot(erring.path), tmp_path / "e"
    printed = cli("export", erring.path, "--out", out, "--format", format, "--int8").stdout
    own, held_out = about(out), np.load(erring.path / "predictions/validation.npz")
    assert snapshot(erring.path) == before and own["threshold"] != erring.metrics["threshold"]

    rows = held_out["examples"].astype(int)
    got = answers(out, PART[rows])
    wrong, counted = got.label != Y[rows].astype(str), got.accept & held_out["certify"]
    assert (got.accept.sum(), (got.accept & wrong).sum()) == tuple(
        own["expected"][key] for key in ("accepted", "accepted_errors")
    )
    assert binom.cdf(wrong[counted].sum(), counted.sum(), 0.1) <= 0.05

    rows = np.load(erring.path / "predictions/test.npz")["examples"].astype(int)
    assert re.search(rf"int8 +{answers(out, PART[rows]).accept.mean():.1%}", printed)
    assert re.search(rf"float32 +{erring.metrics['test']['coverage']:.1%}", printed)
    assert next(out.glob("model.*")).stat().st_size < 4 * 256 * 128  # one layer in float32


@pytest.mark.slow
@formats
def test_an_int8_answer_does_not_depend_on_its_batch(texts_run, tmp_path, format):
    model = Location.of(texts_run.export(tmp_path / "e", format=format, int8=True)).load()
    together, exact = model.answer(TEXTS), texts_run.predict(TEXTS)
    alone = [model.answer([text]).confidence[0] for text in TEXTS]
    moved = np.abs(together.confidence - exact.confidence)
    assert np.median(np.abs(together.confidence - alone)) < np.median(moved) / 50
    assert (together.label == exact.label)[:40].all()


@pytest.mark.slow
def test_int8_when_the_data_is_gone(tmp_path, monkeypatch):
    x = X.reshape(-1, 64).astype("float32")
    run = keras_selcurr.train(
        data=(x[:600], Y[:600]), out=tmp_path / "run", method="solved", max_risk=0.1
    )

    def export(name, rows=None):
        data = rows and (x[rows], Y[rows])
        return about(run.export(tmp_path / name, format="onnx", int8=True, data=data))

    with pytest.raises(InputError, match="in memory.*\nGive --data"):
        export("none")
    with pytest.raises(InputError, match=r"trained on .* Give held-out data\."):
        export("seen", slice(500, 900))
    with pytest.raises(NotCertifiedError, match="In int8, this model cannot keep"):
        export("few", slice(600, 610))
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    assert (
        export("own", slice(600))["certificate"]["examples"]
        == run.metrics["certificate"]["examples"]
    )
    new = export("new", slice(600, 900))
    assert (new["certificate"]["examples"], new["int8_cost"]["split"]) == (300, "held-out")


def test_flags_and_extras_that_are_lacking(digits_run, tmp_path, monkeypatch):
    export, find = ["export", digits_run.path, "--out", tmp_path / "e"], importlib.util.find_spec
    assert "--int8 needs --format onnx or litert" in cli(*export, "--int8", status=2).stderr
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if "litert" in n else find(n))
    assert 'pip install ".[litert]"' in cli(*export, "--format", "litert", status=2).stderr


@pytest.mark.parametrize("name", ["model.onnx", "selcurr.json", "tokenizer.json"])
@pytest.mark.parametrize("is_sealed", [True, False])
def test_a_damaged_file_is_named(texts_onnx, tmp_path, name, is_sealed):
    file = shutil.copytree(texts_onnx, tmp_path / "e") / name
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    if not is_sealed:
        file.with_name("checksums.json").unlink()
    with pytest.raises(InputError, match=f"{name} is damaged"):
        OnnxRuntime(file.parent)


@pytest.mark.slow
def test_predict_and_monitor_without_tensorflow(
    texts_run, texts_onnx, digits_run, digits_onnx, tmp_path
):
    pd.DataFrame({"id": 1, "MESSAGE": TEXTS}).to_csv(tmp_path / "t.csv", index=False)
    Image.fromarray(X[3]).convert("RGB").resize((37, 21)).save(tmp_path / "3.png")
    for run, export, file in ((digits_run, digits_onnx, "3.png"), (texts_run, texts_onnx, "t.csv")):
        python(*without_tensorflow("predict", export, tmp_path / file, "--out", tmp_path / "a.csv"))
        cli("predict", run.path, tmp_path / file, "--out", tmp_path / "b.csv")
        pd.testing.assert_frame_equal(
            *(pd.read_csv(tmp_path / f"{n}.csv") for n in "ab"), rtol=1e-2
        )
    result = python(*without_tensorflow("monitor", texts_onnx, tmp_path / "a.csv", "--json"))
    assert json.loads(result.stdout)["rows"] == len(TEXTS)


def test_the_programs_of_the_manual(texts_run, texts_onnx, digits_run, tmp_path):
    page = (ROOT / "docs/exporting.md").read_text().split("## int8")[0]
    programs = re.findall(r"```python\n(.*?)```", page, re.S)
    Image.fromarray(X[3]).convert("RGB").resize((16, 16)).save(picture := tmp_path / "3.png")
    litert = digits_run.export(tmp_path / "e", format="litert")
    cases = (texts_run, texts_onnx, ["good", "the film was bad"]), (digits_run, litert, [picture])
    alone = "assert not {'tensorflow', 'keras_selcurr'} & sys.modules.keys()"
    for program, (run, export, inputs) in zip(programs, cases, strict=True):
        expected = run.predict(inputs)
        lines = [f"{a} {b}" for a, b in zip(expected.label, expected.accept, strict=True)]
        assert python("-c", program + alone, export, *inputs).stdout.splitlines() == lines


@given(*[st.tuples(st.integers(1, 90), st.integers(1, 90), st.sampled_from([1, 3]))] * 2)
def test_numpy_resizes_as_tensorflow_does(before, after):
    image = np.random.default_rng(before).integers(0, 256, before, np.uint8)
    resized = resize(image, after[:2])
    expected = to_grey(resized) if before[2] > after[2] else np.broadcast_to(resized, after)
    np.testing.assert_array_equal(fit_in_numpy(image, after), expected)
