"""Which held-out examples tune the model, and which certify it.

Copies of an input may recur in use, or may be an accident of the data. So a certificate is tested
on two samples: one with all copies, and one of distinct inputs.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from keras_selcurr.arrays import Arrays

# Tuning takes a tenth of the held-out examples, within limits. docs/results.md has the reason.
_MIN_TUNING = 50
_MAX_TUNING = 500
# With fewer distinct new inputs than this, copies may tune too.
_FEW = 30
# How a held-out row was drawn: not at all, as a row, or also for its set of copies.
UNDRAWN = 0
AS_ROW = 1
FOR_COPIES = 2

NO_SAMPLE = (
    "A certificate needs a random sample of new inputs: let predict or serve mark one with "
    "--check-share, accepted or not, and have every row of it labelled."
)
# The names under which files store the fields of ExampleHashes.
HASH_ARRAYS = ("hashes", "looks", "group_hashes", "copies")


@dataclass(frozen=True)
class ExampleHashes:
    """The hashes by which examples are recognised later. 0 stands for unknown.

    `content` hashes an input as it came, and `normalised` without what differs between two ways
    of saving it. `groups` hashes the name of its group. `copies` is the content hash of one member
    of its set of near copies.
    """

    content: np.ndarray
    normalised: np.ndarray
    groups: np.ndarray
    copies: np.ndarray

    @classmethod
    def from_arrays(cls, arrays: Arrays, count: int = 0) -> Self:
        """Take the arrays that a file has. The others are unknown."""
        unknown = np.zeros(len(arrays.get("hashes", range(count))), np.uint64)
        return cls(*(arrays.get(name, unknown) for name in HASH_ARRAYS))

    def arrays(self) -> Arrays:
        return dict(zip(HASH_ARRAYS, vars(self).values(), strict=True))

    @property
    def copy_sets(self) -> np.ndarray:
        """One number for each set of near copies or, where those are unknown, of exact ones."""
        return np.where(self.copies != 0, self.copies, self.content)

    def take(self, which: np.ndarray) -> "ExampleHashes":
        return ExampleHashes(*(values[which] for values in vars(self).values()))

    def __add__(self, other: "ExampleHashes") -> "ExampleHashes":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return ExampleHashes(*map(np.concatenate, pairs))

    def include(self, others: "ExampleHashes", groups: np.ndarray) -> np.ndarray:
        """Return which of `others` are among these examples, or in a group with one of them."""
        same = _among(others.content, self.content)
        if self.groups.any():
            return same | self.share_group(others)
        return np.isin(groups, groups[same])  # without names, a group is known by its members

    def share_group(self, others: "ExampleHashes") -> np.ndarray:
        return _among(others.groups, self.groups)

    def resemble(self, others: "ExampleHashes") -> np.ndarray:
        """Return which of `others` are copies or near copies of these examples."""
        keys = ("content", "normalised", "copy_sets")
        return np.any([_among(getattr(others, k), getattr(self, k)) for k in keys], axis=0)

    def give_away(self, others: "ExampleHashes", groups: np.ndarray) -> np.ndarray:
        """Return which of `others` are not new beside these: their copies, or in their groups."""
        return self.include(others, groups) | self.resemble(others)


NO_HASHES = ExampleHashes.from_arrays({})


@dataclass(frozen=True)
class Roles:
    """Masks that say what each held-out example may be used for.

    The `tune` rows fit the temperature, the selectors and the gate. A certificate is tested on the
    `drawn` rows, a fair sample with all their copies, and on the `certify` rows, which are distinct
    and unlike any that trained or tuned the model. A named group gives one example to each, and
    `grouped` marks the members of such groups. `surplus` rows are held out only for being copies,
    and count in no figure.
    """

    tune: np.ndarray
    certify: np.ndarray
    drawn: np.ndarray
    surplus: np.ndarray
    grouped: np.ndarray

    @classmethod
    def from_arrays(cls, arrays: Arrays, count: int) -> Self:
        """Take the masks that a file has. Where it has none, every row certifies."""
        none = np.zeros(count, bool)
        tune = arrays.get("tune", none)
        certify = arrays.get("certify", ~none) & ~tune
        drawn = arrays.get("drawn", certify) & ~tune
        return cls(tune, certify, drawn, arrays.get("surplus", none), arrays.get("grouped", none))

    def take(self, which: np.ndarray) -> "Roles":
        return Roles(*(mask[which] for mask in vars(self).values()))

    def certifying_nothing(self) -> Self:
        """Return the roles for examples that are no random sample."""
        none = np.zeros_like(self.certify)
        return replace(self, certify=none, drawn=none)

    def without_copies(self, hashes: ExampleHashes, used: ExampleHashes) -> Self:
        """Keep copies of each other, and of the `used` examples, from certifying."""
        return replace(self, certify=_distinct(hashes, self.certify & ~used.resemble(hashes)))

    def group_keys(self, hashes: ExampleHashes) -> np.ndarray | None:
        """Return each row's group, or None if there are groups whose names are unknown."""
        if not self.grouped.any():
            return np.arange(len(self.grouped))
        return hashes.groups if hashes.groups.any() else None

    def with_tuning(self, hashes: ExampleHashes) -> Self:
        """Set some rows aside to tune, unless some do so already."""
        if self.tune.any():
            return self
        groups = self.group_keys(hashes)
        groups = np.arange(len(self.tune)) if groups is None else groups
        return self._tuning(groups, np.random.default_rng([0, 1]))

    def _tuning(self, groups: np.ndarray, random: np.random.Generator) -> Self:
        """Take groups out of both samples at random, until enough new inputs can tune."""
        order, suited = random.permutation(np.unique(groups)), groups[self.certify]
        suited = np.unique(suited if len(suited) >= _FEW else groups)
        enough = np.searchsorted(np.cumsum(np.isin(order, suited)), tuning_count(len(suited))) + 1
        taken = np.isin(groups, order[:enough])
        tune = taken & np.isin(groups, suited)
        return replace(self, tune=tune, certify=self.certify & ~taken, drawn=self.drawn & ~taken)


def tuning_count(units: int) -> int:
    """Return how many of the held-out `units`, examples or groups, are used for tuning."""
    return min(max(math.ceil(units / 10), _MIN_TUNING), _MAX_TUNING, math.ceil(units / 3))


def assign_roles(
    hashes: ExampleHashes,
    groups: np.ndarray,
    used: ExampleHashes,
    seed: int = 0,
    tunes: bool = False,
    draws: np.ndarray | None = None,
) -> Roles:
    """Give held-out examples their roles. The `used` examples trained or tuned the model.

    `draws` says how each row was drawn, where the split was cut with copies in mind.
    """
    draws = np.full(len(groups), FOR_COPIES) if draws is None else draws
    random = np.random.default_rng([seed, 1])
    shuffled = random.permutation(len(groups))
    is_new = ~used.give_away(hashes, groups) & (draws == FOR_COPIES)
    roles = Roles(
        tune=np.zeros(len(groups), bool),
        certify=_distinct(hashes, one_of_each(groups, is_new, shuffled)),
        drawn=one_of_each(groups, (draws != UNDRAWN) & ~used.share_group(hashes), shuffled),
        surplus=draws == UNDRAWN,
        grouped=np.bincount(groups)[groups] > 1,
    )
    if not tunes:
        return roles
    roles = roles._tuning(groups, random)
    return replace(roles, certify=roles.certify & ~hashes.take(roles.tune).resemble(hashes))


def one_of_each(keys: np.ndarray, allowed: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return a mask of the first allowed row, in that order, for each key."""
    rows, chosen = order[allowed[order]], np.zeros(len(keys), bool)
    chosen[rows[np.unique(keys[rows], return_index=True)[1]]] = True
    return chosen


def one_of_each_group(groups: np.ndarray) -> np.ndarray:
    """Return a mask of the rows by which a promise is judged, drawn with a fixed seed."""
    order = np.random.default_rng(0).permutation(len(groups))
    return one_of_each(groups, np.ones(len(groups), bool), order)


def _distinct(hashes: ExampleHashes, chosen: np.ndarray) -> np.ndarray:
    normalised = np.where(hashes.normalised != 0, hashes.normalised, hashes.content)
    for keys in (hashes.copy_sets, normalised):
        chosen = one_of_each(keys, chosen, np.arange(len(chosen)))
    return chosen


def _among(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (hashes != 0) & np.isin(hashes, others)
