"""The losses and running metrics that a config asks for."""

import functools
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_selcurr.config.presets import HUMAN, MODEL
from keras_selcurr.config.schema import Config, resolved
from keras_selcurr.data.examples import Examples
from keras_selcurr.losses.abstention import GamblersLoss, SelfAdaptiveLoss
from keras_selcurr.losses.confidence_aware import ConfidenceAwareLoss
from keras_selcurr.losses.guided import GuidedSelectiveLoss
from keras_selcurr.losses.selective import SelectiveLoss
from keras_selcurr.runs.difficulty_file import Scores
from keras_selcurr.stats.confidence import class_human_confidence, class_means
from keras_selcurr.training.feeds import is_guided


@dataclass(frozen=True)
class Objective:
    """The arguments of `compile`, and the variables that the losses keep between steps."""

    loss: dict[str, keras.losses.Loss]
    loss_weights: dict[str, float] | None
    metrics: dict[str, list[keras.metrics.Metric]]
    state: list[keras.Variable] = field(default_factory=list)


def class_smoothing(config: Config, train: Examples, classes: int, scores: Scores) -> np.ndarray:
    """α + γ·v for each class, with v from the training split alone."""
    settings, confidence = config.smoothing, np.zeros(classes)
    if settings.kind == "none":
        return confidence
    if settings.kind == HUMAN:
        confidence = class_human_confidence(resolved(train.votes), train.labels)
    elif settings.kind == MODEL:
        confidence = class_means(resolved(scores.model_confidence), train.labels, classes)
    return settings.alpha + settings.gamma * confidence


def build_objective(config: Config, examples: int, smoothing: np.ndarray) -> Objective:
    o, classes = config.objective, len(smoothing)
    if o.kind == "selective":
        kind: Any = SelectiveLoss
        if is_guided(config):
            kind = functools.partial(GuidedSelectiveLoss, teaching=o.teaching)
        # `compile` multiplies this loss by α, and β belongs to the whole.
        entropy = o.entropy / o.alpha if o.alpha else 0
        selective = kind(
            config.coverage, penalty=o.penalty, form=o.form, smoothing=smoothing, entropy=entropy
        )
        return Objective(
            {"selective": selective, "auxiliary": ConfidenceAwareLoss(smoothing)},
            {"selective": o.alpha, "auxiliary": 1 - o.alpha},
            {"selective": [_accuracy(classes), _mean("coverage", lambda _, z: z[:, -1] >= 0)]},
        )
    metrics = {"prediction": [_accuracy(classes)]}
    if o.kind == "cross-entropy":
        return Objective(
            {"prediction": ConfidenceAwareLoss(smoothing, entropy=o.entropy)}, None, metrics
        )
    metrics["prediction"].append(_mean("coverage", lambda _, z: ops.softmax(z)[:, -1] <= 0.5))
    if o.kind == "gamblers":
        return Objective({"prediction": GamblersLoss(resolved(o.reward), o.entropy)}, None, metrics)
    adaptive = SelfAdaptiveLoss(examples, o.momentum, o.entropy)
    return Objective({"prediction": adaptive}, None, metrics, [adaptive.targets])


def _accuracy(classes: int) -> keras.metrics.Metric:
    def right(y: Any, logits: Any) -> Any:
        return ops.equal(ops.argmax(logits[:, :classes], axis=-1), ops.cast(y[:, 0], "int32"))

    return _mean("accuracy", right)


def _mean(name: str, test: Any) -> keras.metrics.Metric:
    return keras.metrics.MeanMetricWrapper(lambda y, z: ops.cast(test(y, z), "float32"), name=name)
