"""A model's outputs on labelled examples."""

import dataclasses
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from keras_selcurr.arrays import Arrays
from keras_selcurr.errors import InputError, listed
from keras_selcurr.selection.decisions import Decision
from keras_selcurr.selection.ranking import ACCEPT_ALL, ALL_BUT_FOREIGN, FOREIGN
from keras_selcurr.selection.roles import HASH_ARRAYS, NO_HASHES, ExampleHashes, Roles
from keras_selcurr.selection.selectors import AUTO, best_selector
from keras_selcurr.selection.targets import Target

# The selector of predictions that come with a confidence of their own.
GIVEN = "confidence"
# In `given`, for a file that has each answer and its confidence, but no probabilities.
ANSWERS_ALONE = "predictions"
_NO_ROLES = Roles.from_arrays({}, 0)
_SCORE = "score_"
_UNGATED = "ungated_"
# The optional arrays with one value an example: their names in files, and their fields.
_OPTIONAL = {
    "examples": "names",
    "spent": "spent",
    "times": "times",
    "segments": "segments",
    "unasked": "unasked",
    "foreign": "refused",
    "g_accepts": "head_accepts",
    "training_rows": "training_rows",
    "doubt": "doubt",
    "suggested": "suggested",
}
MASK_ARRAYS = (*vars(_NO_ROLES), "spent", "unasked", "foreign", "g_accepts")


@dataclass(frozen=True)
class Predictions:
    """A model's outputs on labelled examples, and what is known of those examples.

    `logits` and `probabilities` are temperature-scaled. `scores` has each selector's score, and
    `confidence` is that of `selector`. `given` names the arrays that a file held, where the others
    were computed from them. Unless `roles` says otherwise, every example may certify.
    """

    classes: list[str]
    labels: np.ndarray
    logits: np.ndarray
    probabilities: np.ndarray
    confidence: np.ndarray
    temperature: float = 1.0
    decision: Decision = Decision()
    given: frozenset[str] = frozenset()
    selector: str = GIVEN
    scores: Arrays = field(default_factory=dict)
    names: np.ndarray | None = None
    hashes: ExampleHashes = NO_HASHES
    roles: Roles = _NO_ROLES
    times: np.ndarray | None = None
    segments: np.ndarray | None = None
    # The test examples that have since helped to set a threshold.
    spent: np.ndarray | None = None
    # Of a labelling project: those that were too unsure to check. Their labels are stand-ins.
    unasked: np.ndarray | None = None
    # With a gate: what it refuses, what the selection head alone would accept, and the scores and
    # signs of a foreign input from before the gate, with which it can be moved.
    ungated: Arrays = field(default_factory=dict)
    refused: np.ndarray | None = None
    head_accepts: np.ndarray | None = None
    # Out of fold: each example's row in training, its label's doubt, and the likeliest class.
    training_rows: np.ndarray | None = None
    doubt: np.ndarray | None = None
    suggested: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.hashes is NO_HASHES:
            vars(self)["hashes"] = ExampleHashes.from_arrays({}, len(self))
        if self.roles is _NO_ROLES:
            vars(self)["roles"] = Roles.from_arrays({}, len(self))

    @classmethod
    def from_logits(
        cls,
        classes: list[str],
        labels: np.ndarray,
        logits: np.ndarray,
        confidence: np.ndarray | None = None,
        decision: Decision | None = None,
        **rest: Any,
    ) -> "Predictions":
        decision = decision or Decision()
        probabilities = decision.target.probabilities(logits.astype(np.float64))
        if confidence is None:
            confidence = decision.target.chance(probabilities, decision.answers(logits))
        return cls(classes, labels, logits, probabilities, confidence, decision=decision, **rest)

    def arrays(self) -> dict[str, Any]:
        """Return the arrays of a predictions file."""
        optional = {name: getattr(self, key) for name, key in _OPTIONAL.items()}
        return {
            "classes": np.array(self.classes),
            "labels": self.labels,
            "logits": self.logits,
            "probabilities": self.probabilities.astype(np.float32),
            "confidence": self.confidence,
            "temperature": self.temperature,
            **{_SCORE + name: score for name, score in self.scores.items()},
            **{_UNGATED + name: values for name, values in self.ungated.items()},
            **{name: values for name, values in optional.items() if values is not None},
            **(self.hashes.arrays() if self.hashes.content.any() else {}),
            **vars(self.roles),
            **self.target.stored(),
            **self.decision.stored(),
        }

    def with_arrays(self, arrays: Arrays) -> Self:
        """Take the scores, and what is known of each example, from a file's arrays."""
        optional: dict[str, Any] = {key: arrays.get(name) for name, key in _OPTIONAL.items()}
        return replace(
            self,
            scores=_under(_SCORE, arrays),
            ungated=_under(_UNGATED, arrays),
            hashes=ExampleHashes.from_arrays(arrays, len(self)),
            roles=Roles.from_arrays(arrays, len(self)),
            **optional,
        )

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def target(self) -> Target:
        return self.decision.target

    @cached_property
    def predicted(self) -> np.ndarray:
        return self.decision.answers(self.logits)

    @cached_property
    def wrong(self) -> np.ndarray:
        return self.target.wrong(self.predicted, self.labels)

    @property
    def chance(self) -> np.ndarray | None:
        """The probability of each answer. A confidence from 0 to 1 can stand for it."""
        if ANSWERS_ALONE not in self.given:
            return self.target.chance(self.probabilities, self.predicted)
        return self.confidence if 0 <= self.confidence.min() <= self.confidence.max() <= 1 else None

    @property
    def foreign(self) -> np.ndarray:
        """Which examples a gate refuses. With no gate, none."""
        return np.zeros(len(self), bool) if self.refused is None else self.refused

    @property
    def loosest(self) -> float:
        """The lowest threshold that still refuses whatever the model's gate does."""
        return max(
            self.decision.least_threshold, ACCEPT_ALL if self.refused is None else ALL_BUT_FOREIGN
        )

    @property
    def floor(self) -> float:
        """The lowest threshold to certify, which refuses what is unchecked or not worth giving."""
        least = 0 if self.decision.has_own_score else self.loosest
        if self.unasked is None or not self.unasked.any():
            return least
        return max(least, float(np.nextafter(self.confidence[self.unasked].max(), np.inf)))

    def by(self, selector: str) -> Self:
        """Rank by a selector's score, unless the decision has its own.

        `auto` chooses the selector on the `tune` rows.
        """
        if selector == AUTO:
            tune = self.take(self.roles.tune)
            selector = best_selector(tune.scores, tune.wrong)
        if selector not in self.scores:
            raise InputError(
                f"These predictions have no {selector} score. Choose from auto, "
                f"{listed(self.scores)}."
            )
        return replace(self, confidence=self.scores[selector], selector=selector).under(
            self.decision
        )

    def under(self, decision: Decision) -> Self:
        """Answer as the decision does, and rank by any score of its own."""
        if not decision.has_own_score:
            return self if decision is self.decision else replace(self, decision=decision)
        score = decision.own_score(self.logits.astype(np.float64)).astype(self.logits.dtype)
        return replace(self, decision=decision, confidence=np.where(self.foreign, FOREIGN, score))

    def ranked_by(self, confidence: np.ndarray) -> Self:
        return replace(self, confidence=confidence)

    def take(self, which: np.ndarray) -> Self:
        own = {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
        taken: dict[str, Any] = {k: v[which] for k, v in own.items() if isinstance(v, np.ndarray)}
        return replace(
            self,
            scores={name: score[which] for name, score in self.scores.items()},
            ungated={name: values[which] for name, values in self.ungated.items()},
            hashes=self.hashes.take(which),
            roles=self.roles.take(which),
            **taken,
        )

    def sample(self) -> Self:
        """Leave out the examples that are held out only for being copies."""
        return self.take(~self.roles.surplus) if self.roles.surplus.any() else self

    def unspent(self) -> Self:
        """Leave out the examples that a calibration has used."""
        return self if self.spent is None else self.take(~self.spent)


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}


def is_example_array(name: str) -> bool:
    """Return whether `Predictions.with_arrays` reads the array of this name."""
    return name in (*_OPTIONAL, *HASH_ARRAYS, *MASK_ARRAYS) or name.startswith((_SCORE, _UNGATED))
