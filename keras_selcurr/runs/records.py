"""The typed contents of a run's metrics.json and of an export's selcurr.json."""

from typing import Any

from keras_selcurr.runs.facts import Column, Extra, Facts, Features
from keras_selcurr.runs.migrations import FORMAT
from keras_selcurr.selection.model import ModelRecord
from keras_selcurr.selection.records import Counts, Metrics, Record, RepeatedInput, RiskOption


class Provenance(Record):
    """What a run was made with. An imported run was trained elsewhere, and has no `speed`."""

    versions: dict[str, str] = {}
    devices: list[str] = []
    workers: int = 1
    speed: dict[str, str | bool] | None = None


class DataRecord(Record):
    examples: dict[str, int]
    fingerprint: str
    extra: Extra | None = None


class RunRecord(Provenance, ModelRecord):
    """A model with its measurements, which is all that summaries and reports read.

    `reason` says why there is no threshold. `calibration` measures data that replaced validation.
    The record of a predictions file has no `method`. `columns` has the kind of each column that is
    read, and `views` the weight of each view in a blend. `without_guesses` measures, on the test, a
    model with the same goal that does not read the column of guesses.
    """

    format: int = FORMAT
    method: str | None = None
    body: str | None = None
    columns: dict[str, str] = {}
    time_column: str | None = None
    group_column: str | None = None
    views: dict[str, float] = {}
    reason: str | None = None
    calibration: Metrics | None
    validation: Metrics | None = None
    test: Metrics | None = None
    data: DataRecord | None = None
    targets: list[RiskOption] = []
    repeated_input: RepeatedInput | None = None
    without_guesses: Metrics | None = None

    @property
    def held_out(self) -> Metrics | None:
        """The metrics of the examples that set the threshold."""
        return self.calibration or self.validation

    @property
    def provenance(self) -> Provenance:
        given = self.model_fields_set & Provenance.model_fields.keys()
        return Provenance(**{name: getattr(self, name) for name in given})

    def as_json(self) -> dict[str, Any]:
        """Return the fields with the format first, and the model ahead of its measurements."""
        stored = super().as_json()
        first = ("format", "method", "body", *ModelRecord.model_fields, *(self.model_extra or ()))
        return {key: stored[key] for key in first if key in stored} | stored


class InputRecord(Record):
    """What an export takes. A table of inputs is read by `columns`.

    A format that takes prepared inputs adds their `name` and `dtype`, and how to `prepare` them.
    """

    name: str | None = None
    dtype: str | None = None
    kind: str
    shape: list[int | None]
    columns: dict[str, Any] = {}
    max_tokens: int | None = None
    prepare: str | None = None


class Int8Cost(Record):
    """What the model did before and after rounding, at the same goal on the same `split`."""

    split: str
    float32: Counts
    int8: Counts


class ExportRecord(ModelRecord):
    """An export's model, with what a client must know to call it.

    `export` names the format, and is None for a SavedModel. `inputs` describes mixed columns,
    and `feature_columns` those of vectors. `header` is the training table's, as in Facts.
    """

    export: str | None = None
    int8: bool = False
    input: InputRecord | None = None
    pretrained: dict[str, dict[str, str | None]] = {}
    columns: dict[str, str] = {}
    features: list[str] | None = None
    feature_columns: list[Column] = []
    unread_features: list[int] = []
    takes_gaps: bool = False
    inputs: list[Column] = []
    header: list[str | None] = []
    training_examples_held: int | None = None
    int8_cost: Int8Cost | None = None

    def facts(self) -> Facts | None:
        """Return the facts that reading inputs needs, or None if the input is not described."""
        if self.input is None:
            return None
        kind, shape = self.input.kind, self.input.shape
        rows = {"names": self.features, "unread": self.unread_features, "has_gaps": self.takes_gaps}
        return Facts(
            kind=kind,
            classes=self.classes,
            image_shape=shape if kind == "image" else None,
            features=Features(count=shape[0], columns=self.feature_columns, **rows)
            if kind == "vector"
            else None,
            columns=self.inputs,
            header=self.header,
        )
