"""Which held-out examples tune the model, and which certify it.

Copies of an input may recur in use, or may be an accident of the data, so a certificate is tested
on two samples. The `drawn` rows are a fair sample with all their copies. The `certify` rows are
distinct inputs, none of them like one that trained or tuned the model. In both, a group that the
user has named gives one example. `surplus` rows are held out only for being copies, and count in
no figure.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

Rows = dict[str, np.ndarray]

# Tuning takes a tenth of the held-out examples, within these. docs/results.md has the reason.
_LEAST_TUNING, _MOST_TUNING = 50, 500
# With fewer distinct new inputs than this, copies may tune too.
_FEW = 30
# How a held-out row was drawn: not at all, as a row, or also for its set of copies.
UNDRAWN, AS_ROW, FOR_COPIES = 0, 1, 2

NO_SAMPLE = (
    "A certificate needs a random sample of new inputs: draw it before anyone looks at the "
    "answers, as pandas's sample(500) does, accepted or not, and have every row of it labelled."
)


@dataclass(frozen=True)
class Marks:
    """The hashes by which examples are known again. 0 stands for unknown.

    They are of an example's content, of its look, and of its group's name. `copies` is the content
    hash of one member of its set of near copies.
    """

    hashes: np.ndarray
    looks: np.ndarray
    group_hashes: np.ndarray
    copies: np.ndarray

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """From those that are at hand. 777e5f5 stored only the first, and 39711f9 no `copies`."""
        hashes = rows["hashes"]
        looks, groups = (rows.get(key, np.zeros_like(hashes)) for key in ("looks", "group_hashes"))
        return cls(hashes, looks, groups, rows.get("copies", hashes))

    def take(self, which: np.ndarray) -> "Marks":
        return Marks(*(values[which] for values in vars(self).values()))

    def __add__(self, other: "Marks") -> "Marks":
        return Marks(*(np.concatenate([v, getattr(other, k)]) for k, v in vars(self).items()))

    def include(self, others: "Marks", groups: np.ndarray) -> np.ndarray:
        """Which of `others` are among these examples, or in a group with one of them."""
        same = _among(others.hashes, self.hashes)
        if self.group_hashes.any():
            return same | self.share_group(others)
        return np.isin(groups, groups[same])  # without names, a group is known by its members

    def share_group(self, others: "Marks") -> np.ndarray:
        return _among(others.group_hashes, self.group_hashes)

    def resemble(self, others: "Marks") -> np.ndarray:
        """Which of `others` are copies or near copies of these examples."""
        keys = ("hashes", "looks", "copies")
        return np.any([_among(getattr(others, k), getattr(self, k)) for k in keys], axis=0)


NONE = Marks.of({"hashes": np.empty(0, np.uint64)})


def tuning_count(units: int) -> int:
    """How many of so many held-out examples, or groups, tune a model that needs it."""
    return min(max(math.ceil(units / 10), _LEAST_TUNING), _MOST_TUNING, math.ceil(units / 3))


def assign_roles(
    marks: Marks,
    groups: np.ndarray,
    used: Marks,
    seed: int = 0,
    tunes: bool = False,
    draws: np.ndarray | None = None,
) -> Rows:
    """The masks of held-out examples. `used` trained the model, or tuned it earlier.

    `draws` says how each row was drawn, where the split was cut with copies in mind.
    """
    draws = np.full(len(groups), FOR_COPIES) if draws is None else draws
    random = np.random.default_rng([seed, 1])
    shuffled = random.permutation(len(groups))
    is_new = ~(used.include(marks, groups) | used.resemble(marks)) & (draws == FOR_COPIES)
    roles = {
        "tune": np.zeros(len(groups), bool),
        "certify": _distinct(marks, _one_of_each(groups, is_new, shuffled)),
        "drawn": _one_of_each(groups, (draws != UNDRAWN) & ~used.share_group(marks), shuffled),
        "surplus": draws == UNDRAWN,
        "grouped": np.bincount(groups)[groups] > 1,
    }
    if tunes:
        roles |= _tuning(roles, groups, random)
        roles["certify"] &= ~marks.take(roles["tune"]).resemble(marks)
    return roles


def certifying_nothing(roles: Rows) -> Rows:
    """The same masks for examples that are no random sample."""
    return roles | dict.fromkeys(("certify", "drawn"), np.zeros_like(roles["certify"]))


def stored_roles(rows: Rows, count: int, trained: Marks = NONE) -> Rows:
    """The masks of a predictions file. Where it has none, every row certifies."""
    tune = rows.get("tune", np.zeros(count, bool))
    certify = rows.get("certify", ~tune) & ~tune
    roles = {"tune": tune, "certify": certify, "grouped": rows.get("grouped", tune & False)}
    if "drawn" in rows or not {"hashes", "grouped"} & rows.keys():
        return roles | {"drawn": rows.get("drawn", certify) & ~tune}
    if "grouped" in rows:  # 39711f9 wrote it, and left out every copy
        groups = _groups(rows, count)
        drawn = certify if groups is None else _one_of_each(groups, ~tune, np.arange(count))
        return roles | {"drawn": drawn}
    # 777e5f5 wrote it. That release let copies certify, and left rows out only for their groups.
    marks = Marks.of(rows)
    grouped = np.full(count, not (tune | certify).all())
    roles |= {"drawn": certify, "grouped": grouped}
    return without_copies(roles, marks, trained + marks.take(tune))


def without_copies(roles: Rows, marks: Marks, used: Marks) -> Rows:
    """The same masks, once it is known which examples are like each other or like those `used`."""
    return roles | {"certify": _distinct(marks, roles["certify"] & ~used.resemble(marks))}


def with_tuning(rows: Rows, count: int) -> Rows:
    """The masks of a file that has to tune something. Its own `tune` rows serve, if it has any."""
    roles, groups = stored_roles(rows, count), _groups(rows, count)
    if roles["tune"].any():
        return roles
    groups = np.arange(count) if groups is None else groups
    return roles | _tuning(roles, groups, np.random.default_rng([0, 1]))


def _groups(rows: Rows, count: int) -> np.ndarray | None:
    """Each stored row's group, or None if there were groups and their names were not stored."""
    return rows.get("group_hashes") if np.any(rows.get("grouped", False)) else np.arange(count)


def _tuning(roles: Rows, groups: np.ndarray, random: np.random.Generator) -> Rows:
    """Groups leave both samples in random order, until enough new inputs among them can tune."""
    order, suited = random.permutation(np.unique(groups)), groups[roles["certify"]]
    suited = np.unique(suited if len(suited) >= _FEW else groups)
    enough = np.searchsorted(np.cumsum(np.isin(order, suited)), tuning_count(len(suited))) + 1
    taken = np.isin(groups, order[:enough])
    left = {name: roles[name] & ~taken for name in ("certify", "drawn")}
    return left | {"tune": taken & np.isin(groups, suited)}


def _one_of_each(keys: np.ndarray, allowed: np.ndarray, order: np.ndarray) -> np.ndarray:
    """A mask of the first allowed row, in that order, for each key."""
    rows, chosen = order[allowed[order]], np.zeros(len(keys), bool)
    chosen[rows[np.unique(keys[rows], return_index=True)[1]]] = True
    return chosen


def _distinct(marks: Marks, chosen: np.ndarray) -> np.ndarray:
    for keys in (marks.copies, np.where(marks.looks != 0, marks.looks, marks.hashes)):
        chosen = _one_of_each(keys, chosen, np.arange(len(chosen)))
    return chosen


def _among(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (hashes != 0) & np.isin(hashes, others)
