"""Numbers and parents, by hand and in simulations whose truth is known."""

import numpy as np
import pytest
from scipy.special import expit, logit, ndtr

from keras_selcurr import InputError
from keras_selcurr.selection.decisions import Decision, decision_for
from keras_selcurr.selection.metrics import evaluate
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules import counts_for, fit_rule
from keras_selcurr.selection.rules.rule import Goal, Rule
from keras_selcurr.selection.targets import Numbers, Paths
from keras_selcurr.selection.targets.numbers import OUTCOMES, checked_tolerance
from tests.selection.test_promises import DELTA, DRAWS, RISK, assert_within_delta

# Paths of one to three levels. "a > y" is both a class and a parent.
CLASSES = ["a > x > 1", "a > x > 2", "a > y", "a > y > 3", "b > z", "b > w", "c"]
PATHS = Paths(hierarchy=" > ")
NAMES = PATHS.answer_names(CLASSES)
LEVELS = decision_for(PATHS, CLASSES)
GOAL = Goal(max_risk=RISK, delta=DELTA)


def of_paths(probabilities, labels):
    scores = logit(probabilities.max(axis=1))
    return Predictions.from_logits(CLASSES, labels, np.log(probabilities), scores, LEVELS)


def of_numbers(tolerance, answers, labels, scores):
    logits, decision = np.column_stack([answers, scores]), Decision(Numbers(tolerance=tolerance))
    return Predictions.from_logits(list(OUTCOMES), np.array(labels, float), logits, None, decision)


def test_an_answer_at_the_tolerance_is_right_and_the_errors_are_those_worked_by_hand():
    p = of_numbers("29%", [129, 130, -71, 0, 1], [100, 100, -100, 0, 0], [3, 2, 1, -1, -2])
    assert p.wrong.tolist() == [False, True, False, False, True]
    figures = evaluate(p, Rule(0.5))
    assert (figures.coverage, figures.selective_risk) == (0.6, pytest.approx(1 / 3))
    assert (figures.mae, figures.mse) == (89 / 5, (2 * 29**2 + 30**2 + 1) / 5)
    assert figures.selective_mse == pytest.approx((2 * 29**2 + 30**2) / 3)
    assert of_numbers("5", [15, 4.9], [10, 10], [0, 0]).wrong.tolist() == [False, True]


def test_a_tolerance_is_read_as_people_type_it():
    typed = [5, "2,5", "± 0.25", "15 %", "+/-7.5%"]
    assert list(map(checked_tolerance, typed)) == ["5", "2.5", "0.25", "15%", "7.5%"]
    for odd in (0, -1, "100%", "5 MPa", "1,000", "nan", "inf", True):
        with pytest.raises(InputError, match="--tolerance"):
            checked_tolerance(odd)


@pytest.mark.parametrize("tolerance", ["2", "10%"])
def test_the_scale_leads_back_to_the_numbers_and_a_slip_does_not_move_it(tolerance):
    numbers = np.append(np.random.default_rng(0).lognormal(3, 0.3, 500), [0, -4])
    scale = Numbers(tolerance=tolerance).scale(np.append(numbers, 1e12))
    usual = scale.standardised(numbers[:500])
    assert scale.numbers(usual) == pytest.approx(numbers[:500]) and 0.7 < usual.std() < 1.1


def test_paths_are_known_by_their_parts_however_those_are_spaced():
    assert NAMES[len(CLASSES) :] == ["a", "a > x", "b"]
    below_a_root = ["all - e-mail - spam", "all - E-mail - lost", "all - post"]
    assert Paths(hierarchy=" - ").answer_names(below_a_root)[3:] == ["all - e-mail"]
    typed = ["A > Y", "a>x>2", "b > new", "b", "d > z"]
    labels, is_unknown = PATHS.read("", typed, NAMES, "|")
    assert [NAMES[label] for label in labels[:4]] == ["a > y", "a > x > 2", "b", "b"]
    assert is_unknown.tolist() == [False] * 4 + [True]


def test_the_answer_is_the_deepest_part_of_the_likeliest_path_that_passes():
    probabilities = np.random.default_rng(0).dirichlet(np.full(7, 0.25), 400) + 1e-9
    p, cuts = of_paths(probabilities, np.zeros(400, int)), [0.6, 0.7, 0.8]
    own = {name: logit(cuts[name.count(">")]) for name in NAMES}
    outputs = Rule(0.0, class_thresholds=own).outputs(p)
    chances = LEVELS.chance(probabilities, outputs["label_index"])
    for row, shares in enumerate(probabilities):
        leaf = CLASSES[shares.argmax()]
        steps = [" > ".join(leaf.split(" > ")[:n]) for n in range(1, leaf.count(">") + 2)]
        sums = {s: shares[[f"{c} >".startswith(f"{s} >") for c in CLASSES]].sum() for s in steps}
        safe = [step for step in steps if sums[step] >= cuts[step.count(">")]]
        expected = (safe or steps)[-1]
        assert (NAMES[outputs["label_index"][row]], outputs["accept"][row]) == (
            expected,
            bool(safe),
        )
        assert outputs["level"][row] == expected.count(">") + 1
        assert [chances[row], expit(outputs["confidence"][row])] == pytest.approx(
            [sums[expected]] * 2
        )
    assert set(outputs["level"][outputs["accept"]]) == {1, 2, 3}


def world(name):
    """A model's probabilities for 3,000 equally likely inputs, and the true ones."""
    random = np.random.default_rng(1)
    given = random.dirichlet(np.full(7, 0.08), 3000) * (1 - 7e-6) + 1e-6
    if name == "calibrated":
        return given, given
    likeliest, rows = given.argmax(axis=1), np.arange(3000)
    truth, stranger = np.eye(7)[likeliest], np.eye(7)[np.where(likeliest < 4, 6, 0)]
    if name == "every level just too high":
        return given, 0.899 * truth + 0.101 * stranger
    # Where only a parent is sure, it is wrong, so a parent needs a higher threshold than its child.
    risk = np.where(given[rows, likeliest] > 0.9, 0.07, 0.4)[:, None]
    return given, (1 - risk) * truth + risk * stranger


@pytest.mark.parametrize("name", ["calibrated", "every level just too high", "parents mislead"])
def test_the_promises_of_all_levels_hold_together(name):
    (given, truth), random = world(name), np.random.default_rng(2)
    everything, broken, at_parents = of_paths(given, np.zeros(3000, int)), 0, 0
    parts = [name.split(" > ") for name in NAMES]
    # For each level, whether an answer is wrong there, for each true class.
    wrong = np.array([[[a[:n] != c[:n] for c in parts[:7]] for a in parts] for n in (1, 2, 3)])
    for _ in range(DRAWS):
        rows = random.integers(3000, size=500)
        labels = (truth[rows].cumsum(axis=1) < random.random((500, 1))).sum(axis=1)
        if rule := counts_for(of_paths(given[rows], labels), GOAL).certified(RISK):
            outputs = rule.outputs(everything)
            answers, accept = outputs["label_index"], outputs["accept"]
            reach = [accept & (outputs["level"] >= level) for level in (1, 2, 3)]
            risks = (wrong[:, answers] * truth).sum(axis=2)
            broken += any(
                r[own].sum() > RISK * own.sum() for r, own in zip(risks, reach, strict=True)
            )
            at_parents += np.any(accept & (answers >= 7))
    print(name, broken, "of", DRAWS)
    assert_within_delta(broken)
    assert name != "calibrated" or at_parents > DRAWS / 2


@pytest.mark.parametrize("spreads", [np.linspace(0.2, 1.5, 3000), np.full(3000, 0.61)])
def test_the_promise_of_a_tolerance_holds(spreads):
    random, scores, broken, certified = np.random.default_rng(3), np.linspace(3, -3, 3000), 0, 0
    for _ in range(DRAWS):
        rows = random.integers(3000, size=500)
        p = of_numbers("1", np.zeros(500), random.normal(0, spreads[rows]), scores[rows])
        if rule := counts_for(p, GOAL).certified(RISK):
            broken += 2 * ndtr(-1 / spreads[expit(scores) >= rule.threshold]).mean() > RISK
            certified += 1
    print("tolerance", broken, "of", DRAWS)
    assert_within_delta(broken)
    assert certified


def test_a_coverage_counts_the_answers_of_every_level():
    given, truth = world("calibrated")
    p = of_paths(given, truth.argmax(axis=1))
    figures = evaluate(p, fit_rule(p, Goal(0.8)))
    assert figures.coverage == pytest.approx(0.8, abs=1e-3) and figures.levels[0].at_parent
    assert sum(level.share for level in figures.levels) == pytest.approx(figures.coverage)
