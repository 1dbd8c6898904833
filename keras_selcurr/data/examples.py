"""Labelled examples, read by index."""

import hashlib
from dataclasses import dataclass, fields

import numpy as np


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
    """`inputs` are uint8 images of one shape, or strings. `hashes` identify their content."""

    inputs: Rows
    labels: np.ndarray
    names: np.ndarray
    hashes: np.ndarray
    groups: np.ndarray
    declared: np.ndarray
    votes: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, which: np.ndarray) -> "Examples":
        columns = [getattr(self, field.name) for field in fields(self)[1:-1]]
        votes = None if self.votes is None else self.votes[which]
        inputs = Rows(self.inputs.array, self.inputs.rows[which])
        labels, names, hashes, groups, declared = (column[which] for column in columns)
        return Examples(inputs, labels, names, hashes, groups, declared, votes)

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
