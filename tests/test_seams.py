"""A new selector, rule, objective or export format is a definition here, and one row of a table."""

import json
import re

import keras
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import keras_selcurr
from keras_selcurr.config.objectives import OBJECTIVES, Traits
from keras_selcurr.export import FORMATS
from keras_selcurr.objectives.base import Losses, Objective
from keras_selcurr.selection import rules
from keras_selcurr.selection.rules.rule import Rule
from keras_selcurr.selection.selectors import SELECTORS
from keras_selcurr.sklearn import SelectiveClassifier
from tests.helpers import ROOT, cli_json, digit_images

X, Y = digit_images()
X = X.reshape(-1, 64)


def documented_selector():
    """The example of docs/development.md."""
    namespace = {"__name__": __name__}
    exec(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/development.md").read_text(), re.S)[1],
        namespace,
    )
    return namespace["Lead"]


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


def write_answers(model, folder):
    folder.mkdir()
    (folder / "about.json").write_text(json.dumps(model.about()))
    np.savez(folder / "answers.npz", **model.predict(np.float32(X)))


@pytest.fixture(autouse=True)
def rows(monkeypatch):
    monkeypatch.setitem(SELECTORS, "lead", documented_selector())
    monkeypatch.setattr(rules, "RULES", [median_rule, *rules.RULES])
    monkeypatch.setitem(OBJECTIVES, "hinge", Traits("tests.test_seams:Hinge", has_head=False))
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
