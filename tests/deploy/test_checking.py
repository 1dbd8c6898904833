"""Which differences between an export and its run are put down to rounding."""

from dataclasses import replace

import numpy as np
import pytest

from keras_selcurr import InputError
from keras_selcurr.deploy.runtimes import RUNTIMES
from keras_selcurr.selection.answers import Answers
from keras_selcurr.selection.gate import Distance, Gate, fit_gate
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.selection.ranking import FOREIGN, NEAR
from keras_selcurr.selection.rules.rule import Rule
from keras_selcurr.workflows import export as converting


class Logits:
    """An input is its first logit, which is also its confidence, and its one statistic."""

    classes = ["a", "b"]

    def outputs(self, inputs, stage):
        logits = inputs[:, :1] * np.float32([1, 0])
        return [HeadOutputs(logits, np.ones_like(logits), statistics=inputs[:, 1:])]


# The strangeness is the confidence less 10, and the statistic's limit is 2.
DISTANCE = Distance(np.zeros((2, 1)), np.zeros((2, 1)), np.zeros(1))
GATE = Gate(0.02, DISTANCE, np.array([0, 2, -10]), np.float32([2]))
MODEL = SelectiveModel(Logits(), "softmax", Rule(2.0), gate=GATE)
REFUSED = {"accept": False, "foreign": True, "confidence": FOREIGN}


@pytest.fixture
def convert(monkeypatch, tmp_path):
    """Try an export that differs from its run only in the `changes` to its answer to `row`."""

    def tried(row, changes, model=MODEL):
        inputs = np.float32([[5, 0], [1, 0], [-4, 0], row])
        outputs = model.predict(inputs)
        got = Answers(np.array(Logits.classes)[outputs.pop("label_index")], **outputs)
        for name, value in changes.items():
            getattr(got, name)[-1] = value
        runtime = type("Runtime", (), {"answer": lambda *_: got})
        monkeypatch.setitem(RUNTIMES, "onnx", lambda _: runtime())
        monkeypatch.setattr(converting, "write_export", lambda *_: None)
        converting.convert(model, tmp_path, "onnx", inputs)

    return tried


@pytest.mark.parametrize(
    "at_boundary, far_from_it, changes",
    [
        ([2.0001, 0], [3, 0], {"accept": False, "confidence": 1.9999}),
        ([1.9999, 0], [1, 0], {"accept": True, "confidence": 2.0001}),
        ([0.0001, 0], [0.5, 0], {"label": "b"}),
        ([9.9999, 0], [9, 0], {"accept": False, "confidence": NEAR - 0.0001}),
        ([10.9999, 0], [10.5, 0], REFUSED),
        ([5, 1.99999], [5, 1.9], REFUSED),
    ],
    ids=["below the threshold", "above it", "a tie", "near the gate", "foreign", "a statistic"],
)
def test_a_decision_may_differ_only_at_a_boundary(convert, at_boundary, far_from_it, changes):
    convert(at_boundary, changes)
    with pytest.raises(InputError, match="answers 1 of 4 inputs otherwise"):
        convert(far_from_it, changes)


@pytest.mark.parametrize(
    "row, changes",
    [
        ([5, 0], {"accept": False}),
        ([5, 0], {"foreign": True}),
        ([5, 0], {"confidence": 4}),
        ([2.0001, 0], {"label": "b"}),
        ([0.0001, 0], {"label": "b", "accept": True}),
        ([10.9999, 0], REFUSED | {"accept": True}),
    ],
)
def test_one_difference_that_no_boundary_explains_is_refused(convert, row, changes):
    with pytest.raises(InputError, match="answers 1 of 4"):
        convert(row, changes)


def test_a_row_at_the_value_that_set_a_statistics_limit_is_checked_like_any_other(convert):
    """Most rows of a table share one value of the statistic that counts their gaps."""
    model = replace(MODEL, gate=fit_gate(0.02, DISTANCE, np.full((900, 1), 0.5), None, None, []))
    for changes in ({"confidence": 4}, REFUSED):
        with pytest.raises(InputError, match="answers 1 of 4"):
            convert([5, 0.5], changes, model)


def test_the_threshold_is_that_of_the_answers_class(convert):
    model = replace(MODEL, rule=Rule(2.0, class_thresholds={"b": 3.0}))
    convert([-3.0001, 0], {"accept": False, "confidence": 2.9999}, model)
    with pytest.raises(InputError, match="answers 1 of 4"):
        convert([-1.9999, 0], {"accept": True, "confidence": 2.0001}, model)


def test_a_threshold_near_the_gate_is_not_blurred_by_its_size(convert):
    model = replace(MODEL, rule=Rule(NEAR - 0.5))
    convert([10.499, 0], {"accept": False, "confidence": NEAR - 0.501}, model)
    with pytest.raises(InputError, match="answers 1 of 4"):
        convert([10.1, 0], {"accept": False, "confidence": NEAR - 0.9}, model)
