"""Simulations whose truth is known: the promises together fail no more often than δ allows.

SELCURR_THOROUGH=1 makes ten times the draws.
"""

import os
import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from keras_selcurr import InputError, NotCertifiedError
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import ALL_BUT_FOREIGN, FOREIGN
from keras_selcurr.selection.roles import NO_HASHES, ExampleHashes, assign_roles
from keras_selcurr.selection.rules import fit_rule
from keras_selcurr.selection.rules.certificate import ThresholdCounts
from keras_selcurr.selection.rules.rule import Goal, Rule, parse_flags
from keras_selcurr.workflows.thresholds import rule_for

DRAWS = 3000 if os.environ.get("SELCURR_THOROUGH") else 300
CLASSES, RISK, DELTA = ["a", "b", "c"], 0.1, 0.1
# Every pair of a confidence and an answer is equally likely.
SCORES, ANSWERS = np.tile(np.linspace(0, 1, 1000), 3), np.arange(3).repeat(1000)
# The chance that each is wrong.
WORLDS = {
    "monotone": 0.5 * (1 - SCORES) ** 2,
    "just too high": np.full(3000, 0.1005),
    "not monotone": np.where(SCORES > 0.9, 0.3, np.where(SCORES > 0.3, 0.01, 0.3)),
    "flawless": np.zeros(3000),
    "a bad class": np.where(ANSWERS == 0, 0.35, 0.15) * (1 - SCORES),
    # Overall, and for the class a, nearly every threshold is just too loose.
    "both just too high": np.where(ANSWERS == 0, 0.0505, 0.126),
}


def predictions(rows, wrong, scores=SCORES, **more):
    answers = ANSWERS[rows]
    labels = np.where(wrong, (answers + 1) % 3, answers)
    return Predictions.from_logits(CLASSES, labels, np.eye(3)[answers], scores[rows]).with_arrays(
        more
    )


def draw(random, world, count, scores=SCORES):
    rows = random.integers(3000, size=count)
    return predictions(rows, random.random(count) < WORLDS[world][rows], scores)


def accepts(rule, scores=SCORES):
    return scores >= rule.thresholds(CLASSES)[ANSWERS]


def is_broken(accepted, chances, risks):
    limits = [(accepted, RISK)]
    limits += [(accepted & (CLASSES.index(name) == ANSWERS), r) for name, r in risks.items()]
    return any(chances[rows].sum() > risk * rows.sum() for rows, risk in limits)


def assert_within_delta(broken):
    """An exact test at the limit fails in a share δ of draws, give or take chance."""
    assert broken <= binom.ppf(0.99, DRAWS, DELTA)


@pytest.fixture
def no_advice(monkeypatch):
    monkeypatch.setattr(ThresholdCounts, "advice", lambda *_: "")


@pytest.mark.slow
@pytest.mark.parametrize(
    "world, risks, digits, least",
    [
        ("monotone", {}, 3, 0.6),
        ("monotone", {}, 1, 0.6),  # ties
        ("not monotone", {}, 3, 0.6),
        ("not monotone", {}, 1, 0.5),
        ("just too high", {}, 3, 0),
        ("just too high", {}, 1, 0),
        ("a bad class", {"a": 0.1}, 3, 0.6),
        ("a bad class", {"a": 0.15, "b": 0.06, "c": 0}, 1, 0.03),
        ("a bad class", {"a": 0.1, "b": 0.2}, 3, 0.4),
        ("a bad class", {"a": 0}, 3, 0.4),
        ("both just too high", {"a": 0.05}, 3, 0),
    ],
)
def test_the_promises_hold_together(no_advice, world, risks, digits, least):
    random, scores, broken, coverage = np.random.default_rng(0), SCORES.round(digits), 0, 0
    for _ in range(DRAWS):
        try:
            rule = fit_rule(draw(random, world, 900, scores), Goal(None, RISK, DELTA, risks))
        except NotCertifiedError:
            continue
        broken += is_broken(accepts(rule, scores), WORLDS[world], risks)
        coverage += accepts(rule, scores).mean() / DRAWS
    print(f"broken in {broken / DRAWS:.1%}, coverage {coverage:.1%}")
    assert_within_delta(broken)
    assert coverage >= least  # they are not kept by never certifying


def test_the_promise_holds_for_groups_of_unequal_size(no_advice):
    """A group is right or wrong as a whole, and the large ones are the right ones."""
    random, broken = np.random.default_rng(0), 0
    for seed in range(DRAWS):
        own = draw(random, "monotone", 400)
        groups = np.arange(400).repeat(np.where(own.wrong, 1, random.integers(1, 9, 400)))
        every, names = own.take(groups), np.arange(len(groups), dtype=np.uint64) + 1
        roles = assign_roles(ExampleHashes.from_arrays({"hashes": names}), groups, NO_HASHES, seed)
        try:
            rule = fit_rule(replace(every, roles=roles), Goal(None, RISK, DELTA))
        except NotCertifiedError:
            continue
        broken += is_broken(accepts(rule), WORLDS["monotone"], {})
    print(f"broken in {broken / DRAWS:.1%}")
    assert_within_delta(broken)
    naive = fit_rule(every, Goal(None, RISK, DELTA))  # every row certifies
    assert is_broken(accepts(naive), WORLDS["monotone"], {})


def test_a_class_with_too_few_examples_is_left_out_and_the_others_go_on(capsys):
    random = np.random.default_rng(0)
    goal = Goal(None, RISK, DELTA, {"A": 0.001, "b": 0.2})
    rule = rule_for(draw(random, "flawless", 900), goal)
    assert accepts(rule).tolist() == (ANSWERS > 0).tolist()
    assert rule.certificate.class_risks == {"a": 0.001, "b": 0.2}
    assert re.search(
        r"Nothing is accepted as a \(\d+ answers.* 3,688 with", capsys.readouterr().err
    )


@pytest.mark.parametrize("goal", [Goal(0.99), Goal(None, 0.3), Goal(1.0)])
def test_only_a_coverage_of_one_accepts_foreign_inputs(goal):
    rows = np.arange(0, 3000, 3)
    scores, tune = np.where(SCORES < 0.05, FOREIGN, SCORES).astype(np.float32), rows % 2 == 0
    p = predictions(rows, rows < 0, scores, foreign=SCORES[rows] < 0.05, tune=tune, certify=~tune)
    rule = fit_rule(p, goal)
    assert rule.threshold == (FOREIGN if goal.coverage == 1 else ALL_BUT_FOREIGN)
    assert rule.accepts(p).tolist() == (~p.foreign | (goal.coverage == 1)).tolist()


@pytest.mark.parametrize("risks", [{"a": 0.05}, {"a": 0.1, "b": 0.2}, {"a": 0.2, "c": 0}])
def test_with_class_risks_a_looser_target_never_automates_less(risks):
    random, gained = np.random.default_rng(0), 0
    for _ in range(30):
        p = draw(random, "a bad class", 900)
        tallies = ThresholdCounts.of(p, Goal(class_risks=risks))
        rules = [tallies.certified(risk) or Rule() for risk in (0.03, 0.05, 0.07, 0.1, 0.15, 0.3)]
        shares = [rule.accepts(p).mean() for rule in rules]
        assert shares == sorted(shares)
        gained += shares[-1] - shares[0] > 0.3
    assert gained > 25


def test_a_class_goes_on_where_the_other_answers_cannot_be_certified():
    rows = np.arange(0, 3000, 3)
    p = predictions(rows, (ANSWERS[rows] > 0) & (rows % 2 == 0))
    rule = fit_rule(p, Goal(None, RISK, DELTA, {"a": 0.05}))
    assert accepts(rule).tolist() == (ANSWERS == 0).tolist()
    assert rule.certificate.examples == 1000  # no row is spent on anything else


def test_class_risks_are_read_as_people_type_them():
    typed = ["a = 1%", "x=y=0,02", "1.0=0", "d=5e-3"]
    goal = Goal(None, 0.1, class_risks=parse_flags(typed, (), ())["class_risk"]).among(
        ["1", "A", "d", "e", "x=y"]
    )
    assert goal.class_risks == {"1": 0, "A": 0.01, "d": 0.005, "x=y": 0.02}


@pytest.mark.parametrize(
    "typed, message",
    [
        (["0.01"], "takes CLASS=R"),
        (["a=low"], "must be a number"),
        (["a=5"], "For 5%, write 0.05"),
        (["a=-0.1"], "must be above 0"),
        (["a=nan"], "must be above 0"),
        (["a=0.1", "A=0.2"], "two risks"),
        (["aa=0.1"], "no class. Did you mean a"),
        (["a=0", "b=0", "c=0"], "nothing to automate"),
    ],
)
def test_a_wrong_class_risk_is_named(typed, message):
    with pytest.raises(InputError, match=message):
        Goal(None, 0.1, class_risks=parse_flags(typed, (), ())["class_risk"]).among(CLASSES)
