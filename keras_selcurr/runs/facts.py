"""What a run knows about its data, so that later commands need none of it."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict

from keras_selcurr.runs.config.bodies import KINDS

FORMAT = 1


def _known_kind(kind: str) -> str:
    if kind not in KINDS:
        raise ValueError(f"There is no kind of input {kind}.")
    return kind


class Features(BaseModel):
    """The features of vectors, with their statistics. Bare arrays have no `names`."""

    model_config = ConfigDict(frozen=True)

    count: int
    names: list[str] | None = None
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

    @property
    def sampled(self) -> int:
        """How many training examples are from the same source as validation: the first ones."""
        return self.examples["train"] - (self.extra.examples if self.extra else 0)

    def stored(self) -> dict[str, Any]:
        """Return the content of run.json. Stages are found by it, so it has no unused key."""
        return self.model_dump(exclude={k for k in ("features", "extra") if not getattr(self, k)})
