"""The predictor of a run: a Keras body under Keras heads. Saving and loading a selective model.

TensorFlow is imported only once the weights are needed, so `calibrate` can do without it.
"""

import functools
import json
import zipfile
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from keras_selcurr import files
from keras_selcurr.arrays import Tensor
from keras_selcurr.data.readers import reader_of
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.errors import InputError, out_of_memory
from keras_selcurr.files import is_table
from keras_selcurr.runs.config.bodies import is_custom
from keras_selcurr.runs.config.resolved import NetworkConfig, Resolved
from keras_selcurr.runs.config.schema import TABLE_SETTINGS
from keras_selcurr.runs.facts import Facts
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.records import ExportRecord, InputRecord, RunRecord
from keras_selcurr.selection.model import ModelRecord, SelectiveModel
from keras_selcurr.selection.predictor import HeadOutputs, Predictor
from keras_selcurr.tag_sets import SEPARATOR

if TYPE_CHECKING:
    import keras

    from keras_selcurr.models.encoder import BodyEncoder
    from keras_selcurr.models.encodings import Encoding
    from keras_selcurr.models.heads import KerasHead

# Large batches are quicker, but dropout's passes hold each feature and logit a hundred times, and
# Keras holds the output of every layer until a call ends.
_BATCH_RANGE = (128, 512)
_BATCH_VALUES = 2**19
_LAYER_VALUES = 2**25


class Network(Predictor):
    """A Keras classifier as a predictor. `build` gives it and its encoding, when first needed."""

    def __init__(
        self, config: Resolved, facts: Facts, build: Callable[[], tuple["keras.Model", "Encoding"]]
    ) -> None:
        self.config, self.facts, self.classes = config, facts, facts.classes
        self.load = functools.cache(build)

    @classmethod
    def untrained(
        cls,
        config: NetworkConfig,
        encoding: "Encoding",
        body: "keras.Model | None" = None,
    ) -> Self:
        """Build a network whose weights follow from `config.seed`. Any `body` is used as it is."""
        import keras

        from keras_selcurr.models.heads import build_body, build_classifier, heads_for

        keras.utils.set_random_seed(config.seed)
        if body is None:
            body = build_body(encoding, config)
        facts = encoding.reader.facts
        heads = heads_for(config, facts)
        classifier = build_classifier(encoding, body, heads, config.model)
        return cls(config, facts, lambda: (classifier, encoding))

    @classmethod
    def with_heads(
        cls, config: Resolved, encoder: "BodyEncoder", apply: Callable[[Tensor], dict[str, Tensor]]
    ) -> Self:
        """Put fitted layers on an encoder's frozen body. `apply` makes outputs of features."""
        import keras

        from keras_selcurr.models.heads import join

        features = keras.Input((encoder.width,), name="features")
        heads = keras.Model(features, apply(features), name="heads")
        encoder.body.trainable = False
        classifier = join(encoder.encoding, encoder.body, heads)
        network = cls(config, encoder.encoding.reader.facts, lambda: (classifier, encoder.encoding))
        network.encoder = encoder  # which has traced the body already
        return network

    @classmethod
    def stored(cls, run: RunFolder, trusted_body: str | None = None) -> Self:
        """Open a run's network. Naming its `module:function` as trusted allows that import."""
        config = run.config()
        if trusted_body not in (None, config.body):
            raise InputError(f"The body of {run.path} is {config.body}, got --body {trusted_body}.")
        return cls(config, run.facts(), lambda: _load(run, is_custom(trusted_body)))

    def save(self, run: RunFolder) -> None:
        """Write the tokenizer, if there is one, and then the weights."""
        self.encoding.save(run)
        with files.atomic(run.model_file) as file:
            self.classifier.save(file)

    @property
    def classifier(self) -> "keras.Model":
        return self.load()[0]

    @property
    def encoding(self) -> "Encoding":
        return self.load()[1]

    @property
    def body(self) -> "keras.Model":
        return self.classifier.get_layer("body")

    @property
    def heads(self) -> "keras.Model":
        return self.classifier.get_layer("heads")

    @cached_property
    def encoder(self) -> "BodyEncoder":
        body = self.body
        from keras_selcurr.models.encoder import BodyEncoder

        return BodyEncoder.of(self.config, self.encoding, body)

    @cached_property
    def head(self) -> "KerasHead":
        width, heads = self.encoder.width, self.heads
        from keras_selcurr.models.heads import KerasHead, blend_outputs, heads_for, values_per_row

        if isinstance(self.config, NetworkConfig):
            outputs = heads_for(self.config, self.facts).outputs(heads)
        else:
            outputs = blend_outputs(
                heads, self.encoding.layout(self.config, width), self.config.target
            )
        size = np.clip(_BATCH_VALUES // (width + len(self.classes)), *_BATCH_RANGE)
        size = max(size, self.encoding.reader.batch_size)
        return KerasHead(outputs, int(np.clip(_LAYER_VALUES // values_per_row(heads), 16, size)))

    def traced_outputs(self, prepared: Tensor, features: Tensor, has_gate: bool) -> HeadOutputs:
        """Return the head's outputs inside an export's graph."""
        from keras import ops

        statistics = self.encoding.statistics(prepared, ops) if has_gate else None
        return replace(self.head.outputs(features), statistics=statistics)

    def export_record(self, model: ModelRecord) -> ExportRecord:
        """Add to a model's record what the client of an export must know about this network."""
        from keras_selcurr.models.bodies.presets import origin
        from keras_selcurr.models.migrations import held_examples

        config, (like,) = self.config, self.encoder.run.input_signature
        columns = {
            k: v for k, v in config.data.model_dump(mode="json").items() if k in TABLE_SETTINGS
        }
        if config.data.tag_separator != SEPARATOR:
            columns["tag_separator"] = config.data.tag_separator
        bodies = config.pretrained_bodies.items()
        record = ExportRecord(
            **model.as_json(),
            input=InputRecord(
                kind=self.facts.kind, shape=like.shape.as_list()[1:], columns=columns
            ),
            pretrained={role: origin(config.at_revision(body)) for role, body in bodies},
            **self.encoding.about(),
        )
        if kinds := column_kinds(config, self.facts):
            record = record.updated(columns=kinds)
        if self.facts.header:
            record = record.updated(header=self.facts.header)
        held = held_examples(self.heads)
        return record.updated(training_examples_held=held) if held else record


def column_kinds(config: Resolved, facts: Facts) -> dict[str, str]:
    """Return the kind of each column that a run reads, or nothing if it has read no table."""
    is_named = facts.columns or facts.features or is_table(config.data.source)
    return reader_of(facts).column_kinds(config.data) if is_named else {}


def save_selective(model: SelectiveModel[Network], run: RunFolder) -> None:
    """Write a selective model to a new folder, from which `load_selective` reads it."""
    network = model.predictor
    run.write_settings(network.config, network.facts)
    network.save(run)
    run.write_record(RunRecord(**model.record().as_json(), calibration=None), model.gate)


def load_selective(run: RunFolder, trusted_body: str | None = None) -> SelectiveModel[Network]:
    """Open the selective model of a run, or one that `save_selective` wrote."""
    return SelectiveModel.restore(Network.stored(run, trusted_body), run.record(), run.gate())


def _load(run: RunFolder, imports_body: bool) -> tuple["keras.Model", "Encoding"]:
    config, facts = run.config(), run.facts()
    reader_of(facts).check_supported()
    run.check_model()
    start_tensorflow()
    import keras

    from keras_selcurr.models.encodings import encoding_of

    encoding = encoding_of(facts)
    try:
        if imports_body:
            classifier = _on_imported_body(run, encoding)
        else:
            classifier = keras.saving.load_model(run.model_file, compile=False, safe_mode=True)
    except Exception as error:
        if isinstance(error, InputError) or out_of_memory(error):
            raise
        cause = (str(error) or repr(error)).splitlines()[0][:200]
        trust = (
            f" If you trust its code, add --body {config.body}." if is_custom(config.body) else ""
        )
        raise InputError(f"{run.model_file} cannot be loaded: {cause}{trust}") from error
    return classifier, encoding.restored(run, classifier.get_layer("body"))


def _on_imported_body(run: RunFolder, encoding: "Encoding") -> "keras.Model":
    """Load a run's model, but build its body from the user's code, which may have custom layers."""
    import keras

    from keras_selcurr.models.heads import build_body, join

    with zipfile.ZipFile(run.model_file) as archive:
        layers = json.loads(archive.read("config.json"))["config"]["layers"]
    stored = next(layer for layer in layers if layer["name"] == "heads")
    heads = keras.saving.deserialize_keras_object(stored, safe_mode=True)
    classifier = join(encoding, build_body(encoding, run.config()), heads)
    classifier.load_weights(run.model_file)
    return classifier
