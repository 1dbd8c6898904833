import json

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

from keras_selcurr.selection import metrics
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules import coverage_threshold
from keras_selcurr.selection.rules.rule import Rule

CLASSES = ["a", "b", "c"]
# Whether it is wrong, and a confidence from few values so that ties are common.
ROWS = st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=1, max_size=40)


def predictions(rows, temperature=1.0):
    wrong, confidence = np.array(rows).T
    logits = np.random.default_rng(len(rows)).normal(0, 2, (len(rows), 3))
    labels = (logits.argmax(1) + wrong) % 3
    return Predictions.from_logits(
        CLASSES, labels, logits, confidence * 1.0, temperature=temperature
    )


def brute_ece(probabilities, labels):
    largest, right = probabilities.max(1), probabilities.argmax(1) == labels
    bins = [(largest > i / 15) & (largest <= (i + 1) / 15) for i in range(15)]
    return sum(b.mean() * abs(largest[b].mean() - right[b].mean()) for b in bins if b.any())


@given(ROWS)
@example([(False, 3)])
@example([(True, 3)])
@example([(False, 1), (False, 4), (False, 4)])
@example([(True, 1), (True, 4), (True, 4)])
def test_every_metric_against_brute_force(rows):
    p = predictions(rows, temperature=2.0)
    got, wrong, score = (
        metrics.evaluate(p, Rule(2.5)).as_json(),
        np.array(rows)[:, 0] == 1,
        p.confidence,
    )
    error, accept = wrong.mean(), score >= 2.5
    aurc = np.mean([wrong[score >= each].mean() for each in score])
    auroc = roc_auc_score(~wrong, score) if 0 < error < 1 else None
    expected = {
        "examples": len(rows),
        "accuracy": 1 - error,
        "coverage": accept.mean(),
        "selective_risk": wrong[accept].mean() if accept.any() else None,
        "aurc": aurc,
        "e_aurc": aurc - error - ((1 - error) * np.log(1 - error) if error < 1 else 0),
        "auroc": auroc,
        "augrc": (1 - (auroc or 0)) * error * (1 - error) + error**2 / 2,
        "ece": brute_ece(p.probabilities, p.labels),
        "ece_unscaled": brute_ece(softmax(2 * p.logits, axis=1), p.labels),
        "nll": log_loss(p.labels, p.probabilities, labels=[0, 1, 2]),
        "brier": brier_score_loss(p.labels, p.probabilities, labels=[0, 1, 2]),
    }
    assert {key: got[key] for key in expected} == pytest.approx(expected)
    for index, name in enumerate(CLASSES):
        own, rates = p.labels == index, got["per_class"][name]
        assert (rates["examples"], rates["accepted"]) == (own.sum(), (own & accept).sum())
        assert rates["accepted_errors"] == (own & accept & wrong).sum()
    json.dumps(got, allow_nan=False)


@given(ROWS, st.randoms())
def test_row_order_changes_nothing(rows, random):
    p, order = predictions(rows), np.array(random.sample(range(len(rows)), len(rows)))
    assert metrics.evaluate(p.take(order), Rule(2.5)) == metrics.evaluate(p, Rule(2.5))


@pytest.mark.parametrize("count, total", [(0, 10), (3, 10), (10, 10), (1, 1), (40, 5000)])
def test_intervals_against_scipy(count, total):
    assert metrics.interval(count, total) == pytest.approx(
        list(binomtest(count, total).proportion_ci())
    )


@pytest.mark.parametrize(
    "errors, named", [((1, 1, 30), "c"), ((9, 10, 12), None), ((0, 0, 1), None)]
)
def test_a_class_is_named_only_when_well_above_the_rest(errors, named):
    labels = np.repeat([0, 1, 2], 100)
    wrong = np.concatenate([np.arange(100) < count for count in errors])
    p = Predictions.from_logits(CLASSES, labels, np.eye(3)[(labels + wrong) % 3])
    assert metrics.worst_class(metrics.evaluate(p, Rule(0))) == named


def test_the_coverage_threshold_lies_between_two_scores():
    scores = np.arange(100, dtype=np.float32)
    assert coverage_threshold(scores, 0.55) == 44.5
    assert coverage_threshold(np.array([3.0, 2, 2, 1]), 0.5) == 1.5
    assert coverage_threshold(scores, 1) < -1e30


def test_neighbouring_float32_scores_are_still_told_apart():
    scores = np.array([1, np.nextafter(np.float32(1), 2)], np.float32)
    assert (scores >= coverage_threshold(scores, 0.5)).tolist() == [False, True]


def test_figures_by_answer_and_confusions_count_accepted_examples_alone():
    labels, answers = [0, 0, 0, 1, 1, 2, 2, 2], [0, 1, 1, 1, 0, 2, 0, 2]
    confidence = np.array([9, 9, 9, 9, 1, 9, 9, 5.0])
    p = Predictions.from_logits(list("abc"), np.array(labels), np.eye(3)[answers], confidence)
    got = metrics.evaluate(p, Rule(2, class_thresholds={"c": 6})).as_json()
    counts = {
        name: (rates["examples"], rates["accepted"], rates["accepted_errors"])
        for name, rates in got["per_predicted_class"].items()
    }
    assert counts == {"a": (3, 2, 1), "b": (3, 3, 2), "c": (2, 1, 0)}
    assert [tuple(pair.values()) for pair in got["confusions"]] == [("a", "b", 2), ("c", "a", 1)]


def test_a_class_that_is_never_automated_is_no_weak_spot():
    labels, answers = np.repeat([0, 0, 1], [10, 5, 200]), np.repeat([0, 1, 1], [10, 5, 200])
    p = Predictions.from_logits(list("ab"), labels, np.eye(2)[answers])
    assert metrics.worst_class(metrics.evaluate(p, Rule(0))) == "a"
    assert metrics.worst_class(metrics.evaluate(p, Rule(0, class_thresholds={"a": None}))) is None
