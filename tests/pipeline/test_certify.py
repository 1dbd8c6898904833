import contextlib

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from keras_selcurr import InputError, NotCertifiedError, certify
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules import fit_rule
from keras_selcurr.selection.rules.planning import planned
from keras_selcurr.selection.rules.rule import Goal
from tests.helpers import cli_json


def drawn(count, seed=0):
    """A calibrated model's probabilities of three classes, and the labels."""
    random = np.random.default_rng(seed)
    odds = np.exp(random.normal(0, 5, (count, 3)))
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    return probabilities, (np.log(odds) + random.gumbel(size=odds.shape)).argmax(axis=1)


P, LABELS = drawn(2000)
NAMES = np.array(["z", "a", "m"])


def test_it_gives_the_threshold_of_the_command(tmp_path):
    np.savez(tmp_path / "p.npz", probabilities=P, labels=LABELS)
    theirs = cli_json("calibrate", "--predictions", tmp_path / "p.npz", "--max-risk", 0.05)
    ours = certify(P, LABELS, max_risk=0.05)
    assert (ours.threshold, ours.coverage) == (theirs["threshold"], theirs["coverage"])


@pytest.mark.parametrize("guide", [None, drawn(3000, seed=1)])
@pytest.mark.parametrize("kind", [np.float64, np.float32, lambda p: p.round(2)])
def test_the_threshold_divides_the_callers_own_numbers(guide, kind):
    certificate = certify(kind(P), LABELS, 0.05, guide=guide and (kind(guide[0]), guide[1]))
    accepted, wrong = kind(P).max(axis=1) >= certificate.threshold, kind(P).argmax(1) != LABELS
    assert (accepted.mean(), wrong[accepted].mean()) == (
        certificate.coverage,
        certificate.selective_risk,
    )
    assert np.array_equal(certificate.accept(kind(P)), accepted)
    new, truth = drawn(200_000, seed=2)
    assert 0.025 < (new.argmax(1) != truth)[certificate.accept(kind(new))].mean() < 0.05


@pytest.mark.parametrize(
    "probabilities, labels, classes",
    [
        (P.tolist(), LABELS.tolist(), None),
        (tf.constant(P), tf.constant(LABELS), None),
        (P, np.eye(3)[LABELS], None),
        (P, LABELS[:, None], None),
        (P, NAMES[LABELS], NAMES),
        (P, 10 * LABELS + 10, [10, 20, 30]),
        (
            pd.DataFrame(P, columns=NAMES),
            pd.Series(NAMES[LABELS], range(2000, 0, -1), "category"),
            None,
        ),
    ],
)
def test_every_form_gives_the_same_certificate(probabilities, labels, classes):
    assert certify(probabilities, labels, 0.05, classes=classes) == certify(P, LABELS, 0.05)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"max_risk": 2}, "For 2%, write 0.02"),
        ({"delta": 0}, "delta must be above 0"),
        ({"probabilities": np.log(P)}, "must lie from 0 to 1"),
        ({"probabilities": P[:, 0]}, r"must be \[examples, classes\]"),
        ({"probabilities": [[1, 0], [1]]}, "all of one length"),
        ({"probabilities": np.where(P > 0.999, np.nan, P)}, "must be finite"),
        ({"labels": LABELS[1:]}, "must have length 2,000"),
        ({"labels": LABELS + 1}, "the label 3 is unknown"),
        ({"labels": [None, *LABELS[1:]]}, "row 0: the label is missing"),
        ({"labels": NAMES[LABELS]}, "Give classes"),
        ({"guide": P}, r"guide must be \(probabilities, labels\)"),
        ({"guide": ([[0.5, 0.5]], [0])}, "the same 3 classes"),
    ],
)
def test_a_wrong_argument_is_named(change, message):
    with pytest.raises(InputError, match=message):
        certify(**{"probabilities": P, "labels": LABELS, "max_risk": 0.05} | change)


@pytest.mark.parametrize("guide", [None, drawn(500, seed=1)])
def test_too_few_examples_certify_nothing(guide):
    with pytest.raises(NotCertifiedError, match="from 100 examples"):
        certify(P[:100], LABELS[:100], 0.01, guide=guide)


def test_a_guide_of_the_same_examples_is_warned_of():
    with pytest.warns(UserWarning, match="the very examples that certify"):
        certify(P[:1000], LABELS[:1000], 0.05, guide=(P, LABELS))


# The chance of an error at a confidence that is uniform on [0, 1].
CHANCES = {
    "monotone": lambda s: 0.3 * (1 - s) ** 2,
    "just too high": lambda s: np.full_like(s, 0.0505),
    "not monotone": lambda s: np.where(s > 0.9, 0.2, np.where(s > 0.3, 0.005, 0.15)),
}


@pytest.mark.parametrize(
    "truth, guided_by",
    [
        ("monotone", "monotone"),
        ("just too high", "monotone"),
        ("not monotone", "monotone"),
        ("not monotone", "not monotone"),
    ],
)
def test_the_promise_holds_with_any_guide(monkeypatch, truth, guided_by):
    plans = {}

    def planned_once(guide, *rest):
        key = guide.errors.tobytes()
        return plans.get(key) or plans.setdefault(key, planned(guide, *rest))

    monkeypatch.setattr("keras_selcurr.selection.rules.guided.planned", planned_once)  # slow
    monkeypatch.setattr("keras_selcurr.selection.rules.guided.what_would_work", lambda *_: "")
    random, grid, broken, passed = np.random.default_rng(0), np.linspace(0, 1, 20_001), 0, 0
    true_risk = (np.cumsum(CHANCES[truth](grid)[::-1]) / np.arange(1, len(grid) + 1))[::-1]

    def draw(name, count):
        scores = random.random(count)
        wrong, logits = random.random(count) < CHANCES[name](scores), np.tile([1.0, 0], (count, 1))
        return Predictions.from_logits(["a", "b"], 1 * wrong, logits, scores)

    for _ in range(10):
        guide = draw(guided_by, 1600)
        for _ in range(200):
            with contextlib.suppress(NotCertifiedError):
                threshold = fit_rule(draw(truth, 400), Goal(None, 0.05, 0.05), guide).threshold
                passed += 1
                broken += np.interp(threshold, grid, true_risk) > 0.05
    assert broken <= 100
    assert passed > 1000 or truth != "monotone"  # the promise is not kept by never certifying
