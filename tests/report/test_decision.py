import numpy as np
import pytest
from scipy.stats import fisher_exact

from keras_selcurr.report import decision, plots
from keras_selcurr.report.pages import run_page
from keras_selcurr.report.views import predictions_view
from keras_selcurr.runs.records import RunRecord
from keras_selcurr.selection.decisions import Decision
from keras_selcurr.selection.metrics import evaluate, worst_class
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.records import Promise
from keras_selcurr.selection.rules.rule import Rule

CUT = RunRecord(classes=[], selector="softmax", threshold=0.8, certificate=None, calibration=None)


def outcome(accepted, missed, passed, caught):
    """Predictions that a threshold of 0.8 accepts with `missed` mistakes, or passes on."""
    logits = np.repeat([[5.0, 0], [0.5, 0]], [accepted, passed], axis=0)
    labels = np.r_[np.arange(accepted) < missed, np.arange(passed) < caught].astype(int)
    return Predictions.from_logits(["a", "b"], labels, logits)


@pytest.mark.parametrize(
    "counts, sentence",
    [
        ((271, 0, 89, 0), "buys nothing here: it passes on 89, and prevents no mistake."),
        ((360, 9, 0, 0), "buys nothing here: every example is accepted."),
        ((300, 30, 60, 7), "buys little here: it passes on 60 and prevents 7 of 37 mistakes"),
        ((305, 2, 55, 16), "the other 55 to a person prevents 16 of the model's 18 mistakes."),
        ((305, 0, 55, 16), "prevents every mistake."),
    ],
)
def test_what_abstaining_buys(counts, sentence):
    assert sentence in Decision().describe_gain(evaluate(outcome(*counts), Rule(0.8)))[0]


@pytest.mark.parametrize("caught", range(5, 18))
def test_a_gain_is_claimed_where_fishers_test_finds_one(caught):
    chance = fisher_exact([[caught, 60 - caught], [30, 270]], alternative="greater").pvalue
    (said,) = Decision().describe_gain(evaluate(outcome(300, 30, 60, caught), Rule(0.8)))
    assert said.startswith("Passing") == (chance <= 0.05)


@pytest.mark.parametrize(
    "missed, remark", [(0, None), (5, "can reach past the promise"), (20, "is above the promise")]
)
def test_the_interval_is_held_against_the_promise(missed, remark):
    about = CUT.updated(certificate=Promise(max_risk=0.02, delta=0.05, examples=900))
    _, *remarks = decision.tested(about, evaluate(outcome(300, missed, 60, 30), Rule(0.8)))
    assert [remark in each for each in remarks] == [True] * bool(remark)


def test_a_plot_that_says_nothing_is_left_out():
    def images(p):
        return run_page(predictions_view("run", CUT, p, evaluate(p, Rule(0.8)))).count("<img")

    assert (images(outcome(271, 0, 89, 0)), images(outcome(271, 1, 89, 9))) == (0, 2)
    history = [{"epoch": n, "loss": 1 / n, "in_play": 1} for n in (1, 2, 3)]
    assert plots.epochs(history, "", {"loss": "loss"}).startswith("data:")
    assert plots.epochs(history, "", {"in_play": "pacing", "absent": "nothing"}) == ""


def test_of_many_equal_classes_none_is_called_much_worse():
    labels, named = np.arange(150).repeat(30), 0
    for seed in range(20):
        answers = (labels + (np.random.default_rng(seed).random(4500) < 0.02)) % 150
        p = Predictions.from_logits(list(map(str, range(150))), labels, 9 * np.eye(150)[answers])
        named += worst_class(evaluate(p, Rule(0.0))) is not None
    assert named <= 3


def test_a_weak_class_names_the_answer_whose_risk_would_help():
    labels, answers = np.repeat([0, 1, 1], [900, 60, 40]), np.repeat([0, 1, 0], [900, 60, 40])
    p = Predictions.from_logits(["very good", "bad"], labels, 9 * np.eye(2)[answers])
    figures = evaluate(p, Rule(0.5))
    [caution] = decision.cautions(CUT, figures, worst_class(figures))
    assert "The class bad is much worse" in caution and "--class-risk 'very good=0.02'" in caution
