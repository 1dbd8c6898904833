"""The ways in which a project can go on, each with what it would cost and gain."""

import itertools
import math
from dataclasses import replace

from keras_selcurr.labelling.plan import plan_for
from keras_selcurr.labelling.standing import Standing
from keras_selcurr.runs.projects import Attempt, Choice
from keras_selcurr.selection.rules.procedure import examples_needed

_TARGETS = (0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2, 0.3)
_MORE_ANSWERS = (200, 400, 800, 1600)
# The least change that has this chance of a certificate, and gains this coverage, is suggested.
_GOOD_CHANCE = 0.6
_GOOD_GAIN = 0.1
_SHOWN_BOUNDS = 2


def weigh(standing: Standing, max_risk: float, budget: int | None, again: bool) -> Choice:
    """Say what a target and a budget would bring: with fresh checks, if `again` or if need be."""
    choice, forecast = Choice(max_risk=max_risk, budget=budget), standing.forecast
    room = standing.room(standing.terms.updated(max_risk=max_risk, budget=budget))
    if attempt := standing.unfinished:
        drawn = attempt.end - attempt.start
        room = replace(room, delta=attempt.delta, budget=attempt.checks, left=attempt.checks)
        room = replace(room, checkable=drawn)
        choice = choice.updated(obstacle=_too_few_checks(attempt, max_risk))
    elif not again and (attempt := standing.surest_at(max_risk)):
        return choice.updated(coverage=attempt.coverage_at(max_risk))
    else:
        room = replace(room, teachable=forecast.teachable if forecast else 0)
        choice = choice.updated(is_fresh=True, obstacle=room.obstacle)
    if choice.obstacle or not forecast:
        return choice
    return choice.updated(plan=(plan := plan_for(room, forecast)), coverage=plan.coverage)


def _too_few_checks(attempt: Attempt, max_risk: float) -> str | None:
    """Say so if the checks that an attempt has drawn cannot reach a target."""
    if attempt.checks >= (needed := examples_needed(max_risk, attempt.delta)):
        return None
    return (
        f"An error target of {100 * max_risk:g}% takes {needed:,} checks or more, but this attempt "
        f"has {attempt.checks:,}. Finish it first, or choose a looser target."
    )


def suggest(standing: Standing) -> list[Choice]:
    """List the least changes that would help.

    They are a target that the checks so far certify, a looser target, a larger budget, or both.
    """
    if standing.unfinished:
        return []
    terms, best, answers = standing.terms, standing.best, standing.store.answered()
    now = (best and best.coverage) or 0
    bounds = (bound for each in standing.attempts if each.outcome for bound in each.outcome.bounds)
    risks = sorted({_rounded_up(bound.max_risk) for bound in bounds})
    certain: list[Choice] = []
    for risk in (risk for risk in risks if risk <= _TARGETS[-1]):
        choice = weigh(standing, risk, terms.budget, again=False)
        last = (certain[-1].coverage or 0) if certain else now
        if not choice.is_fresh and (not last or (choice.coverage or 0) >= last + _GOOD_GAIN):
            certain.append(choice)

    def first_good(risks: list[float], budgets: list[int | None]) -> Choice | None:
        for risk, budget in itertools.product(risks, budgets):
            plan = (choice := weigh(standing, risk, budget, again=True)).plan
            is_likely = plan and (plan.chance or 0) >= _GOOD_CHANCE
            if is_likely and (choice.coverage or 0) >= now + _GOOD_GAIN:
                return choice
        return None

    looser = [risk for risk in _TARGETS if risk > terms.max_risk]
    larger: list[int | None] = [max(answers, terms.budget or 0) + more for more in _MORE_ANSWERS]
    by_budget = first_good([terms.max_risk], larger)
    by_target = None if best else first_good(looser, [terms.budget])
    by_both = None if best or by_budget else first_good(looser, larger[:2])
    if by_both and by_target and by_both.max_risk >= by_target.max_risk:
        by_both = None
    return [*certain[:_SHOWN_BOUNDS], *filter(None, [by_target, by_budget, by_both])]


def _rounded_up(risk: float) -> float:
    """Round up to a whole percent, or below 5% to a tenth of one."""
    steps = 100 if risk > 0.05 else 1000
    return math.ceil(risk * steps) / steps
