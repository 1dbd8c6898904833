"""An input's strangeness, and what that does to its confidence."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from keras_selcurr.selection.gating.distance import Distance
from keras_selcurr.selection.outputs import Array, Outputs
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.ranking import FOREIGN

# Below any selector's score.
NEAR = -1000.0


@dataclass(frozen=True)
class Gate:
    """The strangeness is `weights` times the distance, the top logit and 1.

    Above 1 an input is foreign, as it is if one of its statistics is above its limit. From 0 to 1
    it is *near* the gate: not refused, but the last to be accepted.
    """

    share: float
    distance: Distance
    weights: np.ndarray
    limits: np.ndarray

    def arrays(self) -> dict[str, Any]:
        own = {"share": self.share, "weights": self.weights, "limits": self.limits}
        return own | vars(self.distance)

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        distance = Distance(arrays["basis"], arrays["centres"], arrays["offsets"])
        return cls(float(arrays["share"]), distance, arrays["weights"], arrays["limits"])

    def strangeness(self, outputs: Outputs) -> Array:
        return self.weighed(self.distance(outputs.features, outputs.xp), outputs)

    def weighed(self, distance: Array, outputs: Outputs) -> Array:
        xp, (a, b, c) = outputs.xp, self.weights.tolist()
        if a or b:
            strangeness = a * distance + b * top_logit(outputs) + c
        else:  # LiteRT's converter would fold that sum into a constant with no rows
            strangeness = xp.full_like(distance, c)
        if outputs.statistics is None:
            return strangeness
        return xp.where(xp.all(outputs.statistics <= self.limits, axis=-1), strangeness, np.inf)

    def at_boundary(self, outputs: Outputs, margin: float) -> np.ndarray:
        """Whether a change by the share `margin` could move each input across the gate."""
        strangeness = np.asarray(self.strangeness(outputs))
        is_close = np.minimum(np.abs(strangeness), np.abs(strangeness - 1)) <= margin
        if outputs.statistics is None:
            return is_close
        # A statistic comes from the raw input, so it has passed through far less arithmetic.
        return is_close | np.isclose(outputs.statistics, self.limits, margin / 10, 0).any(axis=-1)


def top_logit(outputs: Outputs) -> Array:
    return outputs.xp.max(outputs.logits, axis=-1) - outputs.xp.mean(outputs.logits, axis=-1)


def is_foreign(strangeness: Array, xp: Any) -> Array:
    return xp.logical_not(strangeness <= 1)  # as it is where numbers overflow to NaN


def gated(confidence: Array, strangeness: Array, xp: Any) -> Array:
    confidence = xp.where(strangeness > 0, NEAR - strangeness, confidence)
    return xp.where(is_foreign(strangeness, xp), FOREIGN, confidence)


def behind_gate(p: Predictions, strangeness: np.ndarray) -> Predictions:
    """With every selector's score as the gate leaves it."""
    rows = {f"score_{name}": gated(score, strangeness, np) for name, score in p.scores.items()}
    if "head" in p.scores:
        rows["g_accepts"] = p.scores["head"] >= 0
    p = p.with_rows(**rows, foreign=is_foreign(strangeness, np))
    return replace(p, confidence=gated(p.confidence, strangeness, np))
