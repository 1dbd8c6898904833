"""The selective model: a predictor, a selector that ranks its answers, a gate, and a rule."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

from keras_selcurr.arrays import Arrays, Tensor, concatenated
from keras_selcurr.selection.answers import Answers
from keras_selcurr.selection.decisions import Decision, decision_for
from keras_selcurr.selection.gate import Gate, GateRecord, gated, is_foreign
from keras_selcurr.selection.metrics import evaluate, expectation, fit_temperature
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.predictor import HeadOutputs, Predictor
from keras_selcurr.selection.ranking import FOREIGN
from keras_selcurr.selection.records import Costs, Counts, Metrics, Promise, Record
from keras_selcurr.selection.rules import fit_rule
from keras_selcurr.selection.rules.rule import Goal, Rule
from keras_selcurr.selection.selectors import (
    SELECTORS,
    Selector,
    fit_selectors,
    fitted_values,
    restore_selectors,
)
from keras_selcurr.selection.targets import SINGLE_LABEL, Target, restored_target

_Predictor = TypeVar("_Predictor", bound=Predictor, covariant=True)


class CertifiedThresholds(Record):
    """The thresholds to which steering returns."""

    threshold: float
    class_thresholds: dict[str, float | None]


class ModelRecord(Record):
    """A selective model without the weights of its predictor and its gate.

    The values that the selectors have fitted, and any of the target's, stand beside these fields
    under their own names. The thresholds are those in force. Once steering has moved them,
    `before_steering` has the certified ones.
    """

    classes: list[str]
    selector: str
    threshold: float | None
    target_coverage: float | None = None
    certificate: Promise | None
    class_thresholds: dict[str, float | None] = {}
    expected: Counts | None = None
    gate: GateRecord | None = None
    temperature: float = 1.0
    task: str = SINGLE_LABEL
    costs: Costs | None = None
    accept: str | None = None
    segment_column: str | None = None
    before_steering: CertifiedThresholds | None = None

    @property
    def decision(self) -> Decision:
        return decision_for(restored_target(dict(self)), self.classes, self.costs, self.accept)

    @property
    def answer_names(self) -> list[str]:
        return self.decision.target.answer_names(self.classes)

    @property
    def rule(self) -> Rule:
        return Rule(**{each.name: getattr(self, each.name) for each in dataclasses.fields(Rule)})

    def passes(self, confidence: np.ndarray, written: np.ndarray) -> np.ndarray:
        """Return which of a model's answers the rule in force accepts."""
        answers = self.decision.target.parsed(written.tolist(), names := self.answer_names)
        return self.rule.passes(confidence, answers, names)

    def with_rule(self, rule: Rule) -> Self:
        return self.updated(**rule.stored(), before_steering=None)

    @property
    def certified_rule(self) -> Rule:
        return replace(self.rule, **dict(self.before_steering or {}))

    @property
    def is_tightened(self) -> bool:
        return self.rule != self.certified_rule

    def steered(self, lowest: float) -> Self:
        """Raise the certified thresholds so that no score below `lowest` is accepted."""
        rule = self.certified_rule
        assert rule.threshold is not None
        by_class = rule.class_thresholds.items()
        moved = self.updated(
            threshold=max(rule.threshold, lowest),
            class_thresholds={n: None if t is None else max(t, lowest) for n, t in by_class},
        )
        before = CertifiedThresholds(threshold=rule.threshold, class_thresholds=dict(by_class))
        return self if moved.rule == self.rule else moved.updated(before_steering=before)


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
    decision: Decision = Decision()
    segment_column: str | None = None

    @property
    def target(self) -> Target:
        return self.decision.target

    @staticmethod
    def restore(
        predictor: _Predictor,  # type: ignore[misc]
        record: ModelRecord,
        gate: Gate | None = None,
    ) -> "SelectiveModel[_Predictor]":
        """Rebuild the model whose `record()` this is, as it was before any steering."""
        return SelectiveModel(
            predictor,
            record.selector,
            record.certified_rule,
            record.temperature,
            restore_selectors(dict(record)),
            gate.with_record(record.gate) if gate and record.gate else gate,
            record.expected,
            record.decision,
            record.segment_column,
        )

    def record(self) -> ModelRecord:
        record = ModelRecord(
            classes=self.predictor.classes,
            selector=self.selector,
            **self.rule.stored(),
            expected=self.expected,
            gate=self.gate.record() if self.gate else None,
            temperature=self.temperature,
            **fitted_values(self.selectors),
        )
        if self.segment_column:
            record = record.updated(segment_column=self.segment_column)
        if parents := self.target.answer_names(record.classes)[len(record.classes) :]:
            record = record.updated(parents=parents)
        return record.updated(**self.target.stored())

    def tempered(self, outputs: HeadOutputs) -> HeadOutputs:
        return self.target.tempered(outputs, self.temperature)

    def usable_selectors(self, outputs: HeadOutputs) -> dict[str, Selector]:
        """Return the selectors that suit the target, and can score these outputs."""
        read, allowed = self.target.for_selectors(outputs), self.target.selectors or self.selectors
        return {n: each for n, each in self.selectors.items() if n in allowed and each.suits(read)}

    def tuned(self, outputs: HeadOutputs, labels: np.ndarray, scale: bool = True) -> Self:
        """Fit the selectors and, with `scale`, the temperature, on examples that never certify."""
        model = self
        if scale:
            model = replace(self, temperature=fit_temperature(outputs.logits, labels, self.target))
        outputs = model.tempered(outputs)
        wrong = self.target.wrong(self.decision.answers(outputs.logits), labels)
        selectors = fit_selectors(self.target.for_selectors(outputs), wrong)
        return replace(model, selectors=selectors)

    def selecting(self, selector: str, held_out: Predictions) -> Self:
        """Change to a selector, or for `auto` to the best one, and drop the threshold."""
        return replace(self, selector=held_out.by(selector).selector, rule=Rule(), expected=None)

    def aiming(self, goal: Goal) -> Self:
        """Answer and rank as the goal needs: by its costs, or by its way to accept tags."""
        return replace(self, decision=goal.decision(self.target, self.predictor.classes))

    def ranked(self, predictions: Predictions) -> Predictions:
        """Return predictions with the answers and the confidence that this model gives."""
        return replace(predictions, decision=self.decision).by(self.selector)

    def calibrated(self, held_out: Predictions, goal: Goal) -> Self:
        """Set the rule that meets the goal on these examples."""
        model = self.aiming(goal)
        return model.with_rule(held_out, fit_rule(model.ranked(held_out), goal))

    def with_rule(self, held_out: Predictions, rule: Rule) -> Self:
        return replace(self, rule=rule, expected=expectation(self.ranked(held_out), rule))

    def answer(
        self,
        outputs: HeadOutputs,
        score: Callable[[HeadOutputs], Tensor] | None = None,
        thresholds: Tensor = None,
    ) -> dict[str, Tensor]:
        """Turn one batch of the head's outputs into answers. This is the function that is shipped.

        An export that can be cut anew brings its own `score`, and `thresholds` for each class.
        """
        outputs, xp, decision = self.tempered(outputs), outputs.xp, self.decision
        if decision.has_own_score:
            confidence = decision.own_score(outputs.logits, xp)
        else:
            score = score or self.selectors[self.selector].score
            confidence = score(self.target.for_selectors(outputs))
        foreign = xp.zeros_like(confidence, "bool")
        if self.gate:
            foreign = is_foreign(outlying := self.gate.outlier_score(outputs), xp)
            if decision.has_own_score:  # it says what an answer is worth, also near the gate
                confidence = xp.where(foreign, FOREIGN, confidence)
            else:
                confidence = gated(confidence, outlying, xp)
        if thresholds is None:
            names = self.target.answer_names(self.predictor.classes)
            thresholds = self.rule.thresholds(names).astype(confidence.dtype.name)
        answers = decision.outputs(outputs.logits, confidence, thresholds, xp)
        confidence, accept = answers.pop("confidence", confidence), answers.pop("accept")
        return answers | {
            "probabilities": self.target.probabilities(outputs.logits, xp),
            "confidence": confidence,
            "accept": accept,
            "foreign": foreign,
        }

    def predict(self, inputs: Any) -> Arrays:
        return concatenated(map(self.answer, self.predictor.outputs(inputs, "Predicting")))

    def predictions(self, batches: Iterable[HeadOutputs], labels: np.ndarray) -> Predictions:
        """Score labelled examples by every selector, with the same operations as `answer`."""
        scores = concatenated(self._scores(self.tempered(each)) for each in batches)
        logits = scores.pop("logits")
        p = Predictions.from_logits(
            self.predictor.classes,
            labels,
            logits,
            decision=self.decision,
            temperature=self.temperature,
            scores={name: scores[name] for name in self.selectors if name in scores},
        )
        return self.gate.applied(replace(p, ungated=scores)) if self.gate else p

    def predictions_by_export(self, answers: Answers, like: Predictions) -> Predictions:
        """Return the same examples in the same roles, with an export's outputs for them."""
        _, logits, scores = answers.sources(self.decision, self.predictor.classes)
        return replace(
            like,
            decision=self.decision,
            logits=logits,
            probabilities=answers.probabilities,
            scores={self.selector: scores},
            refused=answers.foreign if self.gate else None,
            head_accepts=None,
        ).by(self.selector)

    def measure(self, predictions: Predictions | None) -> Metrics | None:
        """Return the metrics on the examples that no calibration has used, if there are any."""
        if predictions is None or not len(unspent := predictions.unspent().sample()):
            return None
        return evaluate(self.ranked(unspent), self.rule)

    def _scores(self, outputs: HeadOutputs) -> dict[str, Tensor]:
        read = self.target.for_selectors(outputs)
        scores = {name: each.score(read) for name, each in self.usable_selectors(outputs).items()}
        signs = self.gate.signs(outputs) if self.gate else {}
        return {"logits": outputs.logits, **scores, **signs}
