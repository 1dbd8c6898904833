"""Heads that are fitted in memory, and selective models that are saved and loaded."""

import pickle
import pickletools

import numpy as np
import pytest
import scipy.special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from keras_selcurr.models.network import load_selective, save_selective
from keras_selcurr.models.solving.heads import Blend, SolvedHead
from keras_selcurr.models.solving.ridge import Problem
from keras_selcurr.models.solving.selection_head import Schedule
from keras_selcurr.runs.config.load import load_config
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.predictor import IdentityEncoder, Predictor
from keras_selcurr.selection.rules.rule import Goal
from keras_selcurr.selection.tasks import Task
from keras_selcurr.sklearn import SelectiveClassifier
from keras_selcurr.workflows.finish import finish
from keras_selcurr.workflows.prepare import Sources, prepare
from tests.helpers import digit_images, python

CLASSES = list("abc")
REFIT = """
import sys; sys.modules.update(tensorflow=None, keras=None)
import numpy as np
from sklearn.datasets import load_digits
from keras_selcurr.models.solving.heads import SolvedHead
from keras_selcurr.models.solving.ridge import Problem
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.predictor import Predictor
x, y = load_digits(return_X_y=True)
for count in (40, 600):
    head = SolvedHead.fit(Problem(x[:count], y[:count], np.arange(count), np.ones(10)))
    answers = SelectiveModel(Predictor(head, list("0123456789")), "head").predict(x[1000:])
    print(np.mean(answers["label_index"] == y[1000:]))
"""


def views(count, seed):
    """Two noisy views of the class, and one of nothing, side by side."""
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=count)
    parts = [
        strength * np.eye(3)[labels] + random.normal(size=(count, 3)) for strength in (1.5, 1.5, 0)
    ]
    return np.hstack(parts).astype(np.float32), labels


def problem(x, labels):
    return Problem(x, labels, np.arange(len(x)), np.ones(3))


def test_a_head_is_solved_again_on_more_features_without_tensorflow():
    few, many = map(float, python("-c", REFIT).stdout.split())
    assert few < 0.85 < 0.9 < many


def test_scipy_finds_the_selection_head_that_long_descent_does():
    x, labels = views(600, 0)
    head = SolvedHead.fit(problem(x, labels))
    steps = head.solution.selection_problem(labels, Task()).descend(
        Schedule(600, 0.2, 3000), np.random.default_rng(0)
    )
    *_, (descended, _) = steps
    assert np.abs(descended.weights - [1, 0, 0, 0, 0]).max() > 0.05
    np.testing.assert_allclose(head.selection.held_out, descended.held_out, atol=0.01)


def test_a_blend_beats_its_heads_and_drops_one_that_knows_nothing():
    (x, labels), (new, truth) = views(900, 0), views(4000, 1)
    columns = [slice(start, start + 3) for start in (0, 3, 6)]
    heads = [SolvedHead.fit(problem(x[:, own], labels)) for own in columns]
    out_of_fold = [head.out_of_fold(CLASSES) for head in heads]
    logits = [each.logits for each in out_of_fold]
    blend = Blend.fit(heads, columns, logits, out_of_fold[0].labels)

    def entropy(point):
        blended = np.tensordot(point[:3], logits, 1) + point[3:]
        return log_loss(out_of_fold[0].labels, scipy.special.softmax(blended, axis=1))

    best = np.append(blend.weights, blend.offsets).astype(float)
    for step in 0.1 * np.vstack([np.eye(6), -np.eye(6)]):
        assert (best + step)[:3].min() < 0 or entropy(best) < entropy(best + step)
    spreads = blend.weights * np.std(logits, axis=(1, 2))
    assert spreads[2] < 0.1 * spreads[:2].min()

    def error(head, features):
        return np.mean(
            SelectiveModel(Predictor(head, CLASSES)).predict(features)["label_index"] != truth
        )

    assert error(blend, new) < 0.7 * min(map(error, heads, (new[:, own] for own in columns)))


def test_any_predictor_gets_a_gate_and_a_certificate():
    settings = {"method": "solved", "max_risk": 0.1, "gate.share": 0.02}
    job = prepare(load_config(None, settings), Sources(views(1500, 0)))
    train = job.splits.train
    head = SolvedHead.fit(problem(train.inputs[:], train.labels))

    class Rows(IdentityEncoder):
        def features(self, inputs, stage):
            return inputs[:]

    result = finish(
        job, Predictor(head, job.facts.classes, Rows()), head.out_of_fold(job.facts.classes)
    )
    measured = result.model.measure(result.test)
    assert result.model.rule.certificate.max_risk == 0.1
    assert measured.coverage > 0.5 and measured.selective_risk < 0.1
    assert 0 < measured.foreign_share < 0.06


def test_a_selective_model_is_saved_and_loaded(digits_run, tmp_path):
    run, x = RunFolder(digits_run.path), digit_images()[0][:200, ..., None]
    model = load_selective(run).selecting("margin", validation := run.predictions("validation"))
    model = model.calibrated(validation, Goal(0.5))
    save_selective(model, RunFolder(tmp_path))
    again = load_selective(RunFolder(tmp_path))
    assert again.record() == model.record() and again.gate is not None
    np.testing.assert_equal(again.predict(x), expected := model.predict(x))
    assert 0.2 < expected["accept"].mean() < 0.8


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_a_new_pickle_names_no_module_that_could_move(estimator):
    x, labels = views(600, 0)
    model = SelectiveClassifier(estimator, max_risk=0.2).fit(x, labels)
    texts = {
        text for _, text, _ in pickletools.genops(pickle.dumps(model)) if isinstance(text, str)
    }
    assert {text for text in texts if "keras_selcurr" in text} == {"keras_selcurr.sklearn"}
    copy = pickle.loads(pickle.dumps(model))
    assert np.array_equal(copy.confidence(x), model.confidence(x))
    assert copy.calibrate(max_risk=0.3).threshold_ == model.calibrate(max_risk=0.3).threshold_


@pytest.mark.parametrize(
    "module, name",
    [
        ("pipeline.certify", "Certificate"),
        ("export.answers", "Answers"),
        ("curricula.pacing", "ExponentialPacing"),
        ("curricula.coverage", "CoverageCurriculum"),
        ("curricula.confidence", "ConfidenceCurriculum"),
        ("objectives.selective", "SelectiveLoss"),
        ("objectives.cross_entropy", "ConfidenceAwareLoss"),
        ("objectives.selective_net", "CurriculumModel"),
    ],
)
def test_pickles_find_the_public_classes_of_the_release(module, name):
    assert pickle.loads(f"ckeras_selcurr.{module}\n{name}\n.".encode()).__name__ == name
