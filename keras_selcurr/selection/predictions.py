"""A model's outputs on labelled examples."""

import dataclasses
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from keras_selcurr.errors import InputError, listed
from keras_selcurr.selection.ranking import ACCEPT_ALL, ALL_BUT_FOREIGN
from keras_selcurr.selection.selectors import AUTO, best_selector

# The selector of predictions that come with a confidence of their own.
GIVEN = "confidence"


@dataclass(frozen=True)
class Predictions:
    """`logits` and `probabilities` are temperature-scaled; `confidence` is `selector`'s score.

    `rows` holds further arrays with one value an example: `examples` (names), those of
    `Marks`, the masks of `assign_roles`, the mask `spent`, and `score_NAME` for each selector.
    A model with a gate adds `foreign`, and `g_accepts` if it has a selection head.
    `given` names the arrays that a file held, where the others were computed from them.
    """

    classes: list[str]
    labels: np.ndarray
    logits: np.ndarray
    probabilities: np.ndarray
    confidence: np.ndarray
    temperature: float = 1.0
    rows: dict[str, np.ndarray] = field(default_factory=dict)
    given: frozenset[str] = frozenset()
    selector: str = GIVEN

    @classmethod
    def from_logits(
        cls,
        classes: list[str],
        labels: np.ndarray,
        logits: np.ndarray,
        confidence: np.ndarray | None = None,
        **rest: Any,
    ) -> "Predictions":
        probabilities = softmax(logits.astype(np.float64), axis=1)
        if confidence is None:
            confidence = probabilities.max(axis=1)
        return cls(classes, labels, logits, probabilities, confidence, **rest)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def predicted(self) -> np.ndarray:
        return self.logits.argmax(axis=1)

    @cached_property
    def wrong(self) -> np.ndarray:
        return self.predicted != self.labels

    @property
    def foreign(self) -> np.ndarray:
        return self.rows.get("foreign", np.zeros(len(self), bool))

    @property
    def loosest(self) -> float:
        """The lowest threshold that still refuses whatever the model's gate does."""
        return ALL_BUT_FOREIGN if "foreign" in self.rows else ACCEPT_ALL

    @property
    def scores(self) -> dict[str, np.ndarray]:
        return {k.removeprefix("score_"): v for k, v in self.rows.items() if k.startswith("score_")}

    def by(self, selector: str) -> "Predictions":
        """Ranked by a selector's score. `auto` chooses the selector on the `tune` rows."""
        if selector == AUTO:
            tune = self.take(self.rows["tune"])
            selector = best_selector(tune.scores, tune.wrong)
        if selector not in self.scores:
            raise InputError(
                f"These predictions have no {selector} score. Choose from auto, "
                f"{listed(self.scores)}."
            )
        return dataclasses.replace(self, confidence=self.scores[selector], selector=selector)

    def ranked_by(self, confidence: np.ndarray) -> "Predictions":
        return dataclasses.replace(self, confidence=confidence)

    def with_rows(self, **rows: np.ndarray) -> "Predictions":
        return dataclasses.replace(self, rows=self.rows | rows)

    def take(self, which: np.ndarray) -> "Predictions":
        return Predictions(
            self.classes,
            self.labels[which],
            self.logits[which],
            self.probabilities[which],
            self.confidence[which],
            self.temperature,
            {name: values[which] for name, values in self.rows.items()},
            self.given,
            self.selector,
        )

    def sample(self) -> "Predictions":
        """The examples that stand for the data, without those held out only for being copies."""
        return self.take(~self.rows["surplus"]) if np.any(self.rows.get("surplus", False)) else self

    def certifying(self) -> "Predictions":
        """The examples that may count in a certificate: all, where there is no mask."""
        return self.take(self.rows["certify"]) if "certify" in self.rows else self

    def unspent(self) -> "Predictions":
        """The examples that no calibration has used."""
        return self.take(~self.rows["spent"]) if "spent" in self.rows else self
