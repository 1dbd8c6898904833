"""What every source gives before any picture is decoded."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from keras_selcurr.config.bodies import Kind

Shape = tuple[int, int, int]


@dataclass(frozen=True)
class Broken:
    """Stands for an input that cannot be read."""

    reason: str


@dataclass(frozen=True)
class Images:
    """`read(use)` yields `use(pixels)`, or Broken, for each uint8 image of 1 or 3 channels.

    `stamp` changes whenever the pixels may have; images in memory have none. `shapes()` is a
    sample of their shapes. `missing` has the reason for each name whose file is not there.
    """

    stamp: str | None
    shapes: Callable[[], list[Shape]]
    read: Callable[[Callable[[np.ndarray], Any]], Iterator[Any]]
    missing: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Listing:
    """`content` is Images, a list of texts or Vectors, as `kind` says.

    It is `picked` if people chose which of its rows to check.
    """

    source: str
    kind: Kind
    content: Any
    names: Sequence[str]
    classes: list[str]
    labels: np.ndarray
    splits: Sequence[str] | None = None
    groups: Sequence[str] | None = None
    votes: np.ndarray | None = None
    picked: bool = False


def row_names(count: int) -> list[str]:
    return [str(row) for row in range(count)]
