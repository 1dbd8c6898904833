"""The selective model: a predictor, a selector that ranks its answers, and a rule that cuts."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from keras_selcurr.arrays import concatenated
from keras_selcurr.selection.metrics import Metrics, evaluate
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
    """`selectors` holds every selector as it was fitted, and `selector` names the one in use."""

    predictor: Predictor
    selector: str = "softmax"
    rule: Rule = Rule()
    temperature: float = 1.0
    selectors: Mapping[str, Selector] = field(
        default_factory=lambda: {name: kind() for name, kind in SELECTORS.items()}
    )

    @classmethod
    def restore(cls, predictor: Predictor, about: Mapping[str, Any]) -> Self:
        """The model whose `about()` this is."""
        selectors = restore_selectors(about)
        return cls(
            predictor, about["selector"], Rule.restore(about), about["temperature"], selectors
        )

    def about(self) -> dict[str, Any]:
        """All of the model but its predictor's weights, as JSON can hold it."""
        return {
            "classes": self.predictor.classes,
            "selector": self.selector,
            **dataclasses.asdict(self.rule),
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
        return replace(self, selector=held_out.by(selector).selector, rule=Rule())

    def calibrated(self, held_out: Predictions, goal: Goal) -> Self:
        return replace(self, rule=fit_rule(held_out.by(self.selector), goal))

    def answer(self, outputs: Outputs) -> dict[str, Array]:
        """The function that is shipped, on one batch of the predictor's outputs."""
        outputs = outputs.tempered(self.temperature)
        confidence = self.selectors[self.selector].score(outputs)
        return {
            "label_index": outputs.xp.argmax(outputs.logits, axis=-1),
            "probabilities": probabilities_of(outputs.logits, outputs.xp),
            "confidence": confidence,
            "accept": self.rule.accepts(confidence),
        }

    def predict(self, inputs: Any) -> dict[str, np.ndarray]:
        return concatenated(map(self.answer, self.predictor.outputs(inputs, "Predicting")))

    def predictions(self, batches: Iterable[Outputs], labels: np.ndarray) -> Predictions:
        """With the score of every selector, by the same operations as in `answer`."""
        rows = concatenated(self._scores(each.tempered(self.temperature)) for each in batches)
        logits, classes = rows.pop("logits"), self.predictor.classes
        return Predictions.from_logits(
            classes, labels, logits, temperature=self.temperature, rows=rows
        )

    def measure(self, predictions: Predictions | None) -> Metrics | None:
        """Its metrics on the examples that no calibration has used, if there are any."""
        if predictions is None or not len(unspent := predictions.unspent()):
            return None
        return evaluate(unspent.by(self.selector), self.rule.threshold)

    def _scores(self, outputs: Outputs) -> dict[str, Array]:
        suited = {name: each for name, each in self.selectors.items() if each.suits(outputs)}
        scores = {f"score_{name}": selector.score(outputs) for name, selector in suited.items()}
        return {"logits": outputs.logits, **scores}
