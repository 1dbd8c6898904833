"""What a predictor gives for a batch of inputs, and what a predictor is."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

Array = Any


@dataclass(frozen=True)
class Outputs:
    """The arrays belong to `xp`, NumPy or `keras.ops`, so statistics and exports share formulas.

    A network also has `features`, the function `classify` from those to unscaled logits, and, with
    a selection head, `select` from those to its logit. As they are functions, an export holds only
    the heads that its selectors call. `statistics` describe the raw inputs, for a gate.
    """

    logits: Array
    features: Array = None
    classify: Callable[[Array], Array] | None = None
    select: Callable[[Array], Array] | None = None
    xp: Any = np
    statistics: Array = None

    def tempered(self, temperature: float) -> "Outputs":
        return replace(self, logits=self.logits / temperature)


def probabilities_of(logits: Array, xp: Any) -> Array:
    odds = xp.exp(logits - xp.max(logits, axis=-1, keepdims=True))
    return odds / xp.sum(odds, axis=-1, keepdims=True)


def joined(batches: Sequence[Outputs], rows: np.ndarray) -> Outputs:
    """Some rows of all the batches, in NumPy."""
    arrays = {
        name: np.concatenate([getattr(batch, name) for batch in batches])[rows]
        for name in ("logits", "features", "statistics")
        if getattr(batches[0], name) is not None
    }
    return replace(batches[0], xp=np, **arrays)


class Predictor(Protocol):
    @property
    def classes(self) -> list[str]: ...

    def outputs(self, inputs: Any, stage: str) -> Iterable[Outputs]:
        """A batch at a time. `stage` names the work in the progress bar."""
