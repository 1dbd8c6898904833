"""What a run knows about its data, so that later commands need none of it."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator

from keras_selcurr.runs.config.bodies import KINDS
from keras_selcurr.runs.config.recipes import DataSummary
from keras_selcurr.runs.migrations import FORMAT, upgraded_column
from keras_selcurr.selection.targets.numbers import Scale


def _known_kind(kind: str) -> str:
    if kind not in KINDS:
        raise ValueError(f"There is no kind of input {kind}.")
    return kind


class Column(BaseModel):
    """A column that a model reads, and how its cells are read. `input` is its name in a SavedModel.

    A number has its `decimal` and `thousands` marks. It has no decimal mark if training had only
    whole numbers, and None if the mark is not known. One that `is_duration` counts seconds.

    A date has `day_first` if training showed how 01/02/2024 is meant, and is `dotted` if 01.02.2024
    had its month first. A year of two digits lies in the century from `first_year`. A time with no
    zone of its own is in the `zone`, in minutes east of UTC. `semicolons` says whether the
    training file had those, since a later file that differs there may come from another country.

    In a table with a time column, a date's days count `since` that column, and its `unread_parts`
    are given to the model as 0.

    A category that is a number may `match` by its "value", so that 001 is 1, or only as "text",
    or by the "float" nearest to it.
    The known `categories` have the most frequent first, with `shares` of the training rows for each
    code. A number, and each part of a date, has a mean and a deviation, and a text a mean `length`.
    """

    model_config = ConfigDict(frozen=True)

    name: str
    kind: str
    input: str = ""
    decimal: str | None = None
    thousands: str = ""
    is_duration: bool = False
    day_first: bool | None = None
    dotted: bool = False
    first_year: int = 1976
    zone: int = 0
    semicolons: bool | None = None
    since: str = ""
    unread_parts: list[int] = []
    match: str | None = None
    categories: list[str] = []
    length: float = 0
    shares: list[float] = []
    means: list[float] = []
    deviations: list[float] = []

    _upgraded = model_validator(mode="before")(upgraded_column)

    @property
    def is_fitted(self) -> bool:
        """Whether a table has shown how its numbers or dates are written. An array's has not."""
        return self.semicolons is not None

    def with_(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)

    def described(self) -> "Column":
        """Return what reading needs, without the statistics and the fields that are as usual."""
        statistics = {"shares", "means", "deviations"}
        return Column(**self.model_dump(exclude=statistics, exclude_defaults=True))


class Features(BaseModel):
    """The features of vectors, with their statistics. Bare arrays have no `names` or `columns`.

    The places `unread`, such as an identifier's, count as 0. Only with `has_gaps` is a row with a
    gap answered.
    """

    model_config = ConfigDict(frozen=True)

    count: int
    names: list[str] | None = None
    columns: list[Column] = []
    means: list[float] = []
    deviations: list[float] = []
    unread: list[int] = []
    has_gaps: bool = False

    @property
    def read_columns(self) -> list[Column]:
        """The named features that are read. Those of a list need no entry in `columns`."""
        unread, fitted = set(self.unread), {column.name: column for column in self.columns}
        names = (name for place, name in enumerate(self.names or ()) if place not in unread)
        return [fitted.get(name) or Column(name=name, kind="number") for name in names]


class Extra(BaseModel):
    """The extra data at the end of the training split: its size, and any classes it added."""

    model_config = ConfigDict(frozen=True)

    examples: int
    new_classes: list[str] = []


class Facts(BaseModel):
    """The kind and the classes of a run's data, and what reading its inputs needs.

    A table's `header` has the name of each column that is read, None for its label, and "" for any
    other. With it, a row of that table can be read by the places of its cells. A network learns
    labels that are numbers on their `scale`.
    """

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    kind: Annotated[str, AfterValidator(_known_kind)]
    classes: list[str]
    image_shape: tuple[int, int, int] | None = None
    pixel_mean: float = 0.0
    pixel_std: float = 1.0
    examples: dict[str, int] = {}
    fingerprints: dict[str, str] = {}
    features: Features | None = None
    extra: Extra | None = None
    columns: list[Column] = []
    header: list[str | None] = []
    scale: Scale | None = None

    @property
    def sampled(self) -> int:
        """How many training examples are from the same source as validation: the first ones."""
        return self.examples["train"] - (self.extra.examples if self.extra else 0)

    @property
    def read_columns(self) -> list[Column]:
        return self.features.read_columns if self.features else self.columns

    def summary(self, examples: int) -> DataSummary:
        """Return what the settings depend on, for this number of training examples."""
        return DataSummary(self.kind, examples, len(self.classes), self.image_shape)

    def standardised_like(self, other: Self) -> Self:
        """Take the columns' categories and statistics from other facts of the same data."""
        if (self.kind, bool(self.features)) != (other.kind, bool(other.features)):
            return self
        return self.model_copy(update={"features": other.features, "columns": other.columns})

    def stored(self) -> dict[str, Any]:
        """Return the content of run.json. Stages are found by it, so it has no unused key."""
        stored = self.model_dump()
        if self.features and stored["features"].get("columns"):  # there may be very many
            columns = self.features.columns
            stored["features"]["columns"] = [c.model_dump(exclude_defaults=True) for c in columns]
        for part in (stored["features"] or {}, stored):
            for key in ("features", "extra", "columns", "header", "scale", "unread", "has_gaps"):
                if not part.get(key):
                    part.pop(key, None)
        return stored
