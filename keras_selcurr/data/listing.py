"""What every source gives before any picture is decoded."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from keras_selcurr import limits
from keras_selcurr.config.bodies import Kind
from keras_selcurr.errors import InputError, listed
from keras_selcurr.progress import warn

Shape = tuple[int, int, int]


@dataclass(frozen=True)
class Broken:
    """Stands for a picture that cannot be read."""

    reason: str


@dataclass(frozen=True)
class Images:
    """`read(use)` yields `use(pixels)`, or Broken, for each uint8 image of 1 or 3 channels.

    `stamp` changes whenever the pixels may have, and `shapes()` is a sample of their shapes.
    `missing` has the reason for each name whose file is not there.
    """

    stamp: str
    shapes: Callable[[], list[Shape]]
    read: Callable[[Callable[[np.ndarray], Any]], Iterator[Any]]
    missing: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Listing:
    source: str
    content: Images | list[str]
    names: Sequence[str]
    classes: list[str]
    labels: np.ndarray
    splits: Sequence[str] | None = None
    groups: Sequence[str] | None = None
    votes: np.ndarray | None = None

    def __post_init__(self) -> None:
        if isinstance(self.content, list):
            check_texts(self.content)

    @property
    def kind(self) -> Kind:
        return "image" if isinstance(self.content, Images) else "text"


def row_names(count: int) -> list[str]:
    return [str(row) for row in range(count)]


def check_texts(texts: Sequence[str]) -> None:
    for row, text in enumerate(texts):
        if len(text) > limits.TEXT_CHARACTERS:
            raise InputError(
                f"A text may have {limits.TEXT_CHARACTERS:,} characters, but text {row + 1} has "
                f"{len(text):,}. Shorten it: a model reads only its beginning."
            )
    if empty := [row + 1 for row, text in enumerate(texts) if not text.strip()]:
        warn(
            f"{len(empty):,} of {len(texts):,} texts are empty (number {listed(empty, 5)}), so the "
            "model has nothing to read in them."
        )
