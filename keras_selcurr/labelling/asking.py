"""Which questions a project asks next: those that teach, an attempt's checks, or open inputs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from keras_selcurr.data.sources.pool import NO_LABEL
from keras_selcurr.labelling.learner import CHECK_SELECTOR, Assessment, Labels, Learner, likeliest
from keras_selcurr.labelling.plan import Forecast, doubt_quantiles, plan_for
from keras_selcurr.labelling.standing import Planned, Standing, Terms
from keras_selcurr.labelling.store import CHECK, OPEN, TEACH, Question
from keras_selcurr.runs.projects import NONE_OF_THESE, Attempt, Plan
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.selection.selectors import SELECTORS

_QUEUED_QUESTIONS = 40
# The plan is made again once the answers have grown by this number and by this share.
_REPLAN_ANSWERS = 10
_REPLAN_SHARE = 0.04
_COMPARING = "The inputs are being compared with one another, to choose the first questions."


class Checks(NamedTuple):
    """An attempt, what its model has `learnt`, and the `rows` to check with their `likeliest`."""

    attempt: Attempt
    learnt: Labels
    rows: np.ndarray
    likeliest: np.ndarray


def needs_plan(standing: Standing, wanted: int) -> bool:
    """Return whether the plan is out of date, or has fewer questions ready than are `wanted`."""
    if standing.phase != "teaching":
        return False
    planned, answers = standing.planned, standing.store.answered()
    now = standing.terms, len(standing.attempts) + 1
    if not planned or (planned.terms, planned.attempt) != now:
        return True
    waiting, out = standing.store.unanswered(TEACH)
    return (
        abs(answers - planned.answers) >= max(_REPLAN_ANSWERS, _REPLAN_SHARE * answers)
        or waiting < min(wanted, planned.until - answers - out)
        or not (out or (waiting and answers < planned.until))
    )


def plan_anew(
    standing: Standing, learner: Learner, wanted: int, tell: Callable[[str], None]
) -> None:
    """Solve a model, plan, and then queue teaching questions, fix the checks, or pause.

    Answers may come in while this works, so it reads once at the start and writes once at the end.
    """
    store = standing.store
    with store.transaction():
        terms, number, given = standing.terms, len(standing.attempts) + 1, store.answers()
        is_hurried, seen = terms.hurried == number, store.rows_given_out()
        out = 0 if is_hurried else store.unanswered(TEACH)[1]
        room = standing.room(terms, out)
    tell(f"The model is learning from {len(given):,} answers." if given else _COMPARING)
    known, classes = _known(standing, given, terms)
    now, taken = learner.assess(known), np.union1d(known.rows, seen)
    forecast = _forecast(learner, now, known, taken, terms, number)
    if not (is_hurried and now):
        room = replace(room, teachable=forecast.teachable)
    plan = plan_for(room, forecast, out)
    count = min(plan.teaching, max(wanted, _QUEUED_QUESTIONS))
    places, checks = learner.choose(now, taken, count, terms.max_risk), None
    are_checks_due = now is not None and not (places or out)
    is_paused = are_checks_due and plan.is_hopeless and not is_hurried
    if now and are_checks_due and not is_paused:
        tell("The teaching is over. The final model is being fitted, and its checks are drawn.")
        checks = _draw_checks(standing, learner, known, now, plan, classes)
    with store.transaction():
        if are_checks_due and (given, terms) != (store.answers(), standing.terms):
            return  # someone has changed their mind meanwhile
        until = len(given) + out + plan.teaching
        store.drop_waiting()
        free = until - store.answered() - sum(store.unanswered(TEACH))
        top = likeliest(now.probabilities[places]) if now else np.empty((len(places), 0), int)
        _add(standing, TEACH, learner.candidates[places[: max(0, free)]], top, classes)
        state = {"attempt": number, "answers": len(given), "has_model": now is not None}
        planned = Planned(plan=plan, terms=terms, until=until, is_paused=is_paused, **state)
        store.put("plan", planned.model_dump())
        store.put("forecast", forecast.model_dump())
        if plan.coverage_now is not None:
            history = dict(store.get("history", [])) | {len(given): plan.coverage_now}
            store.put("history", sorted(history.items()))
        if checks:
            standing.keep(checks.attempt.updated(answers=len(given) + len(checks.rows)))
            store.put_arrays(f"learnt-{number}", checks.learnt._asdict())
            _add(standing, CHECK, checks.rows, checks.likeliest, classes, number)


def forecast_anew(standing: Standing, learner: Learner) -> None:
    """Forecast the next attempt from all answers so far, and ask nothing."""
    store = standing.store
    with store.transaction():
        terms, number, given = standing.terms, len(standing.attempts) + 1, store.answers()
    known = _known(standing, given, terms)[0]
    forecast = _forecast(learner, learner.assess(known), known, known.rows, terms, number)
    store.put("forecast", forecast.model_dump())


def queue_open(standing: Standing, wanted: int) -> None:
    """Queue at least `wanted` questions about inputs that the certified model leaves open."""
    store = standing.store
    with store.transaction():
        store.reopen()
        if (best := standing.best) and store.unanswered(OPEN)[0] < wanted:
            is_open = standing.labels()[1] == OPEN
            is_open[store.rows_given_out()] = False
            rows = np.flatnonzero(is_open)[: max(wanted, _QUEUED_QUESTIONS)]
            _add(
                standing, OPEN, rows, standing.model_answers(best)["likeliest"][rows], best.classes
            )


def _known(
    standing: Standing, answers: Sequence[Question], terms: Terms
) -> tuple[Labels, list[str]]:
    """Return the labels that may teach, and their classes.

    Of the part that is set aside, those are only the checks of earlier attempts.
    """
    pool, given = standing.pool, standing.given(terms)
    rows = np.flatnonzero((given != "") & ~pool.aside)
    rows = np.random.default_rng(0).permutation(rows)  # files come sorted by class
    found = dict(zip(rows.tolist(), given[rows], strict=True))
    found |= {q.row: q.label for q in answers if q.label and (q.attempt or not pool.aside[q.row])}
    written = [pool.no_class if name == NONE_OF_THESE else name for name in found.values()]
    classes = [*terms.classes, NONE_OF_THESE] if NONE_OF_THESE in written else terms.classes
    own: dict[str | None, int] = {name: place for place, name in enumerate(classes)}
    places = [own.get(terms.became(name), NO_LABEL) for name in pool.record.facts.classes]
    labels = pool.target.parsed(written, classes)
    return Labels(np.array(list(found), int), labels, len(classes), np.array(places)), classes


def _forecast(
    learner: Learner,
    now: Assessment | None,
    known: Labels,
    taken: np.ndarray,
    terms: Terms,
    attempt: int,
) -> Forecast:
    labels, classes, free = len(known.rows), len(terms.classes), np.sum(~learner.among(taken))
    forecast = Forecast(attempt=attempt, labels=labels, classes=classes, teachable=free)
    if now is None:
        return forecast
    right = learner.sureness(now.probabilities[:, :classes])  # none of these is never accepted
    doubts = doubt_quantiles(1 - right, learner.counts, now.gain, labels)
    return forecast.updated(doubts=doubts.tolist(), slope=now.slope)


def _draw_checks(
    standing: Standing,
    learner: Learner,
    known: Labels,
    now: Assessment,
    plan: Plan,
    classes: list[str],
) -> Checks:
    """Fix a model, draw inputs that no attempt has used, and choose the surest of them to check.

    Their likeliest classes stand in the classes' own order, which hides the model's choice.
    """
    attempts, pool = standing.attempts, standing.pool
    start = attempts[-1].end if attempts else 0
    drawn = pool.order[start:][: math.ceil(plan.checks / plan.asked)]
    learnt = learner.with_names(known.plus(*learner.self_taught(now)))
    logits = learner.fit(learnt, len(known.rows)).scores(pool.features[drawn])
    confidence = SELECTORS[CHECK_SELECTOR]().score(pool.target.for_selectors(HeadOutputs(logits)))
    asked = np.sort(np.argsort(-confidence, kind="stable")[: plan.checks])
    delta, reserve = standing.next_deltas
    attempt = Attempt(
        number=len(attempts) + 1,
        max_risk=standing.terms.max_risk,
        delta=delta,
        reserve=reserve,
        start=start,
        end=start + len(drawn),
        checks=len(asked),
        classes=classes,
        shut=[name for name in classes if name not in standing.terms.classes],
        people=len(known.rows),
    )
    return Checks(attempt, learnt, drawn[asked], np.sort(likeliest(logits[asked]), axis=1))


def _add(
    standing: Standing,
    kind: str,
    rows: np.ndarray,
    top: np.ndarray,
    classes: list[str],
    attempt: int = 0,
) -> None:
    for row, places in zip(rows.tolist(), top.tolist(), strict=False):
        example = str(standing.pool.names[row])
        standing.store.add(kind, row, example, [classes[place] for place in places], attempt)
