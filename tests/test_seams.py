"""Each kind of addition is a definition, and one row of a table. docs/development.md has some."""

import json
import re
import shutil
from dataclasses import dataclass

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import keras_selcurr
from keras_selcurr.deploy import FORMATS
from keras_selcurr.runs.config.objectives import OBJECTIVES, CrossEntropySettings
from keras_selcurr.selection import rules
from keras_selcurr.selection.rules.rule import Rule
from keras_selcurr.selection.selectors import SELECTORS, Selector
from keras_selcurr.sklearn import SelectiveClassifier
from keras_selcurr.training.objectives.base import Losses, Objective
from tests.helpers import ROOT, cli_json, digit_images
from tests.processes import forked

pytestmark = pytest.mark.slow
X, Y = digit_images()
X = X.reshape(-1, 64)


@dataclass(frozen=True)
class Lead(Selector):
    """How far the largest logit lies above what is usual for its class."""

    lead_offsets: list[float] | None = None

    @classmethod
    def fit(cls, outputs, wrong):
        return cls(outputs.logits.mean(axis=0).tolist())

    def score(self, outputs):
        return outputs.xp.max(outputs.logits - np.float32(self.lead_offsets or 0), axis=-1)


def median_rule(held_out, goal):
    return (
        Rule(float(np.median(held_out.confidence)), goal.coverage)
        if goal.coverage == 0.123
        else None
    )


class Hinge(Objective):
    def losses(self, smoothing, examples):
        def hinge(y, logits):
            return keras.losses.categorical_hinge(
                keras.ops.one_hot(keras.ops.cast(y[:, 0], "int32"), self.classes), logits
            )

        return Losses({"prediction": hinge}, {"prediction": [self.accuracy()]})


class HingeSettings(CrossEntropySettings):
    loss = "tests.test_seams:Hinge"


def write_answers(model, folder):
    folder.mkdir()
    (folder / "about.json").write_text(json.dumps(model.record().as_json()))
    np.savez(folder / "answers.npz", **model.predict(np.float32(X)))


@pytest.fixture(autouse=True)
def rows(monkeypatch):
    monkeypatch.setitem(SELECTORS, "lead", Lead)
    monkeypatch.setattr(rules, "RULES", [median_rule, *rules.RULES])
    monkeypatch.setitem(OBJECTIVES, "hinge", HingeSettings)
    monkeypatch.setitem(FORMATS, "answers", "tests.test_seams:write_answers")


def test_all_four_reach_the_run_and_its_exports(tmp_path):
    settings = {"objective.kind": "hinge"}
    run = keras_selcurr.train(
        data=(X, Y),
        out=tmp_path / "run",
        method="plain",
        selector="lead",
        epochs=3,
        settings=settings,
    )
    assert run.metrics["test"]["accuracy"] > 0.9
    assert run.calibrate(coverage=0.123)["coverage"] == 0.5
    served, folder = run.predict(X), run.export(tmp_path / "out", format="answers")
    about, answers = (
        json.loads((folder / "about.json").read_text()),
        np.load(folder / "answers.npz"),
    )
    assert about["selector"] == "lead" and len(about["lead_offsets"]) == 10
    assert about.items() <= run.metrics.items()
    np.testing.assert_allclose(served.confidence, answers["confidence"], atol=1e-4)
    test = np.load(run.path / "predictions/test.npz")
    np.testing.assert_allclose(
        served.confidence[test["examples"].astype(int)], test["score_lead"], atol=1e-4
    )


def test_the_selector_reaches_estimators_and_predictions_files(tmp_path):
    model = SelectiveClassifier(LogisticRegression(), selector="lead").fit(X[:900] / 255, Y[:900])
    assert model.selector_ == "lead"
    np.savez(tmp_path / "p.npz", labels=Y[900:], probabilities=model.predict_proba(X[900:] / 255))
    result = cli_json(
        "calibrate", "--predictions", tmp_path / "p.npz", "--selector", "lead", "--max-risk", 0.1
    )
    assert len(result["lead_offsets"]) == 10
    assert result["certificate"]["examples"] == 807  # a tenth has fitted it


def test_a_run_from_before_the_selector_still_calibrates(monkeypatch, run_copy):
    assert "lead_offsets" not in run_copy.metrics
    assert run_copy.calibrate(selector="auto", coverage=0.5)["selector"] != "lead"
    with pytest.raises(keras_selcurr.InputError, match="have no lead score"):
        run_copy.calibrate(selector="lead")


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """Follow the manual's examples on a copy of the package, and use that copy in a process."""
    folder, manual = tmp_path_factory.mktemp("seams"), (ROOT / "docs/development.md").read_text()
    package = shutil.copytree(ROOT / "keras_selcurr", folder / "keras_selcurr")
    examples = re.findall(
        r"Write `(\S+)`:\s+```python\n(.*?)```\s+Add this row to `(\w+)` in `(\S+)`:"
        r"\s+```python\n(.*?)```",
        manual,
        re.S,
    )
    assert [example[2] for example in examples] == [
        "VIEWS",
        "TARGETS",
        "COLUMN_KINDS",
        "BUILT_IN",
        "KINDS",
    ]
    for file, code, table, home, row in examples:
        (package / file).write_text(code)
        before, start, after = (package / home).read_text().partition(f"\n{table} = {{")
        (package / home).write_text(before + start + row + after)

    random = np.random.default_rng(0)
    x = random.normal(size=(900, 2))
    grades = np.digitize(x[:, 0] + 0.5 * random.normal(size=900), [-1.2, -0.4, 0.4, 1.2])
    pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "label": grades}).to_csv(
        folder / "grades.csv", index=False
    )
    rings = np.where(abs(x[:, 0]) > 0.7, "outer", "inner")
    pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "label": rings}).to_csv(
        folder / "rings.csv", index=False
    )
    many = random.normal(size=(1500, 30))
    sums = pd.DataFrame(many).add_prefix("x").assign(label=many.sum(axis=1) > 0)
    sums.to_csv(folder / "sums.csv", index=False)
    clients = [".".join(map(str, parts)) for parts in random.integers(256, size=(500, 4))]
    visits = pd.DataFrame({"client": clients, "size": x[:500, 0].round(2)})
    visits["label"] = np.where([int(c.split(".")[2]) < 128 for c in clients], "inside", "outside")
    visits.loc[::25, "client"] = ""
    visits.to_csv(folder / "visits.csv", index=False)
    shares = {"gc": [0.1, 0.4, 0.4, 0.1], "at": [0.4, 0.1, 0.1, 0.4]}
    rows = [("".join(random.choice(list("ACGT"), 40, p=shares[c])), c) for c in [*shares] * 150]
    pd.DataFrame(rows, columns=["dna", "label"]).to_csv(folder / "dna.csv", index=False)
    program = shutil.copy(ROOT / "tests/programs/extended.py", folder)
    forked(program)  # it finds the copy beside it first
    return folder


def printed(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def test_the_manuals_target_decides_what_is_wrong_everywhere(extended):
    metrics, test = (
        printed(extended, "grades/metrics"),
        np.load(extended / "grades/predictions/test.npz"),
    )
    off, accepted = (
        abs(test["logits"].argmax(1) - test["labels"]),
        test["confidence"] >= metrics["threshold"],
    )
    assert np.mean(off[accepted] > 0) > 0.25  # so 10% could not be certified for the usual target
    assert metrics["certificate"]["max_risk"] == 0.1 and accepted.mean() > 0.9
    assert metrics["test"]["accepted_errors"] == np.sum(off[accepted] > 1)
    assert metrics["test"]["accuracy"] == np.mean(off <= 1)
    assert (
        f"at {np.mean(off[accepted] > 1):.2%} error"
        in (extended / "grades/report.html").read_text()
    )
    assert printed(extended, "evaluate a file")["accuracy"] == np.mean(off <= 1)
    answers = pd.read_csv(extended / "checked.csv").query("accept")
    for name in ("monitor the run", "monitor the export"):
        assert printed(extended, name)["errors"] == np.sum(abs(answers.label - answers.truth) > 1)
        assert not printed(extended, name)["alarm"]


def test_the_manuals_view_is_weighed_reported_and_exported(extended):
    metrics = printed(extended, "sums/metrics")
    assert metrics["views"]["linear"] > 0 and metrics["test"]["accuracy"] > 0.88
    assert "a weighted sum of the columns" in (extended / "sums/report.html").read_text()
    own, exported = (
        pd.DataFrame(printed(extended, f"predict {name}")["predictions"])
        for name in ("sums", "sums-onnx")
    )
    np.testing.assert_allclose(exported.confidence, own.confidence, atol=1e-3)


def test_the_manuals_kind_of_column_is_read_alike_by_every_route(extended):
    metrics = printed(extended, "visits/metrics")
    assert metrics["columns"]["client"] == "address" and metrics["test"]["accuracy"] > 0.9
    own, exported = (
        pd.DataFrame(printed(extended, f"predict {name}")["predictions"])
        for name in ("visits", "visits-onnx")
    )
    np.testing.assert_allclose(exported.confidence, own.confidence, atol=1e-3)
    np.testing.assert_allclose(printed(extended, "signature"), own.confidence, atol=1e-3)
    assert "must be an address" in (extended / "refusal.txt").read_text()


def test_the_manuals_encoder_gets_a_blend_a_gate_and_every_format(extended):
    metrics = printed(extended, "rings/metrics")
    assert (metrics["method"], metrics["body"], metrics["gate"]) == (
        "solved",
        "sizes",
        {"share": 0.02},
    )
    assert metrics["test"]["accuracy"] > 0.9
    own = pd.DataFrame(printed(extended, "predict rings")["predictions"])
    assert (own.label == pd.read_csv(extended / "rings.csv").label).mean() > 0.9
    for format in ("onnx", "litert"):
        assert pd.DataFrame(printed(extended, f"predict {format}")["predictions"]).label.equals(
            own.label
        )


def test_the_manuals_kind_of_input_reaches_every_command(extended):
    table, about = (
        pd.read_csv(extended / "dna.csv"),
        printed(extended, "shipped/assets.extra/selcurr"),
    )
    assert printed(extended, "dna/metrics")["test"]["accuracy"] > 0.95
    assert (about["input"]["kind"], about["certificate"]["max_risk"]) == ("dna", 0.1)
    answers = pd.DataFrame(printed(extended, "predict dna")["predictions"])
    assert answers.input.equals(table.dna) and (answers.label == table.label).mean() > 0.95
    assert printed(extended, "audit")["examples"] == 300
    assert [each["label"] for each in printed(extended, "served")["predictions"]] == ["gc", "at"]
