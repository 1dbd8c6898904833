"""What a run knows about its data, so that later commands need none of it."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict

from keras_selcurr.runs.config.bodies import KINDS
from keras_selcurr.runs.migrations import FORMAT


def _known_kind(kind: str) -> str:
    if kind not in KINDS:
        raise ValueError(f"There is no kind of input {kind}.")
    return kind


class Features(BaseModel):
    """The features of vectors, with their statistics. Bare arrays have no `names`.

    The places `unread`, such as an identifier's, count as 0. Only with `has_gaps` is a row with a
    gap answered.
    """

    model_config = ConfigDict(frozen=True)

    count: int
    names: list[str] | None = None
    means: list[float] = []
    deviations: list[float] = []
    unread: list[int] = []
    has_gaps: bool = False

    @property
    def read_names(self) -> list[str] | None:
        unread = set(self.unread)
        return self.names and [name for i, name in enumerate(self.names) if i not in unread]


class Column(BaseModel):
    """A column that a model reads. `input` is its name in the SavedModel's signature.

    A category has its known `categories`, the most frequent first, and `shares` of the training
    rows for each code. A number, and each part of a date, has a mean and a deviation. `day_first`
    is how the training data wrote 01/02/2024, if it had such dates. A text has its mean `length`.
    """

    model_config = ConfigDict(frozen=True)

    name: str
    kind: str
    input: str = ""
    categories: list[str] = []
    day_first: bool | None = None
    length: float = 0
    shares: list[float] = []
    means: list[float] = []
    deviations: list[float] = []


class Extra(BaseModel):
    """The extra data at the end of the training split: its size, and any classes it added."""

    model_config = ConfigDict(frozen=True)

    examples: int
    new_classes: list[str] = []


class Facts(BaseModel):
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

    @property
    def sampled(self) -> int:
        """How many training examples are from the same source as validation: the first ones."""
        return self.examples["train"] - (self.extra.examples if self.extra else 0)

    def stored(self) -> dict[str, Any]:
        """Return the content of run.json. Stages are found by it, so it has no unused key."""
        stored = self.model_dump()
        for part in (stored["features"] or {}, stored):
            for key in ("features", "extra", "columns", "unread", "has_gaps"):
                if not part.get(key):
                    part.pop(key, None)
        return stored
