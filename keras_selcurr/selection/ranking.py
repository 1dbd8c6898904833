"""The risk-coverage curve, and thresholds on it. Tied examples are accepted together."""

import math
from dataclasses import dataclass

import numpy as np

# Finite, since JSON has no infinity.
ACCEPT_ALL = float(np.finfo(np.float32).min)
# The confidence of a foreign input.
FOREIGN = ACCEPT_ALL
ALL_BUT_FOREIGN = ACCEPT_ALL / 2  # A threshold that refuses only those.
ACCEPT_NONE = -ALL_BUT_FOREIGN
# An input near the gate has a confidence below this, and so below any selector's score.
NEAR = -1000.0
_FLOAT32 = np.finfo(np.float32)
# Two float32 softmaxes of the same logits differ by a few units in the last place.
_ROUNDING = 4 * float(_FLOAT32.eps)


@dataclass(frozen=True)
class Curve:
    """The examples and errors at or above each distinct confidence, the highest first."""

    scores: np.ndarray
    accepted: np.ndarray
    errors: np.ndarray

    @classmethod
    def of(cls, confidence: np.ndarray, wrong: np.ndarray) -> "Curve":
        order = np.argsort(confidence)[::-1]
        ranked = confidence[order]
        last = np.flatnonzero(np.append(ranked[:-1] != ranked[1:], True))
        return cls(ranked[last], last + 1, np.cumsum(wrong[order])[last])

    @property
    def coverage(self) -> np.ndarray:
        return self.accepted / self.accepted[-1]

    @property
    def risk(self) -> np.ndarray:
        return self.errors / self.accepted

    @property
    def aurc(self) -> float:
        return float(np.average(self.risk, weights=np.diff(self.accepted, prepend=0)))

    @property
    def e_aurc(self) -> float:
        error = self.risk[-1]
        return float(self.aurc - error - (1 - error) * math.log(1 - error or 1))

    @property
    def augrc(self) -> float:
        silent = np.append(0, self.errors) / self.accepted[-1]
        return float(np.trapezoid(silent, np.append(0, self.coverage)))

    @property
    def auroc(self) -> float | None:
        wrong, right = np.append(0, self.errors), np.append(0, self.accepted - self.errors)
        if not (wrong[-1] and right[-1]):
            return None
        return float(np.trapezoid(right / right[-1], wrong / wrong[-1]))

    def reaching(self, accepted: int | np.ndarray) -> np.ndarray:
        """Return the first point that accepts at least this number of examples."""
        return np.searchsorted(self.accepted, accepted)

    def risk_at(self, coverages: np.ndarray) -> np.ndarray:
        return self.risk[np.searchsorted(self.coverage, coverages - 1e-12)]

    def threshold(self, point: int) -> float:
        """Return a threshold halfway to the next lower score, in the scores' own precision."""
        if point == len(self.scores) - 1:
            # Accept everything, also inputs less confident than any seen so far.
            return ACCEPT_ALL
        return between(self.scores[point + 1], self.scores[point])


def between(below: np.floating, above: np.floating) -> float:
    """Return a threshold that accepts `above` and not `below`, even rounded to float32."""
    middle = above / 2 + below / 2
    with np.errstate(over="ignore"):
        if np.float32(middle) == np.float32(below) < np.float32(above):
            middle = np.nextafter(middle, above)
    return float(middle if middle > below else above)


def as_float32(scores: np.ndarray) -> np.ndarray:
    """Round scores to float32, but hold them as float64 so that a threshold fits between."""
    return np.clip(scores, _FLOAT32.min, _FLOAT32.max).astype(np.float32).astype(np.float64)


def tied_within_rounding(scores: np.ndarray) -> np.ndarray:
    """Tie the scores that another implementation could put in another order, at their lowest."""
    values, places = np.unique(scores, return_inverse=True)
    apart = np.append(True, np.diff(values) > _ROUNDING * np.maximum(1, np.abs(values[1:])))
    return values[apart][np.cumsum(apart) - 1][places]


def centred(threshold: float, scores: np.ndarray, accepted: np.ndarray) -> float:
    """Move the threshold to the middle of the gap between accepted and other scores."""
    if accepted.all():
        return threshold
    return between(scores[~accepted].max(), scores[accepted].min())
