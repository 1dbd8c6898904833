"""The types of single settings, and the base of a section of them."""

from collections.abc import Callable, Iterable
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from keras_selcurr import limits
from keras_selcurr.errors import check_rate, suggestion


def one_of(known: Callable[[], Iterable[str]], noun: str) -> AfterValidator:
    """Require a name from a table, which is looked up late so that rows can be added."""

    def check(name: str) -> str:
        if name not in known():
            raise ValueError(f"must name {noun}, got {name}. {suggestion(name, known())}")
        return name

    return AfterValidator(check)


Share = Annotated[float, AfterValidator(lambda value: check_rate(value, one_allowed=True))]
Rate = Annotated[float, AfterValidator(lambda value: check_rate(value))]
Unit = Annotated[float, Field(ge=0, le=1)]
BelowOne = Annotated[float, Field(ge=0, lt=1)]
Weight = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]
BatchSize = Annotated[int, Field(ge=2)]
Effort = Literal["quick", "normal", "best"]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
Side = Annotated[int, Field(ge=1, le=limits.IMAGE_SIDE)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )
