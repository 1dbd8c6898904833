"""A certificate whose thresholds, and their order, come from other predictions.

The guide fixes a sequence of rules before the certifying examples are seen. A rule passes if the
overall risk and every class's risk pass their tests, and the walk stops at the first that fails. A
false pass needs the first unsafe rule of the sequence to pass, which has a chance of at most δ. A
poor guide therefore costs coverage, and never the promise.
"""

import numpy as np
from scipy.special import bdtr

from keras_selcurr.errors import NotCertifiedError, listed
from keras_selcurr.progress import warn
from keras_selcurr.selection.eligibility import with_tuning
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.rules import fallback
from keras_selcurr.selection.rules.certificate import (
    GRID,
    acceptable,
    certifying,
    examples_needed,
    last_pass,
    what_would_work,
)
from keras_selcurr.selection.rules.planning import Counts, planned, smoothed
from keras_selcurr.selection.rules.rule import Goal, Rule

# With fewer examples than this, for each that would do with no error, a threshold must accept just
# the right number of them. The unguided procedure can count, and so certifies more.
_FEW = 2.25


def rule(held_out: Predictions, goal: Goal, guide: Predictions | None) -> Rule | None:
    """With no guide, `tune` rows are one. For class risks, a third of the rows become those."""
    if goal.max_risk is None or not goal.guided:
        return None
    named = {name: risk for name, risk in goal.class_risks.items() if risk}
    if guide is None and named:
        held_out = held_out.with_rows(**with_tuning(held_out.rows, len(held_out)))
    if not (guide := guide or held_out.tuning()):
        return None
    examples, certificate = certifying(held_out, goal)
    usable, overall, risks = acceptable(guide, goal), goal.max_risk, list(named.values())
    thresholds = np.append(np.inf, np.maximum(_grid(usable), held_out.loosest))
    expected = smoothed(_counts(usable, len(guide), thresholds, list(named)))
    if not len(candidates := acceptable(examples, goal)):
        return None  # the next rule says why nothing can be certified
    seen = _counts(candidates, len(examples), thresholds, list(named))

    def are_few(risk: float, factor: float = 1) -> bool:
        return not named and factor * len(examples) < _FEW * examples_needed(risk, goal.delta)

    def accepted(risk: float, factor: float) -> float:
        if are_few(risk, factor):
            curve = Curve.of(candidates.confidence, candidates.wrong)
            return fallback.would_accept(curve, goal.delta, risk, factor)
        state = certified_state(expected, seen.grown(factor), [risk, *risks], goal.delta)
        return 0 if state is None else seen.at(state)[0].sum()

    state = None
    if not are_few(overall):
        state = certified_state(expected, seen, [overall, *risks], goal.delta)
    elif accepted(overall, 1):
        return None  # the next rule certifies it
    if state is None and not goal.explained:
        raise NotCertifiedError
    if state is None:
        advice = what_would_work(overall, goal.delta, len(examples), accepted)
        raise NotCertifiedError(advice + " The class risks may be the cause." * bool(named))
    usual, *own = thresholds[state].tolist()
    cuts = {name: cut for name, cut in zip(named, own, strict=True) if cut < np.inf}
    if goal.explained:
        _warn_of_idle({n: named[n] for n in named if n not in cuts}, examples, goal.delta)
    if len(goal.class_risks) == len(examples.classes):  # no answer takes the usual threshold
        usual = min(cuts.values())
    by_class = {name: cuts.get(name) for name in goal.class_risks}
    return Rule(usual, None, certificate, by_class, len(guide))


def certified_state(
    guide: Counts, seen: Counts, risks: list[float], delta: float
) -> np.ndarray | None:
    """The last that passes. `risks` has the overall risk, and then each named class's."""
    states, shares = planned(guide, seen.examples, risks, delta)
    accepted, errors = seen.at(states)
    p_values = _p_values(errors.sum(axis=1), accepted.sum(axis=1), risks[0])
    by_class = _p_values(errors[:, 1:], accepted[:, 1:], np.array(risks[1:]))
    # A class that is not automated cannot break its promise.
    worst = by_class.max(axis=1, where=states[:, 1:] > 0, initial=0)
    last = last_pass(np.maximum(p_values, worst), delta * shares)
    return None if last is None else states[last]


def _p_values(errors: np.ndarray, accepted: np.ndarray, risk: float | np.ndarray) -> np.ndarray:
    return np.where(accepted > 0, bdtr(errors, accepted, risk), 1)


def _grid(guide: Predictions) -> list[float]:
    """From strict to loose."""
    if not len(guide):
        return [guide.loosest]
    curve = Curve.of(guide.confidence, guide.wrong)
    points = np.unique(curve.reaching(np.ceil(GRID * len(guide) - 1e-9)))
    return [curve.threshold(point) for point in points]


def _counts(p: Predictions, examples: int, thresholds: np.ndarray, named: list[str]) -> Counts:
    part_of = {name: part for part, name in enumerate(named, 1)}
    parts = np.array([part_of.get(name, 0) for name in p.classes])[p.predicted]
    first = np.searchsorted(-thresholds.astype(p.confidence.dtype), -p.confidence)
    tally = np.zeros((2, len(named) + 1, len(thresholds) + 1), int)
    np.add.at(tally[0], (parts, first), 1)
    np.add.at(tally[1], (parts, first), p.wrong)
    accepted, errors = tally.cumsum(axis=2)[:, :, :-1]
    return Counts(accepted, errors, examples)


def _warn_of_idle(risks: dict[str, float], p: Predictions, delta: float) -> None:
    def described(name: str, risk: float) -> str:
        wrong = p.wrong[p.predicted == p.classes.index(name)]
        return (
            f"{name} ({len(wrong):,} answers, {wrong.sum():,} of them wrong, where {100 * risk:g}% "
            f"takes {examples_needed(risk, delta):,} with no error)"
        )

    if idle := [described(*pair) for pair in risks.items()]:
        warn(
            f"Nothing is accepted as {listed(idle, 3)}, as that risk cannot be certified. Add "
            "examples of the class, or allow it a higher risk."
        )
