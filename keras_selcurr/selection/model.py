"""The selective model: a predictor, a selector that ranks its answers, a gate, and a rule."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from keras_selcurr.arrays import concatenated
from keras_selcurr.selection.gating.gate import Gate, behind_gate, gated, is_foreign
from keras_selcurr.selection.metrics import Metrics, evaluate, expectation
from keras_selcurr.selection.outputs import Array, Outputs, Predictor, probabilities_of
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules import fit_rule
from keras_selcurr.selection.rules.rule import Goal, Rule
from keras_selcurr.selection.selectors import (
    SELECTORS,
    fit_selectors,
    fitted_values,
    restore_selectors,
)
from keras_selcurr.selection.selectors.base import Selector
from keras_selcurr.selection.temperature import fit_temperature


@dataclass(frozen=True)
class SelectiveModel:
    """`selectors` holds every selector as it was fitted, and `selector` names the one in use.

    `expected` counts what the rule did with the examples that it was made from.
    """

    predictor: Predictor
    selector: str = "softmax"
    rule: Rule = Rule()
    temperature: float = 1.0
    selectors: Mapping[str, Selector] = field(
        default_factory=lambda: {name: kind() for name, kind in SELECTORS.items()}
    )
    gate: Gate | None = None
    expected: dict[str, int] | None = None

    @classmethod
    def restore(
        cls, predictor: Predictor, about: Mapping[str, Any], gate: Gate | None = None
    ) -> Self:
        """The model whose `about()` this is."""
        selectors = restore_selectors(about)
        own = about["selector"], Rule.restore(about), about["temperature"], selectors
        return cls(predictor, *own, gate, about.get("expected"))

    def about(self) -> dict[str, Any]:
        """All of the model but the weights of its predictor and its gate, as JSON can hold it."""
        return {
            "classes": self.predictor.classes,
            "selector": self.selector,
            **dataclasses.asdict(self.rule),
            "expected": self.expected,
            "gate": self.gate and {"share": self.gate.share},
            "temperature": self.temperature,
            **fitted_values(self.selectors),
        }

    def tuned(self, outputs: Outputs, labels: np.ndarray, scale: bool = True) -> Self:
        """With its selectors and, for `scale`, its temperature fitted on held-out examples."""
        temperature = fit_temperature(outputs.logits, labels) if scale else self.temperature
        selectors = fit_selectors(outputs.tempered(temperature), labels)
        return replace(self, temperature=temperature, selectors=selectors)

    def selecting(self, selector: str, held_out: Predictions) -> Self:
        """With that selector, or for `auto` the best, and with no threshold yet."""
        return replace(self, selector=held_out.by(selector).selector, rule=Rule(), expected=None)

    def calibrated(self, held_out: Predictions, goal: Goal) -> Self:
        return self.with_rule(held_out, fit_rule(held_out.by(self.selector), goal))

    def with_rule(self, held_out: Predictions, rule: Rule) -> Self:
        return replace(self, rule=rule, expected=expectation(held_out.by(self.selector), rule))

    def answer(
        self,
        outputs: Outputs,
        score: Callable[[Outputs], Array] | None = None,
        thresholds: Array = None,
    ) -> dict[str, Array]:
        """The function that is shipped, on one batch of the predictor's outputs.

        An export that can be cut anew brings its own `score`, and `thresholds` for each class.
        """
        outputs, xp = outputs.tempered(self.temperature), outputs.xp
        confidence = (score or self.selectors[self.selector].score)(outputs)
        answers, foreign = xp.argmax(outputs.logits, axis=-1), xp.zeros_like(confidence, "bool")
        if self.gate:
            strangeness = self.gate.strangeness(outputs)
            confidence, foreign = gated(confidence, strangeness, xp), is_foreign(strangeness, xp)
        if thresholds is None:
            thresholds = self.rule.thresholds(self.predictor.classes).astype(confidence.dtype.name)
        return {
            "label_index": answers,
            "probabilities": probabilities_of(outputs.logits, xp),
            "confidence": confidence,
            "accept": confidence >= xp.take(thresholds, answers, axis=0),
            "foreign": foreign,
        }

    def predict(self, inputs: Any) -> dict[str, np.ndarray]:
        return concatenated(map(self.answer, self.predictor.outputs(inputs, "Predicting")))

    def predictions(self, batches: Iterable[Outputs], labels: np.ndarray) -> Predictions:
        """With the score of every selector, by the same operations as in `answer`."""
        rows = concatenated(self._scores(each.tempered(self.temperature)) for each in batches)
        logits, classes = rows.pop("logits"), self.predictor.classes
        strangeness = rows.pop("strangeness", None)
        p = Predictions.from_logits(
            classes, labels, logits, temperature=self.temperature, rows=rows
        )
        return p if strangeness is None else behind_gate(p, strangeness)

    def measure(self, predictions: Predictions | None) -> Metrics | None:
        """Its metrics on the examples that no calibration has used, if there are any."""
        if predictions is None or not len(unspent := predictions.unspent().sample()):
            return None
        return evaluate(unspent.by(self.selector), self.rule)

    def _scores(self, outputs: Outputs) -> dict[str, Array]:
        suited = {name: each for name, each in self.selectors.items() if each.suits(outputs)}
        scores = {f"score_{name}": selector.score(outputs) for name, selector in suited.items()}
        gate = {"strangeness": self.gate.strangeness(outputs)} if self.gate else {}
        return {"logits": outputs.logits, **scores, **gate}
