"""Heads that are fitted in memory, and selective models that are saved and loaded."""

import pickle
import pickletools

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from keras_selcurr.models.blend.fitting import fit_blend
from keras_selcurr.models.network import load_selective, save_selective
from keras_selcurr.runs.config.load import load_config
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.predictor import IdentityEncoder, Predictor
from keras_selcurr.selection.rules.rule import Goal
from keras_selcurr.sklearn import SelectiveClassifier
from keras_selcurr.workflows.finish import finish
from keras_selcurr.workflows.prepare import Sources, prepare
from tests.helpers import digit_images, problem_of


def views(count, seed):
    """Two noisy views of the class, and one of nothing, side by side."""
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=count)
    parts = [
        strength * np.eye(3)[labels] + random.normal(size=(count, 3)) for strength in (1.5, 1.5, 0)
    ]
    return np.hstack(parts).astype(np.float32), labels


def test_any_predictor_gets_a_gate_and_a_certificate():
    settings = {"method": "solved", "max_risk": 0.1, "gate.share": 0.02}
    job = prepare(load_config(None, settings), Sources(views(1500, 0)))
    train = job.splits.train
    head = fit_blend(problem_of(train.inputs[:], train.labels))

    class Rows(IdentityEncoder):
        def features(self, inputs, stage):
            return inputs[:]

    result = finish(
        job,
        Predictor(head, job.facts.classes, Rows()),
        head.predictions(job.facts.classes, train.names, len(train)),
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
