"""An export, loaded in its own runtime and held against the model that it was made from."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from keras_selcurr.arrays import concatenated
from keras_selcurr.data.readers import reader_of
from keras_selcurr.deploy.runtimes import Runtime
from keras_selcurr.errors import InputError
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.answers import Answers
from keras_selcurr.selection.decisions import Decision
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.ranking import NEAR
from keras_selcurr.selection.rules.rule import Rule
from keras_selcurr.selection.targets import Numbers

# Runtimes add in different orders. A wrong conversion is off by far more.
ROUNDING = 0.01
_DIGITS = 1e-4  # the share of a number by which they may differ


def trial_inputs(run: RunFolder, more: Iterable[Any] = ()) -> np.ndarray:
    """Return inputs to try an export on: some that need no data, and any `more`."""
    gallery = run.gallery()
    previews = [*gallery.get("mistakes", {}).values(), *gallery.get("easiest", [])]
    inputs = [*reader_of(run.facts()).probes(previews), *more]
    return np.array(inputs, object if isinstance(inputs[0], str) else None)


def check_runtimes(
    model: SelectiveModel[Any], runtimes: Mapping[str, Runtime], inputs: Any
) -> None:
    """Refuse the runtime of any format that answers these inputs otherwise than the model."""
    batches = list(model.predictor.outputs(inputs, "Predicting"))
    expected, at_gate = concatenated(map(model.answer, batches)), np.zeros(len(inputs), bool)
    if gate := model.gate:
        tempered = map(model.tempered, batches)
        at_gate = np.concatenate([gate.at_boundary(outputs, ROUNDING) for outputs in tempered])
    for format, runtime in runtimes.items():
        got, classes = runtime.answer(inputs), model.predictor.classes
        check_answers(format, got, expected, classes, model.rule, at_gate, model.decision)


def check_answers(
    format: str,
    got: Answers,
    expected: Mapping[str, Any],
    classes: list[str],
    rule: Rule | None = None,
    at_gate: np.ndarray | bool = False,
    decision: Decision | None = None,
) -> None:
    """Refuse an export that answers differently, unless rounding explains it.

    Rounding can take an input across three boundaries: a tie between two classes, a threshold of
    the `rule`, and the gate, for the rows that are `at_gate`. The score jumps at a tie and at the
    gate, so there the decision need only follow from the export's own score.
    """
    decision = decision or Decision()
    target = decision.target
    probabilities, confidence = expected["probabilities"], expected["confidence"]
    names, wanted = target.answer_names(classes), expected[target.output]
    labels, logits, scores = got.sources(decision, classes)
    same_label = (labels == wanted).reshape(len(labels), -1).all(axis=1)
    if isinstance(target, Numbers):  # its ties lie halfway between two whole numbers
        same_label = np.isclose(labels, wanted, _DIGITS, ROUNDING * target.allowed(wanted))
        at_tie = (np.abs(labels - wanted) == 1) & (labels % 1 == 0)
    elif not decision.gives_likeliest_class:  # it must follow from the export's probabilities
        thresholds = (rule or Rule(0.0)).thresholds(names).astype(np.float32)
        own = decision.outputs(logits, scores, thresholds)[target.output]
        at_tie = ~same_label & (labels == own).reshape(len(labels), -1).all(axis=1)
    else:
        own_probability = target.chance(probabilities, labels)
        at_tie = ~same_label & (own_probability >= (1 - ROUNDING) * probabilities.max(axis=1))
    jumps = at_tie | at_gate

    same_decision = got.accept == expected["accept"]
    if rule:
        follows_rule = got.accept == rule.passes(got.confidence, labels, names)
        same_decision |= follows_rule & (jumps | _nearly_equal(got.confidence, confidence))

    agree = np.isclose(got.probabilities, probabilities, 0, ROUNDING).all(axis=1)
    agree &= same_decision & (same_label | at_tie)
    agree &= np.isclose(got.confidence, confidence, ROUNDING, ROUNDING) | jumps
    agree &= (got.foreign == expected["foreign"]) | at_gate
    if not agree.all():
        raise InputError(
            f"The {format} export answers {np.sum(~agree)} of {len(agree)} inputs otherwise "
            "than the run, so it was not kept. Its converter has changed the body or the "
            "tokenizer. Choose another --format or body."
        )


def _nearly_equal(got: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Compare scores on the selector's own scale, which for some lies far below 1."""
    is_ordinary = expected > NEAR
    scale = min(1, np.median(np.abs(expected[is_ordinary]))) if is_ordinary.any() else 1
    return np.where(
        is_ordinary,
        np.isclose(got, expected, ROUNDING, ROUNDING * scale / 10),
        np.isclose(got, expected, 0, ROUNDING),
    )
