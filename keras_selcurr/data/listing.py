"""What every source gives before any picture is decoded."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_selcurr import limits
from keras_selcurr.config.bodies import Kind
from keras_selcurr.errors import InputError

Shape = tuple[int, int, int]

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Broken:
    """Stands for a picture that cannot be read."""

    reason: str


@dataclass(frozen=True)
class Images:
    """`read(use)` yields `use(pixels)`, or Broken, for each uint8 image of 1 or 3 channels.

    `stamp` changes whenever the pixels may have, and `shapes()` is a sample of their shapes.
    """

    stamp: str
    shapes: Callable[[], list[Shape]]
    read: Callable[[Callable[[np.ndarray], Any]], Iterator[Any]]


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
        check_class_count(self.source, len(self.classes))
        if isinstance(self.content, list):
            check_texts(self.content)

    @property
    def kind(self) -> Kind:
        return "image" if isinstance(self.content, Images) else "text"


def row_names(count: int) -> list[str]:
    return [str(row) for row in range(count)]


def index_labels(
    labels: Sequence[str], classes: list[str] | None = None
) -> tuple[list[str], np.ndarray]:
    classes = classes or sorted(set(labels))
    index = {name: i for i, name in enumerate(classes)}
    return classes, np.array([index[label] for label in labels], np.int64)


def check_class_count(source: str, count: int) -> None:
    if count > limits.CLASSES:
        raise InputError(
            f"There may be {limits.CLASSES:,} classes, but {source} has {count:,}. Check that the "
            "labels are classes and not identifiers."
        )


def check_texts(texts: Sequence[str]) -> None:
    for row, text in enumerate(texts):
        if len(text) > limits.TEXT_CHARACTERS:
            raise InputError(
                f"A text may have {limits.TEXT_CHARACTERS:,} characters, but text {row + 1} has "
                f"{len(text):,}. Shorten it: a model reads only its beginning."
            )
