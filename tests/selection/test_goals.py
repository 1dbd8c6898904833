"""Tags, misses and costs in worlds whose truth is known. Each promise gets 2,000 draws."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from keras_selcurr import InputError, NotCertifiedError, certify
from keras_selcurr.selection.decisions import Cheapest, Decision, SureTags
from keras_selcurr.selection.metrics import evaluate
from keras_selcurr.selection.monitoring import Stream, alarms
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rates import interval, mean_interval
from keras_selcurr.selection.records import Counts, Promise
from keras_selcurr.selection.rules import fit_rule
from keras_selcurr.selection.rules.certificate import ThresholdCounts
from keras_selcurr.selection.rules.rule import Goal, Rule, parse_flags, parse_goal
from keras_selcurr.selection.targets import Tags

DRAWS, DELTA, WORLD = 2000, 0.05, 30_000


def tagged(count, seed=0):
    """Tags that depend on one another: all are likelier together, and go wrong together."""
    random = np.random.default_rng(seed)
    logits = 8 * random.normal(size=(count, 5)) + 4 * random.normal(size=(count, 1)) - 4
    noise = 0.8 * random.logistic(size=(count, 1)) + 0.5 * random.logistic(size=(count, 5))
    return logits, logits + noise > 0


def screened(count, seed=0, classes=2):
    """The last class is 3% of all, and the model is too sure of itself."""
    random = np.random.default_rng(seed)
    labels = random.choice(classes, count, p=[*[0.97 / (classes - 1)] * (classes - 1), 0.03])
    logits = 2.6 * np.eye(classes)[labels] + random.normal(size=(count, classes))
    logits[:, -1] -= 1
    logits[labels == 2, 1] -= 1.5  # so a sample may or may not show that it is taken for b
    return Predictions.from_logits(list("abc"[:classes]), labels, 2 * logits)


def aimed(p, goal):
    return p.under(goal.decision(p.target, p.classes))


def rules_of(world, goal, count):
    random = np.random.default_rng(1)
    for _ in range(DRAWS):
        sample = world.take(random.integers(len(world), size=count))
        if rule := ThresholdCounts.of(sample, goal).certified(goal.max_risk):
            yield rule


@pytest.mark.slow
@pytest.mark.parametrize(("accept", "risk"), [("whole", 0.1), ("tags", 0.04)])
def test_a_promise_for_dependent_tags_is_broken_in_at_most_delta(accept, risk):
    logits, tags = tagged(WORLD)
    goal = Goal(None, risk, accept=accept)
    world = aimed(
        Predictions.from_logits(list("abcde"), tags, logits, decision=Decision(Tags())), goal
    )

    def true_risk(threshold):
        if accept == "whole":
            return world.wrong[world.confidence >= threshold].mean()
        given = logits >= threshold
        return SureTags(Tags()).errors(given, tags)[given.any(axis=1)].mean()

    thresholds = np.array([rule.threshold for rule in rules_of(world, goal, 700)])
    grid = np.linspace(thresholds.min(), thresholds.max(), 150)
    risks = np.interp(thresholds, grid, list(map(true_risk, grid)))
    assert len(risks) > 0.9 * DRAWS and np.median(risks) > 0.55 * risk
    assert 0 < np.sum(risks > risk) <= DELTA * DRAWS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("classes", "goal"),
    [
        (2, Goal(None, 0.022, max_misses={"b": 0.1})),
        (3, Goal(None, 0.04, class_risks={"a": 0.03}, max_misses={"c": 0.15, "b": 0.05})),
    ],
)
def test_misses_of_a_class_of_3_percent_hold_together_with_the_risks(classes, goal):
    world, broken, coverages = screened(WORLD, classes=classes), 0, []
    for rule in rules_of(world, goal, 2000):
        accepted = rule.accepts(world)
        limits = [(accepted, world.wrong, goal.max_risk)]
        for place, name in enumerate(world.classes):
            own = accepted & (world.predicted == place)
            limits.append((own, world.wrong, goal.class_risks.get(name, 1)))
            limits.append((world.labels == place, accepted & ~own, goal.max_misses.get(name, 1)))
        broken += any(np.sum(among & bad) > limit * among.sum() for among, bad, limit in limits)
        coverages.append(accepted.mean())
    assert len(coverages) > 0.9 * DRAWS and np.median(coverages) > 0.6
    assert 0 < broken <= DELTA * DRAWS


def test_a_limit_on_misses_raises_only_the_other_answers_and_only_where_it_must():
    p = screened(6000)
    free = fit_rule(p, Goal(None, 0.1))
    slack = fit_rule(p, Goal(None, 0.1, max_misses={"b": 0.6}))
    strict = fit_rule(p, Goal(None, 0.1, max_misses={"b": 0.08}))
    assert free.accepts(p).all() and slack.accepts(p).all() and not slack.class_thresholds
    assert strict.accepts(p)[p.predicted == 1].all() and 0.5 < strict.accepts(p).mean() < 0.99
    misses = evaluate(p, strict).misses["b"]
    assert 0.02 < misses.missed / misses.examples < 0.08
    with pytest.raises(NotCertifiedError, match=r"1% of b takes 368 examples of that class"):
        fit_rule(p, Goal(None, 0.1, max_misses={"b": 0.01}))


def test_an_answer_that_is_never_given_to_the_class_keeps_its_threshold():
    p = screened(20_000, classes=3)
    logits = p.logits - 50 * np.outer(p.labels == 2, [0, 1, 0])
    p = Predictions.from_logits(p.classes, p.labels, logits)
    accepted = fit_rule(p, Goal(None, 0.1, max_misses={"c": 0.05})).accepts(p)
    assert accepted[p.predicted > 0].all() and not accepted[p.predicted == 0].all()
    assert np.mean((accepted & p.wrong)[p.labels == 2]) < 0.05


def test_the_judged_tag_is_wrong_as_often_as_the_share_says_at_every_threshold():
    logits, tags = tagged(WORLD)
    steps = SureTags(Tags()).steps(logits, logits.max(axis=1), tags)
    for threshold in (0, 1, 3):
        given, passed = logits >= threshold, steps.scores >= threshold
        assert steps.counted[passed].sum() == given.any(axis=1).sum()
        assert steps.bad[passed].sum() == pytest.approx(
            SureTags(Tags()).errors(given, tags).sum(), abs=70
        )


def calibrated_world(count):
    random = np.random.default_rng(0)
    chances = random.dirichlet([0.6, 0.4, 0.3], count)
    labels = (random.random(count)[:, None] > chances.cumsum(axis=1)).sum(axis=1)
    return Predictions.from_logits(["a", "b", "x:y"], labels, np.log(chances + 1e-300))


COSTS = {"review_cost": 0.5, "mistake_cost": {("B", "a"): 5, "x:y:b": 0.2, "*": 2}}
MATRIX = np.array([[0, 2, 2], [5, 0, 2], [2, 0.2, 0]])


def test_the_answer_and_the_abstention_are_those_of_least_expected_cost():
    goal = parse_goal(None, None, None, **COSTS)
    p = aimed(calibrated_world(4000), goal)
    rule, expected = fit_rule(p, goal), p.probabilities @ MATRIX
    assert (p.predicted == expected.argmin(axis=1)).all()
    assert (rule.accepts(p) == (expected.min(axis=1) <= 0.5)).all()
    figures, unchecked = evaluate(p, rule), MATRIX[p.labels, p.predicted]
    assert figures.cost == pytest.approx(np.where(rule.accepts(p), unchecked, 0.5).mean())
    assert figures.cost_automating_all == pytest.approx(unchecked.mean())
    low, high = figures.cost_interval
    assert low < np.minimum(expected.min(axis=1), 0.5).mean() < high < low + 0.06


def test_with_a_risk_too_the_rule_is_the_cheapest_that_is_certified():
    world, costs = calibrated_world(6000), []
    for risk in (0.9, 0.1, 0.05):
        goal = parse_goal(None, risk, None, **COSTS)
        p = aimed(world, goal)
        figures = evaluate(p, rule := fit_rule(p, goal))
        assert figures.selective_risk < risk and (rule.threshold == 0) == (risk == 0.9)
        blind = fit_rule(world, Goal(None, risk)).accepts(world)
        assert figures.cost <= np.where(blind, MATRIX[world.labels, world.predicted], 0.5).mean()
        costs.append(figures.cost)
    assert costs == sorted(costs)


def test_the_labels_correct_the_threshold_of_a_model_that_is_too_sure():
    world, goal = calibrated_world(4000), parse_goal(None, None, None, review_cost=0.1)
    p = aimed(Predictions.from_logits(world.classes, world.labels, 5 * world.logits), goal)
    assert evaluate(p, fit_rule(p, goal)).cost < 0.6 * evaluate(p, Rule(0.0)).cost


def test_the_interval_of_a_mean_is_clopper_and_pearsons_for_zeros_and_ones():
    for wrong in (0, 7):
        assert mean_interval(1.0 * (np.arange(60) < wrong), 1) == pytest.approx(
            interval(wrong, 60), abs=0.004
        )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"mistake_cost": ["5"]}, "needs --review-cost"),
        ({"review_cost": "-1"}, "--review-cost must be a number from 0"),
        ({"review_cost": "nan"}, "--review-cost must be a number from 0"),
        ({"review_cost": 1, "coverage": 0.8}, "from --coverage or from --review-cost"),
        ({"review_cost": 1, "mistake_cost": ["2", "3"]}, "two costs"),
        ({"review_cost": 1, "mistake_cost": ["a:b=2", "A:B=3"]}, "a:b is given two costs"),
        ({"review_cost": 1, "mistake_cost": ["a=2"]}, "must be TRUTH:ANSWER"),
        ({"review_cost": 1, "mistake_cost": ["a:a=2"]}, "a right answer"),
        ({"max_miss": ["a=0.1"]}, "--max-miss is certified together"),
        ({"max_risk": 0.1, "max_miss": ["a=0"]}, "--max-miss of a must be above 0"),
        ({"max_risk": 0.1, "max_miss": ["0.1"]}, "--max-miss takes CLASS=R"),
        ({"max_risk": 0.1, "max_miss": ["z=1%"]}, "A limit on misses names z"),
    ],
)
def test_a_goal_that_makes_no_sense_is_refused(flags, message):
    with pytest.raises(InputError, match=message):
        by_class = parse_flags((), flags.get("max_miss", ()), flags.get("mistake_cost", ()))
        limits = flags.get("coverage"), flags.get("max_risk"), None
        parse_goal(*limits, review_cost=flags.get("review_cost"), **by_class).among(["a", "b"])


def test_many_classes_need_no_matrix_of_all_their_pairs():
    costs = parse_goal(None, None, None, review_cost=1, mistake_cost={"7:3": 9}).costs
    task = Cheapest(prices=costs, classes=list(map(str, range(25_000))))
    logits = np.full((1, 25_000), -30.0)
    logits[0, [3, 7]] = 1, 0
    assert task.answers(logits).tolist() == [7]


def watched(missed_share, checked_accepted, checked_abstained, seed=0):
    """A stream in which a tenth is b, and a third of that is passed on to a person."""
    random = np.random.default_rng(seed)
    is_b, fate, luck = random.random((3, 30_000)) < [[0.1], [1 / 3], [missed_share * 1.5]]
    accepted = ~fate
    truths, answers = np.where(is_b, "b", "a"), np.where(is_b & ~luck, "b", "a")
    checked = random.random(len(fate)) < np.where(accepted, checked_accepted, checked_abstained)
    columns = accepted, np.zeros_like(fate), checked, truths != answers
    stream = Stream(answers, *columns, np.where(checked, truths, ""))
    promise = Promise(max_risk=0.2, delta=DELTA, examples=500, max_misses={"b": 0.05})
    expected = Counts(examples=300, accepted=200, accepted_errors=0, foreign=0)
    return [alarm.test.kind for alarm in alarms(stream, promise, expected, DELTA, shares=False)]


def test_misses_are_watched_fairly_whichever_rows_are_checked_more_often():
    for rates in ((1, 1), (0.1, 1), (1, 0.1)):
        assert watched(0.18, *rates) == ["miss"]
        assert not any(watched(0.05, *rates, seed) for seed in range(5))
    assert not watched(0.18, 1, 0)


def test_certify_takes_class_risks_and_misses_by_column_or_by_name():
    p, fresh = screened(8000), screened(40_000, seed=1)
    made = certify(p.probabilities, p.labels, 0.1, class_risk={0: 0.05}, max_miss={1: 0.05})
    accepted = made.accept(fresh.probabilities)
    assert made.accept(p.probabilities).mean() == made.coverage > 0.5
    assert np.mean((accepted & fresh.wrong)[fresh.labels == 1]) < 0.05
    assert "at most 5% of the inputs that are truly 1 are accepted as another" in made.promises[-1]
    named = (
        pd.DataFrame(p.probabilities, columns=["ok", "fraud"]),
        np.where(p.labels, "fraud", "ok"),
    )
    assert certify(*named, 0.1, class_risk={0: 0.05}, max_miss={"Fraud": 0.05}) == made


@pytest.mark.parametrize("accept", ["whole", "tags"])
def test_certify_takes_tags_in_any_form(accept):
    (logits, tags), (new, truth) = tagged(1500), tagged(20_000, seed=1)
    made = certify(
        expit(logits), tags.astype(int), 0.1, accept=None if accept == "whole" else accept
    )
    decided = made.accept(expit(new))
    if accept == "whole":
        assert 0.05 < ((new >= 0) != truth).any(axis=1)[decided].mean() < 0.1
    else:
        assert (decided == (new >= logit(made.threshold))).all()
        assert 0.05 < SureTags(Tags()).errors(decided, truth)[decided.any(axis=1)].mean() < 0.1
    lists = [list(itertools.compress("edcba", row)) for row in tags]
    for labels in (lists, list(map("|".join, lists)), pd.DataFrame(tags, columns=list("edcba"))):
        assert certify(expit(logits), labels, 0.1, classes=list("edcba"), accept=accept) == made
    with pytest.raises(InputError, match="which column the tag a has"):
        certify(expit(logits), lists, 0.1)
    with pytest.raises(InputError, match="cannot take tags"):
        certify(expit(logits), tags, 0.1, max_miss={0: 0.1})
