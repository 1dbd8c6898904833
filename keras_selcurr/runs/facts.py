"""What a run knows about its data, so that later commands need none of it."""

from pydantic import BaseModel, ConfigDict

from keras_selcurr.config.bodies import Kind

FORMAT = 1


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
