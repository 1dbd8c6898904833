"""What a run knows about its data, so that later commands need none of it."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from keras_selcurr.config.bodies import Kind

FORMAT = 1


class Features(BaseModel):
    """Of vectors. `names` is None where they came as bare arrays."""

    model_config = ConfigDict(frozen=True)

    count: int
    names: list[str] | None = None
    means: list[float] = []
    deviations: list[float] = []


class Extra(BaseModel):
    """So many `examples` at the end of the training split only train, and brought `new_classes`."""

    model_config = ConfigDict(frozen=True)

    examples: int
    new_classes: list[str] = []


class Facts(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    kind: Kind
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
        """Stored stages are found by this, so it has no key that does not apply."""
        return self.model_dump(exclude={k for k in ("features", "extra") if not getattr(self, k)})
