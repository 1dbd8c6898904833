"""Labelled examples, read by index."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from keras_selcurr.selection.eligibility import Marks, assign_roles, certifying_nothing


class Stacked:
    """Several Rows, one below the other."""

    def __init__(self, parts: Sequence["Rows"]) -> None:
        self._parts, self._starts = parts, np.cumsum([0, *map(len, parts)])

    def __getitem__(self, rows: Any) -> Any:
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        if not np.ndim(rows):
            return self._parts[owners][rows - self._starts[owners]]
        like = self._parts[0][:0]
        found = np.empty((len(rows), *like.shape[1:]), like.dtype)
        for owner in np.unique(owners):
            found[owners == owner] = self._parts[owner][rows[owners == owner] - self._starts[owner]]
        return found


@dataclass(frozen=True)
class Rows:
    """Some rows of an array, which may be on disk. Nothing is read until it is indexed."""

    array: np.ndarray | Stacked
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

    `copies` is the same for near copies, once `with_copies` has looked for them. `draws` says how
    each row of a validation split was drawn. Examples that are `picked` are no random sample.
    """

    inputs: Rows
    labels: np.ndarray
    names: np.ndarray
    hashes: np.ndarray
    groups: np.ndarray
    group_hashes: np.ndarray
    declared: np.ndarray
    copies: np.ndarray
    votes: np.ndarray | None = None
    picked: bool = False
    draws: np.ndarray | None = None
    look: Callable[[Any], bytes] = np.ndarray.tobytes

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def joined(cls, parts: Sequence["Examples"], classes: int) -> "Examples":
        """Of several sources. If the first has votes, an example without any has one: its label."""
        arrays = ("labels", "names", "hashes", "group_hashes", "declared", "copies")
        columns: Any = {name: np.concatenate([getattr(p, name) for p in parts]) for name in arrays}
        starts = np.cumsum([0, *(p.groups.max(initial=0) + 1 for p in parts[:-1])])
        groups = np.concatenate([p.groups + start for p, start in zip(parts, starts, strict=True)])
        _, first, same = np.unique(columns["group_hashes"], return_index=True, return_inverse=True)
        groups = np.where(columns["group_hashes"] != 0, groups[first][same], groups)
        votes = (
            None if parts[0].votes is None else np.concatenate([p._votes(classes) for p in parts])
        )
        inputs = Rows(Stacked([p.inputs for p in parts]), np.arange(len(groups)))
        return replace(parts[0], inputs=inputs, groups=groups, votes=votes, **columns)

    def _votes(self, classes: int) -> np.ndarray:
        if self.votes is None:
            return (self.labels[:, None] == np.arange(classes)).astype(float)
        return np.pad(self.votes, ((0, 0), (0, classes - self.votes.shape[1])))

    def take(self, which: np.ndarray) -> "Examples":
        columns = {k: v[which] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, inputs=Rows(self.inputs.array, self.inputs.rows[which]), **columns)

    def holding(self, array: np.ndarray, hashes: np.ndarray) -> "Examples":
        """With a row of `array` as each one's input."""
        return replace(self, inputs=Rows(array, np.arange(len(self))), hashes=hashes, copies=hashes)

    def marks(self) -> Marks:
        """This reads every input."""
        looks = [content_hash(self.look(self.inputs[row])) for row in range(len(self))]
        return Marks(self.hashes, np.array(looks, np.uint64), self.group_hashes, self.copies)

    def roles(self, used: Marks, seed: int = 0, tunes: bool = False) -> dict[str, np.ndarray]:
        """What is stored beside the predictions of held-out examples: their marks and masks."""
        marks = self.marks()
        masks = assign_roles(marks, self.groups, used, seed, tunes, self.draws)
        return vars(marks) | (certifying_nothing(masks) if self.picked else masks)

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
