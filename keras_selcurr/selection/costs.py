"""What a review and each mistake cost, and the answers that cost least."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from keras_selcurr import names
from keras_selcurr.arrays import Tensor
from keras_selcurr.errors import InputError, listed
from keras_selcurr.selection.records import Costs

# Among mistake costs, the key of every mistake that has no other.
ANY = "*"
# Float32 still holds the ratio of any cost to the smallest chance of a mistake.
_LEAST, _MOST, _LEAST_CHANCE = 1e-12, 1e12, 1e-24


@dataclass(frozen=True)
class CostTable:
    """The costs for a model's classes. Methods that take `xp` also run inside the exports."""

    costs: Costs
    classes: Sequence[str]

    @cached_property
    def _named(self) -> list[tuple[int, int, float]]:
        """The true class, the answer and the cost of each named mistake."""
        return [(*pair_named(key, self.classes), cost) for key, cost in self.costs.pairs.items()]

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The true class of each named mistake, and what it adds to the cost of each answer."""
        more = np.zeros((len(self._named), len(self.classes)))
        for row, (_, answer, cost) in zip(more, self._named, strict=True):
            row[answer] = cost - self.costs.mistake
        return np.array([truth for truth, _, _ in self._named], np.int32), more

    @property
    def highest(self) -> float:
        """The most that a mistake can cost."""
        has_others = len(self.costs.pairs) < len(self.classes) * (len(self.classes) - 1)
        return max([*self.costs.pairs.values(), self.costs.mistake * has_others])

    def expected(self, probabilities: Tensor, xp: Any) -> Tensor:
        """Return what each answer is expected to cost, as `[inputs, classes]`."""
        (truths, more), usual = self._pairs, self.costs.mistake * (1 - probabilities)
        if not len(truths):
            return usual
        return usual + xp.matmul(xp.take(probabilities, truths, axis=1), more.astype(np.float32))

    def answers(self, probabilities: Tensor, xp: Any) -> Tensor:
        return xp.argmax(-self.expected(probabilities, xp), axis=-1)

    def saving(self, probabilities: Tensor, xp: Any) -> Tensor:
        """Return what the cheapest answer saves against a review, for each expected mistake.

        Where mistakes are limited too, those answers should go first that save most for the error
        that they add. Below 0, a review is cheaper by so much. The scale is logarithmic.
        """
        expected = self.expected(probabilities, xp)
        answers = xp.expand_dims(xp.argmax(-expected, axis=-1), 1)
        is_answer = xp.equal(answers, np.arange(len(self.classes), dtype=np.int32))
        wrong = xp.sum(xp.where(is_answer, 0.0, probabilities), axis=-1) + _LEAST_CHANCE
        saved = self.costs.review - xp.min(expected, axis=-1)
        gain, loss = xp.maximum(saved, 0.0) / wrong, xp.maximum(-saved, 0.0)
        return xp.log1p(gain) - xp.log1p(loss)

    def incurred(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return what each answer costs if no one checks it."""
        costs = np.where(answers == labels, 0.0, self.costs.mistake)
        for truth, answer, cost in self._named:
            costs[(labels == truth) & (answers == answer)] = cost
        return costs


def pair_named(key: str, classes: Sequence[str]) -> tuple[int, int]:
    """Return the places of the classes in TRUTH:ANSWER. A name may have a colon of its own."""
    cuts = [(key[:at], key[at + 1 :]) for at, mark in enumerate(key) if mark == ":"]
    found = [places for cut in cuts if (places := names.find_classes(cut, classes)).min() >= 0]
    if len(found) != 1:
        raise InputError(
            f"A mistake's cost names {key}, which must be TRUTH:ANSWER, the true class and then "
            f"the wrong answer. The classes are {listed(classes, 20)}."
        )
    truth, answer = found[0].tolist()
    if truth == answer:
        raise InputError(f"{key} is a right answer, which costs nothing. Name two classes.")
    return truth, answer


def costs_among(costs: Costs, classes: Sequence[str]) -> Costs:
    """Put the named mistakes under the model's own class names."""
    pairs: dict[str, float] = {}
    for key, cost in costs.pairs.items():
        name = ":".join(classes[place] for place in pair_named(key, classes))
        if name in pairs:
            raise InputError(f"The mistake {name} is given two costs. Keep one.")
        pairs[name] = cost
    return costs.updated(pairs=pairs)


def checked_mistakes(given: Any, option: str) -> dict[str, float]:
    """Read one cost for all mistakes, or a mapping from (truth, answer) or "truth:answer"."""
    if not isinstance(given, Mapping):
        return {} if given is None else {ANY: checked_cost(given, option)}
    mistakes = {}
    for key, typed in given.items():
        name = ":".join(map(names.spelling, key if isinstance(key, tuple) else [key]))
        mistakes[name] = checked_cost(typed, option if name == ANY else f"{option} of {name}")
    return mistakes


def checked_cost(typed: Any, option: str) -> float:
    cost: Any = names.typed_rate(typed) if isinstance(typed, str) and "%" not in typed else typed
    if not (isinstance(cost, numbers.Real) and (cost == 0 or _LEAST <= float(cost) <= _MOST)):
        rule = f"must be a number from 0 to {_MOST:g}, such as 2.5"
        raise InputError(f"{option} {rule}, got {typed!r:.40}.".lstrip())
    return float(cost)


def parse_costs(review: Any, mistakes: Any, options: tuple[str, str]) -> Costs | None:
    """Make Costs of a user's values. Errors name the `options` for a review and for mistakes."""
    pairs = checked_mistakes(mistakes, options[1])
    if review is None:
        if pairs:
            raise InputError(
                f"{options[1]} is weighed against what a review costs, so it needs {options[0]}."
            )
        return None
    return Costs(review=checked_cost(review, options[0]), mistake=pairs.pop(ANY, 1), pairs=pairs)
