"""The order in which a guided certificate tries its rules.

Nothing here sees a certifying example, so any order is valid: a good one certifies more. Answers
fall into parts: the first has the classes with no risk of their own, and each other part one named
class. A *state* gives each part a place among the thresholds, where place 0 accepts nothing.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrin, expit, log_ndtr, logit, ndtri

# The start has the highest chance of a pass, times its coverage to this power. A named class has
# a smaller one, as it can be added after the start, when a failure no longer loses everything.
_POWER, _CLASS_POWER = 0.25, 0.02
# This share of δ goes to a safer start before it, if one is so likely to pass on that share.
_RESERVE, _SAFE = 0.1, math.log(0.9)
_MOST_PLANNED = 20_000  # more examples hardly move the start
_HOPELESS = -30.0
# The curve's weight beside the errors themselves, and a prior on its intercept and slope.
_SMOOTH, _USUAL_CURVE, _PRECISION = 0.75, np.array([-3.0, 1.0]), np.diag([0.01, 2.0])
_DEVIATIONS = ndtri((np.arange(9) + 0.5) / 9)[:, None]


@dataclass(frozen=True)
class Counts:
    """How many of the `examples` are accepted, and wrong too, by `[part, threshold]`."""

    accepted: np.ndarray
    errors: np.ndarray
    examples: int

    def at(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = np.arange(len(self.accepted))
        return self.accepted[parts, states], self.errors[parts, states]

    def grown(self, factor: float) -> "Counts":
        accepted, errors = np.ceil(np.stack([self.accepted, self.errors]) * factor).astype(int)
        return Counts(accepted, errors, math.ceil(self.examples * factor))


def smoothed(guide: Counts) -> Counts:
    """With errors that mostly follow a logistic curve in the rank, at each part's own level.

    Otherwise the plan would start just before whichever error the guide happens to have.
    """
    new = np.diff(guide.accepted, prepend=0)
    sizes, errors = new.sum(axis=0), np.diff(guide.errors.sum(axis=0), prepend=0)
    ranks = (np.cumsum(sizes) - sizes / 2) / max(1, sizes.sum())
    x, w = np.column_stack([np.ones(len(ranks)), logit(0.05 + 0.9 * ranks)]), _USUAL_CURVE
    for _ in range(12):  # Newton's method
        p = expit(x @ w)
        gradient = x.T @ (errors - sizes * p) - _PRECISION @ (w - _USUAL_CURVE)
        w = w + np.linalg.solve(x.T * (sizes * p * (1 - p)) @ x + _PRECISION, gradient).clip(-1, 1)
    curves = np.cumsum(new * expit(x @ w), axis=1)
    curves = np.minimum(curves * (guide.errors[:, -1:] + 1) / (curves[:, -1:] + 1), guide.accepted)
    return Counts(guide.accepted, _SMOOTH * curves + (1 - _SMOOTH) * guide.errors, guide.examples)


def planned(
    guide: Counts, examples: int, risks: list[float], delta: float
) -> tuple[np.ndarray, np.ndarray]:
    """The states to try on so many examples, and the share of δ that joins at each."""
    planner = _Planner(guide, min(examples, _MOST_PLANNED), risks, delta)
    start = planner.start()
    safer = planner.safer(start)
    states = np.array([*safer, start, *planner.onward(start)])
    shares = np.zeros(len(states))
    shares[0], shares[len(safer)] = _RESERVE, 1 - _RESERVE * bool(safer)
    return states, shares


class _Planner:
    """Its chances are logarithms. A *move* puts one part at another place."""

    def __init__(self, guide: Counts, examples: int, risks: list[float], delta: float) -> None:
        self.guide, self.examples, self.risk, self.delta = guide, examples, risks[0], delta
        self.own = np.zeros(guide.accepted.shape)
        for part, risk in enumerate(risks[1:], 1):
            counts = guide.accepted[part, 1:], guide.errors[part, 1:]
            self.own[part, 1:] = self._chance(*counts, risk, delta)
        is_move = (np.diff(guide.accepted, prepend=-1) > 0) & (self.own > _HOPELESS)
        is_move[:, -1] = self.own[:, -1] > _HOPELESS  # below all of the part's examples
        is_move[0, :2] = False, True
        self.parts, self.places = np.nonzero(is_move)

    def start(self) -> np.ndarray:
        """The better of two climbs: from no named class, and from each at its safest."""
        safest = 1 + self.own[:, 1:].argmax(axis=1)
        if len(safest) == 1:  # with no named class, the two are the same
            return self._climb(safest)[1]
        climbs = [self._climb(_unnamed(1, len(safest))), self._climb(safest)]
        return max(climbs, key=lambda climb: climb[0])[1]

    def safer(self, start: np.ndarray) -> list[np.ndarray]:
        """Stricter states with no named class, which rescue something if the guide flatters."""
        counts = self.guide.accepted[0, : start[0]], self.guide.errors[0, : start[0]]
        chances = self._chance(*counts, self.risk, _RESERVE * self.delta)
        safe = np.flatnonzero(chances >= _SAFE)
        # With room to spare, as changed data may have fewer examples at the top.
        first = min(chances.argmax(), 2 * safe.min(initial=start[0]))
        return [_unnamed(place, len(start)) for place in safe[safe >= first]]

    def onward(self, state: np.ndarray) -> Iterator[np.ndarray]:
        """Always by the move that accepts the most for the chance that it gives up."""
        while (ahead := np.flatnonzero(self.places > state[self.parts])).size:
            accepted, chances = self._moves(state)
            here = np.flatnonzero(self.places == state[self.parts])[0]
            costs = np.maximum(chances[here] - chances[ahead], 1e-6)
            best = ahead[np.argmax((accepted[ahead] - accepted[here]) / costs)]
            part, place = self.parts[best], self.places[best]
            between = ahead[(self.parts[ahead] == part) & (ahead <= best)]
            # A class comes in at a leap, as its first few answers could not pass.
            for step in self.places[between] if state[part] else [place]:
                state = state.copy()
                state[part] = step
                yield state

    def _climb(self, state: np.ndarray) -> tuple[float, np.ndarray]:
        state = state.copy()
        for _ in range(3):
            before = state.copy()
            for part in np.unique(self.parts):
                moves = np.flatnonzero(self.parts == part)
                accepted, chances = self._moves(state, moves)
                worth = chances + (_CLASS_POWER if part else _POWER) * np.log(accepted + 0.5)
                state[part], chance = self.places[moves[worth.argmax()]], chances[worth.argmax()]
            if (state == before).all():
                break
        return chance, state

    def _moves(
        self, state: np.ndarray, moves: np.ndarray | slice = slice(None)
    ) -> tuple[np.ndarray, np.ndarray]:
        """After each move, the guide's examples accepted, and the chance that every test passes."""
        parts, places = self.parts[moves], self.places[moves]

        def total(table: np.ndarray) -> np.ndarray:
            now = table[np.arange(len(state)), state]
            return now.sum() - now[parts] + table[parts, places]

        accepted, errors = total(self.guide.accepted), total(self.guide.errors)
        return accepted, total(self.own) + self._chance(accepted, errors, self.risk, self.delta)

    def _chance(
        self, accepted: np.ndarray, errors: np.ndarray, risk: float, level: float
    ) -> np.ndarray:
        """That a test passes, as far as the guide can tell."""
        # The number accepted is random too, and decides whether a pass is possible at all.
        share, size = accepted / self.guide.examples, self.examples
        spread = np.sqrt(share * (1 - share) * size * (1 + size / self.guide.examples))
        counts = np.clip(np.round(share * size + _DEVIATIONS * spread), 0, size)
        allowed = np.searchsorted(_needed(risk, level, size), counts, "right") - 1
        # The errors are beta-binomial under Jeffreys' prior. Their distribution compares two beta
        # variables, and the cube root of their odds ratio is nearly normal (Paulson 1942).
        a, b = errors + 0.5, accepted - errors + 0.5
        c, d = np.maximum(allowed, 0) + 1, counts - allowed
        root = np.cbrt(c / d * b / a)
        variance = (1 / a + root**2 / c + root * (1 / b + 1 / d)) / 9
        chances = log_ndtr((root * (1 - 1 / (9 * c)) - (1 - 1 / (9 * a))) / np.sqrt(variance))
        chances = np.where(allowed < 0, 2 * _HOPELESS, chances)
        return np.log1p(np.maximum(np.expm1(chances).mean(axis=0), -1 + 1e-15))


def _unnamed(place: int, parts: int) -> np.ndarray:
    """The state that accepts no named class."""
    return np.pad([place], (0, parts - 1))


@functools.lru_cache(64)
def _needed(risk: float, level: float, most: int) -> np.ndarray:
    """The fewest accepted examples that pass with 0, 1, 2 and more errors."""
    return np.ceil(bdtrin(np.arange(risk * most + 1), level, risk))
