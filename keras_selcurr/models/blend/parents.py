"""Weigh a blend's evidence again for the parents of its classes.

The sum of a ridge's scores below a parent is the very score that it would give the parent, and
tells more of it than the classes' logits do. Within a parent, the classes keep their odds.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from keras_selcurr.arrays import Tensor, softmax
from keras_selcurr.models.blend.problem import Problem
from keras_selcurr.models.blend.weighing import Weights, fit_weights, logarithm

_MIN_CHANCE = 1e-20
_BLEND = "blend"


@dataclass(frozen=True)
class ParentWeights:
    """One level of a hierarchy, where `parents` marks each class's own."""

    parents: np.ndarray
    weights: Weights

    @classmethod
    def fit(
        cls,
        parents: np.ndarray,
        logits: np.ndarray,
        ridges: dict[str, np.ndarray],
        problem: Problem,
    ) -> Self:
        """Fit on the blend's out-of-fold `logits`, and on the scores of its `ridges`."""
        own = problem.relabelled(parents.argmax(axis=1)[problem.labels], parents.shape[1])
        return cls(parents, fit_weights(_evidence(parents, logits, ridges, np), own))

    def __call__(self, logits: Tensor, ridges: dict[str, Tensor], xp: Any) -> Tensor:
        evidence = _evidence(self.parents, logits, ridges, xp)
        return logits + xp.matmul(self.weights.combine(evidence) - evidence[_BLEND], self.parents.T)


def _evidence(
    parents: np.ndarray, logits: Tensor, ridges: dict[str, Tensor], xp: Any
) -> dict[str, Tensor]:
    found = {_BLEND: xp.log(xp.matmul(softmax(logits, xp), parents) + _MIN_CHANCE)}
    for name, scores in ridges.items():
        found[name] = xp.matmul(scores, parents)
        found[f"log {name}"] = logarithm(found[name], xp)
    return found
