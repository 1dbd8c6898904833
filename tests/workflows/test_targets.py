"""The table of error targets with which a summary and a report begin."""

import re

import numpy as np
import pytest

import keras_selcurr
from keras_selcurr.report.decision import more_labels
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.risk_options import risk_options, with_coverage
from keras_selcurr.selection.rules.rule import Goal, Rule
from tests.helpers import cli, cli_json, ranked, record_of


@pytest.fixture
def made_up(run_copy):
    """Its validation labels are made up: the surest half is right, and most of the rest."""
    run_copy.calibrate(selector="softmax")
    file = run_copy.path / "predictions/validation.npz"
    stored = dict(np.load(file))
    ranks = np.argsort(np.argsort(-stored["score_softmax"]))
    wrong = (ranks >= len(ranks) / 2) & (ranks % 5 == 0)
    np.savez(file, **stored | {"labels": (stored["logits"].argmax(axis=1) + wrong) % 10})
    run_copy.calibrate(coverage=0.8)
    return run_copy


@pytest.mark.parametrize("extra", [{}, {"delta": 0.2, "class_risk": {"8": 0}}])
def test_each_row_is_what_calibrate_gives(made_up, extra):
    if extra:
        made_up.calibrate(max_risk=0.15, **extra)
    rows = made_up.metrics["targets"]
    assert {row["coverage"] is None for row in rows} == {True, False}
    for row in rows:
        if row["coverage"] is None:
            with pytest.raises(keras_selcurr.NotCertifiedError):
                made_up.calibrate(max_risk=row["max_risk"], **extra)
        else:
            assert (
                made_up.calibrate(max_risk=row["max_risk"], **extra)["threshold"]
                == row["threshold"]
            )
            assert made_up.metrics["test"]["coverage"] == row["coverage"]


def test_the_decision_comes_first_and_the_specialists_last(run_copy):
    shown = cli("calibrate", run_copy.path, "--max-risk", 0.15).stdout
    share = f"{run_copy.metrics['test']['coverage']:.1%}"
    assert shown.startswith("Error target   Share automated\n          1%  too few examples\n")
    assert re.search(rf"15% +{share}  <- this run\n(.*\n)*Accepts {share} of 360", shown)
    page = (run_copy.path / "report.html").read_text()
    parts = ["Error target", "Accepts ", "<b>The promise", "<b>The test", "Which answers"]
    parts += ["confusions", "Accepted mistakes", "Foreign inputs", "For specialists", "AURC"]
    places = [page.index(part) for part in parts]
    assert places == sorted(places)


def drawn(examples, error, seed=0):
    random = np.random.default_rng(seed)
    margin = random.random(examples)
    wrong = random.random(examples) < 2 * error * (1 - margin)
    return Predictions.from_logits(["a", "b"], wrong * 1, np.c_[margin, -margin])


@pytest.mark.parametrize(
    "error, first, last", [(0, 0.001, 0.001), (0.03, 0.01, 0.05), (0.4, 0.01, 0.3)]
)
def test_the_rows_suit_the_model(error, first, last):
    rows = risk_options(drawn(4000, error), Goal(0.8), Rule())
    assert (rows[0].max_risk, rows[-1].max_risk) == (first, last)


def test_no_test_label_is_read():
    rows, inputs = risk_options(drawn(4000, 0.05), Goal(0.8), Rule()), drawn(500, 0.05, seed=1)
    assert with_coverage(rows, inputs) == with_coverage(rows, drawn(500, 0.5, seed=1))
    assert 0 < with_coverage(rows, inputs)[2].coverage < 1


def test_where_examples_are_the_limit_the_summary_says_what_more_would_buy():
    """The surest 80% are right, and 1% takes 299 of those."""
    few, many = (
        ranked(-np.arange(n, dtype=float) / n, np.arange(n) >= 0.8 * n) for n in (200, 4000)
    )
    rows = with_coverage(risk_options(few, Goal(0.8), Rule()), many)
    about = record_of(few, targets=rows)
    risk, more, share = re.search(
        r"At (\d)%, about (\d+) more held-out labels would automate (\d+)%", more_labels(about)
    ).groups()
    assert (risk, share) == ("1", "80") and 299 / 0.8 <= 200 + int(more) < 1.15 * 299 / 0.8
    assert not any(row.more for row in risk_options(many, Goal(0.8), Rule()) if row.threshold)


def test_a_predictions_file_has_its_targets_too(tmp_path):
    p = drawn(4000, 0.03)
    np.savez(tmp_path / "p.npz", labels=p.labels, logits=p.logits)
    last = cli_json("evaluate", "--predictions", tmp_path / "p.npz")["targets"][-1]
    assert (last["max_risk"], last["coverage"]) == (0.05, 1)
