"""The loosest rule whose true risks are within a goal's, with probability 1 − δ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from keras_selcurr.privacy import MIN_ROWS
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import Curve
from keras_selcurr.selection.records import Projection, Promise, RepeatedInput
from keras_selcurr.selection.rules.misses import raised_by_misses
from keras_selcurr.selection.rules.procedure import (
    NONE,
    PLANNED_STARTS,
    STARTS,
    accepted_at,
    loosest_places,
    risk_bounds,
    segment_size,
)
from keras_selcurr.selection.rules.rule import Goal, Rule

# A forecast multiplies the number of examples by each of these.
_FACTORS = 1.1 ** np.arange(1, 120)
_MAX_FORECAST_THRESHOLDS = 400
# More examples are suggested only if they gain enough coverage without being too many.
_MIN_COVERAGE_GAIN = 0.05
_MAX_FACTOR = 5
# A repeated input is named if it makes this number and this share of the held-out mistakes.
_MIN_MISTAKES = 8
_MIN_MISTAKE_SHARE = 0.1


@dataclass(frozen=True)
class ThresholdCounts:
    """What held-out predictions show at every threshold, for any overall risk.

    `counts` is as for `loosest_places`. Its samples are the rows as they were drawn and, where that
    differs, the distinct inputs among them. `drawn` is the size of the first, with what no
    threshold can accept. The tests share `delta` at their `starts`, and may pass only the
    thresholds before `end`. `segments` has the size of each, in the order of their counts.

    Where a limit on misses binds, a threshold for all answers must stop early. The rule may instead
    come from the counts of what is left once the answers that can miss are `raised` to `floors`.
    """

    held_out: Predictions
    goal: Goal
    curve: Curve
    counts: np.ndarray
    drawn: int
    examples: int
    delta: float
    starts: Sequence[float]
    segments: dict[str, int]
    end: int | None = None
    floors: np.ndarray | None = None
    raised: "ThresholdCounts | None" = None

    @classmethod
    def of(cls, held_out: Predictions, goal: Goal) -> Self:
        p, drawn, distinct = held_out, held_out.roles.drawn, held_out.roles.certify
        samples = [drawn] if np.array_equal(drawn, distinct) else [drawn, distinct]
        # Foreign inputs, unchecked ones and the classes that are never automated are fixed before
        # any label is seen, so the rest is a fair sample of the inputs that can be accepted.
        never = [place for place, name in enumerate(p.classes) if goal.class_risks.get(name) == 0]
        is_open = (drawn | distinct) & ~p.foreign & (p.confidence >= p.floor)
        if never:
            is_open &= ~np.isin(p.predicted, never)
        own = cls._among(p, goal, samples, is_open, goal.risk_delta)
        if not (misses := raised_by_misses(p, goal, samples, is_open)):
            return own
        is_left = is_open & (p.confidence >= misses.floors[p.predicted])
        raised = replace(cls._among(p, goal, samples, is_left, misses.delta), floors=misses.floors)
        return replace(own, end=int(np.sum(own.curve.scores > misses.above)), raised=raised)

    @classmethod
    def _among(
        cls,
        p: Predictions,
        goal: Goal,
        samples: list[np.ndarray],
        is_open: np.ndarray,
        delta: float,
    ) -> Self:
        steps = p.decision.steps(p.logits, p.confidence, p.labels)
        kept = is_open[steps.rows] & (steps.scores >= p.floor)
        rows, scores, *changes = (values[kept] for values in steps)
        scores, places = np.unique(-scores, return_inverse=True)
        cells = places.copy()
        shape = len(goal.tested_risks) + 1, max(1, len(scores))
        for part, name in enumerate(goal.tested_risks, 1):
            cells[p.predicted[rows] == p.classes.index(name)] += part * shape[1]

        def tally(change: np.ndarray) -> np.ndarray:
            sums = np.bincount(cells, change, math.prod(shape)).astype(int)
            return sums.reshape(shape).cumsum(axis=1)

        counts = np.array([np.stack([tally(c * s[rows]) for c in changes], 1) for s in samples])
        curve = Curve(-scores, *counts[0].sum(axis=0))
        checked = samples[-1] if p.unasked is None else samples[-1] & ~p.unasked
        starts: Sequence[float] = STARTS if p.unasked is None else PLANNED_STARTS
        starts = p.decision.input_shares(starts, tally(samples[0][rows]).sum(0), curve.accepted)
        sizes = int(samples[0].sum()), int(checked.sum())
        segments = {}
        for name in () if p.segments is None else np.unique(p.segments).tolist():
            members = [sample & (p.segments == name) for sample in samples]
            own = [[np.bincount(places, c * m[rows], shape[1]) for c in changes] for m in members]
            counts = np.concatenate([counts, np.cumsum(own, -1, dtype=int)[:, None]], axis=1)
            segments[name] = int(members[-1].sum())
        return cls(p, goal, curve, counts, *sizes, delta, starts, segments)

    def certified(self, max_risk: float) -> Rule | None:
        own = self._rule(self._places(self.counts, max_risk, self.end), max_risk)
        rules = filter(None, [own, self.raised.certified(max_risk) if self.raised else None])
        return max(rules, key=self._accepted, default=None)

    def bounded(self, max_risk: float) -> Rule | None:
        """Return the loosest rule whose bound keeps an overall risk that was chosen afterwards."""
        places = [place for place, (bound, _) in self.bounds.items() if bound <= max_risk]
        return self._rule(np.array([max(places, default=NONE)]), max_risk)

    @cached_property
    def bounds(self) -> dict[int, tuple[float, float]]:
        """A bound on the overall risk, and the coverage, at the places of a few thresholds."""
        accepted, errors = self.counts[:, 0].swapaxes(0, 1)
        found = risk_bounds(accepted, errors, self.delta).items()
        return {place: (bound, accepted[0, place] / max(1, self.drawn)) for place, bound in found}

    def projection(self, max_risk: float, rule: Rule | None) -> Projection | None:
        """Find how many more examples would gain much over the `rule` that is certified now."""
        if self.raised:
            return self.raised.projection(max_risk, rule)
        kept, counts = self._thinned
        now = self._accepted(rule) + _MIN_COVERAGE_GAIN * self.drawn if rule else 1

        def gaining(factor: float) -> np.ndarray | None:
            places = self._places(np.ceil(counts * factor).astype(int), max_risk)
            return places if accepted_at(counts, places) >= now else None

        factors = _FACTORS[_FACTORS <= _MAX_FACTOR] if rule else _FACTORS
        for factor in factors if gaining(factors[-1]) is not None else ():
            if (places := gaining(factor)) is not None:
                better = self._rule(np.where(places == NONE, NONE, kept[places]), max_risk)
                assert better is not None
                more = _rounded_up(self.examples * (factor - 1))
                return Projection(
                    examples=more,
                    threshold=better.threshold,
                    class_thresholds=better.class_thresholds,
                    coverage=self._accepted(better) / self.drawn,
                )
        return None

    def advice(self, max_risk: float) -> str:
        """Say what would work, where `max_risk` cannot be certified."""
        if not len(self.curve.scores):
            return f"All are foreign, or {self.held_out.decision.never_accepted}."
        advice = []
        larger = (float(f"{max_risk * 1.05**step:.2g}") for step in range(1, 600))
        for risk in dict.fromkeys(risk for risk in larger if max_risk < risk < 1):
            # Fewer thresholds are quicker to try, and pass more readily.
            is_near = self._places(self._thinned[1], risk).max() != NONE
            if is_near and (rule := self.certified(risk)):
                share = self._accepted(rule) / self.drawn
                advice.append(f"--max-risk {risk:g} would accept {share:.1%}.")
                break
        if projection := self.projection(max_risk, None):
            outlook = describe_projection(projection)
        else:
            outlook = "more examples would not do: the model must improve"
        advice.append(f"At the error rates seen, {outlook}.")
        if self.goal.tested_risks:
            advice.append("The class risks may be the cause.")
        if self.raised:
            advice.append("The limit on misses may be the cause.")
        if self.segments:
            advice.append(self._describe_segments(max_risk))
        if repeated := repeated_input(self.held_out):
            advice.append(describe_repeated(repeated))
        return " ".join(advice)

    @cached_property
    def _thinned(self) -> tuple[np.ndarray, np.ndarray]:
        last = self.counts.shape[-1] - 1
        kept = np.unique(np.linspace(0, last, _MAX_FORECAST_THRESHOLDS).round().astype(int))
        return kept, self.counts[..., kept]

    def _places(self, counts: np.ndarray, max_risk: float, end: int | None = None) -> np.ndarray:
        risks = list(self.goal.tested_risks.values())
        if self.segments:
            covered = self._covered(max_risk)
            if not covered:
                return np.full(1 + len(risks), NONE)
            counts = counts[:, [True] * (1 + len(risks)) + [n in covered for n in self.segments]]
        return loosest_places(counts, max_risk, risks, self.delta, self.starts, end)

    def _covered(self, max_risk: float) -> list[str]:
        """Return the segments that are large enough for a promise. No label decides that."""
        needed = segment_size(max_risk, self.goal.risk_delta)
        return [name for name, size in self.segments.items() if size >= needed]

    def _describe_segments(self, max_risk: float) -> str:
        if not (covered := self._covered(max_risk)):
            needed = segment_size(max_risk, self.goal.risk_delta)
            return f"No segment has the {needed:,} certifying examples that each needs."
        p = self.held_out
        worst = max(covered, key=lambda name: p.wrong[p.segments == name].mean())
        return f"The risk must hold in every segment, and the model errs most in {worst}."

    def _accepted(self, rule: Rule) -> int:
        return int(np.sum(rule.accepts(self.held_out) & self.held_out.roles.drawn))

    def _rule(self, places: np.ndarray, max_risk: float) -> Rule | None:
        if places.max() == NONE:
            return None
        p, goal = self.held_out, self.goal
        usual, *own = [
            None if place == NONE else max(self.curve.threshold(place), p.floor)
            for place in places.tolist()
        ]
        cuts = dict.fromkeys(p.classes, usual) | dict.fromkeys(goal.class_risks)
        cuts |= dict(zip(goal.tested_risks, own, strict=True))
        if self.floors is not None:
            usual = _at_least(usual, self.floors.max())
            cuts = dict(zip(cuts, map(_at_least, cuts.values(), self.floors), strict=True))
        if not (opened := [cut for cut in cuts.values() if cut is not None]):
            return None
        # Where the other answers cannot be certified, each of their classes is shut by name.
        by_class = {
            name: cut
            for name, cut in cuts.items()
            if usual is None or cut != usual or name in goal.class_risks
        }
        promise = Promise(max_risk=max_risk, delta=goal.delta, examples=self.examples)
        if p.roles.grouped.any():
            promise = promise.updated(unit="group")
        if goal.class_risks:
            promise = promise.updated(class_risks=goal.class_risks)
        if goal.max_misses:
            promise = promise.updated(max_misses=goal.max_misses)
        if p.decision.accept:
            promise = promise.updated(accept=p.decision.accept)
        if covered := self._covered(max_risk):
            # An export has these names, so it must not have one that only a few rows do.
            small = [
                n for n, size in self.segments.items() if n not in covered and size >= MIN_ROWS
            ]
            promise = promise.updated(segments=covered, small_segments=small)
        return Rule(min(opened) if usual is None else usual, None, promise, by_class)


def _at_least(cut: float | None, floor: float) -> float | None:
    return None if cut is None or floor == np.inf else max(cut, float(floor))


def refusal(max_risk: float, delta: float, examples: int) -> str:
    return (
        f"No threshold can be certified at {100 * max_risk:g}% risk with {100 * (1 - delta):g}% "
        f"confidence from {examples:,} examples."
    )


def describe_projection(more: Projection) -> str:
    return f"about {more.examples:,} more held-out labels would automate {more.coverage:.0%}"


def _rounded_up(count: float) -> int:
    """Round up to two significant digits."""
    unit = 10 ** max(0, math.floor(math.log10(max(count, 1))) - 1)
    return math.ceil(count / unit) * unit


def repeated_input(held_out: Predictions) -> RepeatedInput | None:
    """Find an input that comes so often, and is so often wrong, that it decides the certificate."""
    p = held_out.take(held_out.roles.drawn)
    if p.names is None or not p.hashes.copies.any():
        return None
    _, firsts, sets = np.unique(p.hashes.copies, return_index=True, return_inverse=True)
    mistakes = np.bincount(sets, p.wrong)
    if mistakes.max() < max(_MIN_MISTAKES, _MIN_MISTAKE_SHARE * mistakes.sum()):
        return None
    worst = mistakes.argmax()
    return RepeatedInput(
        example=str(p.names[firsts[worst]]),
        copies=np.sum(sets == worst),
        wrong=mistakes[worst],
        examples=len(p),
    )


def describe_repeated(found: RepeatedInput) -> str:
    return (
        f"One input, example {found.example}, stands {found.copies:,} times among "
        f"{found.examples:,} held-out examples, and the model is wrong on {found.wrong:,} of "
        "those. If it has no one right label, send it to a person and leave it out of the data."
    )
