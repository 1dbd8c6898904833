"""What `predict` gives a Python caller."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_selcurr.selection.ranking import FOREIGN

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Answers:
    """The SavedModel's outputs, one row for each input.

    An input so large that the model's arithmetic overflows is foreign, and has NaN probabilities.
    """

    label: np.ndarray
    probabilities: np.ndarray
    confidence: np.ndarray
    accept: np.ndarray
    foreign: np.ndarray

    def __post_init__(self) -> None:
        lost = ~(np.isfinite(self.confidence) & np.isfinite(self.probabilities).all(axis=-1))
        if lost.any():  # a model with no gate does not refuse those itself
            vars(self).update(
                confidence=np.where(lost, FOREIGN, self.confidence),
                accept=self.accept & ~lost,
                foreign=self.foreign | lost,
            )

    def to_frame(self) -> "pd.DataFrame":
        """The columns `label`, its `probability`, `confidence`, `accept` and `foreign`.

        Answers to a pandas object have its index, so that `frame.join(...)` lines them up.
        """
        import pandas as pd  # slow to import

        columns = {
            "label": self.label,
            "probability": self.probabilities.max(axis=1),
            "confidence": self.confidence,
            "accept": self.accept,
            "foreign": self.foreign,
        }
        return pd.DataFrame(columns, index=getattr(self, "_index", None))

    def ranked(self, classes: list[str], top: int) -> tuple[np.ndarray, np.ndarray]:
        """Each input's `top` likeliest classes, from its `label` on, and their probabilities."""
        names = np.array(classes)
        # Two classes can round to one probability, and the label then still comes first.
        ranks = np.where(names == self.label[:, None], -np.inf, -self.probabilities)
        order = np.argsort(ranks, axis=1, kind="stable")[:, :top]
        return names[order], np.take_along_axis(self.probabilities, order, axis=1)

    def indexed_like(self, inputs: Any) -> "Answers":
        if not hasattr(inputs, "iloc"):
            return self
        answers = IndexedAnswers(**vars(self))
        answers._index = inputs.index
        return answers


class IndexedAnswers(Answers):
    """The index is in a slot, so that `vars` and `asdict` give the arrays alone."""

    __slots__ = ("_index",)
    _index: Any
