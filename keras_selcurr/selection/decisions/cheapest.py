"""The decision of `--review-cost`, which answers and abstains at the least expected cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from keras_selcurr.arrays import Tensor, exact_mean, softmax
from keras_selcurr.errors import listed
from keras_selcurr.selection.costs import pair_named
from keras_selcurr.selection.decisions.likeliest import Decision
from keras_selcurr.selection.rates import mean_interval
from keras_selcurr.selection.records import CalibrationResult, Costed, Costs
from keras_selcurr.selection.targets import Target

_MIN_CHANCE = 1e-24  # of a mistake, so that nothing is divided by 0


@dataclass(frozen=True)
class Cheapest(Decision):
    """Answer with the class of least expected cost, and accept it if a review would cost more."""

    prices: Costs = field(kw_only=True)
    classes: Sequence[str] = field(kw_only=True)

    has_own_score = True
    weighs_mistakes = True
    never_accepted = "cheaper to review"

    @classmethod
    def if_asked(
        cls, target: Target, classes: Sequence[str], costs: Costs | None, accept: str | None
    ) -> Self | None:
        return cls(target, prices=costs, classes=classes) if costs else None

    @property
    def costs(self) -> Costs:
        return self.prices

    def stored(self) -> dict[str, str]:
        return {"costs": self.costs.model_dump_json()}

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

    def answers(self, logits: Tensor, xp: Any = np) -> Tensor:
        return xp.argmax(-self.expected(softmax(logits, xp), xp), axis=-1)

    def own_score(self, logits: Tensor, xp: Any = np) -> Tensor:
        """Return what the cheapest answer saves against a review, for each expected mistake.

        Where mistakes are limited too, those answers should go first that save most for the error
        that they add. A score below 0 is what a review would save.
        The scale is logarithmic.
        """
        probabilities = softmax(logits, xp)
        expected = self.expected(probabilities, xp)
        answers = xp.expand_dims(xp.argmax(-expected, axis=-1), 1)
        is_answer = xp.equal(answers, np.arange(len(self.classes), dtype=np.int32))
        wrong = xp.sum(xp.where(is_answer, 0.0, probabilities), axis=-1) + _MIN_CHANCE
        saved = self.costs.review - xp.min(expected, axis=-1)
        gain, loss = xp.maximum(saved, 0.0) / wrong, xp.maximum(-saved, 0.0)
        return xp.log1p(gain) - xp.log1p(loss)

    def incurred(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return what each answer costs if no one checks it."""
        costs = np.where(answers == labels, 0.0, self.costs.mistake)
        for truth, answer, cost in self._named:
            costs[(labels == truth) & (answers == answer)] = cost
        return costs

    def figures(self, outputs: dict[str, np.ndarray], labels: np.ndarray) -> dict[str, Any]:
        unchecked = self.incurred(outputs[self.target.output], labels)
        costs = np.where(outputs["accept"], unchecked, self.costs.review)
        return {
            "cost": exact_mean(costs),
            "cost_interval": mean_interval(costs, max(self.highest, self.costs.review)),
            "cost_automating_all": exact_mean(unchecked),
        }

    def describe_aim(self, has_certificate: bool) -> list[str]:
        costs = self.costs
        prices = [f"a review costs {costs.review:g}"]
        prices += [f"{_mistake(pair)} {cost:g}" for pair, cost in costs.pairs.items()]
        other = f"{'any other' if costs.pairs else 'a'} mistake {costs.mistake:g}"
        limit = " or the promise needs it" if has_certificate else ""
        return [
            f"Each input gets the answer of least expected cost, or a review if that is "
            f"cheaper{limit}: {listed(prices, 12)}, and {other}."
        ]

    def describe_threshold(self, threshold: float, selector: str) -> str:
        return f"Answers are ranked by what they save against a review, threshold {threshold:.6g}."

    def describe_gain(self, figures: Costed) -> list[str]:
        if not figures.cost_interval:
            return []
        low, high = figures.cost_interval
        return [
            f"An input costs {_amount(figures.cost)} on average (95% interval {_amount(low)} to "
            f"{_amount(high)}), against {_amount(self.costs.review)} for reviewing everything and "
            f"{_amount(figures.cost_automating_all)} for automating everything."
        ]

    def instructions(self, result: CalibrationResult) -> list[str]:
        return [
            *self.describe_gain(result),
            "Answer with the class of least expected cost. If that is x less than a review, its "
            "saving is log(1 + x / its chance of being wrong), or else -log(1 - x).",
            *self._accept_where("the saving", result),
        ]


def _mistake(pair: str) -> str:
    truth, *answers = pair.split(":")
    return f"taking {truth} for {answers[0]}" if len(answers) == 1 else f"the mistake {pair}"


def _amount(cost: float | None) -> str:
    return f"{cost:,.0f}" if cost and cost >= 100 else f"{cost:.3g}"
