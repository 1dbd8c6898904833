"""Which examples may certify.

A certificate needs independent examples that had no part in making the model. So none may be, look
like, or share a group with an example that trained or tuned it; each group gives one example; and
copies count once.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

Rows = dict[str, np.ndarray]

TUNE_SHARE = 1 / 3


@dataclass(frozen=True)
class Marks:
    """The hashes by which examples are known again: of their content, look and group's name.

    0 stands for unknown.
    """

    hashes: np.ndarray
    looks: np.ndarray
    group_hashes: np.ndarray

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """From those that are at hand. Runs of 777e5f5 stored only the first."""
        unknown = np.zeros_like(rows["hashes"])
        return cls(rows["hashes"], rows.get("looks", unknown), rows.get("group_hashes", unknown))

    def take(self, which: np.ndarray) -> "Marks":
        return Marks(*(values[which] for values in vars(self).values()))

    def __add__(self, other: "Marks") -> "Marks":
        return Marks(*(np.concatenate([v, getattr(other, k)]) for k, v in vars(self).items()))

    def include(self, others: "Marks", groups: np.ndarray) -> np.ndarray:
        """Which of `others` are among these examples, or in a group with one of them."""
        same = _among(others.hashes, self.hashes)
        if self.group_hashes.any():
            return same | _among(others.group_hashes, self.group_hashes)
        return np.isin(groups, groups[same])  # without names, a group is known by its members


NONE = Marks.of({"hashes": np.empty(0, np.uint64)})


def validation_roles(
    marks: Marks, groups: np.ndarray, trained: Marks, seed: int, tune_share: float = TUNE_SHARE
) -> Rows:
    """The masks `tune`, `certify` and `grouped` of a model's own validation split."""
    tuning = marks.take(divide(groups, seed, tune_share)["tune"])
    return _roles(marks, groups, trained + tuning, seed, tune_share)


def calibration_roles(marks: Marks, groups: np.ndarray, used: Marks) -> Rows:
    """The same for later data, which tunes nothing. `used` trained or tuned the model."""
    return _roles(marks, groups, used, 0, 0)


def stored_roles(rows: Rows, count: int, trained: Marks = NONE) -> Rows:
    """The same for a predictions file. Where it has no masks, every row certifies."""
    tune = rows.get("tune", np.zeros(count, bool))
    certify = rows.get("certify", ~tune) & ~tune
    if "hashes" not in rows or "grouped" in rows:
        return {"tune": tune, "certify": certify, "grouped": rows.get("grouped", tune & False)}
    # 777e5f5 wrote it. That release let copies certify, and left rows out only for their groups.
    marks = Marks.of(rows)
    barred = _barred(marks, np.arange(count), trained + marks.take(tune))
    grouped = np.full(count, not (tune | certify).all())
    return {"tune": tune, "certify": _once(marks, certify & ~barred), "grouped": grouped}


def with_tuning(rows: Rows, count: int) -> Rows:
    """The masks of a file that has to tune something. Its own `tune` rows serve, if it has any."""
    roles = stored_roles(rows, count)
    if roles["tune"].any():
        return roles
    groups = rows["group_hashes"] if roles["grouped"].any() and "group_hashes" in rows else None
    tune = divide(np.arange(count) if groups is None else groups, 0)["tune"]
    return roles | {"tune": tune, "certify": roles["certify"] & ~tune}


def divide(
    groups: np.ndarray, seed: int, tune_share: float = TUNE_SHARE, barred: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """The masks `tune`, a third of the groups, and `certify`, one example of every other group."""
    random = np.random.default_rng([seed, 1])
    shuffled, names = random.permutation(len(groups)), np.unique(groups)
    tune_mask = np.isin(groups, random.permutation(names)[: math.ceil(len(names) * tune_share)])
    allowed = shuffled if barred is None else shuffled[~barred[shuffled]]
    one_of_each = np.zeros(len(groups), bool)
    one_of_each[allowed[np.unique(groups[allowed], return_index=True)[1]]] = True
    return {"tune": tune_mask, "certify": one_of_each & ~tune_mask}


def _roles(marks: Marks, groups: np.ndarray, used: Marks, seed: int, tune_share: float) -> Rows:
    roles = divide(groups, seed, tune_share, _barred(marks, groups, used))
    grouped = np.bincount(groups)[groups] > 1
    return roles | {"certify": _once(marks, roles["certify"]), "grouped": grouped}


def _barred(marks: Marks, groups: np.ndarray, used: Marks) -> np.ndarray:
    return used.include(marks, groups) | _among(marks.looks, used.looks)


def _among(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (hashes != 0) & np.isin(hashes, others)


def _once(marks: Marks, chosen: np.ndarray) -> np.ndarray:
    rows, keys = np.flatnonzero(chosen), np.where(marks.looks != 0, marks.looks, marks.hashes)
    return np.isin(np.arange(len(chosen)), rows[np.unique(keys[rows], return_index=True)[1]])
