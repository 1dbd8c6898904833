"""The selective model: a predictor, a selector that ranks its answers, a gate, and a rule."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

from keras_selcurr.arrays import Arrays, Tensor, concatenated
from keras_selcurr.selection.answers import LABEL_INDEX, Answers
from keras_selcurr.selection.gate import Gate, behind_gate, gated, is_foreign
from keras_selcurr.selection.metrics import evaluate, expectation, fit_temperature
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.predictor import HeadOutputs, Predictor
from keras_selcurr.selection.records import Counts, Metrics, Promise, Record
from keras_selcurr.selection.rules import fit_rule
from keras_selcurr.selection.rules.rule import Goal, Rule
from keras_selcurr.selection.selectors import (
    SELECTORS,
    Selector,
    fit_selectors,
    fitted_values,
    restore_selectors,
)
from keras_selcurr.selection.tasks import SINGLE_LABEL, Task, task_named

_Predictor = TypeVar("_Predictor", bound=Predictor, covariant=True)


class GateRecord(Record):
    share: float


class ModelRecord(Record):
    """A selective model without the weights of its predictor and its gate.

    The values that the selectors have fitted stand beside these fields, under their own names.
    """

    classes: list[str]
    selector: str
    threshold: float | None
    target_coverage: float | None = None
    certificate: Promise | None
    class_thresholds: dict[str, float | None] = {}
    guide_examples: int | None = None
    expected: Counts | None = None
    gate: GateRecord | None = None
    temperature: float = 1.0
    task: str = SINGLE_LABEL

    @property
    def rule(self) -> Rule:
        return Rule(**{each.name: getattr(self, each.name) for each in dataclasses.fields(Rule)})

    def with_rule(self, rule: Rule) -> Self:
        return self.updated(**vars(rule))


@dataclass(frozen=True)
class SelectiveModel(Generic[_Predictor]):
    """A classifier that also decides which of its answers to accept.

    `selectors` holds every selector as it was fitted, and `selector` names the one in use.
    `expected` counts what the rule did with the examples that it was made from.
    """

    predictor: _Predictor
    selector: str = "softmax"
    rule: Rule = Rule()
    temperature: float = 1.0
    selectors: Mapping[str, Selector] = field(
        default_factory=lambda: {name: kind() for name, kind in SELECTORS.items()}
    )
    gate: Gate | None = None
    expected: Counts | None = None
    task: Task = Task()

    @staticmethod
    def restore(
        predictor: _Predictor,  # type: ignore[misc]
        record: ModelRecord,
        gate: Gate | None = None,
    ) -> "SelectiveModel[_Predictor]":
        """Rebuild the model whose `record()` this is."""
        return SelectiveModel(
            predictor,
            record.selector,
            record.rule,
            record.temperature,
            restore_selectors(dict(record)),
            gate,
            record.expected,
            task_named(record.task),
        )

    def record(self) -> ModelRecord:
        record = ModelRecord(
            classes=self.predictor.classes,
            selector=self.selector,
            **vars(self.rule),
            expected=self.expected,
            gate=GateRecord(share=self.gate.share) if self.gate else None,
            temperature=self.temperature,
            **fitted_values(self.selectors),
        )
        return record if self.task.name == SINGLE_LABEL else record.updated(task=self.task.name)

    def tuned(self, outputs: HeadOutputs, labels: np.ndarray, scale: bool = True) -> Self:
        """Fit the selectors and, with `scale`, the temperature, on examples that never certify."""
        task = self.task
        temperature = fit_temperature(outputs.logits, labels, task) if scale else self.temperature
        outputs = outputs.tempered(temperature)
        selectors = fit_selectors(outputs, task.wrong(task.answers(outputs.logits), labels))
        return replace(self, temperature=temperature, selectors=selectors)

    def selecting(self, selector: str, held_out: Predictions) -> Self:
        """Change to a selector, or for `auto` to the best one, and drop the threshold."""
        return replace(self, selector=held_out.by(selector).selector, rule=Rule(), expected=None)

    def calibrated(self, held_out: Predictions, goal: Goal) -> Self:
        """Set the rule that meets the goal on these examples."""
        return self.with_rule(held_out, fit_rule(held_out.by(self.selector), goal))

    def with_rule(self, held_out: Predictions, rule: Rule) -> Self:
        return replace(self, rule=rule, expected=expectation(held_out.by(self.selector), rule))

    def answer(
        self,
        outputs: HeadOutputs,
        score: Callable[[HeadOutputs], Tensor] | None = None,
        thresholds: Tensor = None,
    ) -> dict[str, Tensor]:
        """Turn one batch of the head's outputs into answers. This is the function that is shipped.

        An export that can be cut anew brings its own `score`, and `thresholds` for each class.
        """
        outputs, xp = outputs.tempered(self.temperature), outputs.xp
        confidence = (score or self.selectors[self.selector].score)(outputs)
        answers, foreign = self.task.answers(outputs.logits, xp), xp.zeros_like(confidence, "bool")
        if self.gate:
            outlying = self.gate.outlier_score(outputs)
            confidence, foreign = gated(confidence, outlying, xp), is_foreign(outlying, xp)
        if thresholds is None:
            thresholds = self.rule.thresholds(self.predictor.classes).astype(confidence.dtype.name)
        return {
            LABEL_INDEX: answers,
            "probabilities": self.task.probabilities(outputs.logits, xp),
            "confidence": confidence,
            "accept": confidence >= xp.take(thresholds, answers, axis=0),
            "foreign": foreign,
        }

    def predict(self, inputs: Any) -> Arrays:
        return concatenated(map(self.answer, self.predictor.outputs(inputs, "Predicting")))

    def predictions(self, batches: Iterable[HeadOutputs], labels: np.ndarray) -> Predictions:
        """Score labelled examples by every selector, with the same operations as `answer`."""
        scores = concatenated(self._scores(each.tempered(self.temperature)) for each in batches)
        logits, outlying = scores.pop("logits"), scores.pop("outlier_score", None)
        p = Predictions.from_logits(
            self.predictor.classes,
            labels,
            logits,
            task=self.task,
            temperature=self.temperature,
            scores=scores,
        )
        return p if outlying is None else behind_gate(p, outlying)

    def predictions_by_export(self, answers: Answers, like: Predictions) -> Predictions:
        """Return the same examples in the same roles, with an export's outputs for them."""
        tiny = np.finfo(np.float32).tiny
        return replace(
            like,
            logits=np.log(np.maximum(answers.probabilities, tiny), dtype=float),
            probabilities=answers.probabilities,
            scores={self.selector: answers.confidence},
            refused=answers.foreign if self.gate else None,
            head_accepts=None,
        ).by(self.selector)

    def measure(self, predictions: Predictions | None) -> Metrics | None:
        """Return the metrics on the examples that no calibration has used, if there are any."""
        if predictions is None or not len(unspent := predictions.unspent().sample()):
            return None
        return evaluate(unspent.by(self.selector), self.rule)

    def _scores(self, outputs: HeadOutputs) -> dict[str, Tensor]:
        suited = {name: each for name, each in self.selectors.items() if each.suits(outputs)}
        scores = {name: selector.score(outputs) for name, selector in suited.items()}
        gate = {"outlier_score": self.gate.outlier_score(outputs)} if self.gate else {}
        return {"logits": outputs.logits, **scores, **gate}
