"""A Keras classifier as a predictor."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from keras_selcurr.config.resolved import Resolved
from keras_selcurr.config.schema import COLUMNS
from keras_selcurr.inputs.base import Input, in_turn
from keras_selcurr.models.presets import origin
from keras_selcurr.objectives.base import Objective, build_objective
from keras_selcurr.predictors.classifier import build_body, build_classifier
from keras_selcurr.predictors.encoder import Encoder, without_tf32
from keras_selcurr.predictors.frozen import frozen_features
from keras_selcurr.selection.outputs import Outputs

Tensor = Any

# Large batches are quicker, but dropout's passes hold each feature and logit a hundred times.
_LEAST_BATCH, _MOST_BATCH, _BATCH_VALUES = 128, 512, 2**19


class Network:
    """`reader` prepares its inputs. It can be pickled."""

    def __init__(self, classifier: keras.Model, reader: Input, config: Resolved) -> None:
        self.classifier, self.reader, self.classes = classifier, reader, reader.facts.classes
        self._config, self.objective = config, _objective(config, reader)
        self.body, self.heads = classifier.get_layer("body"), classifier.get_layer("heads")
        flips = config.inference.flips and bool(config.augmentation.flip)
        frozen_as = config.body if config.model.frozen else None
        self.encoder = Encoder(self.body, reader, flips, config.speed.tuned_layers, frozen_as)
        self._outputs = self.objective.outputs(self.heads)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.classifier, self.reader, self._config)

    @classmethod
    def untrained(cls, config: Resolved, reader: Input, body: keras.Model | None = None) -> Self:
        """Initial weights and dropout follow from `config.seed`. A `body` is used as it is."""
        keras.utils.set_random_seed(config.seed)
        if body is None:
            body = build_body(reader, config.at_revision(config.body), config.model)
        classifier = build_classifier(reader, body, _objective(config, reader), config.model)
        return cls(classifier, reader, config)

    def about(self) -> dict[str, Any]:
        """What an export says of it. `columns` are those that a table of inputs is read by."""
        reader, (like,) = self.reader, self.encoder.run.input_signature
        columns = {k: v for k, v in self._config.data.model_dump().items() if k in COLUMNS}
        own = {"kind": reader.facts.kind, "shape": like.shape.as_list()[1:], "columns": columns}
        sources = {
            role: origin(self._config.at_revision(body))
            for role, body in self._config.pretrained_bodies.items()
        }
        about = {"input": own, "pretrained": sources} | reader.about()
        if (settings := self.objective.settings).traits.is_solved:
            about["training_examples_held"] = settings.centres(self.objective.examples)
        return about

    @without_tf32()
    def outputs_of(self, features: Tensor, statistics: Tensor = None) -> Outputs:
        outputs = self._outputs(features)
        classify, select = (f and without_tf32()(f) for f in (outputs.classify, outputs.select))
        return replace(outputs, classify=classify, select=select, statistics=statistics)

    def features(self, inputs: Any, stage: str) -> np.ndarray:
        return frozen_features(self.encoder, [self.reader.prepared(inputs)], stage)[0].features

    def statistics(self, inputs: Any) -> np.ndarray | None:
        """Of raw inputs, for a gate. The kinds that have any are prepared as they are."""
        if not self._config.gate.share:
            return None
        parts = []
        for rows, _ in in_turn(np.arange(len(inputs)), self.reader.batch_size):
            if (part := self.reader.statistics(inputs[rows], np)) is None:
                return None
            parts.append(part)
        return np.concatenate(parts)

    def outputs(
        self, inputs: Any, stage: str, features: np.ndarray | None = None
    ) -> Iterator[Outputs]:
        """`features` are those of the inputs, if they are at hand."""
        features = self.features(inputs, stage) if features is None else features
        statistics = self.statistics(inputs)
        fitting = min(_MOST_BATCH, _BATCH_VALUES // (self.encoder.width + len(self.classes)))
        size = max(_LEAST_BATCH, self.reader.batch_size, fitting)
        for start in range(0, len(features), size):
            rows = slice(start, start + size)
            own = None if statistics is None else statistics[rows]
            yield self.outputs_of(ops.convert_to_tensor(features[rows]), own)


def pretrained_encoder(config: Resolved, reader: Input) -> Encoder:
    """The config's body as it is before training."""
    keras.utils.set_random_seed(config.seed)
    body = build_body(reader, config.at_revision(config.body), config.model)
    return Encoder(body, reader, folding=config.speed.tuned_layers, frozen_as=config.body)


def _objective(config: Resolved, reader: Input) -> Objective:
    classes, examples = len(reader.facts.classes), reader.facts.examples.get("train", 0)
    rows = config.solved_rows(examples)
    return build_objective(
        config.objective, classes, config.coverage, config.curriculum.delay, rows
    )
