"""The section `objective`, with one type for each kind. A kind reads only its own type's fields."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from keras_selcurr import limits
from keras_selcurr.runs.config.fields import BelowOne, Section, Unit, Weight, one_of

_HEADS = "keras_selcurr.models.heads"
_LOSSES = "keras_selcurr.training.objectives"
# The auxiliary head of `distilled` learns this many principal components of the teacher's features.
_DISTILLED_FEATURES = 64


class ObjectiveSettings(Section):
    kind: Annotated[str, one_of(lambda: OBJECTIVES, "an objective")] = "ranked"
    class_weights: Literal["none", "balanced"] = "none"

    lacks_selectors: ClassVar[tuple[str, ...]] = ()
    takes_smoothing: ClassVar[bool] = False
    aims_at_coverage: ClassVar[bool] = False
    # Whether the model reads a text's tokens and a table's cells, beside the body's features.
    reads_input: ClassVar[bool] = False


class SolvedSettings(ObjectiveSettings):
    """A blend whose views read only the body's features."""

    votes: bool = True
    width: Annotated[float, Field(gt=0)] | None = None
    ridge: Annotated[float, Field(gt=0)] | None = None
    landmarks: Annotated[int, Field(ge=2, le=limits.LANDMARKS)] | None = None

    lacks_selectors = ("mc-dropout",)


class BlendSettings(SolvedSettings):
    """A blend of every view that suits the input."""

    reads_input = True


class LossSettings(ObjectiveSettings):
    """The objective of a network. `loss` and `heads` name their classes as `module:class`."""

    entropy: Weight = 0

    loss: ClassVar[str]
    heads: ClassVar[str] = f"{_HEADS}:Heads"


class CrossEntropySettings(LossSettings):
    loss = f"{_LOSSES}.cross_entropy:CrossEntropy"
    lacks_selectors = ("head",)
    takes_smoothing = True


class SelectiveSettings(LossSettings):
    form: Literal["paper", "original"] = "paper"
    penalty: Weight = 32
    alpha: Unit = 0.5
    teaching: Weight = 0

    loss = f"{_LOSSES}.selective:Selective"
    heads = f"{_HEADS}:SelectiveHeads"
    takes_smoothing = True
    aims_at_coverage = True


class RankedSettings(SelectiveSettings):
    ranking: Weight = 2
    distillation: Weight = 0
    teacher: str | None = None

    loss = f"{_LOSSES}.ranked:Ranked"
    heads = f"{_HEADS}:RankedHeads"

    @property
    def distilled_features(self) -> int:
        return _DISTILLED_FEATURES if self.distillation else 0


class GamblersSettings(LossSettings):
    reward: Annotated[float, Field(gt=1)] | None = None
    warmup: BelowOne = 1 / 3

    loss = f"{_LOSSES}.abstaining:Gamblers"
    heads = f"{_HEADS}:AbstainingHeads"


class SelfAdaptiveSettings(LossSettings):
    momentum: Unit = 0.9
    warmup: BelowOne = 0.5

    loss = f"{_LOSSES}.abstaining:SelfAdaptive"
    heads = f"{_HEADS}:AbstainingHeads"


OBJECTIVES: dict[str, type[ObjectiveSettings]] = {
    "cross-entropy": CrossEntropySettings,
    "selective": SelectiveSettings,
    "ranked": RankedSettings,
    "solved": SolvedSettings,
    "blend": BlendSettings,
    "gamblers": GamblersSettings,
    "self-adaptive": SelfAdaptiveSettings,
}


class AnyObjective(RankedSettings, GamblersSettings, SelfAdaptiveSettings, SolvedSettings):
    """The fields of every kind, as a user may give them before the method is known."""

    warmup: BelowOne | None = None  # type: ignore[assignment]
    votes: bool | None = None  # type: ignore[assignment]
