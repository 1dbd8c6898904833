"""Labelled examples, read by index."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from keras_selcurr.selection.eligibility import Marks


@dataclass(frozen=True)
class Rows:
    """Some rows of an array, which may be on disk. Nothing is read until it is indexed."""

    array: np.ndarray
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice | int) -> np.ndarray:
        return self.array[self.rows[which]]


@dataclass(frozen=True)
class Examples:
    """`inputs` are uint8 images of one shape, strings or vectors. `hashes` identify their content.

    `look` gives bytes that are the same for copies of an input that were saved in another way.

    `groups` numbers the groups within this source, and `group_hashes` identify them by name
    across sources. Where the source names no groups, each example is one, with the hash 0.
    """

    inputs: Rows
    labels: np.ndarray
    names: np.ndarray
    hashes: np.ndarray
    groups: np.ndarray
    group_hashes: np.ndarray
    declared: np.ndarray
    votes: np.ndarray | None = None
    look: Callable[[Any], bytes] = np.ndarray.tobytes

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, which: np.ndarray) -> "Examples":
        columns = {k: v[which] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, inputs=Rows(self.inputs.array, self.inputs.rows[which]), **columns)

    def holding(self, array: np.ndarray, hashes: np.ndarray) -> "Examples":
        """With a row of `array` as each one's input."""
        return replace(self, inputs=Rows(array, np.arange(len(self))), hashes=hashes)

    def marks(self) -> Marks:
        """This reads every input."""
        looks = [content_hash(self.look(self.inputs[row])) for row in range(len(self))]
        return Marks(self.hashes, np.array(looks, np.uint64), self.group_hashes)

    def label_names(self, classes: list[str]) -> list[str]:
        return [classes[label] for label in self.labels]

    def fingerprint(self, classes: list[str]) -> str:
        digest = hashlib.sha256("\0".join(self.label_names(classes)).encode())
        for values in (self.hashes, self.groups, self.votes):
            digest.update(b"" if values is None else values.tobytes())
        return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Splits:
    train: Examples
    validation: Examples
    test: Examples


def content_hash(content: bytes | memoryview) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little")
